"""Replaces measurements, resets and classical controls by operations that have their effect on average.

A measured qubit holds its own result, and can control gates with it, for as long as nothing can flip it. Only then
is the result copied to an ancilla, which also takes the qubit's coherence away as the measurement did. So a pure state
stays pure, and doubles with each ancilla. A mixed state has channels to do that, and needs an ancilla only until a
result has been read for the last time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count, product
from typing import NamedTuple

import cirq
import numpy as np
import scipy.linalg

from tfqnn.circuits.measurements import touches_keys, under_conditions_of
from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL, WIDEST_MATRIX, Lowered, as_channel, lower, scaled, to_cirq
from tfqnn.compiler.frontend.measuring.conditions import TruthTable, truth_table
from tfqnn.compiler.frontend.measuring.terminal import flat_operations
from tfqnn.compiler.paulis import PAULI_GATES, ZERO, all_bits
from tfqnn.compiler.program import CNOT, Channel, Gate, GlobalDepolarization, Operation, Rotation
from tfqnn.compiler.readouts import X, Z

_DEPHASING, _RESET = (
    Channel((0,), np.array(cirq.kraus(gate), complex), gate) for gate in (cirq.phase_flip(0.5), cirq.ResetChannel())
)


class _Ancilla(cirq.Qid):
    """Equals no qubit of a user's."""

    def __init__(self, number: int) -> None:
        self.number = number

    @property
    def dimension(self) -> int:
        return 2

    def _comparison_key(self) -> int:
        return self.number


def is_ancilla(qubit: cirq.Qid) -> bool:
    return isinstance(qubit, _Ancilla)


class _Measure(NamedTuple):
    gate: cirq.MeasurementGate
    qubits: tuple[int, ...]
    bits: tuple[int, ...]


class _Conditional(NamedTuple):
    operation: Operation
    table: TruthTable


_Step = Lowered | _Measure | _Conditional


def _steps(circuit: cirq.AbstractCircuit, labels: Sequence[cirq.Qid]) -> Iterator[_Step]:
    records: dict[cirq.MeasurementKey, list[tuple[int, ...]]] = defaultdict(list)
    numbers = count()
    for operation in flat_operations(circuit):
        if isinstance(gate := operation.gate, cirq.MeasurementGate):
            records[gate.mkey].append(bits := tuple(next(numbers) for _ in operation.qubits))
            yield _Measure(gate, tuple(map(labels.index, operation.qubits)), bits)
            continue
        parts = lower(cirq.Circuit(operation.without_classical_controls()), labels)
        if not operation.classical_controls:
            yield from parts
        elif (table := truth_table(operation, records)).true_for:
            yield from (_Conditional(as_channel(part), table) if table.bits else part for part in parts)


def _is_reset(step: _Step) -> bool:
    return isinstance(step, Channel) and isinstance(step.source, cirq.ResetChannel)


def _may_flip(operation: Lowered, qubit: int) -> bool:
    position = operation.qubits.index(qubit)
    if isinstance(operation, GlobalDepolarization):
        return True
    if isinstance(operation, Rotation):
        return operation.paulis[position] != Z
    bit = all_bits(len(operation.qubits))[:, position]
    return bool(abs(operation.kraus[:, bit[:, None] != bit]).max() > ZERO)


def _controlled(operation: Operation, controls: tuple[int, ...], acts: Sequence[bool]) -> list[Operation]:
    """The operation for those values of the controls, in counting order, that `acts` marks."""
    if isinstance(operation, Rotation):
        # A Pauli that anticommutes with the axis turns the second half forward, where it would undo the first.
        reversal = Gate.of(PAULI_GATES[X if operation.paulis[0] == Z else Z], operation.qubits[0])
        (flip,) = _controlled(reversal, controls, acts)
        first, second = (replace(operation, angle=scaled(operation.angle, half)) for half in (0.5, -0.5))
        return [first, flip, second, flip]
    qubits, idle = controls + operation.qubits, np.eye(operation.kraus.shape[-1], dtype=complex)
    if len(qubits) > (limit := WIDEST_MATRIX if isinstance(operation, Gate) else WIDEST_CHANNEL):
        raise ValueError(
            f"A classically controlled {type(operation).__name__.lower()} may span {limit} qubits and measured bits "
            f"together, and one in the circuit spans {len(qubits)}. Have its condition read fewer bits."
        )
    kraus = [
        scipy.linalg.block_diag(*(matrix if on else idle * (index == 0) for on in acts))
        for index, matrix in enumerate(operation.kraus)
    ]
    return [Gate(qubits, kraus[0]) if isinstance(operation, Gate) else Channel(qubits, np.array(kraus))]


