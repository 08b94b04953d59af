"""Models from raw data to predictions, which searches and scikit-learn's estimators choose among."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import inf, pi
from typing import Any

import cirq
import keras
import numpy as np

from tfqnn.arithmetic import bits_for
from tfqnn.checks import check_count, invalid, is_positive
from tfqnn.circuits.library.encodings import AMPLITUDE
from tfqnn.layers import PQC, QENN, AngleScaling, QFEConv2D
from tfqnn.models.stack import CHANNELS_LAST, Stack

Qubits = Sequence[cirq.Qid]

# For each observable, the groups of qubits whose product of Zs is read.
OBSERVABLES: dict[str, Callable[[Qubits], Sequence[Qubits]]] = {
    "z": lambda qubits: [[qubit] for qubit in qubits],
    "zz": lambda qubits: list(pairwise(qubits)) or [qubits],
    "parity": lambda qubits: [qubits],
}
# The encodings whose inputs are not angles.
_UNIT_ENCODINGS = ("rx_pi", "ry_pi", "arcsin", AMPLITUDE)
_ONE_AXIS_ENCODINGS = ("rx", "ry", "rx_pi", "ry_pi")
# Keeps the default cheap however many features there are, even under exact noise.
_MOST_DEFAULT_QUBITS = 8


def check_observable(name: object) -> None:
    if not isinstance(name, str) or name not in OBSERVABLES:
        raise ValueError(f"`observable` must be one of {tuple(OBSERVABLES)}. Received: observable={name!r}")


def _pauli_strings(observable: str, qubits: int) -> list[cirq.PauliString]:
    check_observable(observable)
    return [cirq.PauliString(map(cirq.Z, group)) for group in OBSERVABLES[observable](cirq.LineQubit.range(qubits))]


def _width(encoding: Any, features: int) -> int:
    """The qubits that take all features in one upload."""
    return max(1, bits_for(features)) if encoding == AMPLITUDE else features


def _qubit_count(qubits: int | None, encoding: Any, features: int) -> int:
    if qubits is None:
        return _width(encoding, features) if encoding == AMPLITUDE else min(features, _MOST_DEFAULT_QUBITS)
    check_count("qubits", qubits)
    return qubits


def _scaled_stack(
    name: str, input_shape: Sequence[int], encoding: Any, options: dict[str, Any], bandwidth: float = 1.0
) -> Stack:
    stack = Stack(name, input_shape, options)
    high = bandwidth * (1.0 if encoding in _UNIT_ENCODINGS else pi)
    stack.add_scaling(AngleScaling(high=high, clip=encoding == "arcsin", dtype=options.get("dtype")))
    return stack


def _with_head(stack: Stack, outputs: int, classifies: bool) -> keras.Sequential:
    full_precision = keras.config.floatx()
    if classifies:
        stack.add_classical(keras.layers.Dense, outputs, activation="softmax", dtype=full_precision)
    else:
        # Expectations lie in [-1, 1], so a Dense layer alone would take thousands of steps to reach large targets.
        stack.add_classical(keras.layers.Dense, outputs, dtype=None)
        stack.add(keras.layers.Normalization, invert=True, dtype=full_precision)
    return stack.model()


def tabular_network(
    features: int,
    outputs: int,
    classifies: bool,
    *,
    ansatz: str = "rot_cnot",
    depth: int = 1,
    encoding: str = "ry",
    observable: str = "z",
    reupload: bool = False,
    qubits: int | None = None,
    **options: Any,
) -> keras.Sequential:
    """Scaling to angles, a `PQC` (a `QENN` with `reupload`), and a dense head."""
    qubits = _qubit_count(qubits, encoding, features)
    strings = _pauli_strings(observable, qubits)
    stack = _scaled_stack("tabular_network", (features,), encoding, options)
    stack.add_quantum(QENN if reupload else PQC, ansatz, depth, encoding=encoding, qubits=qubits, observables=strings)
    return _with_head(stack, outputs, classifies)


def feature_map(
    features: int, *, encoding: Any, depth: int, ansatz: Any, qubits: int | None, bandwidth: float, **options: Any
) -> keras.Sequential:
    """Scaling to angles and `depth` uploads, each followed by the ansatz if there is one: the states of a kernel."""
    most = 1 if encoding == "arcsin" else inf
    if not is_positive(bandwidth) or bandwidth > most:
        raise invalid("bandwidth", 'a positive number, and at most 1 for encoding="arcsin"', bandwidth)
    qubits = _qubit_count(qubits, encoding, features)
    if ansatz is None and encoding in _ONE_AXIS_ENCODINGS and features > qubits:
        raise ValueError(
            f"{features} features share {qubits} qubits, and encoding={encoding!r} alone would only add them together. "
            'Give more `qubits`, an `ansatz`, or encoding="iqp".'
        )
    stack = _scaled_stack("feature_map", (features,), encoding, options, float(bandwidth))
    # No kernel reads these outputs. With Z alone, the layer would warn that it cannot see a diagonal encoding.
    paulis = [cirq.X(qubit) + cirq.Z(qubit) for qubit in cirq.LineQubit.range(qubits)]
    circuit = cirq.Circuit() if ansatz is None else ansatz
    stack.add_quantum(PQC if depth == 1 else QENN, circuit, depth, encoding=encoding, qubits=qubits, observables=paulis)
    return stack.model()


def image_network(
    input_shape: Sequence[int],
    outputs: int,
    classifies: bool,
    *,
    filters: int,
    kernel_size: int,
    strides: int,
    encoding: str,
    observable: str,
    **options: Any,
) -> keras.Sequential:
    """Scaling to angles, a `QFEConv2D`, pooling, and a dense head."""
    strings = _pauli_strings(observable, _width(encoding, kernel_size**2))
    mean = cirq.PauliSum.from_pauli_strings(strings) / len(strings)
    stack = _scaled_stack("image_network", input_shape, encoding, options)
    stack.add_quantum(
        QFEConv2D, filters, kernel_size, strides=strides, encoding=encoding, observable=mean, data_format=CHANNELS_LAST
    )
    stack.add_pooling(padding="same")
    stack.add_flattening()
    return _with_head(stack, outputs, classifies)


def compile_network(model: keras.Model, learning_rate: float, class_loss: str | None) -> None:
    """Compiles with Adam, for regression if `class_loss` is None."""
    optimizer = keras.optimizers.Adam(learning_rate)
    model.compile(optimizer, class_loss or "mean_squared_error", metrics=["accuracy" if class_loss else "mae"])
    # Hyperband's later rounds load a checkpoint, which restores Adam's moments only if they exist.
    model.optimizer.build(model.trainable_variables)


def adapt_network(model: keras.Sequential, x: Any, y: Any) -> None:
    """Fits the scaling of the inputs, and that of regression targets. Both are weights, so checkpoints hold them."""
    model.layers[0].adapt(x)
    if isinstance(last := model.layers[-1], keras.layers.Normalization):
        last.adapt(np.asarray(y, last.compute_dtype).reshape(-1, model.output_shape[-1]))
