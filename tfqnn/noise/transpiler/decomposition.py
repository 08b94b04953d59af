"""Breaks a circuit into steps that need no knowledge of the device: one-qubit gates, entanglers and channels."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.decomposition import TO_Z, smaller_operations
from tfqnn.circuits.pauli_strings import parity_ladder, tightened
from tfqnn.circuits.symbols import conditions_of
from tfqnn.noise.transpiler.natives import ENTANGLERS, IDENTITY, is_channel, native_name

TO_Z_BASIS = {pauli: cirq.unitary(gate) for pauli, gate in TO_Z.items()} | {"Z": IDENTITY}
_ROTATION_AXES = {cirq.XPowGate: "X", cirq.YPowGate: "Y", cirq.ZPowGate: "Z"}


class Step(NamedTuple):
    """One operation on numbered qubits.

    Attributes:
        kind: "matrix" for a fixed one-qubit gate that is still to be turned into pulses, "final" for a Cirq gate
            or channel that is emitted as it is, "swap" for a swap by the router, or the name of an entangler.
        qubits: What it acts on.
        value: The matrix of a "matrix" step, or the gate of a "final" step.
        source: Numbers the gate that it came from. Steps from different sources are not merged under a layout.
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


def decompose(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], keep_natives: bool) -> list[Step]:
    """Returns the circuit as steps on the positions in `qubits`.

    With `keep_natives`, one-qubit native gates are final, so nothing is merged into them.
    """
    index = {qubit: i for i, qubit in enumerate(qubits)}
    if len(index) < len(qubits) or not circuit.all_qubits() <= index.keys() or any(q.dimension != 2 for q in qubits):
        raise ValueError(
            f"`qubits` must list each qubit of the circuit once, and no qudit. Received: {shortened(qubits)}"
        )
    steps = []
    for source, written in enumerate(circuit.all_operations()):
        op, conditions = written.without_classical_controls(), tuple(conditions_of(written))
        if keep_natives and len(op.qubits) == 1 and native_name(op.gate):
            steps.append(Step("final", (index[op.qubits[0]],), op.gate, source, conditions))
        else:
            parts = _steps(tightened(op.untagged), index)
            steps.extend(step._replace(source=source, conditions=conditions) for step in parts)
    return steps


def _steps(op: cirq.Operation, index: Mapping[cirq.Qid, int]) -> Iterator[Step]:
    qubits = tuple(index[qubit] for qubit in op.qubits)
    if not qubits:  # a global phase
        return
    if (name := native_name(op.gate)) in ENTANGLERS:
        yield Step(str(name), qubits)
    elif cirq.is_parameterized(op):
        yield from _rotation(op, qubits)
    elif is_channel(op) or isinstance(op.gate, cirq.MeasurementGate):
        yield Step("final", qubits, op.gate)
    elif not cirq.has_unitary(op):
        raise ValueError(f"Cannot run {shortened(op)} on a device model: it is neither a unitary gate nor a channel.")
    elif len(qubits) == 1:
        yield Step("matrix", qubits, cirq.unitary(op))
    elif len(qubits) == 2:
        for step in _two_qubit_steps(cirq.unitary(op).astype(complex).tobytes()):
            yield step._replace(qubits=tuple(qubits[i] for i in step.qubits))
    else:
        for part in smaller_operations(op):
            yield from _steps(part, index)


@functools.lru_cache(maxsize=256)
def _two_qubit_steps(matrix: bytes) -> tuple[Step, ...]:
    """Uses the fewest entanglers. Cached, since an ansatz repeats its gates and each takes milliseconds."""
    a, b = cirq.LineQubit.range(2)
    unitary = np.frombuffer(matrix, complex).reshape(4, 4)
    ops = cirq.two_qubit_matrix_to_cz_operations(a, b, unitary, allow_partial_czs=False, clean_operations=False)
    # Cirq writes some of the CZs as CZ**-1.
    return tuple(
        Step("cz", (0, 1)) if len(op.qubits) == 2 else Step("matrix", (int(op.qubits[0] == b),), cirq.unitary(op))
        for op in ops
    )


def _rotation(op: cirq.Operation, qubits: tuple[int, ...]) -> Iterator[Step]:
    """Writes exp(-i a P / 2) as one `rz(a)`, on a qubit that holds the parity of P for that moment."""
    paulis, half_turns = _axis_and_half_turns(op)
    entering, leaving = parity_ladder(dict(zip(qubits, paulis, strict=True)))
    yield from itertools.starmap(_ladder_step, entering)
    yield Step("final", qubits[-1:], cirq.rz(half_turns * sympy.pi))
    yield from itertools.starmap(_ladder_step, leaving)


def _ladder_step(gate: cirq.Gate, qubits: tuple[int, ...]) -> Step:
    return Step("cx", qubits) if gate == cirq.CNOT else Step("matrix", qubits, cirq.unitary(gate))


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
