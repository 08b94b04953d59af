"""Reorders the axes of a tensor, by transpositions or by one gather."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from tfqnn.planning import cost

# TensorFlow transposes more axes than this one element at a time. Two more hold the batch.
_MOST_RUNS = 6

Axes = dict[int, int]  # the length of each axis longer than 1, in the order of storage


@dataclass(frozen=True)
class Transposition:
    """Permutes the axes of `shape`. A gather takes any number of them, and is quick if the last one stays."""

    shape: tuple[int, ...]
    permutation: tuple[int, ...]
    gathers: bool = False
    has_angles = False

    @property
    def leading(self) -> int:
        """The length of the first axis, if it stays."""
        return self.shape[0] if self.permutation[0] == 0 else 1

    @property
    def trailing(self) -> int:
        """The length of the last axis, if it stays."""
        return self.shape[-1] if self.permutation[-1] == len(self.shape) - 1 else 1


def _runs(axes: Axes, order: Sequence[int]) -> list[list[int]]:
    """Cuts `order` where it stops following `axes`."""
    following = dict(zip(axes, list(axes)[1:], strict=False))
    runs: list[list[int]] = []
    for axis in order:
        if runs and axis == following.get(runs[-1][-1]):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _transposition(axes: Axes, runs: list[list[int]]) -> Transposition:
    starts = {run[0]: run for run in runs}
    stored = [starts[axis] for axis in axes if axis in starts]
    return Transposition(tuple(prod(map(axes.__getitem__, run)) for run in stored), tuple(map(stored.index, runs)))


def transpositions(axes: Axes, order: Sequence[int]) -> Iterator[Transposition]:
    """Each brings as many of the first runs into place as it can."""
    while len(runs := _runs(axes, order)) > 1:
        wanted, placed = runs, _MOST_RUNS
        while len(runs) > _MOST_RUNS:
            moved, placed = [axis for run in wanted[:placed] for axis in run], placed - 1
            runs = _runs(axes, [*moved, *(axis for axis in axes if axis not in moved)])
        yield _transposition(axes, runs)
        axes = {axis: axes[axis] for run in runs for axis in run}


def least_time(axes: Axes, order: Sequence[int], batch: int, innermost: int) -> float:
    """A bound on the time that `move` finds, which is quicker to get."""
    length = innermost
    for (axis, own), wanted in zip(reversed(axes.items()), reversed(order), strict=True):
        if axis != wanted:
            elements = batch * prod(axes.values()) * innermost
            return min(cost.gathering(elements, length), cost.transposition(elements, 2, length))
        length *= own
    return 0.0


def move(axes: Axes, order: Sequence[int], batch: int, innermost: int) -> tuple[float, list[Transposition]]:
    """The quickest way to the order and its time, for a tensor of shape (batch, *axes, innermost)."""
    if len(runs := _runs(axes, order)) < 2:
        return 0.0, []
    whole, elements = _transposition(axes, runs), batch * prod(axes.values()) * innermost
    length = whole.trailing * innermost
    gathering = cost.gathering(elements, length)
    if gathering > (1 + (len(runs) > _MOST_RUNS)) * cost.transposition(elements, 2, length):
        steps = list(transpositions(axes, order))
        time = sum(cost.transposition(elements, len(step.shape), step.trailing * innermost) for step in steps)
        if time < gathering:
            return time, steps
    return gathering, [replace(whole, gathers=True)]
