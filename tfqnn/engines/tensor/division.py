"""Decides how a call divides its rows into chunks, which bound memory and may run side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.graph.threads import threads
from tfqnn.planning import tuning
from tfqnn.planning.cost import Workload


class Division(NamedTuple):
    """How a call takes its rows.

    Attributes:
        rows: How many it expects in one chunk, or in all.
        chunk: The most that go into a chunk, or None if there will be no need for chunks.
        at_once: How many chunks may run side by side.
    """

    rows: int
    chunk: int | None = None
    at_once: int = 1

    @property
    def live_rows(self) -> int:
        return self.rows * self.at_once

    def run(self, function: Callable[..., tf.Tensor], cut: tf.Tensor, whole: Sequence[tf.Tensor]) -> tf.Tensor:
        return in_chunks(function, cut, whole, self.chunk, at_once=self.at_once)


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
    return Division(work.rows if work.rows <= unchunked else chunk, chunk)


def divide_evolution(work: Workload, per_row: float, kept_per_row: float, *, of_state_vectors: bool) -> Division:
    """Likewise for a long sequence of ops, which can be quicker in small chunks that each stay on one thread."""
    coarse, part = divide_rows(work, per_row, kept_per_row), max(1, int(tuning.PART_ELEMENTS / per_row))
    # With no backward pass a loop costs little, and it suits every batch size.
    serves = work.most_rows is not None and not work.is_training
    if of_state_vectors and work.weight_sets == 1:
        has_many_parts = part >= tuning.MANY_ROWS and work.rows > tuning.MANY_PARTS * part
        suits_parts = has_many_parts or (serves and part <= 2 * work.rows)
    else:  # each chunk goes through many more matrices, so only a few chunks pay
        suits_parts = serves and part < work.rows <= tuning.FEW_PARTS * part
    if not suits_parts:
        return coarse
    chunk = min(part, coarse.chunk or part)
    at_once = max(1, min(threads(), int(tuning.UNCHUNKED_ELEMENTS / kept_per_row / chunk)))
    return Division(min(chunk, work.rows), chunk, at_once if per_row <= tuning.CACHED_ELEMENTS else 1)
