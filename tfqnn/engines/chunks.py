"""Divides rows or kernels: into chunks that bound memory, and into lanes that run side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfqnn.compiler.cost import Workload
from tfqnn.engines.gradients import custom_gradient
from tfqnn.engines.tensors import size_of

# What stays in one core's own cache, and what stays in the shared one.
CACHED_ELEMENTS, CHUNK_ELEMENTS = 2**18, 2**22
# Chunking repeats the forward pass, so it is not worth it while everything fits in this.
UNCHUNKED_ELEMENTS = 2**26
_FEWEST_CHUNKS = 5
_LANE_ELEMENTS, _MOST_LANES, _MOST_STEPS_IN_LANES = 2**15, 4, 40


def threads() -> int:
    """How many threads share an op."""
    chosen = tf.config.threading.get_intra_op_parallelism_threads() or int(os.getenv("TF_NUM_INTRAOP_THREADS") or 0)
    return chosen if chosen > 0 else os.cpu_count() or 1


def rows_per_chunk(work: Workload, per_row: float, kept_per_row: float) -> int | None:
    """How many rows to take at a time, or None for all of them.

    Args:
        work: The call.
        per_row: Elements that a row has in use at one time.
        kept_per_row: Elements that it keeps for the backward pass.
    """
    chunk = max(1, int(min(CHUNK_ELEMENTS / per_row, UNCHUNKED_ELEMENTS / kept_per_row)))
    if work.most_rows is None:
        return (
            None if work.rows <= max(chunk, min(_FEWEST_CHUNKS * chunk, UNCHUNKED_ELEMENTS / kept_per_row)) else chunk
        )
    return None if work.most_rows * (per_row + kept_per_row) <= UNCHUNKED_ELEMENTS else chunk


def lane_count(elements: int, steps: int) -> int:
    """Into how many lanes to divide the rows.

    On a tensor of middling size, an op spends much of its time waking threads. A few independent lanes, each small
    enough for one thread and its cache, keep the cores busier. They multiply the graph, so it must be short.
    """
    lanes = -(-elements // _LANE_ELEMENTS)
    return lanes if lanes <= _MOST_LANES and steps <= _MOST_STEPS_IN_LANES else 1


def in_lanes(function: Callable[..., tf.Tensor], lanes: int) -> Callable[..., tf.Tensor]:
    """The function, applied side by side to parts of the last axis of its first argument."""

    def run(cut: tf.Tensor, *whole: tf.Tensor) -> tf.Tensor:
        total = size_of(cut, -1)
        parts = tf.split(cut, [(total + lane) // lanes for lane in range(lanes)], -1)
        return tf.concat([function(part, *whole) for part in parts], -1)

    return run if lanes > 1 else function


def _split(tensor: tf.Tensor, axis: int, count: Any, size: Any) -> Callable[[tf.Tensor], tf.Tensor]:
    """Gives the i-th chunk. All have one size, padded with zeros, since XLA cannot vary it."""
    rank, axis = tensor.shape.rank, axis % tensor.shape.rank
    missing = count * size - size_of(tensor, axis)
    padded = tf.pad(tensor, [[0, missing if i == axis else 0] for i in range(rank)])
    lengths = [size if i == axis else size_of(tensor, i) for i in range(rank)]
    static = [length if isinstance(length, int) else None for length in lengths]
    return lambda index: tf.ensure_shape(
        tf.slice(padded, [index * size if i == axis else 0 for i in range(rank)], lengths), static
    )


def _join(chunks: tf.TensorArray, axis: int, count: Any, total: Any) -> tf.Tensor:
    stacked = chunks.stack()
    rank = stacked.shape.rank - 1
    axis %= rank
    lengths = [size_of(stacked, i + 1) for i in range(rank)]
    moved = tf.transpose(stacked, [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)])
    joined = tf.reshape(moved, [*lengths[:axis], count * lengths[axis], *lengths[axis + 1 :]])
    return joined[(*[slice(None)] * axis, slice(total))]


def loop(body: Callable[..., Sequence[Any]], count: Any, start: Sequence[Any]) -> list[Any]:
    """Runs `state = body(index, *state)` for each index below `count`, one after another."""
    return tf.while_loop(
        lambda index, *_: index < count,
        lambda index, *state: [index + 1, *body(index, *state)],
        [tf.constant(0), *start],
        parallel_iterations=1,
        maximum_iterations=count,
    )[1:]


def in_chunks(
    function: Callable[..., tf.Tensor], cut: tf.Tensor, whole: Sequence[tf.Tensor], limit: int | None, axis: int = -1
) -> tf.Tensor:
    """function(cut, *whole), taking at most `limit` entries of the last axis of `cut` at a time.

    The results are joined along `axis`. Nothing is kept for the backward pass, which computes each chunk again.
    """
    total = size_of(cut, -1)
    if limit is None or (isinstance(total, int) and total <= limit):
        return function(cut, *whole)
    at_least_one = total if isinstance(total, int) else tf.maximum(total, 1)
    count = (at_least_one + limit - 1) // limit
    size = (at_least_one + count - 1) // count

    @custom_gradient
    def run(cut: tf.Tensor, *whole: tf.Tensor) -> tuple[tf.Tensor, Any]:
        chunk = _split(cut, -1, count, size)

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            upstream_chunk = _split(upstream, axis, count, size)
            is_real = cut.dtype.is_floating

            def add_chunk(index: tf.Tensor, pieces: tf.TensorArray, *sums: tf.Tensor) -> list[Any]:
                # Copies, so that a tensor passed twice gets each gradient once.
                inputs = [chunk(index), *map(tf.identity, whole)]
                with tf.GradientTape() as tape:
                    tape.watch(inputs[not is_real :])
                    result = function(*inputs)
                found = tape.gradient(result, inputs[not is_real :], upstream_chunk(index), "zero")
                pieces = pieces.write(index, found.pop(0) if is_real else inputs[0])
                return [pieces, *(a + tf.ensure_shape(b, a.shape) for a, b in zip(sums, found, strict=True))]

            pieces, *sums = loop(add_chunk, count, [tf.TensorArray(cut.dtype, count), *map(tf.zeros_like, whole)])
            return [_join(pieces, -1, count, total) if is_real else None, *sums]

        def write_chunk(index: tf.Tensor, results: tf.TensorArray) -> list[tf.TensorArray]:
            return [results.write(index, function(chunk(index), *whole))]

        dtype = cut.dtype if cut.dtype.is_floating else whole[0].dtype
        return _join(loop(write_chunk, count, [tf.TensorArray(dtype, count)])[0], axis, count, total), gradient

    return run(cut, *whole)
