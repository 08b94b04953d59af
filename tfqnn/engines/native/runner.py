"""Runs a course forward and backward on arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfqnn.arithmetic import rounded_up
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.moves import Course, Entries
from tfqnn.engines.native.assembly.staging import has_room_for_lanes
from tfqnn.engines.native.assembly.tape import Assembly, lanes_for
from tfqnn.engines.native.loops.tables import Call
from tfqnn.engines.native.memory import BUFFERS, NO_TICKET
from tfqnn.engines.native.tasks import Tasks, borrow_cells, interpreter, is_shared


def _as_one_set(array: np.ndarray, groups: int, filters: int, rows: int) -> np.ndarray:
    """From (n, groups, filters or 1, rows or 1) to (n, 1, groups * filters * rows)."""
    return np.broadcast_to(array, (len(array), groups, filters, rows)).reshape(len(array), 1, groups * filters * rows)


def _over_filters(slopes: np.ndarray) -> np.ndarray:
    return slopes[:, :, 0] if slopes.shape[2] == 1 else slopes.sum(axis=2)


class Runner:
    """Runs a course.

    It takes features (features, groups, rows), weights (weights, groups, filters) and each row's first values
    (starts, groups, rows), and gives (groups, filters, outputs, rows).

    A bundle has one set of weights, so many sets of few rows would leave the lanes empty. Such sets are *merged* into
    one, whose rows have the weights as further features.
    """

    def __init__(self, course: Course, dtype: str) -> None:
        self._course, self._dtype, self._lanes = course, dtype, lanes_for(dtype)
        self._lanes_can_hold_bits = has_room_for_lanes(course, self._lanes.bit_length() - 1)
        self._starts = course.start.size
        self._assemblies: dict[bool, Assembly] = {}

    def _example_arguments(self) -> tuple[Any, ...]:
        entry = Entries.spanned_by([], 1)
        assembly = Assembly(Course(1, entry, [], entry), self._dtype, has_row_per_lane=True)
        line, square, cube = (np.zeros([1] * rank, self._dtype) for rank in (1, 2, 3))
        call = Call(cube, square, cube, cube, cube, cube)
        return assembly.tape, call, assembly.legs["forward"], square, line, line, np.zeros(1), (0, 0), (0, 0), False

    def prepare(self) -> None:
        """Loads the interpreter, or compiles it."""
        interpreter().prepare(self._dtype, self._example_arguments)

    def assembly_for(self, sets: int, rows: int) -> tuple[Assembly, bool]:
        """The assembly for a call of this size, and whether its sets are merged."""
        outgrows_tile = 2**self._course.bits * MACHINE.vector_bytes > tuning.TILE_BYTES
        lanes_in_use = rounded_up(sets * rows, self._lanes)
        has_few_rows = sets * rows < tuning.FULLNESS_OF_LANES * lanes_in_use
        has_row_per_lane = not (self._lanes_can_hold_bits and (outgrows_tile or has_few_rows))
        if has_row_per_lane not in self._assemblies:
            self._assemblies[has_row_per_lane] = Assembly(self._course, self._dtype, has_row_per_lane)
        merges = has_row_per_lane and sets > 1 and rows < tuning.FEWEST_BUNDLES_PER_SET * self._lanes
        return self._assemblies[has_row_per_lane], merges

    def estimate(self, sets: int, rows: int) -> tuple[float, float]:
        """The microseconds of a step on two cores, as every plan gives them, and its bytes."""
        assembly, merges = self.assembly_for(sets, rows)
        bundles = assembly.bundles(sets * rows) if merges else sets * assembly.bundles(rows)
        at_once = 1 if is_shared(assembly) else min(bundles, MACHINE.cores)
        in_use = at_once * (assembly.kept_cells + assembly.common_cells(backward=True)) * MACHINE.vector_bytes
        kept = bundles * assembly.kept_cells * MACHINE.vector_bytes
        # Each output and first value has a place; and for each row a value and a gradient, which TensorFlow copies.
        at_the_ends = (assembly.outputs + self._starts) * (8 + 4 * sets * rows * np.dtype(self._dtype).itemsize)
        memory = in_use + at_the_ends + (kept if kept <= tuning.KEPT_BYTES else 0)
        return bundles * assembly.time / min(2, bundles * assembly.slices), memory

    def _inputs(
        self, features: np.ndarray, weights: np.ndarray, starts: np.ndarray, merges: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first three arrays of a `Call`."""
        (_, groups, filters), rows = weights.shape, starts.shape[2]
        if starts.shape != (self._starts, groups, rows) or features.shape[1:] != (groups, rows):
            shapes = features.shape, weights.shape, starts.shape
            raise ValueError(f"The features, weights and first values do not fit together: {shapes}")  # no loop checks
        if merges:
            by_row = features[:, :, None], weights[..., None], starts[:, :, None]
            features, weights, starts = (_as_one_set(array, groups, filters, rows) for array in by_row)
            features, weights = np.concatenate([features, weights]), np.zeros((0, 1))
        else:
            weights = weights.reshape(len(weights), groups * filters)
        features, weights, starts = (np.ascontiguousarray(array, self._dtype) for array in (features, weights, starts))
        return features, weights, starts

    def forward(
        self, features: np.ndarray, weights: np.ndarray, starts: np.ndarray, *, threads: int, keeps: bool
    ) -> tuple[np.ndarray, int]:
        """The outputs and a ticket. If it `keeps`, the ticket spares `backward` computing the states again."""
        (_, groups, filters), rows = weights.shape, starts.shape[2]
        assembly, merges = self.assembly_for(groups * filters, rows)
        sets, length = (1, groups * filters * rows) if merges else (groups * filters, rows)
        outputs, unused = np.zeros((sets, assembly.outputs, length), self._dtype), np.zeros((0, 0, 0), self._dtype)
        call = Call(*self._inputs(features, weights, starts, merges), outputs, unused, unused)
        cells = sets * assembly.bundles(length) * assembly.kept_cells
        kept = borrow_cells(cells) if keeps and 0 < cells * MACHINE.vector_bytes <= tuning.KEPT_BYTES else None
        Tasks(assembly, call, "forward", kept, threads).run()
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
        *,
        threads: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients of the three inputs, from that of the outputs."""
        (_, groups, filters), rows = weights.shape, starts.shape[2]
        assembly, merges = self.assembly_for(groups * filters, rows)
        sets, length = (1, groups * filters * rows) if merges else (groups * filters, rows)
        upstream = upstream.reshape(groups * filters, assembly.outputs, rows)
        upstream = (upstream.swapaxes(0, 1) if merges else upstream).reshape(sets, assembly.outputs, length)
        inputs = self._inputs(features, weights, starts, merges)
        for_features, for_starts = (np.zeros((len(array), sets, length), self._dtype) for array in (inputs[0], starts))
        call = Call(*inputs, np.ascontiguousarray(upstream, self._dtype), for_features, for_starts)
        kept = BUFFERS.claim(ticket)
        for_weights = Tasks(assembly, call, "again" if kept is None else "backward", kept, threads).run().T
        if kept is not None:
            BUFFERS.give_back(kept)
        for_features, for_starts = (
            each.reshape(len(each), groups, filters, rows) for each in (for_features, for_starts)
        )
        if merges:
            for_features, for_weights = for_features[: len(features)], for_features[len(features) :].sum(axis=3)
        for_weights = for_weights.reshape(weights.shape).astype(self._dtype)
        return _over_filters(for_features), for_weights, _over_filters(for_starts)
