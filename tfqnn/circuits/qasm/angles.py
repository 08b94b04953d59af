"""Reads angles into trees.

Cirq's own arithmetic cannot take the sine of a symbol, reads `a/-b*c` as `a/-(b*c)`, and would compute `9^9^9^9`.
"""

import math
from collections.abc import Container

from tfqnn.circuits.expressions import MAX_TREE_DEPTH, Tree
from tfqnn.circuits.qasm.tokens import Tokens

_CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e}
# From QASM's names, and those that Qiskit writes, to the operators of `expressions`.
_FUNCTIONS = {
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "abs", "sign")},
    **{"arcsin": "asin", "arccos": "acos", "arctan": "atan", "ln": "log"},
}


class AngleReader:
    """Reads arithmetic on numbers and on the given names."""

    def __init__(self, tokens: Tokens, names: Container[str]) -> None:
        self._tokens, self._names = tokens, names

    def arguments(self) -> list[Tree]:
        """A gate's angles in their parentheses, if it has any."""
        if not self._tokens.accept("(") or self._tokens.accept(")"):
            return []
        angles = [self._sum(0)]
        while self._tokens.accept(","):
            angles.append(self._sum(0))
        self._tokens.expect(")")
        return angles

    def _sum(self, depth: int) -> Tree:
        terms = [self._product(depth)]
        while sign := self._tokens.accept("+", "-"):
            term = self._product(depth)
            terms.append(term if sign == "+" else ("mul", -1.0, term))
        return ("add", *terms) if len(terms) > 1 else terms[0]

    def _product(self, depth: int) -> Tree:
        factors = [self._power(depth)]
        while sign := self._tokens.accept("*", "/"):
            factor = self._power(depth)
            factors.append(factor if sign == "*" else ("pow", factor, -1.0))
        return ("mul", *factors) if len(factors) > 1 else factors[0]

    def _power(self, depth: int) -> Tree:
        check_depth(depth)
        if sign := self._tokens.accept("+", "-"):
            operand = self._power(depth + 1)
            return operand if sign == "+" else ("mul", -1.0, operand)
        base = self._operand(depth)
        return ("pow", base, self._power(depth + 1)) if self._tokens.accept("^", "**") else base

    def _operand(self, depth: int) -> Tree:
        if self._tokens.next.type in ("NUMBER", "NATURAL_NUMBER"):
            return float(self._tokens.take().value)
        if self._tokens.next.type == "(":
            return self._in_parentheses(depth)
        name = self._tokens.expect("ID", "an angle").value
        if name in self._names:
            return name
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if name in _FUNCTIONS:
            return (_FUNCTIONS[name], self._in_parentheses(depth))
        if name == "sqrt":
            return ("pow", self._in_parentheses(depth), 0.5)
        raise ValueError(f"{name[:80]!r} is no known function, and no parameter. Declare one as in `input float a;`.")

    def _in_parentheses(self, depth: int) -> Tree:
        self._tokens.expect("(")
        inner = self._sum(depth + 1)
        self._tokens.expect(")")
        return inner


def check_depth(depth: int) -> None:
    if depth > MAX_TREE_DEPTH:
        raise ValueError(f"An angle is nested more than {MAX_TREE_DEPTH} levels deep.")
