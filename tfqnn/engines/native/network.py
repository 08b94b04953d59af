"""Runs the contraction of a network on arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.tape import lanes_for
from tfqnn.engines.native.memory import BUFFERS
from tfqnn.engines.native.tasks import borrow_cells, task_length
from tfqnn.engines.native.threads import share
from tfqnn.planning.network.leaves import NO_ANGLE
from tfqnn.planning.network.steps import Axes, Contraction, offsets

# `at`, `cosine`, `sine`, `left` and `right` are cells. `entries` is a place among those of all leaves, and the last
# six of a step are places among the offsets.
_LEAF = np.dtype([(name, np.int64) for name in ("at", "length", "entries", "cosine", "sine")])
_OFFSETS = ("rows", "left_inner", "right_inner", "columns", "result_rows", "result_columns")
_STEP = np.dtype([(name, np.int64) for name in ("at", "m", "k", "n", "left", "right", *_OFFSETS)])
# For a forward and a backward pass together.
_CYCLES_PER_MULTIPLY_ADD, _CYCLES_PER_ENTRY, _CYCLES_PER_TENSOR = 8.0, 40.0, 100.0


def bundle_time(multiply_adds: int, entries: int, tensors: int = 0) -> float:
    """The microseconds of one core for a bundle of rows."""
    cycles = _CYCLES_PER_MULTIPLY_ADD * multiply_adds + _CYCLES_PER_ENTRY * entries + _CYCLES_PER_TENSOR * tensors
    return cycles / tuning.CYCLES_PER_MICROSECOND


@cache
def _contractor() -> Any:
    from tfqnn.engines.native.loops.network import CONTRACTOR  # Numba loads on first use

    return CONTRACTOR


class NetworkRunner:
    """Takes data angles (angles, groups, rows) and shared ones (angles, groups, filters), and gives the terms.

    The rows of all sets of weights follow one another in the lanes. The backward pass contracts the network again.
    """

    def __init__(self, contraction: Contraction, angles: int, dtype: str) -> None:
        self._contraction, self._angles, self._dtype, self._lanes = contraction, angles, dtype, lanes_for(dtype)
        self.terms, sizes = len(contraction.results), contraction.sizes
        *self._starts, self._cells = np.cumsum([2 * angles, *sizes]).tolist()
        multiply_adds = sum(prod(step.shape) for step in contraction.steps)
        self._bundle_time = bundle_time(multiply_adds, self._cells, len(sizes) + 4 * angles)

    def estimate(self, rows: int) -> tuple[float, float]:
        """The microseconds of a step on two cores, and its bytes."""
        bundles = divided_up(rows, self._lanes)
        memory = min(bundles, MACHINE.cores) * 2 * self._cells * MACHINE.vector_bytes + 4 * self._cells
        memory += 4 * rows * (self._angles + self.terms) * np.dtype(self._dtype).itemsize
        return bundles * self._bundle_time / min(2, bundles), memory

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        contraction, starts = self._contraction, self._starts
        entries = {id(leaf.entries): leaf.entries.ravel() for leaf in contraction.leaves}
        entries_at = dict(zip(entries, np.cumsum([0, *map(len, entries.values())]).tolist(), strict=False))
        leaves = []
        for at, (_, own, _, angle) in zip(starts, contraction.leaves, strict=False):
            sine = NO_ANGLE if angle == NO_ANGLE else self._angles + angle
            leaves.append((at, own.shape[1], entries_at[id(own)], angle, sine))
        axes: list[tuple[Axes, ...]] = [
            (*left[1:], *right[1:], ((m, n),), ((n, 1),)) for left, right, (m, _, n) in contraction.steps
        ]
        tables = {each: offsets(each) for each in dict.fromkeys(each for six in [((),), *axes] for each in six)}
        table_at = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]).tolist(), strict=False))
        steps = [
            (at, *shape, starts[left.tensor], starts[right.tensor], *map(table_at.__getitem__, six))
            for at, (left, right, shape), six in zip(starts[len(leaves) :], contraction.steps, axes, strict=True)
        ]
        return (
            np.array(leaves, _LEAF),
            np.array(steps, _STEP),
            np.concatenate(list(entries.values())).astype(self._dtype),
            np.concatenate(list(tables.values())).astype(np.int64),
            np.array([starts[result] for result in contraction.results], np.int64),
        )

    def _prepare(self) -> None:
        """Loads the loop, or compiles it."""
        square, tables = np.zeros((0, 0), self._dtype), self._tables
        _contractor().prepare(self._dtype, lambda: (*tables, square, square, square, square.ravel(), 0, (0, 0)))

    def _run(self, data: np.ndarray, shared: np.ndarray, terms: np.ndarray, slopes: np.ndarray, threads: int) -> None:
        self._prepare()
        angles = np.empty((self._angles, *shared.shape[1:], data.shape[2]), self._dtype)
        angles[: len(data)], angles[len(data) :] = data[:, :, None], shared[..., None]
        rows = prod(angles.shape[1:])
        arrays = [array.reshape(len(array), prod(array.shape[1:])) for array in (angles, terms, slopes)]
        length = self._lanes * task_length(divided_up(rows, self._lanes), self._bundle_time)

        def work(tasks: Iterator[int]) -> None:
            memory, run = borrow_cells(self._cells * (2 if slopes.size else 1)), _contractor().by_dtype[self._dtype]
            for task in tasks:
                span = task * length, min((task + 1) * length, rows)
                run(*self._tables, *arrays, memory.view(self._dtype), self._cells, span)
            BUFFERS.give_back(memory)

        share(work, divided_up(rows, length), threads)

    def forward(self, data: np.ndarray, shared: np.ndarray, *, threads: int) -> np.ndarray:
        """Shape (groups, filters, terms, rows)."""
        terms = np.empty((self.terms, *shared.shape[1:], data.shape[2]), self._dtype)
        self._run(data, shared, terms, np.zeros((0, 0), self._dtype), threads)
        return np.moveaxis(terms, 0, 2)

    def backward(self, data: np.ndarray, shared: np.ndarray, upstream: np.ndarray, *, threads: int) -> list[np.ndarray]:
        """The gradients of both kinds of angle."""
        slopes = np.empty((self._angles, *shared.shape[1:], data.shape[2]), self._dtype)
        if slopes.size:
            self._run(data, shared, np.array(np.moveaxis(upstream, 2, 0), self._dtype, order="C"), slopes, threads)
        return [slopes[: len(data)].sum(axis=2), slopes[len(data) :].sum(axis=3)]
