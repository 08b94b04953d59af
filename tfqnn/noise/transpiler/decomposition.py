"""Breaks a circuit into elements that need no knowledge of the device: one-qubit gates, entanglers and channels."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.decomposition import TO_Z, smaller_operations
from tfqnn.circuits.expressions import Tree, from_tree
from tfqnn.circuits.pauli_strings import parity_ladder, tightened
from tfqnn.circuits.symbols import conditions_of
from tfqnn.noise.transpiler.natives import ENTANGLERS, IDENTITY, is_channel, native_name

TO_Z_BASIS = {pauli: cirq.unitary(gate) for pauli, gate in TO_Z.items()} | {"Z": IDENTITY}
_turn_matrix = functools.cache(cirq.unitary)  # only for the few gates that change a basis
_ROTATION_AXES = {cirq.XPowGate: "X", cirq.YPowGate: "Y", cirq.ZPowGate: "Z"}


@dataclasses.dataclass(frozen=True)
class PauliRotation(cirq.Gate):
    """exp(-i angle P / 2), for the transpiler alone. Cirq's phasor has SymPy simplify its angle, in some 30 ms."""

    paulis: str
    angle: Tree

    def _num_qubits_(self) -> int:
        return len(self.paulis)


class Element(NamedTuple):
    """One operation on numbered qubits.

    Attributes:
        kind: "matrix" for a fixed one-qubit gate that is still to be turned into pulses, "final" for a Cirq gate
            or channel that is emitted as it is, "swap" for a swap by the router, or the name of an entangler.
        qubits: What it acts on.
        value: The matrix of a "matrix" element, or the gate of a "final" element.
        source: Numbers the gate that it came from. Elements from different sources are not merged under a layout.
        conditions: Those of the classical control that it is under.
    """

    kind: str
    qubits: tuple[int, ...]
    value: Any = None
    source: int = 0
    conditions: tuple[cirq.Condition, ...] = ()

    @property
    def is_measurement(self) -> bool:
        return isinstance(self.value, cirq.MeasurementGate)


def decompose(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], keep_natives: bool) -> list[Element]:
    """Returns the circuit as elements on the positions in `qubits`.

    With `keep_natives`, one-qubit native gates are final, so nothing is merged into them.
    """
    index = {qubit: i for i, qubit in enumerate(qubits)}
    if len(index) < len(qubits) or not circuit.all_qubits() <= index.keys() or any(q.dimension != 2 for q in qubits):
        raise ValueError(
            f"`qubits` must list each qubit of the circuit once, and no qudit. Received: {shortened(qubits)}"
        )
    elements = []
    for source, written in enumerate(circuit.all_operations()):
        op, conditions = written.without_classical_controls(), tuple(conditions_of(written))
        if keep_natives and len(op.qubits) == 1 and native_name(op.gate):
            elements.append(Element("final", (index[op.qubits[0]],), op.gate, source, conditions))
        else:
            parts = _elements(tightened(op.untagged), index)
            elements.extend(element._replace(source=source, conditions=conditions) for element in parts)
    return elements


def _elements(op: cirq.Operation, index: Mapping[cirq.Qid, int]) -> Iterator[Element]:
    qubits = tuple(index[qubit] for qubit in op.qubits)
    if not qubits:  # a global phase
        return
    if isinstance(op.gate, PauliRotation):
        yield from _rotation(op.gate.paulis, _rz_by(op.gate.angle), qubits)
    elif (name := native_name(op.gate)) in ENTANGLERS:
        yield Element(str(name), qubits)
    elif cirq.is_parameterized(op):
        paulis, half_turns = _axis_and_half_turns(op)
        yield from _rotation(paulis, cirq.rz(half_turns * sympy.pi), qubits)
    elif is_channel(op) or isinstance(op.gate, cirq.MeasurementGate):
        yield Element("final", qubits, op.gate)
    elif not cirq.has_unitary(op):
        raise ValueError(f"Cannot run {shortened(op)} on a device model: it is neither a unitary gate nor a channel.")
    elif len(qubits) == 1:
        yield Element("matrix", qubits, cirq.unitary(op))
    elif len(qubits) == 2:
        for element in _two_qubit_elements(cirq.unitary(op).astype(complex).tobytes()):
            yield element._replace(qubits=tuple(qubits[i] for i in element.qubits))
    else:
        for part in smaller_operations(op):
            yield from _elements(part, index)


@functools.lru_cache(maxsize=256)
def _two_qubit_elements(matrix: bytes) -> tuple[Element, ...]:
    """Uses the fewest entanglers. Cached, since an ansatz repeats its gates and each takes milliseconds."""
    a, b = cirq.LineQubit.range(2)
    unitary = np.frombuffer(matrix, complex).reshape(4, 4)
    ops = cirq.two_qubit_matrix_to_cz_operations(a, b, unitary, allow_partial_czs=False, clean_operations=False)
    # Cirq writes some of the CZs as CZ**-1.
    return tuple(
        Element("cz", (0, 1)) if len(op.qubits) == 2 else Element("matrix", (int(op.qubits[0] == b),), cirq.unitary(op))
        for op in ops
    )


@functools.lru_cache(maxsize=256)
def _rz_by(angle: Tree) -> cirq.Gate:
    return cirq.rz(from_tree(angle))


def _rotation(paulis: Sequence[str], rz: cirq.Gate, qubits: tuple[int, ...]) -> Iterator[Element]:
    """Writes exp(-i a P / 2) as one `rz(a)`, on a qubit that holds the parity of P for that moment."""
    entering, leaving = parity_ladder(dict(zip(qubits, paulis, strict=True)))
    yield from itertools.starmap(_ladder_element, entering)
    yield Element("final", qubits[-1:], rz)
    yield from itertools.starmap(_ladder_element, leaving)


def _ladder_element(gate: cirq.Gate, qubits: tuple[int, ...]) -> Element:
    return Element("cx", qubits) if len(qubits) == 2 else Element("matrix", qubits, _turn_matrix(gate))


def _axis_and_half_turns(op: cirq.Operation) -> tuple[list[str], Any]:
    gate = op.gate
    if isinstance(gate, cirq.PauliStringPhasorGate):
        return ["IXYZ"[code] for code in gate.dense_pauli_string.pauli_mask], gate.exponent_neg - gate.exponent_pos
    for rotation, axis in _ROTATION_AXES.items():
        if isinstance(gate, rotation):
            return [axis], gate.exponent  # type: ignore[attr-defined]
    raise ValueError(
        f"Cannot lower {shortened(op)}: write it with `cirq.rx`, `cirq.ry`, `cirq.rz` or `cirq.PauliStringPhasor`."
    )
