"""The QNNN and QENN of Qian et al. (arXiv:2106.04975), gate for gate."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import cirq
import keras
import sympy

from tfqnn.checks import check_count
from tfqnn.circuits.library.ansatzes import ANSATZES
from tfqnn.circuits.library.encodings import ENCODINGS
from tfqnn.circuits.symbols import names_in_order
from tfqnn.layers import AngleScaling, CircuitLayer
from tfqnn.models.stack import Stack

WEIGHT_RANGE = (0.0, math.pi)
"""Qian et al. draw all initial weights uniformly from this range."""


def _symbols(prefix: str) -> Iterator[sympy.Symbol]:
    return (sympy.Symbol(f"{prefix}{index}") for index in itertools.count())


def _entanglers(ansatz: str, qubits: Sequence[cirq.Qid]) -> list[cirq.Operation]:
    """The two-qubit gates of one layer of an ansatz."""
    return [op for op in ANSATZES[ansatz](qubits, 0, _symbols("v")) if len(op.qubits) == 2]


def _operations(name: str, qubits: Sequence[cirq.Qid], layers: int) -> Iterator[cirq.Operation]:
    weights = _symbols("w")
    if name == "qnnn":
        yield from ENCODINGS["ry"](qubits)
    else:
        yield from ENCODINGS["rx"](qubits)
        yield from _entanglers("qaoa", qubits)  # trainable ZZ on a ring
        yield from (cirq.ry(next(weights)).on(qubit) for qubit in qubits)
        yield from ENCODINGS["rx"](qubits)
    yield from _entanglers("rot_cnot", qubits)  # two rows of CNOTs, like bricks
    for layer in range(layers):
        yield from ANSATZES["rot_cnot"](qubits, layer, weights)


def _model(
    name: str,
    features: int,
    layers: int,
    observables: Any,
    entangle: bool,
    scaling: AngleScaling | None,
    options: dict[str, Any],
) -> keras.Sequential:
    check_count("features", features)
    check_count("layers", layers)
    qubits = cirq.LineQubit.range(features)
    operations = [op for op in _operations(name, qubits, layers) if entangle or len(op.qubits) == 1]
    inputs = [f"x{index}" for index in range(features)]
    stack = Stack(name, (int(features),), options)
    stack.add_scaling(scaling)
    stack.add_quantum(
        CircuitLayer,
        cirq.Circuit(operations),
        inputs,
        cirq.Z(qubits[0]) if observables is None else observables,
        weight_symbols=[symbol for symbol in names_in_order(operations) if symbol not in inputs],
        weight_range=WEIGHT_RANGE,
    )
    return stack.model()


def qnnn(
    features: int,
    *,
    layers: int = 2,
    observables: Any = None,
    entangle: bool = True,
    scaling: AngleScaling | None = None,
    **options: Any,
) -> keras.Sequential:
    """The quantum naive neural network: RY(x) and CNOTs, then layers of RZ, RY, RZ and CNOTs.

    Train it on labels ±1 with the mean squared error, and predict by sign. With the paper's readout and two layers,
    only the first four features reach the output.

    Args:
        features: The number of features, and of qubits.
        layers: The number of trainable layers.
        observables: Pauli strings or sums on `cirq.LineQubit`s, one per output. By default Z on qubit 0.
        entangle: If false, the two-qubit gates are left out.
        scaling: An adapted `AngleScaling` to put in front. By default the features are the angles.
        **options: The model's `name`, and the arguments of `layers.QuantumLayer`, such as `noise` and `seed`.

    Example:
        >>> model = qnnn(3, seed=0)
        >>> model.output_shape, model.count_params()
        ((None, 1), 18)
    """
    return _model("qnnn", features, layers, observables, entangle, scaling, options)


def qenn(
    features: int,
    *,
    layers: int = 2,
    observables: Any = None,
    entangle: bool = True,
    scaling: AngleScaling | None = None,
    **options: Any,
) -> keras.Sequential:
    """The quantum embedding neural network: `qnnn` with a trainable embedding in place of RY(x).

    The embedding is RX(x), trainable ZZ on a ring, trainable RY, and RX(x) again. `layers.QENN` is the general form.

    Args:
        features: See `qnnn`.
        layers: See `qnnn`.
        observables: See `qnnn`.
        entangle: If false, the two-qubit gates are left out, and the weights of the ZZs with them.
        scaling: See `qnnn`.
        **options: See `qnnn`.

    Example:
        >>> qenn(3, layers=1).count_params()
        15
    """
    return _model("qenn", features, layers, observables, entangle, scaling, options)
