"""The arrays that the loops work on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Ranks are rounded to levels, so that a last digit that differs between CPUs changes no choice.
LEVEL_BITS = 3
LEVELS_PER_DOUBLING = 2**LEVEL_BITS
LEVELS, LEVEL_OF_ONE = 4096, 3072
# Products that are visited between two returns to Python, where Ctrl-C is noticed.
WORK_PER_CALL = 2**24

# A string's coefficient is `scale * value[value]`. Two strings with one key count as equal: among a million, the chance
# that some two are mistaken is 3e-8. `outlook` is the level of its expectation's likely square, and `weight` the number
# of qubits that it acts on.
_FACTS = [("key", "u8"), ("scale", "f8"), ("value", "u4"), ("weight", "i4"), ("outlook", "i4")]
FACTS = np.dtype(_FACTS, align=True)
# A string that a block gives: the `source` with another `local` part. `links` lead to it, and `is_sum` unless it is
# a fixed multiple of its source.
HEIR = np.dtype([*_FACTS, ("source", "i4"), ("local", "i4"), ("level", "i2"), ("is_sum", "?")], align=True)
LINK = np.dtype([("source", "i4"), ("branch", "i4"), ("heir", "i4")], align=True)
# Levels that stand for no string, and for one that the block at hand replaces.
FREE, LEAVING = -1, -2
PROGRESS = np.dtype(
    [
        ("step", "i8"),  # the next one
        ("end", "i8"),  # no slot from here on has held a string
        ("free", "i8"),  # how many slots before that are free
        ("places", "i8"),  # how many qubits have a place
        ("values", "i8"),
        ("products", "i8"),
        ("most_alive", "i8"),
        ("dropped", "i8"),  # how many strings the limits have taken
        ("wanted", "i8"),  # the links that the next step lacked room for, or 0
        ("threshold", "i8"),  # the level up to which the block at hand drops strings
        ("ties", "i8"),  # how many of exactly that level it has yet to drop
    ]
)


class Rules(NamedTuple):
    """What a walk keeps.

    Attributes:
        max_weight: Of a string.
        max_terms: Of strings.
        seed: If 0, amounts are mean squares, the lowest strings go, and the arithmetic is noted. Otherwise amounts are
            the actual coefficients of some rows, and low strings are thinned at random.
    """

    max_weight: int
    max_terms: int
    seed: int


class Strings(NamedTuple):
    """A sum of Pauli strings, each in a slot.

    Attributes:
        paulis: (words, slots), with two bits at each qubit's place.
        facts: `FACTS` for each slot.
        levels: Each one's rank, or `FREE`.
        amounts: (slots, columns). See `Rules.seed`.
        free: A stack of the free slots.
        locals: Each one's Paulis on the block at hand, as a number.
        census: How many strings there are of each level.
        places: For each qubit, or -1 while no string has acted on it.
    """

    paulis: np.ndarray
    facts: np.ndarray
    levels: np.ndarray
    amounts: np.ndarray
    free: np.ndarray
    locals: np.ndarray
    census: np.ndarray
    places: np.ndarray


class Heirs(NamedTuple):
    """Room for what one block makes of the strings. `table` finds an heir by its key."""

    facts: np.ndarray
    amounts: np.ndarray
    links: np.ndarray
    table: np.ndarray
    local_keys: np.ndarray


class Arithmetic(NamedTuple):
    """Products (target, left, right) and their scales, as `transfers` describes them."""

    products: np.ndarray
    scales: np.ndarray


class Formula(NamedTuple):
    """One output, in two stages.

    Attributes:
        shared: What all rows share. Its values are 1, the `shared_waves`, and those that it computes.
        shared_waves: Positions among the cosines and sines of the shared angles.
        shared_values: How many values that stage has.
        by_row: The rest. Its values are the `handed_on`, the `data_waves`, and its own. The last is the output.
        handed_on: Values of the first stage, beginning with the 1.
        data_waves: Positions among the cosines and sines of the data angles.
        row_values: How many values the second stage has.
    """

    shared: Arithmetic
    shared_waves: np.ndarray
    shared_values: int
    by_row: Arithmetic
    handed_on: np.ndarray
    data_waves: np.ndarray
    row_values: int
