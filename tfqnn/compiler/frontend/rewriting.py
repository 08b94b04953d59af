"""Rewrites a Cirq circuit in other gates. Its moments, waits and tags stay, since noise depends on them."""

from __future__ import annotations

from collections.abc import Callable

import cirq
import numpy as np
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.decomposition import smaller_operations
from tfqnn.circuits.expressions import from_tree
from tfqnn.circuits.measurements import touches_keys, under_conditions_of, written_out
from tfqnn.circuits.pauli_strings import parity_ladder, tightened
from tfqnn.circuits.symbols import body_of
from tfqnn.compiler.frontend.lowering import lower, scaled, to_gate
from tfqnn.compiler.paulis import about_z
from tfqnn.compiler.program import Rotation
from tfqnn.compiler.readouts import PAULI_NAMES, X, Y, Z
from tfqnn.noise.transpiler.natives import is_channel

_POWERS: dict[tuple[int, ...], type[cirq.EigenGate]] = {
    (X,): cirq.XPowGate,
    (Y,): cirq.YPowGate,
    (Z,): cirq.ZPowGate,
    (X, X): cirq.XXPowGate,
    (Y, Y): cirq.YYPowGate,
    (Z, Z): cirq.ZZPowGate,
}
# The phase of each axis in the equator, as `cirq.PhasedXPowGate` counts it.
_AXIS_PHASES = {cirq.XPowGate: 0.0, cirq.YPowGate: 0.5}


def rewritten(circuit: cirq.AbstractCircuit, rule: Callable[[cirq.Operation], cirq.OP_TREE]) -> cirq.Circuit:
    """Replaces each operation by what the rule gives for it. A moment becomes as many as its longest replacement."""
    moments: list[cirq.Moment] = []
    for moment in circuit:
        replacements = [cirq.Circuit(rule(operation)) for operation in moment]
        moments += cirq.Circuit.zip(cirq.Circuit(cirq.Moment()), *replacements).moments
    return cirq.Circuit.from_moments(*moments)


def unrolled(subcircuit: cirq.CircuitOperation) -> cirq.Circuit:
    """A subcircuit with all of its repetitions written out."""
    if touches_keys(subcircuit):
        return cirq.Circuit(written_out(subcircuit))
    repetitions = int(subcircuit.repetitions)
    return body_of(subcircuit) * repetitions if repetitions >= 0 else body_of(subcircuit) ** -1 * -repetitions


def plain_rotations(operation: cirq.Operation) -> list[cirq.Operation]:
    """An operation with symbols as fixed gates and powers of X, Y, Z, XX, YY and ZZ, each with its tags."""
    parts = []
    for lowered in lower(cirq.Circuit(operation), operation.qubits):
        for part in about_z(lowered) if isinstance(lowered, Rotation) and lowered.paulis not in _POWERS else [lowered]:
            if isinstance(part, Rotation):
                gate: cirq.Gate = _POWERS[part.paulis](exponent=from_tree(scaled(part.angle, 1 / np.pi)))
            else:
                gate = to_gate(part)
            parts.append(gate.on(*(operation.qubits[qubit] for qubit in part.qubits)).with_tags(*operation.tags))
    return parts


def _spellings(gate: cirq.EigenGate) -> list[cirq.Gate]:
    """Single gates that equal a plain rotation, up to a phase."""
    turn: sympy.Expr | float = gate.exponent
    if isinstance(gate, cirq.ZPowGate):
        return [gate, cirq.PhasedXZGate(x_exponent=0, z_exponent=turn, axis_phase_exponent=0)]
    if (phase := _AXIS_PHASES.get(type(gate))) is None:
        return [gate]
    return [
        gate,
        cirq.PhasedXPowGate(exponent=turn, phase_exponent=phase),
        cirq.PhasedXZGate(x_exponent=turn, z_exponent=0, axis_phase_exponent=phase),
    ]


class Translator:
    """Puts circuits into a device's gates, one gate at a time. Cirq's own compilers cannot do that with symbols.

    Args:
        gateset: Compiles the fixed gates.
        is_native: Tells which operations stay as they are. By default, those in the gateset.
    """

    def __init__(
        self, gateset: cirq.CompilationTargetGateset, is_native: Callable[[cirq.Operation], bool] | None = None
    ) -> None:
        self._gateset = gateset
        self._is_native = is_native or gateset.__contains__
        self._compiled: dict[bytes, cirq.Circuit] = {}

    def __call__(self, circuit: cirq.AbstractCircuit) -> cirq.Circuit:
        return rewritten(circuit, self._natives)

    def _natives(self, operation: cirq.Operation) -> cirq.OP_TREE:
        if isinstance(subcircuit := operation.untagged, cirq.CircuitOperation):
            return self(unrolled(subcircuit)).moments
        if operation.classical_controls:
            return under_conditions_of(operation, self._natives(operation.untagged.without_classical_controls()))
        if isinstance(operation.gate, cirq.PauliMeasurementGate):
            return list(map(self._natives, cirq.decompose_once(operation.untagged)))
        if not operation.qubits:  # a global phase
            return []
        is_gate = not (cirq.is_measurement(operation) or is_channel(operation))
        if not is_gate or isinstance(operation.gate, cirq.WaitGate) or self._is_native(operation):
            return operation
        operation = tightened(operation)
        if cirq.is_parameterized(operation):
            parts = [self._rotation(part) for part in plain_rotations(operation.untagged)]
        elif len(operation.qubits) > 2:
            parts = [self._natives(part) for part in smaller_operations(operation.untagged)]
        else:
            parts = [self._fixed(operation)]
        return [part.with_tags(*operation.tags) for part in cirq.flatten_to_ops(parts)]

    def _fixed(self, operation: cirq.Operation) -> list[cirq.Operation]:
        matrix = cirq.unitary(operation).astype(complex)
        line = cirq.LineQubit.range(len(operation.qubits))
        if (key := matrix.tobytes()) not in self._compiled:
            circuit = cirq.Circuit(cirq.MatrixGate(matrix, unitary_check=False).on(*line))
            self._compiled[key] = cirq.optimize_for_target_gateset(
                circuit, gateset=self._gateset, ignore_failures=False
            )
        homes: dict[cirq.Qid, cirq.Qid] = dict(zip(line, operation.qubits, strict=True))
        return [part.transform_qubits(homes) for part in self._compiled[key].all_operations() if part.qubits]

    def _rotation(self, operation: cirq.Operation) -> cirq.OP_TREE:
        """One of the parts that `plain_rotations` gives."""
        gate, qubits = operation.gate, operation.qubits
        if not isinstance(gate, cirq.EigenGate) or not cirq.is_parameterized(gate):
            return self._natives(operation)
        for spelling in _spellings(gate):
            if self._is_native(spelling.on(*qubits)):
                return spelling.on(*qubits)
        if isinstance(gate, cirq.ZPowGate):
            raise ValueError(
                f"`gateset` has no rotation about Z by any angle, so it cannot run {shortened(operation)}."
            )
        paulis = next(paulis for paulis, power in _POWERS.items() if type(gate) is power)
        entering, leaving = parity_ladder(dict.fromkeys(qubits, PAULI_NAMES[paulis[0]]))
        return [
            [self._natives(fixed.on(*targets)) for fixed, targets in entering],
            self._rotation(cirq.ZPowGate(exponent=gate.exponent).on(qubits[-1])),
            [self._natives(fixed.on(*targets)) for fixed, targets in leaving],
        ]
