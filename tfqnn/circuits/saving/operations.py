"""The saved form of moments and operations.

A moment is a list of operations, and qubits are indices into the circuit's list of qubits. An operation is one of:

    [gate name, qubits, *arguments]
    {"tagged": [operation, tags]}                  a tag is a string, or None for `cirq.VirtualTag`
    {"controlled": [operation, controls, "product" or "sum", control values]}
    {"repeated": [moments, repetitions]}
    {"measured": [measurement, qubits]}
    {"conditioned": [operation, conditions]}
"""

import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import cirq

from tfqnn.checks import shortened
from tfqnn.circuits.decomposition import parts_of
from tfqnn.circuits.limits import MAX_OPERATIONS
from tfqnn.circuits.measurements import MEASUREMENT_GATES, as_subcircuit, touches_keys, written_out
from tfqnn.circuits.saving.gate_table import MAX_MATRIX_QUBITS, ROWS_BY_CLASS, ROWS_BY_NAME
from tfqnn.circuits.saving.measurements import load_condition, load_measurement, save_condition, save_measurement
from tfqnn.circuits.saving.values import check_nesting, expect, expect_list, load_value, save_value
from tfqnn.circuits.symbols import body_of, conditions_of


def save_moments(circuit: cirq.AbstractCircuit, indices: Mapping[cirq.Qid, int], depth: int = 0) -> list[Any]:
    """Returns the saved form of a circuit's moments."""
    return [[_save_operation(op, indices, depth) for op in moment] for moment in circuit]


def _save_operation(op: cirq.Operation, indices: Mapping[cirq.Qid, int], depth: int) -> Any:
    check_nesting(depth)
    tags = [tag if isinstance(tag, str) else None for tag in op.tags if isinstance(tag, str | cirq.VirtualTag)]
    op = op.untagged
    if tags:
        return {"tagged": [_save_operation(op, indices, depth + 1), tags]}
    if isinstance(op, cirq.GateOperation) and type(op.gate) is cirq.ControlledGate:
        op = op.gate.on(*op.qubits)
    if isinstance(op, cirq.ControlledOperation):
        # Dropping a tag can bring two levels of control together, and Cirq merges those.
        if isinstance(op.sub_operation.untagged, cirq.ControlledOperation):
            op = cirq.ControlledOperation(op.controls, op.sub_operation.untagged, op.control_values)
        form = "product" if isinstance(op.control_values, cirq.ProductOfSums) else "sum"
        inner = _save_operation(op.sub_operation, indices, depth + 1)
        controls = [indices[qubit] for qubit in op.controls]
        return {"controlled": [inner, controls, form, save_value(list(op.control_values))]}
    if isinstance(op, cirq.ClassicallyControlledOperation):
        inner = _save_operation(op.without_classical_controls(), indices, depth + 1)
        return {"conditioned": [inner, list(map(save_condition, conditions_of(op)))]}
    if isinstance(op.gate, MEASUREMENT_GATES) and type(op.gate) in MEASUREMENT_GATES:
        return {"measured": [save_measurement(op.gate), [indices[qubit] for qubit in op.qubits]]}
    if isinstance(op, cirq.CircuitOperation):
        if touches_keys(op):  # its key map and its repetition ids end up in the keys
            op = as_subcircuit(list(written_out(op)))
        if not isinstance(op.repetitions, numbers.Integral) or op.repeat_until is not None:
            raise ValueError("A CircuitOperation must have a fixed number of repetitions.")
        return {"repeated": [save_moments(body_of(op), indices, depth + 1), int(op.repetitions)]}
    row = ROWS_BY_CLASS.get(type(op.gate))
    may_have_key = row is None or isinstance(op.gate, cirq.KrausChannel | cirq.MixedUnitaryChannel)
    if may_have_key and cirq.measurement_keys_touched(op):
        raise ValueError(f"{shortened(op)} is a measurement of a kind that cannot be saved. Use cirq.measure.")
    if row is None:
        return _save_operation(_by_effect(op), indices, depth)
    return [row.name, [indices[qubit] for qubit in op.qubits], *map(save_value, row.to_arguments(op.gate))]


def _by_effect(op: cirq.Operation) -> cirq.Operation:
    """Returns one known operation that does what an unknown one does."""
    is_unitary = cirq.has_unitary(op)
    if is_unitary and len(op.qubits) <= MAX_MATRIX_QUBITS:
        return cirq.MatrixGate(cirq.unitary(op), unitary_check=False).on(*op.qubits)
    if (parts := parts_of(op)) is not None:
        touched = {qubit for part in parts for qubit in part.qubits}
        idle = [cirq.I(qubit) for qubit in op.qubits if qubit not in touched]
        return cirq.CircuitOperation(cirq.FrozenCircuit(parts, idle), use_repetition_ids=False)
    if is_unitary and len(op.qubits) <= 2 * MAX_MATRIX_QUBITS:
        return cirq.MatrixGate(cirq.unitary(op), unitary_check=False).on(*op.qubits)
    if not is_unitary and not cirq.is_parameterized(op) and (operators := cirq.kraus(op, None)) is not None:
        return cirq.KrausChannel(list(operators)).on(*op.qubits)
    raise ValueError(
        f"{shortened(op)} has no small unitary, no decomposition on its own qubits and no Kraus operators. "
        "Give it one of those, or use `tfqnn.circuits.register_gate`."
    )


