"""Finds the stretches of a sequence that repeat, so that a deep circuit can run as a loop."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from tfqnn.planning import tuning


def _best_repeat(codes: np.ndarray) -> tuple[int, int, int]:
    """The (start, period, count) that spares the most steps."""
    best, most_spared = (0, len(codes), 1), 0
    for period in range(1, min(tuning.LONGEST_PERIOD, len(codes) // 2) + 1):
        breaks = np.flatnonzero(np.concatenate([[True], codes[period:] != codes[:-period], [True]]))
        longest = int(np.diff(breaks).argmax())
        count = int(breaks[longest + 1] - breaks[longest] - 1) // period + 1
        if (spared := period * (count - 1)) > most_spared:
            best, most_spared = (int(breaks[longest]), period, count), spared
    return best


def _stretches(codes: np.ndarray, offset: int) -> Iterator[tuple[int, int, int]]:
    start, period, count = _best_repeat(codes)
    if period * (count - 1) < tuning.FEWEST_SPARED:
        if len(codes):
            yield offset, len(codes), 1
        return
    end = start + period * count
    yield from _stretches(codes[:start], offset)
    yield offset + start, period, count
    yield from _stretches(codes[end:], offset + end)


def stretches(keys: Sequence[Hashable]) -> list[tuple[int, int, int]]:
    """Covers the sequence, in order, with (start, period, count): `count` copies of the same `period` keys."""
    numbers: dict[Hashable, int] = {}
    return list(_stretches(np.array([numbers.setdefault(key, len(numbers)) for key in keys], int), 0))
