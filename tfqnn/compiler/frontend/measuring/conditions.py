"""Works out which measured bits a classical control reads, and for which of their values it lets a gate act."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import cirq
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.symbols import conditions_of

MOST_BITS = 8
# Every measured bit of a circuit has a number. These are the numbers of each measurement so far, by its key.
Records = Mapping[cirq.MeasurementKey, Sequence[tuple[int, ...]]]
Values = Mapping[int, int]


class TruthTable(NamedTuple):
    """The numbers of some bits, and those of their values for which an operation acts."""

    bits: tuple[int, ...]
    true_for: frozenset[tuple[int, ...]]


def _record(key: cirq.MeasurementKey, index: int, records: Records) -> tuple[int, ...]:
    earlier = records.get(key, ())
    if not -len(earlier) <= index < len(earlier):
        raise ValueError(
            f"A classical control reads measurement {index} of the key {shortened(str(key))}, which the circuit has "
            f"measured {len(earlier)} times by then. Measure it first."
        )
    return earlier[index]


def _as_integer(bits: Sequence[int], values: Values) -> int:
    return cirq.big_endian_bits_to_int(values.get(bit, 0) for bit in bits)


def _formula(expression: sympy.Basic, records: Records) -> tuple[Sequence[int], Callable[[Values], bool]]:
    """In Cirq's formulas a key stands for its measurement as a number, and `key[i]` for its i-th bit."""
    variables: dict[sympy.Basic, tuple[int, ...]] = {}
    nodes = sympy.preorder_traversal(expression)
    for node in nodes:
        if isinstance(node, sympy.Indexed):
            nodes.skip()
            bits = _record(cirq.MeasurementKey.parse_serialized(node.base.name), -1, records)
            if len(node.indices) != 1 or node.indices[0] not in range(-len(bits), len(bits)):
                raise ValueError(f"A classical control reads {shortened(node)}, a bit that was not measured.")
            variables[node] = (bits[node.indices[0]],)
        elif isinstance(node, sympy.Symbol):
            variables[node] = _record(cirq.MeasurementKey.parse_serialized(node.name), -1, records)

    def holds(values: Values) -> bool:
        numbers = {variable: sympy.Integer(_as_integer(bits, values)) for variable, bits in variables.items()}
        try:
            return bool(expression.xreplace(numbers))
        except (TypeError, ZeroDivisionError) as error:
            raise ValueError(f"The condition {shortened(expression)} is neither true nor false: {error}") from error

    return [bit for bits in variables.values() for bit in bits], holds


def _test(condition: cirq.Condition, records: Records) -> tuple[Sequence[int], Callable[[Values], bool]]:
    """The bits that a condition reads, and whether it holds for their values."""
    if type(condition) is cirq.KeyCondition:
        record = _record(condition.key, condition.index, records)
        return record, lambda values: _as_integer(record, values) != 0
    if type(condition) is cirq.BitMaskKeyCondition:
        record = _record(condition.key, condition.index, records)
        mask = -1 if condition.bitmask is None else condition.bitmask
        target, is_equal = condition.target_value, condition.equal_target
        unmasked = [bit for place, bit in enumerate(reversed(record)) if mask >> place & 1]
        return unmasked, lambda values: (_as_integer(record, values) & mask == target) == is_equal
    if type(condition) is cirq.SympyCondition:
        return _formula(condition.expr, records)
    raise ValueError(
        "A classical control must be a key, a cirq.BitMaskKeyCondition or a SymPy formula. "
        f"Received: {shortened(condition)}"
    )


def truth_table(operation: cirq.Operation, records: Records) -> TruthTable:
    """When a classically controlled operation acts."""
    tests = [_test(condition, records) for condition in conditions_of(operation)]
    bits = tuple(sorted({bit for read, _ in tests for bit in read}))
    if len(bits) > MOST_BITS:
        raise ValueError(
            f"A classical control may read at most {MOST_BITS} measured bits, and that of {shortened(operation)} "
            f"reads {len(bits)}. Measure fewer qubits under its key."
        )
    cases = (dict(zip(bits, values, strict=True)) for values in product((0, 1), repeat=len(bits)))
    return TruthTable(bits, frozenset(tuple(case.values()) for case in cases if all(holds(case) for _, holds in tests)))
