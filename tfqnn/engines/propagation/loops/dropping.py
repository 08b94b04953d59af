"""Ranks strings, and decides which of them `max_terms` takes."""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops.compiling import compiled, inlined
from tfqnn.engines.propagation.loops.tables import (
    FREE,
    LEVEL_BITS,
    LEVEL_OF_ONE,
    LEVELS,
    LEVELS_PER_DOUBLING,
    Heirs,
    Rules,
    Strings,
)

# Mean squares are often simple fractions. This keeps them off the edges between levels.
_OFF_THE_EDGES = 1.0371
_BITS_OF_ONE = int(np.float64(1).view(np.int64))
_CHANCE_PER_LEVEL = 2 ** (-1 / LEVELS_PER_DOUBLING)


@inlined
def level_of(amounts: np.ndarray, index: int, outlook: int, rules: Rules) -> int:
    """The logarithm of what a string is expected to add to the output's square. A float's leading bits are that."""
    size = 0.0
    for column in range(amounts.shape[1]):
        size += amounts[index, column] ** 2 if rules.seed else amounts[index, column]
    level = int(np.float64(size * _OFF_THE_EDGES).view(np.int64) - _BITS_OF_ONE) >> (52 - LEVEL_BITS)
    return min(max(LEVEL_OF_ONE + level + outlook, 0), LEVELS - 2)


@inlined
def release(strings: Strings, slot: int, progress: np.record) -> None:
    strings.levels[slot], strings.free[progress.free] = FREE, slot
    progress.free += 1


@inlined
def _set_threshold(census: np.ndarray, excess: int, rules: Rules, progress: np.record) -> None:
    level, below, surviving = 0, 0, 0.0
    if rules.seed:
        while below - surviving < excess and level < LEVELS - 1:
            below, surviving = below + census[level], (surviving + census[level]) * _CHANCE_PER_LEVEL
            level += 1
    else:
        while below + census[level] < excess:
            below, level = below + census[level], level + 1
    progress.threshold, progress.ties = level, 0 if rules.seed else excess - below


@inlined
def _uniform(key: int, seed: int, step: int) -> float:
    """In [0, 1), by the mixing function of SplitMix64."""
    bits = np.uint64(key) + np.uint64(seed * 2**32 + step) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2**53


@compiled
def _judge(level: int, key: int, amounts: np.ndarray, index: int, rules: Rules, progress: np.record) -> int:
    """The new level of a string at or below the threshold, or `FREE`."""
    if level == progress.threshold:
        if not progress.ties:
            return level
        progress.ties -= 1
    elif rules.seed:
        # A survivor stands in for those that go, so that the sum of the squares stays the same on average.
        chance = _CHANCE_PER_LEVEL ** (progress.threshold - level)
        if _uniform(key, rules.seed, progress.step) < chance:
            for column in range(amounts.shape[1]):
                amounts[index, column] *= chance**-0.5
            return progress.threshold
    progress.dropped += 1
    return FREE


@compiled
def drop_lowest(strings: Strings, heirs: Heirs, count: int, excess: int, rules: Rules, progress: np.record) -> None:
    """Drops `excess` of the `count` heirs and of the strings that stay. Among equals, heirs go first."""
    census, levels = strings.census, strings.levels
    _set_threshold(census, excess, rules, progress)
    for index in range(count):
        heir = heirs.facts[index]
        if heir.level <= progress.threshold:
            census[heir.level] -= 1
            heir.level = _judge(heir.level, heir.key, heirs.amounts, index, rules, progress)
            census[progress.threshold] += heir.level != FREE
    for slot in range(progress.end):
        if 0 <= levels[slot] <= progress.threshold:
            census[levels[slot]] -= 1
            levels[slot] = _judge(levels[slot], strings.facts[slot].key, strings.amounts, slot, rules, progress)
            if levels[slot] == FREE:
                release(strings, slot, progress)
            else:
                census[progress.threshold] += 1