def _writing(confusion: np.ndarray) -> np.ndarray:
    """A unitary that takes |i>|0> to the sum of sqrt(confusion[i, j]) |i>|j>: a reflection for each i."""
    identity = np.eye(len(confusion), dtype=complex)
    normals = identity[0] + np.sqrt(confusion / confusion.sum(1, keepdims=True))
    return scipy.linalg.block_diag(*(2 * np.outer(normal, normal) / (normal @ normal) - identity for normal in normals))


class _Deferral:
    """One pass over the steps. Ancillas get the positions after the circuit's `width`."""

    def __init__(self, steps: Sequence[_Step], width: int, is_pure: bool, zeros: Collection[int]) -> None:
        self.operations: list[Lowered] = []
        self.width, self._first_ancilla, self._is_pure = width, width, is_pure
        self._zeros = set(zeros)  # qubits that are known to be |0>
        self._unsettled: set[int] = set()  # measured qubits that have not lost their coherence yet
        self._holders: dict[int, int] = {}  # for each bit that is still to be read, the qubit that holds it
        self._inverted: set[int] = set()
        conditionals = [(time, step) for time, step in enumerate(steps) if isinstance(step, _Conditional)]
        self._last_read = {bit: time for time, step in conditionals for bit in step.table.bits}
        for time, step in enumerate(steps):
            if isinstance(step, _Measure):
                self._measure(step)
            elif isinstance(step, _Conditional):
                self._conditional(step)
            elif _is_reset(step):
                self._reset(*step.qubits)
            else:
                self._prepare_for(step)
                self.operations.append(step)
            self._holders = {bit: qubit for bit, qubit in self._holders.items() if self._last_read[bit] > time}

    def _ancilla(self, taken: Collection[int] = ()) -> int:
        """A qubit in |0>."""
        spent = set(range(self._first_ancilla, self.width)).difference(self._holders.values(), taken)
        if spent and not self._is_pure:
            self.operations.append(_RESET.on(min(spent)))
            return min(spent)
        self.width += 1
        return self.width - 1

    def _copy(self, qubit: int) -> int:
        ancilla = self._ancilla()
        self.operations.append(CNOT.on(qubit, ancilla))
        self._holders = {bit: ancilla if holder == qubit else holder for bit, holder in self._holders.items()}
        return ancilla

    def settle(self, qubit: int) -> None:
        """Gives a measurement of the qubit, if there was one, its full effect."""
        if qubit in self._unsettled:
            self._unsettled.remove(qubit)
            if self._is_pure or qubit in self._holders.values():
                self._copy(qubit)
            else:
                self.operations.append(_DEPHASING.on(qubit))

    def _prepare_for(self, operation: Lowered) -> None:
        for qubit in operation.qubits:
            if (qubit in self._unsettled or qubit in self._zeros) and _may_flip(operation, qubit):
                self.settle(qubit)
                self._zeros.discard(qubit)

    def _measure(self, step: _Measure) -> None:
        self._unsettled.update(step.qubits)
        self._inverted.update(bit for bit, flips in zip(step.bits, step.gate.full_invert_mask(), strict=True) if flips)
        self._holders |= {bit: q for bit, q in zip(step.bits, step.qubits, strict=True) if bit in self._last_read}
        for indices, confusion in step.gate.confusion_map.items():
            if any(step.bits[index] in self._holders for index in indices):
                ancillas: list[int] = []
                for bit in (step.bits[index] for index in indices):
                    ancillas.append(self._ancilla(taken=ancillas))
                    if bit in self._holders:
                        self._holders[bit] = ancillas[-1]
                qubits = (*(step.qubits[index] for index in indices), *ancillas)
                self.operations.append(Gate(qubits, _writing(np.asarray(confusion))))

    def _reset(self, qubit: int) -> None:
        if qubit in self._zeros:
            return
        if self._is_pure or qubit in self._holders.values():
            self.operations.append(CNOT.on(self._copy(qubit), qubit))
        else:
            self.operations.append(_RESET.on(qubit))
        self._unsettled.discard(qubit)
        self._zeros.add(qubit)

    def _conditional(self, step: _Conditional) -> None:
        operation, (bits, true_for) = step
        self._prepare_for(operation)
        for qubit in sorted({self._holders[bit] for bit in bits}.intersection(operation.qubits)):
            self.settle(qubit)  # no qubit can control an operation on itself
        controls = tuple(sorted({self._holders[bit] for bit in bits}))
        acts = [
            tuple(values[controls.index(self._holders[bit])] ^ (bit in self._inverted) for bit in bits) in true_for
            for values in product((0, 1), repeat=len(controls))
        ]
        self.operations += _controlled(operation, controls, acts)


