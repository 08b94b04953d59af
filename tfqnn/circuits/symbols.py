"""Finding, ordering and replacing the symbols of a circuit. Symbols are matched by name alone."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import cirq
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.expressions import evaluate, to_tree
from tfqnn.circuits.saving.gate_table import ROWS_BY_CLASS


def natural_key(name: str) -> tuple[tuple[str | int, ...], str]:
    """Returns a sort key that compares runs of digits as numbers.

    Example:
        >>> sorted(["x10", "x2", "w"], key=natural_key)
        ['w', 'x2', 'x10']
    """
    parts = re.split(r"([0-9]+)", name)
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts)), name


def symbol_names(circuit: cirq.AbstractCircuit) -> list[str]:
    """Returns a circuit's symbols by first appearance in `all_operations()`, ties in natural order.

    Example:
        >>> z, x2, x10 = sympy.symbols("z x2 x10")
        >>> q = cirq.LineQubit(0)
        >>> symbol_names(cirq.Circuit(cirq.rx(z)(q), cirq.ry(x10 * x2)(q)))
        ['z', 'x2', 'x10']
    """
    return names_in_order(circuit.all_operations())


def names_in_order(operations: Iterable[cirq.Operation]) -> list[str]:
    """Returns the symbols of some operations by first appearance, ties in natural order."""
    return list(dict.fromkeys(name for op in operations for name in sorted(_names(op), key=natural_key)))


def substitute(circuit: cirq.AbstractCircuit, mapping: Mapping[str, sympy.Expr | float]) -> cirq.Circuit:
    """Replaces symbols, all at once and without recursion, and keeps the moments.

    An angle that is left without symbols becomes a float.

    Args:
        circuit: Any circuit.
        mapping: From a symbol's name to its replacement. Other symbols stay.

    Raises:
        ValueError: If an angle leaves the real numbers, as `asin(x)` does at 2.

    Example:
        >>> a, b = sympy.symbols("a b")
        >>> circuit = cirq.Circuit(cirq.rx(a - 2 * b)(cirq.LineQubit(0)))
        >>> print(substitute(circuit, {"a": b, "b": a}))
        0: ───Rx(-2*a + b)───
    """
    values = {name: value if isinstance(value, sympy.Basic) else float(value) for name, value in mapping.items()}
    return _Substitution(values).in_circuit(circuit)


def body_of(op: cirq.CircuitOperation) -> cirq.Circuit:
    """Returns one forward repetition of a subcircuit, with its qubit map and its parameters applied."""
    body = op.circuit.unfreeze()
    if op.qubit_map:
        body = body.transform_qubits(lambda qubit: op.qubit_map.get(qubit, qubit))
    if op.param_resolver:
        parameters = op.param_resolver.param_dict.items()
        mapping: dict[str, Any] = {getattr(key, "name", str(key)): _as_value(value) for key, value in parameters}
        body = substitute(body, mapping)
    return body


def conditions_of(op: cirq.Operation) -> list[cirq.Condition]:
    """Returns the conditions that must all hold for an operation to act, in an order that is the same in every run."""
    return sorted(op.classical_controls, key=repr)


def _as_value(value: Any) -> Any:
    """In a Cirq resolver, a string stands for the symbol of that name."""
    return sympy.Symbol(value) if isinstance(value, str) else value


def _names(op: cirq.Operation) -> set[str]:
    op = op.untagged
    if isinstance(op, cirq.ControlledOperation):
        return _names(op.sub_operation)
    if isinstance(op, cirq.ClassicallyControlledOperation):  # the symbols of its conditions are measurement keys
        return _names(op.without_classical_controls())
    if isinstance(op, cirq.CircuitOperation):
        return set(cirq.parameter_names(op.repetitions)).union(*map(_names, body_of(op).all_operations()))
    row = ROWS_BY_CLASS.get(type(op.gate))
    return set(cirq.parameter_names(op)) if row is None else _names_in_argument(row.to_arguments(op.gate))


def _names_in_argument(argument: Any) -> set[str]:
    if isinstance(argument, list | tuple):
        return set().union(*map(_names_in_argument, argument))
    return {symbol.name for symbol in argument.free_symbols} if isinstance(argument, sympy.Basic) else set()


class _Substitution(cirq.ParamResolver):
    """Rebuilds known gates from the gate table. It is a resolver so that any other gate can resolve itself."""

    def __new__(cls, values: Any) -> "_Substitution":
        return values if isinstance(values, cls) else object.__new__(cls)

    def __bool__(self) -> bool:
        # Cirq skips an empty resolver, but constants such as `sympy.pi` must still become floats.
        return True

    def in_circuit(self, circuit: cirq.AbstractCircuit) -> cirq.Circuit:
        return cirq.Circuit.from_moments(*(cirq.Moment.from_ops(*map(self.in_operation, moment)) for moment in circuit))

    def in_operation(self, op: cirq.Operation) -> cirq.Operation:
        if op.tags:
            return self.in_operation(op.untagged).with_tags(*op.tags)
        if isinstance(op, cirq.ControlledOperation):
            return cirq.ControlledOperation(op.controls, self.in_operation(op.sub_operation), op.control_values)
        if isinstance(op, cirq.ClassicallyControlledOperation):
            return self.in_operation(op.without_classical_controls()).with_classical_controls(*conditions_of(op))
        if isinstance(op, cirq.CircuitOperation):
            body = self.in_circuit(body_of(op)).freeze()
            return op.replace(circuit=body, qubit_map={}, param_resolver={}, repetitions=self.value_of(op.repetitions))
        row = ROWS_BY_CLASS.get(type(op.gate))
        if row is None:
            return cirq.resolve_parameters(op, self, recursive=False)
        arguments = row.to_arguments(op.gate)
        if not _is_symbolic(arguments):
            return op
        return row.from_arguments(*self.value_of(arguments)).on(*op.qubits)

    def value_of(self, value: Any, recursive: bool = False) -> Any:
        if isinstance(value, list | tuple):
            return [self.value_of(item) for item in value]
        value = _as_value(value)
        if not isinstance(value, sympy.Basic):
            return value
        values: Mapping[Any, Any] = self.param_dict
        if isinstance(value, sympy.Symbol):
            result = values.get(value.name, value)
            return _as_number(result, value) if isinstance(result, sympy.Basic) and result.is_number else result
        replacements = {symbol: values.get(symbol.name, symbol) for symbol in value.free_symbols}
        if all(isinstance(replacement, float) for replacement in replacements.values()):
            try:
                tree = to_tree(value)
            except ValueError:
                pass  # SymPy is slower, but knows more functions
            else:
                return evaluate(tree, values)
        result = value.xreplace(replacements)
        return result if result.free_symbols else _as_number(result, value)


def _is_symbolic(argument: Any) -> bool:
    return any(map(_is_symbolic, argument)) if isinstance(argument, list | tuple) else isinstance(argument, sympy.Basic)


def _as_number(result: sympy.Expr, original: sympy.Expr) -> complex | float:
    number = complex(result)
    if number.imag == 0:
        return number.real
    if original.has(sympy.I):  # a phase factor such as exp(I*x), not an angle
        return number
    raise ValueError(f"An angle must be a finite real number, but `{shortened(original)}` became {shortened(result)}.")
