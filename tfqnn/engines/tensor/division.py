"""Decides how a call divides its rows: into chunks that bound memory, and into lanes that run side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.machine import MACHINE
from tfqnn.planning.cost import Workload

# What stays in one core's own cache, and what stays in the shared one.
CACHED_ELEMENTS, CHUNK_ELEMENTS = 2**18, 2**22
# Chunking repeats the forward pass, so it is not worth it while everything fits in this.
UNCHUNKED_ELEMENTS = 2**26
_FEWEST_CHUNKS = 5
# On a tensor of middling size, an op spends much of its time waking threads. On this many elements it wakes none, so
# independent parts of this size keep the cores busier. Lanes multiply the graph, so there are few.
_LANE_ELEMENTS, _MOST_LANES = 2**15, 4
# From this many parts of this many rows, a loop over them is quicker even though it repeats the forward pass.
_MANY_PARTS, _MANY_ROWS = 32, 16


def threads() -> int:
    """How many threads share an op."""
    chosen = tf.config.threading.get_intra_op_parallelism_threads() or int(os.getenv("TF_NUM_INTRAOP_THREADS") or 0)
    return chosen if chosen > 0 else MACHINE.cores


class Division(NamedTuple):
    """How a call takes its rows.

    Attributes:
        rows: How many it expects in one chunk, or in all.
        chunk: The most that go into a chunk, or None if there will be no need for chunks.
        unchunked: Up to this many go at once nevertheless.
        at_once: How many chunks may run side by side.
        lanes: Into how many lanes to divide a chunk.
    """

    rows: int
    chunk: int | None = None
    unchunked: int = 0
    at_once: int = 1
    lanes: int = 1

    @property
    def rows_per_op(self) -> int:
        return -(-self.rows // self.lanes)

    @property
    def live_rows(self) -> int:
        return self.rows * self.at_once

    def with_lanes(self, per_row: float) -> Division:
        """For a long sequence of ops on that many elements per row."""
        lane = int(_LANE_ELEMENTS / per_row)
        return self._replace(lanes=-(-self.rows // lane)) if self.rows <= _MOST_LANES * lane else self

    def run(self, function: Callable[..., tf.Tensor], cut: tf.Tensor, whole: Sequence[tf.Tensor]) -> tf.Tensor:
        return in_chunks(function, cut, whole, self.chunk, unchunked=self.unchunked, at_once=self.at_once)


def divide_rows(work: Workload, per_row: float, kept_per_row: float) -> Division:
    """Into as few chunks as memory allows.

    Args:
        work: The call.
        per_row: Elements that a row has in use at one time.
        kept_per_row: Elements that it keeps for the backward pass.
    """
    chunk, unchunked = (
        max(1, int(min(count * CHUNK_ELEMENTS / per_row, UNCHUNKED_ELEMENTS / kept_per_row)))
        for count in (1, _FEWEST_CHUNKS)
    )
    if (work.most_rows or work.rows) <= unchunked:
        return Division(work.rows)
    return Division(work.rows if work.rows <= unchunked else chunk, chunk, unchunked * work.is_training)


def divide_states(work: Workload, per_row: float, kept_per_row: float) -> Division:
    """Likewise for state vectors, which can be quicker in many small chunks."""
    coarse, lane = divide_rows(work, per_row, kept_per_row), max(1, int(_LANE_ELEMENTS / per_row))
    # With no backward pass a loop costs little, and it suits every batch size.
    serves = work.most_rows is not None and not work.is_training and lane <= 2 * work.rows
    has_many_parts = lane >= _MANY_ROWS and work.rows > _MANY_PARTS * lane
    if work.weight_sets > 1 or not (
        serves or has_many_parts
    ):  # every chunk would go through the matrices of all weight sets
        return coarse.with_lanes(per_row)
    chunk = min(lane, coarse.chunk or lane)
    at_once = max(1, min(threads(), int(UNCHUNKED_ELEMENTS / kept_per_row / chunk)))
    return Division(min(chunk, work.rows), chunk, at_once=at_once if per_row <= CACHED_ELEMENTS else 1)
