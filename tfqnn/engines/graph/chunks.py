"""Runs a function on parts of a tensor: in a loop over chunks, or in lanes that stand side by side in the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import tensorflow as tf

from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.graph.tensors import size_of


def _traced_once(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """The function and its gradient are traced once for each shape of the inputs, however often it is called."""
    trace = cache(lambda *specs: tf.function(function, autograph=False).get_concrete_function(*specs))
    return lambda *tensors: trace(*(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors))(*tensors)


def in_lanes(function: Callable[..., tf.Tensor], lanes: int, axis: int = -1) -> Callable[..., tf.Tensor]:
    """The function, applied side by side to parts of the last axis of its first argument, and joined along `axis`."""
    traced = _traced_once(function)

    def run(cut: tf.Tensor, *whole: tf.Tensor) -> tf.Tensor:
        total = size_of(cut, -1)
        parts = tf.split(cut, [(total + lane) // lanes for lane in range(lanes)], -1)
        return tf.concat([traced(part, *whole) for part in parts], axis)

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


def loop(body: Callable[..., Sequence[Any]], count: Any, start: Sequence[Any], at_once: int = 1) -> list[Any]:
    """Runs `state = body(index, *state)` for each index below `count`. Up to `at_once` of them may overlap."""
    return tf.while_loop(
        lambda index, *_: index < count,
        lambda index, *state: [index + 1, *body(index, *state)],
        [tf.constant(0), *start],
        parallel_iterations=at_once,
        maximum_iterations=count,
    )[1:]


def in_chunks(
    function: Callable[..., tf.Tensor],
    cut: tf.Tensor,
    whole: Sequence[tf.Tensor],
    limit: int | None,
    axis: int = -1,
    *,
    unchunked: int = 0,
    at_once: int = 1,
) -> tf.Tensor:
    """function(cut, *whole), taking at most `limit` entries of the last axis of `cut` at a time.

    The results are joined along `axis`. Nothing is kept for the backward pass, which computes each chunk again. But if
    the number of entries is unknown, up to `unchunked` are one chunk, and the first chunk runs outside the loop: a last
    partial batch hides the batch size from a whole `fit`, which should not have to compute everything twice for that.
    """
    total = size_of(cut, -1)
    if limit is None or (isinstance(total, int) and total <= max(limit, unchunked)):
        return function(cut, *whole)
    at_least_one, count = total, (total + limit - 1) // limit
    if not isinstance(total, int):
        at_least_one, count = tf.maximum(total, 1), tf.where(total <= max(limit, unchunked), 1, count)
    size = 1 if max(limit, unchunked) == 1 else (at_least_one + count - 1) // count
    function = _traced_once(function)
    first = [_split(cut, -1, count, size)(0)] if unchunked and not isinstance(total, int) else []
    kept = [function(chunk, *whole) for chunk in first]

    def others(body: Callable[..., Sequence[Any]], for_first: Sequence[tf.Tensor], dtype: Any, *sums: Any) -> list[Any]:
        """Loops over the chunks that are not kept. Each writes to an array, and may add to the sums."""
        array = tf.TensorArray(dtype, count)
        array = array.write(0, for_first[0]) if kept else array
        return loop(lambda index, *state: body(index + len(kept), *state), count - len(kept), [array, *sums], at_once)

    @custom_gradient
    def run(cut: tf.Tensor, *inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
        chunk, results, whole = _split(cut, -1, count, size), list(inputs[: len(kept)]), inputs[len(kept) :]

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

            pieces, *sums = others(add_chunk, [*map(tf.zeros_like, first)], cut.dtype, *map(tf.zeros_like, whole))
            return [_join(pieces, -1, count, total) if is_real else None, *(upstream_chunk(0) for _ in kept), *sums]

        def write_chunk(index: tf.Tensor, results: tf.TensorArray) -> list[tf.TensorArray]:
            return [results.write(index, function(chunk(index), *whole))]

        dtype = cut.dtype if cut.dtype.is_floating else whole[0].dtype
        return _join(others(write_chunk, results, dtype)[0], axis, count, total), gradient

    return run(cut, *kept, *whole)
