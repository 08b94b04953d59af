"""Checks on arguments and loaded values, for every package. A bad value gets a ValueError that names its field."""

import math
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MAX_TEXT_LENGTH = 200

_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxlist, _SHORT.maxtuple = 2, 8, 8
_SHORT.maxstring = _SHORT.maxother = MAX_TEXT_LENGTH


def shortened(value: object) -> str:
    """A value's `repr` for a message, with the end of a long list and the middle of a long text left out.

    Example:
        >>> shortened([1] * 127)
        '[1, 1, 1, 1, 1, 1, 1, 1, ...]'
    """
    return _SHORT.repr(value)


def invalid(field: str, rule: str, value: Any) -> ValueError:
    """Returns the error for a field that breaks a rule, with the value cut short."""
    return ValueError(f"`{field}` must be {rule}. Received: {reprlib.repr(value)}")


def number(value: Any, field: str, low: float, high: float) -> float:
    """Checks for a real number from `low` to `high`. NaN fails the comparison."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= value <= high:  # type: ignore[operator]
        raise invalid(field, f"a number from {low:g} to {high:g}", value)
    return float(value)


def probability(value: Any, field: str) -> float:
    """Checks for a number from 0 to 1."""
    return number(value, field, 0, 1)


def is_positive(value: Any) -> bool:
    """It is a finite real number above zero."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _is_integer(value: Any, low: int, high: float) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and low <= int(value) <= high


def integer(value: Any, field: str, low: int, high: int) -> int:
    """Checks for an integer from `low` to `high`."""
    if not _is_integer(value, low, high):
        raise invalid(field, f"an integer from {low} to {high}", value)
    return int(value)


def check_count(argument: str, value: object, minimum: int = 1) -> None:
    """Checks for an integer of at least `minimum`."""
    if not _is_integer(value, minimum, math.inf):
        raise ValueError(f"`{argument}` must be an integer of at least {minimum}. Received: {argument}={value!r}")


def text(value: Any, field: str) -> str:
    """Checks for a short string that is safe to print."""
    if not isinstance(value, str) or len(value) > MAX_TEXT_LENGTH or not value.isprintable():
        raise invalid(field, f"printable text of at most {MAX_TEXT_LENGTH} characters", value)
    return value


def mapping(value: Any, field: str) -> Mapping[Any, Any]:
    """Checks for a JSON object."""
    if not isinstance(value, Mapping):
        raise invalid(field, "an object", value)
    return value


def sequence(value: Any, field: str, shortest: int, longest: int) -> Sequence[Any]:
    """Checks for a list with `shortest` to `longest` items."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(items, str | bytes) or not isinstance(items, Sequence) or not shortest <= len(items) <= longest:
        length = shortest if shortest == longest else f"{shortest} to {longest}"
        raise invalid(field, f"a list of length {length}", value)
    return items


def device_qubits(value: Any, field: str, n_qubits: int, length: int | None = None) -> tuple[int, ...]:
    """Checks for a list of distinct qubits of a device, of the given `length` if there is one."""
    items = sequence(value, field, length or 1, length or n_qubits)
    qubits = tuple(integer(item, f"{field}[{i}]", 0, n_qubits - 1) for i, item in enumerate(items))
    if len(set(qubits)) < len(qubits):
        raise invalid(field, "a list of distinct qubits", value)
    return qubits
