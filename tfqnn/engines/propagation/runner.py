"""Runs a structure's formulas forward and backward on arrays."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native.assembly.tape import lanes_for
from tfqnn.engines.native.memory import BUFFERS
from tfqnn.engines.native.threads import share
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.loops.evaluation import RUN
from tfqnn.engines.propagation.loops.tables import WORK_PER_CALL, Formula
from tfqnn.engines.propagation.structure import Structure

# The slopes of this many tasks are held at a time.
_TASKS_AT_ONCE = 4 * tuning.TASKS_PER_CALL
# Sums over more vectors of rows would lose digits in float32.
_MOST_BUNDLES_PER_TASK = 256


class _Task(NamedTuple):
    output: int
    group: int
    filter: int
    rows: tuple[int, int]


class Runner:
    """Takes the cosines and then the sines: (data waves, groups, rows) and (shared waves, groups, filters).

    It gives (groups, filters, outputs, rows). The tasks depend only on the call's size, and their slopes are added in
    order, so the number of threads changes no digit.
    """

    def __init__(self, structure: Structure, dtype: str) -> None:
        self._formulas, self._dtype, self._lanes = structure.formulas, dtype, lanes_for(dtype)
        self._cell_bytes = 2 * MACHINE.vector_bytes * max(formula.row_values for formula in self._formulas)
        self._shared_bytes = 2 * 8 * max(formula.shared_values for formula in self._formulas)

    def prepare(self) -> None:
        """Loads the loop, or compiles it."""
        line, square = np.zeros(1, self._dtype), np.zeros((1, 1), self._dtype)
        example = self._formulas[0], (square, line), (0, 0), line, (square, np.zeros(1)), (line, np.zeros(1)), False
        RUN.prepare(self._dtype, lambda: example)

    def _products(self, rows: int) -> int:
        """For one set of weights."""
        bundles = divided_up(rows, self._lanes)
        return sum(len(each.shared.scales) + bundles * len(each.by_row.scales) for each in self._formulas)

    def estimate(self, sets: int, rows: int) -> tuple[float, float]:
        """The microseconds of a step, and the bytes of its threads."""
        at_once = min(MACHINE.cores, len(self._formulas) * sets * divided_up(rows, self._lanes))
        return tuning.TIME_PER_PRODUCT * sets * self._products(rows), at_once * (self._cell_bytes + self._shared_bytes)

    def _rows_per_task(self, formula: Formula, wanted_products: float) -> int:
        """Each task computes the shared stage again, which must be worth it."""
        bundles = max(wanted_products, len(formula.shared.scales) / 2) / len(formula.by_row.scales)
        return self._lanes * min(max(round(bundles), 1), _MOST_BUNDLES_PER_TASK)

    def _tasks(self, groups: int, filters: int, rows: int) -> Iterator[_Task]:
        even = groups * filters * self._products(rows) / tuning.TASKS_PER_CALL
        wanted = min(max(even, tuning.FEWEST_PRODUCTS_PER_TASK), WORK_PER_CALL)
        for output, formula in enumerate(self._formulas):
            length = self._rows_per_task(formula, wanted)
            for group, filter, first in product(range(groups), range(filters), range(0, rows, length)):
                yield _Task(output, group, filter, (first, min(first + length, rows)))

    def _run(
        self, data: np.ndarray, shared: np.ndarray, outputs: np.ndarray, threads: int, is_backward: bool
    ) -> Iterator[tuple[_Task, Any]]:
        """Each task, in order, with its slopes."""
        (_, groups, filters), rows = shared.shape, data.shape[2]
        if data.shape[1] != groups or outputs.shape != (groups, filters, len(self._formulas), rows):
            raise ValueError(f"The arrays do not fit together: {data.shape, shared.shape, outputs.shape}")
        by_group = np.array(data.transpose(1, 0, 2), self._dtype, order="C")
        by_set = np.array(shared.transpose(1, 2, 0), self._dtype, order="C")
        loop, waiting = RUN.by_dtype[self._dtype], self._tasks(groups, filters, rows)
        tasks: list[_Task] = []
        slopes: dict[int, tuple[np.ndarray, np.ndarray]] = {}

        def work(numbers: Iterator[int]) -> None:
            buffers = BUFFERS.borrow(self._cell_bytes), BUFFERS.borrow(self._shared_bytes)
            room = buffers[0][: self._cell_bytes].view(self._dtype), buffers[1][: self._shared_bytes].view(float)
            for number in numbers:
                output, group, filter, (first, end) = tasks[number]
                formula, waves = self._formulas[output], (by_group[group], by_set[group, filter])
                for_data = np.empty((len(formula.data_waves), (end - first) * is_backward), self._dtype)
                slopes[number] = for_data, np.empty(len(formula.shared_waves))
                loop(formula, waves, (first, end), outputs[group, filter, output], slopes[number], room, is_backward)
            BUFFERS.give_back(*buffers)

        is_short = groups * filters * self._products(rows) < 2 * tuning.FEWEST_PRODUCTS_PER_TASK
        while tasks := list(islice(waiting, _TASKS_AT_ONCE)):
            share(work, len(tasks), 1 if is_short else threads)
            yield from ((task, slopes[number]) for number, task in enumerate(tasks))

    def forward(self, data: np.ndarray, shared: np.ndarray, *, threads: int) -> np.ndarray:
        outputs = np.empty((*shared.shape[1:], len(self._formulas), data.shape[2]), self._dtype)
        for _ in self._run(data, shared, outputs, threads, is_backward=False):
            pass
        return outputs

    def backward(
        self, data: np.ndarray, shared: np.ndarray, upstream: np.ndarray, *, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of the two inputs, from that of the outputs."""
        for_data, for_shared = np.zeros(data.shape, self._dtype), np.zeros(shared.shape)
        upstream = np.array(upstream, self._dtype, order="C")
        for task, slopes in self._run(data, shared, upstream, threads, is_backward=True):
            formula = self._formulas[task.output]
            for_data[formula.data_waves, task.group, slice(*task.rows)] += slopes[0]
            for_shared[formula.shared_waves, task.group, task.filter] += slopes[1]
        return for_data, for_shared.astype(self._dtype)
