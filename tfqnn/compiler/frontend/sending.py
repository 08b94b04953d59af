"""Makes the circuit that a sampler gets: the user's own, with a symbol of its own for each angle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import cirq
import numpy as np
import sympy

from tfqnn.circuits.cirq_internals import with_exponent
from tfqnn.circuits.expressions import Tree, to_tree
from tfqnn.circuits.measurements import under_conditions_of
from tfqnn.circuits.symbols import substitute
from tfqnn.compiler.frontend.lowering import scaled, to_cirq
from tfqnn.compiler.frontend.rewriting import plain_rotations, rewritten, unrolled
from tfqnn.compiler.program import Operation, Program, Rotation
from tfqnn.compiler.readouts import Probabilities
from tfqnn.noise import GlobalDepolarizingChannel
from tfqnn.noise.transpiler.natives import is_channel

MEASUREMENT_KEY = "bits"
# Each has two eigenvalues that are pi * exponent apart in phase, so the parameter-shift rule holds for it as it is.
_SHIFTABLE = (
    *(cirq.Rx, cirq.Ry, cirq.Rz, cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.HPowGate),
    *(cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate, cirq.MSGate),
    *(cirq.CZPowGate, cirq.CXPowGate, cirq.SwapPowGate, cirq.CCZPowGate, cirq.CCXPowGate),
)


@dataclass(frozen=True, eq=False)
class SentProgram(Program):
    """A program that runs as a Cirq circuit. Its operations only list the angles, as rotations on no qubit.

    Attributes:
        circuit: Ends in one measurement. Its symbol `exponent_name(i)` is the i-th angle, in units of pi.
    """

    circuit: cirq.Circuit = field(default_factory=cirq.Circuit)

    @property
    def key(self) -> str:
        """That of the last measurement."""
        return cirq.measurement_key_name(self.circuit[-1].operations[0])


def exponent_name(position: int) -> str:
    return f"t{position}"


def without_final_depolarization(circuit: cirq.Circuit, width: int) -> tuple[cirq.Circuit, float]:
    """Takes off the last channels that depolarize all `width` qubits, and gives the share of the state that is left."""
    survival = 1.0
    while len(circuit) and len(circuit[-1]) == 1:
        gate = circuit[-1].operations[0].gate
        if not isinstance(gate, GlobalDepolarizingChannel) or gate.n_qubits != width:
            break
        circuit, survival = circuit[:-1], survival * (1 - gate.p)
    return circuit, survival


class _Separation:
    """A rule for `rewritten` that gives each angle a symbol, and repeats each channel `strength` times."""

    def __init__(self, strength: int) -> None:
        self.strength = strength
        self.angles: list[Tree] = []

    def _symbol_for(self, exponent: cirq.TParamVal) -> cirq.TParamVal:
        if not cirq.is_parameterized(exponent):
            return exponent
        self.angles.append(scaled(to_tree(exponent), np.pi))
        return sympy.Symbol(exponent_name(len(self.angles) - 1))

    def _same_gate(self, gate: cirq.Gate | None) -> cirq.Gate | None:
        """The gate with new symbols, or None if it must be taken apart to be shifted."""
        if isinstance(gate, cirq.EigenGate) and type(gate) in _SHIFTABLE:
            return with_exponent(gate, self._symbol_for(gate.exponent))
        if type(gate) is cirq.PhasedXPowGate and not cirq.is_parameterized(gate.phase_exponent):
            return cirq.PhasedXPowGate(exponent=self._symbol_for(gate.exponent), phase_exponent=gate.phase_exponent)
        if type(gate) is cirq.PhasedXZGate and not cirq.is_parameterized(gate.axis_phase_exponent):
            return cirq.PhasedXZGate(
                x_exponent=self._symbol_for(gate.x_exponent),
                z_exponent=self._symbol_for(gate.z_exponent),
                axis_phase_exponent=gate.axis_phase_exponent,
            )
        return None

    def __call__(self, operation: cirq.Operation) -> cirq.OP_TREE:
        if isinstance(subcircuit := operation.untagged, cirq.CircuitOperation):
            body = rewritten(unrolled(subcircuit), self).freeze()
            return cirq.CircuitOperation(body, use_repetition_ids=False).with_tags(*operation.tags)
        if operation.classical_controls:
            return under_conditions_of(operation, self(operation.untagged.without_classical_controls()))
        if not cirq.is_parameterized(operation):
            return [operation] * (self.strength if is_channel(operation) else 1)
        if (gate := self._same_gate(operation.gate)) is not None:
            return gate.on(*operation.qubits).with_tags(*operation.tags)
        return [self(part) for part in plain_rotations(operation)]


def sent_program(
    circuit: cirq.Circuit, program: Program, ending: Sequence[Operation], qubits: tuple[int, ...], strength: int
) -> SentProgram:
    """What a sampler runs to measure some qubits.

    Args:
        circuit: The whole circuit, with its noise.
        program: Names the qubits and the symbols.
        ending: The fixed operations between the circuit and the measurement.
        qubits: Those to measure.
        strength: How many times to apply each of the circuit's channels.
    """
    separation = _Separation(strength)
    sent = rewritten(substitute(circuit, {}), separation)  # constants such as sympy.pi are no angles to shift
    key, taken = MEASUREMENT_KEY, sent.all_measurement_key_names()
    while key in taken:
        key += "_"
    measurement = cirq.measure(*(program.labels[qubit] for qubit in qubits), key=key)
    sent = cirq.Circuit.from_moments(*sent, *to_cirq(ending, program.labels), measurement)
    angles = tuple(Rotation((), (), angle) for angle in separation.angles)
    return SentProgram(program.labels, angles, program.features, program.weights, Probabilities(qubits), circuit=sent)
