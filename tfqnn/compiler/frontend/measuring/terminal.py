"""What the measurements in a user's circuit mean to a layer.

A terminal measurement is not simulated: it says which qubits to read. All others are, by `deferral`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import cirq
import numpy as np

from tfqnn.checks import shortened
from tfqnn.circuits.measurements import MEASUREMENT_GATES, split_terminal, touches_keys, written_out
from tfqnn.circuits.saving.measurements import check_confusion


def terminal_qubits(circuit: cirq.AbstractCircuit) -> tuple[cirq.Qid, ...]:
    """The qubits of the terminal measurements, in the order in which the circuit measures them.

    Example:
        >>> a, b, c = cirq.LineQubit.range(3)
        >>> terminal_qubits(cirq.Circuit(cirq.measure(a, key="m"), cirq.H(a), cirq.measure(c, b)))
        (cirq.LineQubit(2), cirq.LineQubit(1))
    """
    return tuple(qubit for terminal in split_terminal(circuit)[1] for qubit in terminal.operation.qubits)


def measures_midway(circuit: cirq.AbstractCircuit) -> bool:
    """Whether any measurement or classical control is left without the terminal measurements."""
    return any(map(touches_keys, split_terminal(circuit)[0].all_operations()))


def check_measurements(circuit: cirq.AbstractCircuit, argument: str) -> None:
    """Refuses the forms of measurement that a layer cannot honour."""
    for operation in filter(touches_keys, circuit.all_operations()):
        for part in written_out(operation):
            bare = part.without_classical_controls().untagged
            if touches_keys(bare) and type(bare.gate) not in MEASUREMENT_GATES:
                raise ValueError(
                    f"`{argument}` holds {shortened(part)}, which records a result in a way of its own. Use "
                    "cirq.measure or cirq.measure_single_paulistring, and give a channel no `key`."
                )
            if isinstance(bare.gate, cirq.MeasurementGate):
                check_confusion(bare.gate)
    for _, operation in split_terminal(circuit)[1]:
        if isinstance(operation.gate, cirq.PauliMeasurementGate):
            raise ValueError(
                f"`{argument}` ends in the Pauli measurement {shortened(operation)}, whose result is on no one qubit. "
                "Remove it, and give its Pauli string as an observable."
            )


def flat_operations(circuit: cirq.AbstractCircuit) -> Iterator[cirq.Operation]:
    """The operations, untagged, where each that touches a key is a plain measurement or a classical control."""
    for operation in circuit.all_operations():
        for part in written_out(operation):
            if isinstance(part.gate, cirq.PauliMeasurementGate):
                yield from cirq.decompose_once(part.untagged)
            else:
                yield part.untagged


def misreading(confusion: np.ndarray) -> np.ndarray:
    """The Kraus operators that turn the bits i into j with probability `confusion[i, j]`."""
    size = len(confusion)
    return np.sqrt(confusion.T.ravel())[:, None, None] * np.eye(size**2, dtype=complex).reshape(-1, size, size)


def misreadings(measurement: cirq.Operation) -> list[cirq.Operation]:
    """What a measurement's confusion map and invert mask do to its bits, as operations on its qubits."""
    gate, qubits = measurement.gate, measurement.qubits
    assert isinstance(gate, cirq.MeasurementGate)
    errors = [
        cirq.KrausChannel(list(misreading(np.asarray(matrix)))).on(*(qubits[index] for index in indices))
        for indices, matrix in gate.confusion_map.items()
    ]
    return errors + [cirq.X(qubit) for qubit, flips in zip(qubits, gate.full_invert_mask(), strict=True) if flips]


def terminal_misreadings(circuit: cirq.AbstractCircuit) -> cirq.Circuit:
    """What takes the place of the terminal measurements, so that the qubits hold the bits that they would report."""
    return cirq.Circuit(misreadings(terminal.operation) for terminal in split_terminal(circuit)[1])


def moved_terminals(circuit: cirq.AbstractCircuit, homes: Mapping[cirq.Qid, cirq.Qid]) -> list[cirq.Operation]:
    """The terminal measurements on the qubits' new homes. A qubit that has none is left out."""
    moved = []
    for _, operation in split_terminal(circuit)[1]:
        kept = [homes[qubit] for qubit in operation.qubits if qubit in homes]
        if len(kept) == len(operation.qubits):
            moved.append(operation.with_qubits(*kept))
        elif kept:
            moved.append(cirq.measure(*kept, key=cirq.measurement_key_obj(operation)))
    return moved
