"""Small sums on counts and sizes, for every package."""

from typing import Any

# Larger powers of two would overflow a float once they are multiplied by a few other sizes.
_LARGEST_EXPONENT = 900


def divided_up(total: Any, divisor: Any) -> Any:
    """The quotient, rounded up. It takes integers or integer tensors.

    Example:
        >>> divided_up(9, 4)
        3
    """
    return -(-total // divisor)


def rounded_up(count: int, multiple: int) -> int:
    """The first multiple from `count` on.

    Example:
        >>> rounded_up(9, 4)
        12
    """
    return (count + multiple - 1) // multiple * multiple


def bits_for(count: int) -> int:
    """The fewest bits, or qubits, that tell `count` things apart.

    Example:
        >>> bits_for(8), bits_for(9)
        (3, 4)
    """
    return int(count - 1).bit_length()


def entries_of(bits: int) -> float:
    """2 ** bits, for an estimate of time or memory. Past any size that could run, it stops growing.

    Example:
        >>> entries_of(10), entries_of(5000) == entries_of(6000)
        (1024.0, True)
    """
    return 2.0 ** min(bits, _LARGEST_EXPONENT)
