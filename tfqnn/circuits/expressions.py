"""Angles as trees of known operators: the form in which they are compiled and saved."""

import functools
import math
import operator
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import cirq
import sympy

from tfqnn.checks import shortened

Tree: TypeAlias = float | str | tuple
"""A constant, a symbol's name, or `(operator, *operands)`."""

MAX_TREE_DEPTH = 32
MAX_TREE_NODES = 10_000
_MAX_INTEGER_EXPONENT = 64


class Operator(NamedTuple):
    """A function that an angle may use.

    Attributes:
        symbolic: SymPy's class for it.
        numeric: Computes it on floats.
        arity: The number of operands. None takes any number.
        tensor_name: Its name in `tf.math`, if that is another.
        is_steep: Tells for arrays of operands where the slope is infinite or undefined, or would overflow.
        inside: An operand at which it is not steep.
        is_stepwise: It is constant between jumps.
    """

    symbolic: Any
    numeric: Callable[..., float]
    arity: int | None = 1
    tensor_name: str | None = None
    is_steep: Callable[..., Any] | None = None
    inside: float = 0.5
    is_stepwise: bool = False


def _is_nearly_zero(value: Any) -> Any:
    return abs(value) < 1e-30  # the inverse of anything larger fits in float32


def _is_unit(value: Any) -> Any:
    return abs(value) == 1


def _overflows(exponent: Any) -> Any:
    return abs(exponent) > 700


def _is_steep_power(base: Any, exponent: Any) -> Any:
    """Below 1 the slope at 0 is infinite, and between 1 and 2 the second derivative is."""
    return _is_nearly_zero(base) & (exponent < 2) & (exponent != 1)


_SMOOTH = "sin cos tan atan tanh asinh erf".split()  # noqa: SIM905
_STEEP = {
    **dict.fromkeys(("asin", "acos", "atanh"), _is_unit),
    **dict.fromkeys(("exp", "sinh", "cosh"), _overflows),
    "log": _is_nearly_zero,
}
OPERATORS = {
    "add": Operator(sympy.Add, lambda *values: sum(values), None),
    "mul": Operator(sympy.Mul, lambda *values: math.prod(values), None, "multiply"),
    "min": Operator(sympy.Min, lambda *values: min(values), None, "minimum"),
    "max": Operator(sympy.Max, lambda *values: max(values), None, "maximum"),
    "pow": Operator(sympy.Pow, math.pow, 2, is_steep=_is_steep_power),
    "atan2": Operator(sympy.atan2, math.atan2, 2, is_steep=lambda y, x: _is_nearly_zero(y) & _is_nearly_zero(x)),
    "mod": Operator(sympy.Mod, operator.mod, 2, "floormod"),
    "acosh": Operator(sympy.acosh, math.acosh, is_steep=_is_unit, inside=2.0),
    "abs": Operator(sympy.Abs, abs),
    "sign": Operator(sympy.sign, lambda value: (value > 0) - (value < 0), is_stepwise=True),
    "floor": Operator(sympy.floor, math.floor, is_stepwise=True),
    "ceiling": Operator(sympy.ceiling, math.ceil, tensor_name="ceil", is_stepwise=True),
    **{
        name: Operator(getattr(sympy, name), getattr(math, name), is_steep=_STEEP.get(name))
        for name in (*_SMOOTH, *_STEEP)
    },
}
_NAMES = {row.symbolic: name for name, row in OPERATORS.items()}


def to_tree(expr: cirq.TParamVal) -> Tree:
    """Converts an angle to a tree. Parts without symbols become floats.

    Raises:
        ValueError: If the angle has an unsupported function, or a complex or non-finite constant.

    Example:
        >>> to_tree(2 * sympy.asin(sympy.Symbol("x")))
        ('mul', 2.0, ('asin', 'x'))
    """
    if isinstance(expr, sympy.Symbol):
        return expr.name
    if not isinstance(expr, sympy.Basic):
        return _finite_real(expr)
    if expr.is_number:
        return _sympy_constant(expr)
    if isinstance(expr, sympy.re | sympy.conjugate):
        # SymPy inserts these itself, as in Abs(exp(x)), because it does not know that x is real.
        return to_tree(expr.args[0])
    name = _NAMES.get(type(expr))
    if name is None or OPERATORS[name].arity not in (None, len(expr.args)):
        raise ValueError(
            f"The function `{type(expr).__name__}` in the angle `{shortened(expr)}` is not supported. "
            f"Write the angle with: {', '.join(OPERATORS)}."
        )
    operands = [to_tree(argument) for argument in expr.args]
    constants = [operand for operand in operands if isinstance(operand, float)]
    if name in ("add", "mul") and len(constants) > 1:
        operands = [_apply(name, constants), *(operand for operand in operands if not isinstance(operand, float))]
    return (name, *operands)