def _may_reset(operation: cirq.Operation) -> bool:
    if isinstance(subcircuit := operation.untagged, cirq.CircuitOperation):
        return any(map(_may_reset, subcircuit.circuit.all_operations()))
    return isinstance(operation.gate, cirq.ResetChannel)


def needs_deferral(circuit: cirq.AbstractCircuit) -> bool:
    """Whether a circuit without terminal measurements measures or resets."""
    return any(touches_keys(operation) or _may_reset(operation) for operation in circuit.all_operations())


def deferred(
    circuit: cirq.AbstractCircuit,
    labels: Sequence[cirq.Qid],
    *,
    coherent: Collection[int] = (),
    zeros: Collection[int] = (),
    is_noisy: bool = False,
) -> tuple[tuple[cirq.Qid, ...], list[Lowered]]:
    """The labels followed by those of ancillas, which start as |0>, and operations with the circuit's mean effect.

    Args:
        circuit: Without terminal measurements.
        labels: The circuit's qubits, and any others.
        coherent: The positions of the qubits that are read otherwise than in Z.
        zeros: The positions of the qubits that start as |0>.
        is_noisy: Channels follow the circuit, so that there is no pure state to keep.
    """
    steps, width = list(_steps(circuit, labels)), len(labels)
    last: list[GlobalDepolarization] = []
    while steps and isinstance(step := steps[-1], GlobalDepolarization) and len(step.qubits) == width:
        last.append(step)
        steps.pop()

    def attempt(is_pure: bool) -> _Deferral:
        deferral = _Deferral(steps, width, is_pure, zeros)
        for qubit in coherent:
            deferral.settle(qubit)
        return deferral

    best, pure = attempt(is_pure=False), attempt(is_pure=True)
    is_noisy = is_noisy or any(isinstance(op, Channel | GlobalDepolarization) for op in pure.operations)
    if not is_noisy and pure.width <= 2 * best.width:  # a density matrix is as large as a state of twice the qubits
        best = pure
    # Nothing reads the ancillas now, so they may be depolarized too, which keeps the channel global.
    operations = best.operations + [channel.on(*range(best.width)) for channel in last]
    return (*labels, *map(_Ancilla, range(best.width - width))), operations


def in_plain_gates(circuit: cirq.AbstractCircuit, labels: tuple[cirq.Qid, ...]) -> cirq.Circuit:
    """The circuit in the gates that a device's transpiler takes, with its measurements and controls in place."""
    operations: list[cirq.Operation] = []
    for operation in flat_operations(circuit):
        if isinstance(operation.gate, cirq.MeasurementGate):
            operations.append(operation)
        else:
            parts = map(as_channel, lower(cirq.Circuit(operation.without_classical_controls()), labels))
            operations += under_conditions_of(operation, to_cirq(parts, labels).all_operations())
    return cirq.Circuit(operations)
