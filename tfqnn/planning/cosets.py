"""Decides how to read many Pauli strings from a state vector, four to a pass.

On real amplitudes a string is a signed permutation. Strings whose flips are independent split the basis into cosets
{P_4^d P_3^c P_2^b P_1^a |r>}, and act on all of them by the same small matrices. So one gather that lines the cosets
up, and one Gram matrix, give every string's expectation. The gather is quick if it moves long rows, so the axes are
first rotated until the last few are ones that the strings leave alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.compiler.paulis import SignedPermutations, all_bits, as_masks, parity_signs, reduced
from tfqnn.planning import cost, tuning

STRINGS_PER_GROUP = 4


class Window(NamedTuple):
    """Strings that leave the last `idle` axes alone once `turn` axes have moved from the back to the front."""

    turn: int
    idle: int
    members: np.ndarray


@dataclass(frozen=True, eq=False)
class Cosets:
    """The groups of one window.

    Attributes:
        members: The string in each slot of each group, or -1.
        leading: Shape (groups, pieces, coset size, 1). `leading ^ trailing` is the row to gather, from the state
            stacked on its negative.
        trailing: Shape (groups, 1, coset size, cosets per piece).
        readers: Shape (groups, slots, coset size ** 2): each string's matrix on a coset.
    """

    members: np.ndarray
    leading: np.ndarray
    trailing: np.ndarray
    readers: np.ndarray


def reading_time(strings: int | np.ndarray, idle: int, axes: int, batch: int) -> Any:
    """The estimate for one window. Its groups share their ops."""
    size, elements = 2**STRINGS_PER_GROUP, batch * 2**axes
    per_group = elements * (cost.GATHER / 2**idle + cost.ELEMENTWISE + size * cost.MULTIPLY_ADD / 2)
    return 12 * cost.WAKE + cost.transposition(2 * elements, 2, 1) + divided_up(strings, STRINGS_PER_GROUP) * per_group


def choose_windows(strings: SignedPermutations, batch: int) -> Iterator[Window]:
    """Covers the strings greedily, by the time per string."""
    acting = strings.flips | strings.signs
    axes = acting.shape[1]
    idle_after = np.array([np.roll(acting, turn, axis=1)[:, ::-1].argmax(axis=1) for turn in range(axes)])
    lengths = np.arange(min(tuning.MOST_IDLE_AXES, axes - min(axes, STRINGS_PER_GROUP)) + 1)
    fits = idle_after[:, None] >= lengths[:, None]
    while (counts := fits.sum(axis=2)).any():
        totals = np.transpose([reading_time(counts[:, idle], idle, axes, batch) for idle in lengths])
        times = np.where(counts, totals / np.maximum(counts, 1), np.inf)
        turn, idle = map(int, np.unravel_index(times.argmin(), times.shape))
        yield Window(turn, idle, members := np.flatnonzero(fits[turn, idle]))
        fits[:, :, members] = False


def _independent_groups(flips: Sequence[int], size: int) -> list[tuple[list[int], list[int]]]:
    """For each group its members, and a basis of their flips whose highest bits all differ."""
    groups: list[tuple[list[int], list[int]]] = []
    unfilled: list[tuple[list[int], list[int]]] = []
    for index, flip in enumerate(flips):
        group = next((group for group in unfilled if reduced(flip, group[1])), None)
        if group is None:
            groups.append(group := ([], []))
            unfilled.append(group)
        group[0].append(index)
        group[1].append(reduced(flip, group[1]))
        if len(group[0]) == size:
            unfilled.remove(group)
    return groups


def _parities(masks: np.ndarray) -> np.ndarray:
    return (np.bitwise_count(masks) % 2).astype(int)


def _orbit(starts: np.ndarray, flips: np.ndarray, signs: np.ndarray, negated: int) -> np.ndarray:
    """Where each product of the strings takes the starts, the first string being the highest bit of the first axis."""
    orbit = starts[None]
    for flip, sign in zip(flips[::-1], signs[::-1], strict=True):
        orbit = np.concatenate([orbit, orbit ^ flip ^ negated * _parities(orbit & sign)])
    return orbit


def _readers(flips: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """A string flips its own bit of a coset's index, and passes the strings that were applied after it."""
    anticommutes = np.tril(_parities((flips[:, None] & signs) ^ (signs[:, None] & flips)))
    indices, slots = np.arange(2 ** len(flips)), np.arange(len(flips))[:, None]
    readers = np.zeros((len(flips), len(indices), len(indices)))
    readers[slots, indices, indices ^ 2 ** slots[::-1]] = parity_signs(anticommutes)
    return readers.reshape(len(flips), -1)


def line_up(strings: SignedPermutations, window: Window) -> Cosets:
    """For strings that each flip some axis."""
    axes = strings.flips.shape[1] - window.idle
    size = min(axes, STRINGS_PER_GROUP)
    flips, signs = (as_masks(np.roll(bits[window.members], window.turn, axis=1)[:, :axes]) for bits in strings[:2])
    groups = []
    for members, basis in _independent_groups(flips.tolist(), size):
        pivots = {vector.bit_length() - 1 for vector in basis}
        free, missing = np.array([2**bit for bit in reversed(range(axes)) if bit not in pivots], int), size - len(basis)
        # Empty slots flip a free axis each, so that all groups have one shape.
        own_flips, own_signs = np.append(flips[members], free[:missing]), np.pad(signs[members], (0, missing))
        cut = max(missing, len(free) + size + window.idle - tuning.SUMMED_AXES)
        high, low = (all_bits(len(bits)) @ bits for bits in (free[missing:cut], free[cut:]))
        leading = _orbit(high, own_flips, own_signs, 2**axes).T[:, :, None]
        trailing = _orbit(low, 0 * own_flips, own_signs, 2**axes)[None]
        slots = np.append(window.members[members], [-1] * missing).astype(int)
        groups.append((slots, leading, trailing, _readers(own_flips, own_signs)))
    return Cosets(*map(np.stack, zip(*groups, strict=True)))
