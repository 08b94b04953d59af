"""Decides how a call divides its rows: into chunks that bound memory, and into lanes that run side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.machine import MACHINE
from tfqnn.planning import tuning
from tfqnn.planning.cost import Workload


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
        lane = int(tuning.PART_ELEMENTS / per_row)
        return self._replace(lanes=-(-self.rows // lane)) if self.rows <= tuning.MOST_LANES * lane else self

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
        max(1, int(min(count * tuning.CHUNK_ELEMENTS / per_row, tuning.UNCHUNKED_ELEMENTS / kept_per_row)))
        for count in (1, tuning.FEWEST_CHUNKS)
    )
    if (work.most_rows or work.rows) <= unchunked:
        return Division(work.rows)
    return Division(work.rows if work.rows <= unchunked else chunk, chunk, unchunked * work.is_training)


def divide_states(work: Workload, per_row: float, kept_per_row: float) -> Division:
    """Likewise for state vectors, which can be quicker in many small chunks."""
    coarse, lane = divide_rows(work, per_row, kept_per_row), max(1, int(tuning.PART_ELEMENTS / per_row))
    # With no backward pass a loop costs little, and it suits every batch size.
    serves = work.most_rows is not None and not work.is_training and lane <= 2 * work.rows
    has_many_parts = lane >= tuning.MANY_ROWS and work.rows > tuning.MANY_PARTS * lane
    if work.weight_sets > 1 or not (
        serves or has_many_parts
    ):  # every chunk would go through the matrices of all weight sets
        return coarse.with_lanes(per_row)
    chunk = min(lane, coarse.chunk or lane)
    at_once = max(1, min(threads(), int(tuning.UNCHUNKED_ELEMENTS / kept_per_row / chunk)))
    return Division(min(chunk, work.rows), chunk, at_once=at_once if per_row <= tuning.CACHED_ELEMENTS else 1)
