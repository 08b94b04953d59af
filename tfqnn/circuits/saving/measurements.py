"""The saved form of measurements, and of the conditions of classical controls.

A key is its text, with its path. A condition is one of:

    {"key": [key, index]}
    {"mask": [key, index, target value, 1 for == or 0 for !=, bit mask or None]}
    {"formula": tree}       a tree is a number, a key, ["bit", key, index] or [operator, *trees]
"""

import reprlib
from typing import Any

import cirq
import numpy as np
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.limits import MAX_QUBITS
from tfqnn.circuits.saving.values import check_nesting, expect, expect_list, expect_number

# Its Kraus operators number 4**k, and its deferred form acts on 2k qubits.
MAX_CONFUSED_QUBITS = 4
MAX_FORMULA_NODES = 1_000
_TOLERANCE = 1e-6
# The names are part of the saved format. None of these can make a number grow fast, as a power could.
_OPERATORS: dict[str, Any] = {
    **{"==": sympy.Eq, "!=": sympy.Ne, "<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge},
    **{"and": sympy.And, "or": sympy.Or, "not": sympy.Not, "xor": sympy.Xor},
    **{"+": sympy.Add, "*": sympy.Mul, "%": sympy.Mod, "true": type(sympy.true), "false": type(sympy.false)},
}
_NAMES = {cls: name for name, cls in _OPERATORS.items()}


def check_confusion(gate: cirq.MeasurementGate) -> None:
    """Cirq takes any array as a confusion matrix, and lets one overwrite another."""
    confused = [index for indices in gate.confusion_map for index in indices]
    for indices, given in gate.confusion_map.items():
        matrix = np.asarray(given)
        is_square = 1 <= len(indices) <= MAX_CONFUSED_QUBITS and matrix.shape == (2 ** len(indices),) * 2
        is_stochastic = is_square and np.isrealobj(matrix) and matrix.min() >= 0
        if not (is_stochastic and abs(matrix.sum(1) - 1).max() < _TOLERANCE) or len(set(confused)) < len(confused):
            raise ValueError(
                f"A `confusion_map` must name each qubit once at most, and give 1 to {MAX_CONFUSED_QUBITS} of them a "
                f"square matrix whose rows are probabilities that sum to 1. Received: {shortened(gate.confusion_map)}"
            )


def _load_key(saved: Any) -> cirq.MeasurementKey:
    longest = 20 * MAX_QUBITS  # by default, Cirq names a key after every qubit that is measured
    return cirq.MeasurementKey.parse_serialized(expect(saved, str, "A measurement key", longest))


def _integers(saved: Any, what: str) -> list[int]:
    return [expect(item, int, what) for item in expect_list(saved, what)]


def save_measurement(gate: cirq.MeasurementGate | cirq.PauliMeasurementGate) -> dict[str, Any]:
    """Returns the saved form of a measurement gate."""
    if isinstance(gate, cirq.PauliMeasurementGate):
        string = gate.observable()
        return {"pauli": [str(gate.mkey), string.pauli_mask.tolist(), int(complex(string.coefficient).real)]}
    check_confusion(gate)
    confusion = [[list(map(int, at)), np.asarray(matrix, float).tolist()] for at, matrix in gate.confusion_map.items()]
    return {"z": [str(gate.mkey), gate.num_qubits(), list(map(int, gate.invert_mask)), confusion]}


def load_measurement(saved: Any) -> cirq.Gate:
    """Inverts `save_measurement`."""
    match saved:
        case {"pauli": [key, mask, 1 | -1 as sign]} if set(_integers(mask, "A Pauli")) <= {1, 2, 3}:
            return cirq.PauliMeasurementGate(cirq.DensePauliString(mask, coefficient=sign), _load_key(key))
        case {"z": [key, int(width), inverted, [*confusion]]} if width <= MAX_QUBITS:
            matrices = {
                tuple(_integers(indices, "A qubit index")): np.array(
                    [[expect_number(p, "A probability") for p in expect_list(row, "A row")] for row in rows], float
                )
                for indices, rows in confusion
            }
            mask = tuple(map(bool, _integers(inverted, "An invert mask")))
            gate = cirq.MeasurementGate(width, _load_key(key), mask, confusion_map=matrices)
            check_confusion(gate)
            return gate
    raise ValueError(f"{reprlib.repr(saved)} is not a measurement.")


def _save_formula(formula: sympy.Basic, depth: int = 0) -> Any:
    check_nesting(depth)
    if isinstance(formula, sympy.Symbol):
        return formula.name
    if isinstance(formula, sympy.Integer | sympy.Float):
        return int(formula) if formula.is_Integer else float(formula)
    if isinstance(formula, sympy.Indexed) and len(formula.indices) == 1 and formula.indices[0].is_Integer:
        return ["bit", formula.base.name, int(formula.indices[0])]
    if type(formula) not in _NAMES:
        raise ValueError(
            f"A condition must be made of keys, numbers and {', '.join(_OPERATORS)}. Received: {shortened(formula)}"
        )
    return [_NAMES[type(formula)], *(_save_formula(argument, depth + 1) for argument in formula.args)]


def _load_formula(saved: Any) -> sympy.Basic:
    nodes = 0

    def load(tree: Any, depth: int) -> sympy.Basic:
        nonlocal nodes
        check_nesting(depth)
        if (nodes := nodes + 1) > MAX_FORMULA_NODES:
            raise ValueError(f"A condition has more than {MAX_FORMULA_NODES} terms.")
        match tree:
            case str():
                return sympy.Symbol(str(_load_key(tree)))
            case ["bit", key, int(index)]:
                return sympy.IndexedBase(sympy.Symbol(str(_load_key(key))))[index]
            case [str(name), *operands] if name in _OPERATORS:
                return _OPERATORS[name](*(load(operand, depth + 1) for operand in operands))
        number = expect_number(tree, "A term of a condition")
        return sympy.Integer(number) if isinstance(number, int) else sympy.Float(number)

    return load(saved, 0)


def save_condition(condition: cirq.Condition) -> dict[str, Any]:
    """Returns the saved form of a condition."""
    if type(condition) is cirq.KeyCondition:
        return {"key": [str(condition.key), int(condition.index)]}
    if type(condition) is cirq.BitMaskKeyCondition:
        numbers = map(int, (condition.index, condition.target_value, condition.equal_target))
        return {"mask": [str(condition.key), *numbers, None if condition.bitmask is None else int(condition.bitmask)]}
    if type(condition) is cirq.SympyCondition:
        return {"formula": _save_formula(condition.expr)}
    raise ValueError(f"The condition {shortened(condition)} is of none of Cirq's own classes.")


def load_condition(saved: Any) -> cirq.Condition:
    """Inverts `save_condition`. Text only ever becomes the name of a key."""
    match saved:
        case {"key": [key, int(index)]}:
            return cirq.KeyCondition(_load_key(key), index)
        case {"mask": [key, int(index), int(target), 0 | 1 as is_equal, int() | None as mask]}:
            return cirq.BitMaskKeyCondition(_load_key(key), index, target, bool(is_equal), mask)
        case {"formula": tree}:
            return cirq.SympyCondition(_load_formula(tree))
    raise ValueError(f"{reprlib.repr(saved)} is not a condition.")
