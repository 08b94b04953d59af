"""Their four variational classifiers. Each function takes the training rows and a seed."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import cirq
import keras
import numpy as np
import sympy
from keras import initializers, layers, ops
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import tfqnn
from tfqnn.circuits import Template, assemble

EULER = (cirq.rz, cirq.ry, cirq.rz)
Prepare = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Network:
    """A model with all that training needs to know of it.

    Args:
        prepare: Turns raw rows into the model's input.
        model: The mean of its outputs is positive for the label 1.
        loss: Each row's, from a column of labels ±1 and the outputs.
        loss_weights: Variables that only the loss holds.
    """

    prepare: Prepare
    model: keras.Sequential
    loss: Callable[[Any, Any], Any]
    loss_weights: Sequence[keras.Variable] = ()


def to_angles(x_train: np.ndarray) -> Prepare:
    return MinMaxScaler((-math.pi / 2, math.pi / 2)).fit(x_train).transform


def iqp_embedding(features: int, repeats: int) -> Template:
    """As they ran it. Before 0.34, PennyLane's `IQPEmbedding` left the ZZ gates out of every repeat but the first."""
    coupled = assemble(features, encoding="iqp", ansatz=cirq.Circuit(), depth=1)
    uncoupled = assemble(features, encoding="rz", ansatz=cirq.Circuit(), depth=1)
    return replace(coupled, circuit=coupled.circuit + uncoupled.circuit * (repeats - 1))


def _any_angle(seed: int) -> initializers.Initializer:
    return initializers.RandomUniform(0, 2 * math.pi, seed=seed)


def dressed(x: np.ndarray, seed: int, depth: int) -> Network:
    """Mari et al. (arXiv:1912.08278): a circuit between two linear maps."""
    n = x.shape[1]
    qubits, features, weights = cirq.LineQubit.range(n), sympy.symbols(f"x:{n}"), sympy.symbols(f"w:{n}")
    encoding = cirq.Circuit(cirq.H.on_each(qubits), (cirq.ry(features[i]).on(qubits[i]) for i in range(n)))
    ring = [cirq.CNOT(qubits[i], qubits[(i + 1) % n]) for i in range(n if n > 2 else 1)]
    ansatz = cirq.Circuit((cirq.ry(weights[i]).on(qubits[i]) for i in range(n)), ring)
    small = initializers.RandomNormal(stddev=1 / n, seed=keras.random.SeedGenerator(seed + 1000))
    stack = [
        keras.Input((n,)),
        layers.Dense(n, "tanh", use_bias=False, kernel_initializer=small),
        layers.Rescaling(math.pi / 2),
        tfqnn.layers.PQC(ansatz, depth, encoding=encoding, kernel_initializer=_any_angle(seed)),
        layers.Dense(2, use_bias=False, kernel_initializer=small),
        layers.Lambda(lambda logits: logits[:, 1:] - logits[:, :1]),
    ]
    # The cross-entropy of a softmax of two logits depends on their difference alone.
    return Network(StandardScaler().fit(x).transform, keras.Sequential(stack), lambda y, gap: ops.softplus(-y * gap))


def iqp_variational(x: np.ndarray, seed: int, depth: int, repeats: int) -> Network:
    """Havlíček et al. (arXiv:1804.11326), trained on the chance of a wrong parity of the first two qubits."""
    n = x.shape[1]
    encoding = iqp_embedding(n, repeats)
    ansatz = assemble(0, encoding="ry", ansatz="strongly_entangling", depth=depth, qubits=n)
    with_czs = ansatz.circuit.map_operations(lambda op: cirq.CZ(*op.qubits) if op.gate == cirq.CNOT else op)
    parity = cirq.Z(cirq.LineQubit(0)) * cirq.Z(cirq.LineQubit(1))
    circuit = tfqnn.layers.CircuitLayer(
        encoding.circuit + with_czs,
        encoding.input_symbols,
        parity,
        weight_symbols=ansatz.weight_symbols,
        kernel_initializer=_any_angle(seed),
    )
    return Network(to_angles(x), keras.Sequential([keras.Input((n,)), circuit]), lambda y, z: (1 - y * z) / 2)


def circuit_centric(x: np.ndarray, seed: int, depth: int, copies: int) -> Network:
    """Schuld et al. (arXiv:1804.00633): copies of a row as amplitudes, then Z on the first qubit plus a bias."""
    size = 2 ** math.ceil(math.log2(x.shape[1]))

    def to_states(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, [(0, 0), (0, size - rows.shape[1])], constant_values=1 / size)
        return np.array([reduce(np.kron, [row / np.linalg.norm(row)] * copies) for row in padded])

    first_z, start = cirq.Z(cirq.LineQubit(0)), _any_angle(seed)
    stack = [
        keras.Input((size**copies,), dtype="complex64"),
        tfqnn.layers.PQC("strongly_entangling", depth, encoding="state", observables=first_z, kernel_initializer=start),
        layers.Dense(
            1, kernel_initializer="ones", kernel_constraint=ops.ones_like, bias_initializer=initializers.Constant(0.01)
        ),
    ]
    return Network(to_states, keras.Sequential(stack), lambda y, output: (output - y) ** 2 / 2)


def _reuploading_gates(qubits: Sequence[cirq.Qid], features: Sequence[sympy.Symbol], depth: int) -> Iterator[Any]:
    """Each qubit takes three features as Euler angles. Only the last upload shares its gates with the offsets."""
    weights = (sympy.Symbol(f"w{index}") for index in itertools.count())
    for layer in range(depth + 1):
        for index, qubit in enumerate(qubits):
            scaled = [next(weights) * feature for feature in features[3 * index : 3 * index + 3]]
            offsets = [next(weights) for _ in EULER]
            summed = [sum(pair) for pair in itertools.zip_longest(scaled, offsets, fillvalue=0)]
            for angles in [scaled, offsets] if layer < depth else [summed]:
                yield [rotation(angle).on(qubit) for rotation, angle in zip(EULER, angles, strict=False)]
        if layer < depth:
            yield [cirq.CZ(qubits[i], qubits[i + 1]) for i in range(layer % 2, len(qubits) - 1, 2)]


def reuploading(x: np.ndarray, seed: int, depth: int, read: str) -> Network:
    """Pérez-Salinas et al. (arXiv:1907.02085), trained on weighted fidelities of the qubits that are `read`."""
    n = x.shape[1]
    qubits, features = cirq.LineQubit.range(math.ceil(n / 3)), sympy.symbols(f"x:{n}")
    count = {"single": 1, "half": max(1, len(qubits) // 2), "full": len(qubits)}[read]
    circuit = tfqnn.layers.CircuitLayer(
        cirq.Circuit(_reuploading_gates(qubits, features, depth)),
        features,
        cirq.Z.on_each(qubits[:count]),
        kernel_initializer=initializers.RandomUniform(0, 1, seed=seed),
    )
    class_weights = keras.Variable(np.ones((2, count)), dtype="float32")

    def loss(y: Any, z: Any) -> Any:
        # (1 ± z) / 2 is the fidelity with a class's state, which should be 1 for the row's own class and else 0.
        negative_miss = (class_weights[0] * (1 - z) - (1 - y)) / 2
        positive_miss = (class_weights[1] * (1 + z) - (1 + y)) / 2
        return ops.sum(negative_miss**2 + positive_miss**2, axis=1) / 2

    return Network(to_angles(x), keras.Sequential([keras.Input((n,)), circuit]), loss, [class_weights])