def load_qubit_indices(saved: Any, qubits: Sequence[cirq.Qid]) -> list[cirq.Qid]:
    """Returns the distinct qubits that a list of indices stands for."""
    indices = [expect(index, int, "A qubit index") for index in expect_list(saved, "The qubit indices")]
    if len(set(indices)) != len(indices) or not all(0 <= index < len(qubits) for index in indices):
        raise ValueError(f"Qubit indices must be distinct and below {len(qubits)}, but got {reprlib.repr(saved)}.")
    return [qubits[index] for index in indices]


class MomentLoader:
    """Loads the moments of one circuit, and counts its size as it would be with every subcircuit unrolled."""

    def __init__(self, qubits: Sequence[cirq.Qid]) -> None:
        self._qubits = qubits
        self._size = 0

    def count(self, operations: int) -> None:
        """Adds to the size, and refuses a circuit past the limit."""
        self._size += operations
        if self._size > MAX_OPERATIONS:
            raise ValueError(f"It has more than {MAX_OPERATIONS} operations, counting repetitions.")

    def load(self, saved: Any, depth: int = 0, copies: int = 1) -> list[cirq.Moment]:
        """Inverts `save_moments`. `copies` is the product of the repetitions around these moments."""
        moments = [expect_list(moment, "A moment") for moment in expect_list(saved, "The moments")]
        self.count(copies * max(1, sum(max(1, len(moment)) for moment in moments)))
        return [cirq.Moment.from_ops(*(self._operation(op, depth, copies) for op in moment)) for moment in moments]

    def _operation(self, saved: Any, depth: int, copies: int) -> cirq.Operation:
        check_nesting(depth)
        match saved:
            case [str(name), targets, *arguments]:
                return _load_gate(name, arguments).on(*load_qubit_indices(targets, self._qubits))
            case {"tagged": [inner, [*tags]]}:
                return self._operation(inner, depth + 1, copies).with_tags(*map(_load_tag, tags))
            case {"controlled": [inner, controls, "product" | "sum" as form, [*values]]}:
                target = self._operation(inner, depth + 1, copies)
                if isinstance(target.untagged, cirq.ControlledOperation):  # merging them can take exponential time
                    raise ValueError("A controlled operation must list all its controls at once.")
                rows = [[expect(bit, int, "A control value") for bit in expect_list(row, "Controls")] for row in values]
                condition = cirq.ProductOfSums(rows) if form == "product" else cirq.SumOfProducts(rows)
                return cirq.ControlledOperation(load_qubit_indices(controls, self._qubits), target, condition)
            case {"measured": [measurement, targets]}:
                return load_measurement(measurement).on(*load_qubit_indices(targets, self._qubits))
            case {"conditioned": [inner, [*conditions]]} if conditions:
                self.count(copies * len(conditions))
                target = self._operation(inner, depth + 1, copies)
                return target.with_classical_controls(*map(load_condition, conditions))
            case {"repeated": [moments, repetitions]}:
                count = abs(expect(repetitions, int, "The repetitions"))
                body = cirq.FrozenCircuit.from_moments(*self.load(moments, depth + 1, copies * max(1, count)))
                return cirq.CircuitOperation(body, repetitions, use_repetition_ids=False)
        raise ValueError(f"{reprlib.repr(saved)} is not an operation.")


def _load_tag(saved: Any) -> str | cirq.VirtualTag:
    if saved is not None and not isinstance(saved, str):
        raise ValueError(f"A tag must be a string, but got {reprlib.repr(saved)}.")
    return cirq.VirtualTag() if saved is None else saved


def _load_gate(name: str, saved: list[Any]) -> cirq.Gate:
    row = ROWS_BY_NAME.get(name)
    if row is None:
        raise ValueError(f"The gate {reprlib.repr(name)} is unknown. If it is your own, call `register_gate` first.")
    arguments = [load_value(argument) for argument in saved]
    if row.checks is not None and (
        len(arguments) != len(row.checks)
        or not all(check(argument) for check, argument in zip(row.checks, arguments, strict=True))
    ):
        raise ValueError(f"The gate {name!r} cannot take the arguments {reprlib.repr(saved)}.")
    return row.from_arguments(*arguments)
