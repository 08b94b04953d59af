"""Finds a circuit's measurements and classical controls, and tells the terminal measurements from the others."""

import numbers
from collections.abc import Iterator
from typing import NamedTuple

import cirq

from tfqnn.checks import shortened
from tfqnn.circuits.limits import check_size
from tfqnn.circuits.saving.gate_table import ROWS_BY_CLASS
from tfqnn.circuits.symbols import body_of, conditions_of

MEASUREMENT_GATES = (cirq.MeasurementGate, cirq.PauliMeasurementGate)


def touches_keys(operation: cirq.Operation) -> bool:
    """Whether an operation measures, or depends on a measurement, at any depth."""
    operation = operation.untagged
    gate = operation.gate
    if type(gate) in ROWS_BY_CLASS and not isinstance(gate, cirq.KrausChannel | cirq.MixedUnitaryChannel):
        return False
    if isinstance(operation, cirq.CircuitOperation):
        return any(map(touches_keys, operation.circuit.all_operations()))
    return cirq.is_measurement(operation) or bool(cirq.control_keys(operation))


def _unrolled_size(operation: cirq.Operation) -> int:
    if not isinstance(subcircuit := operation.untagged, cirq.CircuitOperation):
        return 1
    if not isinstance(subcircuit.repetitions, numbers.Integral) or subcircuit.repeat_until is not None:
        raise ValueError(
            "A CircuitOperation must have a fixed number of repetitions, and no `repeat_until`. "
            f"Received: {shortened(operation)}"
        )
    return abs(int(subcircuit.repetitions)) * max(1, sum(map(_unrolled_size, subcircuit.circuit.all_operations())))


def written_out(operation: cirq.Operation) -> Iterator[cirq.Operation]:
    """An operation with no measurement or control left inside a subcircuit, and with the keys that Cirq gives them."""
    bare = operation.untagged
    if isinstance(bare, cirq.CircuitOperation) and touches_keys(bare):
        check_size(_unrolled_size(bare))
        resolved = bare.replace(circuit=body_of(bare).freeze(), qubit_map={}, param_resolver={})
        for part in resolved.mapped_circuit().all_operations():
            yield from written_out(part)
    elif isinstance(bare, cirq.ClassicallyControlledOperation):
        yield from under_conditions_of(operation, written_out(bare.without_classical_controls()))
    else:
        yield operation


def under_conditions_of(operation: cirq.Operation, parts: cirq.OP_TREE) -> list[cirq.Operation]:
    """The parts of a classically controlled operation, each with its conditions and its tags."""
    conditions = conditions_of(operation)
    return [part.with_classical_controls(*conditions).with_tags(*operation.tags) for part in cirq.flatten_to_ops(parts)]


class Terminal(NamedTuple):
    """A measurement that nothing follows on its qubits, and whose result nothing reads."""

    moment: int
    operation: cirq.Operation


def split_terminal(circuit: cirq.AbstractCircuit) -> tuple[cirq.Circuit, list[Terminal]]:
    """The circuit without its terminal measurements, and those measurements in order.

    The moments stay, since noise depends on them, except the last ones if they held nothing else.
    """
    if not any(map(touches_keys, circuit.all_operations())):
        return circuit.unfreeze(copy=False), []
    busy: set[cirq.Qid] = set()
    read: set[cirq.MeasurementKey] = set()
    terminals: list[Terminal] = []

    def remainder(operation: cirq.Operation, moment: int) -> list[cirq.Operation]:
        kept, found = [], len(terminals)
        for part in reversed(list(written_out(operation))):
            is_measurement = isinstance(part.gate, MEASUREMENT_GATES)
            if is_measurement and busy.isdisjoint(part.qubits) and cirq.measurement_key_obj(part) not in read:
                terminals.append(Terminal(moment, part))
            else:
                kept.append(part)
            busy.update(part.qubits)
            read.update(key for condition in part.classical_controls for key in condition.keys)
        if len(terminals) == found:
            return [operation]
        return [as_subcircuit(kept[::-1]).with_tags(*operation.tags)] if kept else []

    moments: list[cirq.Moment] = []
    for index in reversed(range(len(circuit))):
        kept = [part for operation in reversed(circuit[index].operations) for part in remainder(operation, index)]
        if kept or moments or not circuit[index]:
            moments.append(cirq.Moment.from_ops(*reversed(kept)))
    return cirq.Circuit.from_moments(*reversed(moments)), terminals[::-1]


def as_subcircuit(operations: list[cirq.Operation]) -> cirq.CircuitOperation:
    """One operation that does what several do, with their keys unchanged."""
    return cirq.CircuitOperation(cirq.FrozenCircuit(operations), use_repetition_ids=False)
