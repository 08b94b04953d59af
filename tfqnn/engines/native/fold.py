"""Runs the fold on arrays: pulls the observables back once for each set of weights, then evaluates all rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from tfqnn.arithmetic import divided_up, rounded_up
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.folding import Folding
from tfqnn.engines.native.assembly.tape import lanes_for
from tfqnn.engines.native.loops import tables
from tfqnn.engines.native.loops.tables import FOLD_VECTORS, PRODUCT_ROWS, PRODUCT_VECTORS
from tfqnn.engines.native.memory import BUFFERS
from tfqnn.engines.native.runner import Runner
from tfqnn.engines.native.tasks import task_length
from tfqnn.engines.native.threads import share


@cache
def _evaluator() -> Any:
    from tfqnn.engines.native.loops.fold import EVALUATOR  # Numba loads on first use

    return EVALUATOR


class FoldRunner:
    """Takes and gives arrays as a `Runner` does.

    Args:
        folding: The tables.
        combination: Takes the terms' expectations to the outputs.
        filters: How many sets of weights each group has.
        dtype: What to compute in.
    """

    def __init__(self, folding: Folding, combination: np.ndarray, filters: int, dtype: str) -> None:
        self._pull_back, self._panels, self._dtype = Runner(folding.course, dtype), folding.panels, dtype
        self._combination, self._filters, self._outputs = combination, filters, combination.shape[1]
        self._lanes, self._results = lanes_for(dtype), filters * self._outputs
        self.coefficients = folding.course.reading.size  # type: ignore[union-attr]
        # A panel's matrix has a row for each result and left node. Its slopes are transposed. Both are padded.
        self._shapes: list[tuple[int, int, int]] = []
        rows, self._length, self._slopes_length = [], 0, 0
        for left, lefts, right, rights in self._panels:
            pairs, columns = self._results * lefts, rounded_up(rights, PRODUCT_ROWS)
            rows.append((left, lefts, right, columns, self._length, self._slopes_length))
            self._shapes.append(
                (rounded_up(pairs, PRODUCT_ROWS), columns, rounded_up(pairs, PRODUCT_VECTORS * self._lanes))
            )
            self._length += self._shapes[-1][0] * columns
            self._slopes_length += self._shapes[-1][2] * columns
        nodes, longest = folding.nodes, max(shape[2] for shape in self._shapes)
        self._table = np.array(rows, tables.PANEL)
        self._tables = (
            np.array(nodes.angles, tables.ANGLE),
            np.array(nodes.products, tables.PRODUCT),
            self._table,
            nodes.count,
        )
        self._cells = FOLD_VECTORS * (2 * nodes.count + self._results + 2 * longest) + self._lanes
        cycles = tuning.CYCLES_PER_COEFFICIENT * self._slopes_length
        cycles += tuning.CYCLES_PER_NODE * (nodes.count + sum(shape[2] for shape in self._shapes))
        self._chunk_time = FOLD_VECTORS * cycles / tuning.CYCLES_PER_MICROSECOND

    def prepare(self) -> None:
        def example() -> tuple[Any, ...]:
            cube, line = np.zeros((0, 0, 0), self._dtype), np.zeros(0, self._dtype)
            return tables.VALUES, *self._tables, cube, line, cube, line, cube, line, 0, (0, 0)

        self._pull_back.prepare()
        _evaluator().prepare(self._dtype, example)

    def estimate(self, groups: int, rows: int) -> tuple[float, float]:
        """The microseconds of a step on all cores, and its bytes."""
        time, memory = self._pull_back.estimate(groups * self._filters, self._outputs)
        numbers = (
            2 * groups * self._length + max(groups, tuning.MOST_SUMS) * self._slopes_length
        ) + 4 * groups * rows * self._results
        memory += numbers * np.dtype(self._dtype).itemsize + MACHINE.cores * self._cells * MACHINE.vector_bytes
        return time + groups * self._chunk_time * divided_up(rows, FOLD_VECTORS * self._lanes) / 2, memory

    def _pull_back_inputs(self, features: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each output is a row, which starts from its terms' coefficients. No angle there holds a feature."""
        shape = (weights.shape[1], self._outputs)
        starts = np.broadcast_to(self._combination[:, None], (len(self._combination), *shape))
        return np.zeros((len(features), *shape), self._dtype), weights, starts

    def _padded(self, entries: np.ndarray) -> np.ndarray:
        """(groups, filters, entries, outputs) to each group's matrices, one after another."""
        groups, start = len(entries), 0
        coefficients = np.zeros((groups, self._length), self._dtype)
        for (_, lefts, _, rights), (rows, columns, _), at in zip(
            self._panels, self._shapes, self._table["coefficients"], strict=True
        ):
            own = entries[:, :, start : start + lefts * rights].swapaxes(2, 3).reshape(groups, -1, rights)
            coefficients[:, at : at + rows * columns].reshape(groups, rows, columns)[:, : own.shape[1], :rights] = own
            start += lefts * rights
        return coefficients

    def _unpadded(self, slopes: np.ndarray) -> np.ndarray:
        """Each group's transposed matrices to (groups, filters, entries, outputs)."""
        groups, parts = len(slopes), []
        for (_, lefts, _, rights), (_, columns, rows), at in zip(
            self._panels, self._shapes, self._table["slopes"], strict=True
        ):
            own = slopes[:, at : at + columns * rows].reshape(groups, columns, rows)[
                :, :rights, : self._results * lefts
            ]
            own = own.reshape(groups, rights, self._filters, self._outputs, lefts).transpose(0, 2, 4, 1, 3)
            parts.append(own.reshape(groups, self._filters, lefts * rights, self._outputs))
        return np.concatenate(parts, axis=2)

    def _evaluate(
        self, kind: int, features: np.ndarray, coefficients: np.ndarray, outputs: np.ndarray, threads: int
    ) -> np.ndarray:
        """One pass over all rows. Gives the outputs, or the slopes that it is for."""
        (_, groups, rows), chunk = features.shape, FOLD_VECTORS * self._lanes
        features, coefficients = (np.ascontiguousarray(array, self._dtype) for array in (features, coefficients))
        outputs = np.ascontiguousarray(outputs.reshape(groups, self._results, rows), self._dtype)
        chunks, sums = divided_up(rows, chunk), kind == tables.COEFFICIENT_SLOPES
        length = task_length(groups * chunks, self._chunk_time / 2)
        if sums:
            length = max(length, tuning.FEWEST_CHUNKS_PER_SUM, divided_up(chunks, max(1, tuning.MOST_SUMS // groups)))
        per_group, size = divided_up(chunks, length), self._slopes_length * sums
        borrowed = BUFFERS.borrow(groups * per_group * size * features.itemsize)
        partial = (
            borrowed[: groups * per_group * size * features.itemsize].view(self._dtype).reshape(groups, per_group, size)
        )
        feature_slopes = np.zeros(features.shape if kind == tables.FEATURE_SLOPES else (0, 0, 0), self._dtype)

        def work(tasks: Iterator[int]) -> None:
            memory, run = BUFFERS.borrow(self._cells * MACHINE.vector_bytes), _evaluator().by_dtype[self._dtype]
            for group, number in (divmod(task, per_group) for task in tasks):
                own = (number * length * chunk, min((number + 1) * length * chunk, rows))
                partial[group, number] = 0
                arrays = (features, coefficients[group], outputs, partial[group, number], feature_slopes)
                run(kind, *self._tables, *arrays, memory.view(self._dtype), group, own)
            BUFFERS.give_back(memory)

        is_short = groups * chunks * self._chunk_time < tuning.SHORTEST_TASK
        share(work, groups * per_group, 1 if is_short else threads)
        result = partial.sum(axis=1) if sums else outputs if kind == tables.VALUES else feature_slopes
        BUFFERS.give_back(borrowed)
        return result

    def forward(
        self, features: np.ndarray, weights: np.ndarray, *, threads: int, keeps: bool
    ) -> tuple[np.ndarray, int, np.ndarray]:
        """The outputs, and what the backward pass takes: a ticket and the coefficients."""
        entries, ticket = self._pull_back.forward(
            *self._pull_back_inputs(features, weights), threads=threads, keeps=keeps
        )
        coefficients, shape = self._padded(entries), (*weights.shape[1:], self._outputs, features.shape[2])
        outputs = self._evaluate(tables.VALUES, features, coefficients, np.empty(shape, self._dtype), threads)
        return outputs.reshape(shape), ticket, coefficients

    def weight_slopes(
        self, features: np.ndarray, weights: np.ndarray, upstream: np.ndarray, ticket: int, *, threads: int
    ) -> np.ndarray:
        slopes = self._evaluate(tables.COEFFICIENT_SLOPES, features, np.zeros((weights.shape[1], 0)), upstream, threads)
        inputs = self._pull_back_inputs(features, weights)
        return self._pull_back.backward(*inputs, self._unpadded(slopes), ticket, threads=threads)[1]

    def feature_slopes(
        self, features: np.ndarray, coefficients: np.ndarray, upstream: np.ndarray, *, threads: int
    ) -> np.ndarray:
        """Apart from the weights', since they take twice as long and a first layer does not need them."""
        return self._evaluate(tables.FEATURE_SLOPES, features, coefficients, upstream, threads)
