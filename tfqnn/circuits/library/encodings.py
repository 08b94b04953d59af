"""The built-in angle encodings. Each takes one feature per qubit."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import cirq
import sympy

from tfqnn.circuits.library.ansatzes import half_turns, zz
from tfqnn.circuits.limits import check_size

AMPLITUDE = "amplitude"
"""An encoding whose angles are not features: see `amplitudes`."""
STATE = "state"
"""No encoding at all: the input is the complex state that the ansatz starts from."""

Encoding = Callable[[Sequence[cirq.Qid]], Iterator[cirq.Operation]]


def _features(qubits: Sequence[cirq.Qid]) -> list[tuple[cirq.Qid, sympy.Symbol]]:
    return [(qubit, sympy.Symbol(f"x{index}")) for index, qubit in enumerate(qubits)]


def _on_each_qubit(gates: Callable[[sympy.Symbol], Sequence[cirq.Gate]]) -> Encoding:
    return lambda qubits: (gate.on(qubit) for qubit, x in _features(qubits) for gate in gates(x))


# RZ alone would leave |0> unchanged, and the features would be lost.
_rz = _on_each_qubit(lambda x: [cirq.H, cirq.rz(x)])


def _iqp(qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
    check_size(len(qubits) * (len(qubits) - 1) // 2)
    yield from _rz(qubits)
    for (first, x), (second, y) in itertools.combinations(_features(qubits), 2):
        yield zz(x * y).on(first, second)


def _zz_feature_map(qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
    """One repeat of Qiskit's, global phase included. A power of ZZ is its CNOT, phase gate and CNOT."""
    check_size(len(qubits) * (len(qubits) - 1) // 2)
    yield from _on_each_qubit(lambda x: [cirq.H, cirq.Z ** half_turns(2 * x)])(qubits)
    for (first, x), (second, y) in itertools.combinations(_features(qubits), 2):
        yield cirq.ZZPowGate(exponent=half_turns(2 * (sympy.pi - x) * (sympy.pi - y))).on(first, second)


ENCODINGS: dict[str, Encoding] = {
    "rx": _on_each_qubit(lambda x: [cirq.rx(x)]),
    "ry": _on_each_qubit(lambda x: [cirq.ry(x)]),
    "rz": _rz,
    "rx_pi": _on_each_qubit(lambda x: [cirq.rx(sympy.pi * x)]),
    "ry_pi": _on_each_qubit(lambda x: [cirq.ry(sympy.pi * x)]),
    "arcsin": _on_each_qubit(lambda x: [cirq.ry(sympy.asin(x)), cirq.rz(sympy.acos(x**2))]),
    "iqp": _iqp,
    "zz_feature_map": _zz_feature_map,
}
