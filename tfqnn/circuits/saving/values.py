"""The saved form of a gate's arguments, and the checks that every loader applies to plain data."""

import base64
import cmath
import numbers
import reprlib
import sys
from typing import Any, TypeVar

import numpy as np
import sympy

from tfqnn.circuits.expressions import Tree, from_tree, to_tree

MAX_NESTING = 16
MAX_TEXT_LENGTH = 1_000
MAX_ARRAY_ENTRIES = 4**10
_ARRAY_TYPE = np.dtype("<c16")

_T = TypeVar("_T")


def expect(value: Any, kind: type[_T], what: str, longest: int = MAX_TEXT_LENGTH) -> _T:
    """Returns `value` if it is of the given kind. A bool is not an int."""
    if not isinstance(value, kind) or isinstance(value, bool):
        raise ValueError(f"{what} must be of type {kind.__name__}, but got {reprlib.repr(value)}.")
    if isinstance(value, str) and len(value) > longest:
        raise ValueError(f"{what} is longer than {longest} characters.")
    return value


def expect_list(value: Any, what: str, length: int | None = None) -> list[Any]:
    """Returns a list, of the given length if there is one. Tuples pass too, since Keras may turn lists into them."""
    items = list(value) if isinstance(value, tuple) else expect(value, list, what)
    if length not in (None, len(items)):
        raise ValueError(f"{what} must have {length} entries, but got {reprlib.repr(value)}.")
    return items


def expect_number(value: Any, what: str) -> int | float:
    """Returns an int or a float that is finite as a float."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
        raise ValueError(f"{what} must be a finite number, but got {reprlib.repr(value)}.")
    return value


def check_nesting(depth: int) -> None:
    """Bounds recursion, which also ends a cycle."""
    if depth > MAX_NESTING:
        raise ValueError(f"It is nested more than {MAX_NESTING} levels deep.")


def save_value(value: Any) -> Any:
    """Numbers and lists stay as they are, a symbol becomes its name, and the rest become one-entry dicts."""
    if isinstance(value, sympy.Basic):
        return _save_expression(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, numbers.Complex):
        return {"complex": [float(value.real), float(value.imag)]}
    if isinstance(value, np.ndarray):
        # One string is exact, and spares Keras a walk over every entry.
        return {"array": [list(value.shape), base64.b64encode(value.astype(_ARRAY_TYPE).tobytes()).decode()]}
    if isinstance(value, list | tuple):
        return [save_value(item) for item in value]
    raise ValueError(f"A gate's arguments must be numbers, angles, arrays or lists, but got {reprlib.repr(value)}.")


def load_value(saved: Any, depth: int = 0) -> Any:
    """Inverts `save_value`. It never returns text, so none can reach a gate's constructor."""
    check_nesting(depth)
    match saved:
        case str():
            return sympy.Symbol(expect(saved, str, "A symbol's name"))
        case list() | tuple():
            return [load_value(item, depth + 1) for item in saved]
        case {"angle": tree}:
            return from_tree(tree)
        case {"phase": tree}:
            return sympy.exp(sympy.Mul(sympy.I, from_tree(tree), evaluate=False), evaluate=False)
        case {"complex": [real, imaginary]}:
            return complex(expect_number(real, "A real part"), expect_number(imaginary, "An imaginary part"))
        case {"array": [shape, str(text)]}:
            return _load_array(shape, text)
    return expect_number(saved, "An argument")


def _save_expression(expr: sympy.Basic) -> Any:
    if expr.has(sympy.I):
        if expr.is_number:
            return save_value(complex(expr))
        # Trees are real, so a phase factor such as exp(I*x) or 1j**x is saved by its angle.
        base, exponent = expr.as_base_exp()
        if base is sympy.E:
            return {"phase": _as_lists(to_tree(sympy.expand_mul(exponent / sympy.I)))}
        if base.is_number and cmath.isclose(abs(complex(base)), 1):
            return {"phase": _as_lists(to_tree(cmath.phase(complex(base)) * exponent))}
    tree = to_tree(expr)
    return {"angle": _as_lists(tree)} if isinstance(tree, tuple) else tree


def _as_lists(tree: Tree) -> Any:
    return [_as_lists(item) for item in tree] if isinstance(tree, tuple) else tree


def _load_array(shape: Any, text: str) -> np.ndarray:
    if len(text) * 3 // 4 > (MAX_ARRAY_ENTRIES + 1) * _ARRAY_TYPE.itemsize:
        raise ValueError(f"An array has more than {MAX_ARRAY_ENTRIES} entries.")
    sizes = [expect(size, int, "An array's size") for size in expect_list(shape, "An array's shape")]
    array = np.frombuffer(base64.b64decode(text, validate=True), _ARRAY_TYPE).reshape(sizes)
    if not array.size or not np.isfinite(array).all():
        raise ValueError("An array must have entries, all of them finite.")
    return array.astype(np.complex128)
