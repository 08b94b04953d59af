"""Runs a course forward and backward on arrays: divides the rows into tasks, and gives each thread its memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.moves import Course, Entries
from tfqnn.engines.native.assembly.staging import has_room_for_lanes
from tfqnn.engines.native.assembly.tape import Assembly, lanes_for
from tfqnn.engines.native.loops.tables import Call
from tfqnn.engines.native.memory import BUFFERS, NO_TICKET
from tfqnn.engines.native.threads import share

_EVERY_SLICE = (0, tuning.MOST_SLICES)


@cache
def interpreter() -> Any:
    from tfqnn.engines.native.loops.interpreter import INTERPRETER  # Numba loads on first use

    return INTERPRETER


def _borrow(cells: int) -> np.ndarray:
    return BUFFERS.borrow(cells * MACHINE.vector_bytes)


def task_length(units: int, unit_time: float) -> int:
    """How many of a call's units of work make a task."""
    wanted = min(max(units * unit_time / tuning.TASKS_PER_CALL, tuning.SHORTEST_TASK), tuning.LONGEST_TASK)
    return max(1, round(wanted / unit_time))


class _Pass:
    """One call's legs on all of its bundles. `kept` has room for every bundle's state, if those outlast the call."""

    def __init__(self, assembly: Assembly, call: Call, legs: str, kept: np.ndarray | None, threads: int) -> None:
        self._assembly, self._call, self._kept, self._threads = assembly, call, kept, threads
        self._legs, self._is_forward = assembly.legs[legs], legs == "forward"
        self._saves = kept is not None or legs == "again"
        sets, _, rows = call.outputs.shape
        self._bundles_per_set = -(-rows // assembly.rows_per_bundle)
        self._bundles = sets * self._bundles_per_set
        self._length = task_length(self._bundles, assembly.time * (0.3 if self._is_forward else 0.7))
        self._tasks_per_set = -(-self._bundles_per_set // self._length)
        self._slopes = np.zeros((sets * self._tasks_per_set, 0 if self._is_forward else len(call.weights)))

    def _bundles_of(self, task: int) -> tuple[int, int]:
        weight_set, number = divmod(task, self._tasks_per_set)
        start = weight_set * self._bundles_per_set
        return start + number * self._length, start + min((number + 1) * self._length, self._bundles_per_set)

    def _borrow_bundle_memory(self) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """What to give back, the states, and the common memory."""
        assembly = self._assembly
        cells = assembly.kept_cells if self._saves else assembly.state_cells
        borrowed = [_borrow(assembly.common_cells(backward=not self._is_forward))]
        if self._kept is None:
            borrowed.append(_borrow(cells))
        memory, bundles = (borrowed[1], 1) if self._kept is None else (self._kept, self._bundles)
        states = memory.view(assembly.dtype)[: bundles * cells * assembly.lanes].reshape(bundles, -1)
        return borrowed, states, borrowed[0].view(assembly.dtype)

    def _run_tasks(self, tasks: Iterator[int]) -> None:
        """Each bundle stays on one thread."""
        (borrowed, states, common), private = self._borrow_bundle_memory(), _borrow(self._assembly.private_cells)
        memory, run = (states, common, private.view(common.dtype)), interpreter().by_dtype[self._assembly.dtype]
        for task in tasks:
            own = self._slopes[task], self._bundles_of(task), _EVERY_SLICE
            run(self._assembly.tape, self._call, self._legs, *memory, *own, self._saves)
        BUFFERS.give_back(*borrowed, private)

    def _run_slices(self, leg: np.ndarray, memory: tuple, task: int, bundle: int, slices: Iterator[int]) -> None:
        private, run = _borrow(self._assembly.private_cells), interpreter().by_dtype[self._assembly.dtype]
        for number in slices:
            own = private.view(self._assembly.dtype), self._slopes[task], (bundle, bundle + 1), (number, number + 1)
            run(self._assembly.tape, self._call, leg, *memory, *own, self._saves)
        BUFFERS.give_back(private)

    def _run_together(self) -> None:
        """All threads work on one bundle, leg by leg."""
        borrowed, *memory = self._borrow_bundle_memory()
        for task in range(len(self._slopes)):
            for bundle in range(*self._bundles_of(task)):
                for leg, slices in zip(self._legs[:, None], self._legs["slices"].tolist(), strict=True):
                    share(partial(self._run_slices, leg, tuple(memory), task, bundle), slices, self._threads)
        BUFFERS.give_back(*borrowed)

    def run(self) -> np.ndarray:
        """The weights' slopes, shape (sets, weights). Both ways add them up in the same order."""
        is_large = self._assembly.state_cells * MACHINE.vector_bytes >= tuning.SHARED_STATE_BYTES
        leaves_threads_idle = self._bundles % self._threads and self._bundles < 3 * self._threads
        if self._assembly.slices > 1 and (is_large or leaves_threads_idle):
            self._run_together()
        else:
            is_short = self._bundles * self._assembly.time < tuning.SHORTEST_TASK
            share(self._run_tasks, len(self._slopes), 1 if is_short else self._threads)
        return self._slopes.reshape(len(self._call.outputs), self._tasks_per_set, self._slopes.shape[1]).sum(axis=1)


class Runner:
    """Runs a course.

    It takes features (features, groups, rows), weights (weights, groups, filters) and each row's first values
    (starts, groups, rows), and gives (groups, filters, outputs, rows).
    """

    def __init__(self, course: Course, dtype: str) -> None:
        self._course, self._dtype, self._lanes = course, dtype, lanes_for(dtype)
        self._lanes_can_hold_bits = has_room_for_lanes(course, self._lanes.bit_length() - 1)
        self._assemblies: dict[bool, Assembly] = {}

    def prepare(self) -> None:
        """Loads the interpreter, or compiles it."""

        def example() -> tuple[Any, ...]:
            entries = Entries.spanned_by([], 1)
            assembly, cube = (
                Assembly(Course(1, entries, [], entries), self._dtype, True),
                np.zeros((1, 1, 1), self._dtype),
            )
            call, memory = Call(cube, cube[0], cube, cube, cube, cube), (cube[0], cube[0, 0], cube[0, 0])
            return assembly.tape, call, assembly.legs["forward"], *memory, np.zeros(1), (0, 0), (0, 0), False

        interpreter().prepare(self._dtype, example)

    def assembly_for(self, sets: int, rows: int) -> tuple[Assembly, bool]:
        """The assembly for a call of this size, and whether its sets of weights should become rows."""
        outgrows_tile = 2**self._course.bits * MACHINE.vector_bytes > tuning.TILE_BYTES
        # Bits in the lanes cost exchanges, which is less than leaving a third of the lanes empty.
        has_few_rows = 3 * sets * rows < 2 * self._lanes * -(-sets * rows // self._lanes)
        has_row_per_lane = not (self._lanes_can_hold_bits and (outgrows_tile or has_few_rows))
        if has_row_per_lane not in self._assemblies:
            self._assemblies[has_row_per_lane] = Assembly(self._course, self._dtype, has_row_per_lane)
        return self._assemblies[has_row_per_lane], has_row_per_lane and sets > 1 and rows < 4 * self._lanes

    def estimate(self, sets: int, rows: int) -> tuple[float, float]:
        """The microseconds of a step on all cores, and its bytes."""
        assembly, merges = self.assembly_for(sets, rows)
        bundles = -(-sets * rows // assembly.rows_per_bundle) if merges else sets * -(-rows // assembly.rows_per_bundle)
        bundle_bytes = MACHINE.vector_bytes * (assembly.kept_cells + assembly.common_cells(backward=True))
        is_large = assembly.slices > 1 and assembly.state_cells * MACHINE.vector_bytes >= tuning.SHARED_STATE_BYTES
        kept = bundles * assembly.kept_cells * MACHINE.vector_bytes
        memory = bundle_bytes * (1 if is_large else min(bundles, MACHINE.cores)) + (
            kept if kept <= tuning.KEPT_BYTES else 0
        )
        # Each output has its place, its value and its gradient, and TensorFlow copies both.
        memory += (assembly.outputs + self._course.start.size) * (8 + 4 * sets * rows * np.dtype(self._dtype).itemsize)
        return bundles * assembly.time / min(2, bundles * assembly.slices), memory

    def _inputs(
        self, features: np.ndarray, weights: np.ndarray, starts: np.ndarray, merges: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first three arrays of a `Call`. If it `merges`, all sets make one, with their weights as features."""
        (_, groups, filters), rows = weights.shape, starts.shape[2]
        arrays = [features, weights.reshape(len(weights), groups * filters), starts]
        if merges:
            spread = (features[:, :, None], weights[..., None], starts[:, :, None])
            parts = [np.broadcast_to(part, (len(part), groups, filters, rows)) for part in spread]
            features, starts = (
                a.reshape(len(a), 1, groups * filters * rows) for a in (np.concatenate(parts[:2]), parts[2])
            )
            arrays = [features, np.zeros((0, 1)), starts]
        features, weights, starts = (np.ascontiguousarray(array, self._dtype) for array in arrays)
        return features, weights, starts

    def forward(
        self, features: np.ndarray, weights: np.ndarray, starts: np.ndarray, *, threads: int, keeps: bool
    ) -> tuple[np.ndarray, int]:
        """The outputs and a ticket. If it `keeps`, the ticket spares `backward` computing the states again."""
        (_, groups, filters), rows = weights.shape, starts.shape[2]
        assembly, merges = self.assembly_for(groups * filters, rows)
        inputs, unused = self._inputs(features, weights, starts, merges), np.zeros((0, 0, 0), self._dtype)
        outputs = np.zeros((inputs[1].shape[1], assembly.outputs, inputs[2].shape[2]), self._dtype)
        cells = len(outputs) * -(-outputs.shape[2] // assembly.rows_per_bundle) * assembly.kept_cells
        kept = _borrow(cells) if keeps and 0 < cells * MACHINE.vector_bytes <= tuning.KEPT_BYTES else None
        _Pass(assembly, Call(*inputs, outputs, unused, unused), "forward", kept, threads).run()
        if merges:
            outputs = outputs.reshape(assembly.outputs, groups * filters, rows).swapaxes(0, 1)
        ticket = NO_TICKET if kept is None else BUFFERS.hold(kept)
        return outputs.reshape(groups, filters, assembly.outputs, rows), ticket

    def backward(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        starts: np.ndarray,
        upstream: np.ndarray,
        ticket: int,
        threads: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients of the three inputs, from that of the outputs."""
        (_, groups, filters), rows = weights.shape, starts.shape[2]
        assembly, merges = self.assembly_for(groups * filters, rows)
        inputs = self._inputs(features, weights, starts, merges)
        sets, length = inputs[1].shape[1], inputs[2].shape[2]
        upstream = upstream.reshape(groups * filters, assembly.outputs, rows)
        upstream = (upstream.swapaxes(0, 1) if merges else upstream).reshape(sets, assembly.outputs, length)
        by_row = [np.zeros((len(array), sets, length), self._dtype) for array in (inputs[0], starts)]
        call, kept = Call(*inputs, np.ascontiguousarray(upstream, self._dtype), *by_row), BUFFERS.claim(ticket)
        weight_slopes = _Pass(assembly, call, "again" if kept is None else "backward", kept, threads).run().T
        if kept is not None:
            BUFFERS.give_back(kept)
        by_row = [slopes.reshape(len(slopes), groups, filters, rows) for slopes in by_row]
        if merges:
            by_row[0], weight_slopes = by_row[0][: len(features)], by_row[0][len(features) :].sum(axis=3)
        feature_slopes, start_slopes = (slopes[:, :, 0] if filters == 1 else slopes.sum(axis=2) for slopes in by_row)
        return feature_slopes, weight_slopes.reshape(weights.shape).astype(self._dtype), start_slopes