def from_tree(tree: Tree | list) -> cirq.TParamVal:
    """Converts a tree, which may come from an untrusted file, to a SymPy expression or a float.

    Raises:
        ValueError: If the tree is malformed, too deep or too large, or a constant part is not a finite real number.

    Example:
        >>> from_tree(["add", "b", ["mul", "w", "x"]])
        b + w*x
    """
    return _build(tree, 0, iter(range(MAX_TREE_NODES)))


def symbols_of(tree: Tree) -> tuple[str, ...]:
    """Returns the names in a tree, once each, from left to right.

    Example:
        >>> symbols_of(("mul", "w", ("add", "x", "w", 1.0)))
        ('w', 'x')
    """
    if isinstance(tree, str):
        return (tree,)
    if isinstance(tree, tuple | list):
        return tuple(dict.fromkeys(name for operand in tree[1:] for name in symbols_of(operand)))
    return ()


def evaluate(tree: Tree, values: Mapping[str, float]) -> float:
    """Returns the value of a tree, given a value for each of its symbols."""
    if isinstance(tree, tuple):
        return _apply(tree[0], [evaluate(operand, values) for operand in tree[1:]])
    return values[tree] if isinstance(tree, str) else tree


def _finite_real(value: Any) -> float:
    try:
        number = complex(value)
    except (TypeError, ValueError, OverflowError):
        number = complex(math.nan)
    if isinstance(value, str) or number.imag != 0 or not math.isfinite(number.real):
        raise ValueError(f"A constant in an angle must be a finite real number, but got {reprlib.repr(value)}.")
    return number.real


# Nearly every symbolic rotation holds 1/pi, and SymPy is slow to evaluate it.
_sympy_constant = functools.lru_cache(maxsize=256)(_finite_real)


def _apply(name: str, operands: Sequence[float]) -> float:
    try:
        value = float(OPERATORS[name].numeric(*operands))
    except (ArithmeticError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"An angle must be a finite real number, but `{name}` of {reprlib.repr(operands)} is not.")
    return value


def _build(tree: Any, depth: int, allowance: Iterator[int]) -> cirq.TParamVal:
    if depth > MAX_TREE_DEPTH:
        raise ValueError(f"An angle is nested more than {MAX_TREE_DEPTH} levels deep.")
    if next(allowance, None) is None:
        raise ValueError(f"An angle has more than {MAX_TREE_NODES} terms.")
    if isinstance(tree, str):
        return sympy.Symbol(tree)
    if isinstance(tree, int | float) and not isinstance(tree, bool):
        return _finite_real(tree)
    if not (isinstance(tree, tuple | list) and tree and isinstance(tree[0], str)):
        raise ValueError(f"An angle must be a number, a name or [operator, *operands], but got {reprlib.repr(tree)}.")
    name, count = tree[0], len(tree) - 1
    if name not in OPERATORS:
        raise ValueError(f"An angle has the unknown operator {reprlib.repr(name)}.")
    row = OPERATORS[name]
    if count == 0 or row.arity not in (None, count):
        raise ValueError(f"The operator `{name}` takes {row.arity or 'one or more'} operand(s), but got {count}.")
    operands = [_build(operand, depth + 1, allowance) for operand in tree[1:]]
    # SymPy's arithmetic has no bound on the size of a number, so it is never asked to compute or simplify.
    if all(isinstance(operand, float) for operand in operands):
        return _apply(name, operands)
    return row.symbolic(*(_as_sympy(name, *item) for item in enumerate(operands)), evaluate=False)


def _as_sympy(name: str, position: int, operand: cirq.TParamVal) -> sympy.Expr:
    """Restores the integers of `-x` and `x**2`. Other constants stay floats, whose powers are cheap."""
    if not isinstance(operand, float):
        return operand
    is_exponent = name == "pow" and position == 1 and operand.is_integer() and abs(operand) <= _MAX_INTEGER_EXPONENT
    is_negation = name == "mul" and operand == -1
    return sympy.Integer(int(operand)) if is_exponent or is_negation else sympy.Float(operand)
