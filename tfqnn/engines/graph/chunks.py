"""Runs a function on a tensor one chunk at a time, which bounds its memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import tensorflow as tf

from tfqnn.arithmetic import divided_up
from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
from tfqnn.engines.graph.tensors import size_of


def _traced_once(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """The function and its gradient are traced once for each shape of the inputs, however often it is called."""
    trace = cache(lambda *specs: tf.function(function, autograph=False).get_concrete_function(*specs))
    return lambda *tensors: trace(*(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors))(*tensors)


@dataclass(frozen=True)
class _Chunks:
    """`total` entries as `count` chunks of one `size`, since XLA cannot vary it. The last is padded with zeros."""

    total: int | tf.Tensor
    count: int | tf.Tensor
    size: int | tf.Tensor

    @classmethod
    def of(cls, total: int | tf.Tensor, limit: int) -> _Chunks:
        """As few and as even as the limit allows. A batch of no entries is one chunk of padding."""
        at_least_one, count = total, divided_up(total, limit)
        if not isinstance(total, int):
            at_least_one, count = tf.maximum(total, 1), tf.maximum(count, 1)
        # A size that is known while tracing allows quicker ops.
        return cls(total, count, 1 if limit == 1 else divided_up(at_least_one, count))

    def reader(self, tensor: tf.Tensor, axis: int) -> Callable[[tf.Tensor], tf.Tensor]:
        """Gives the tensor's chunk of that index along the axis."""
        rank, axis = tensor.shape.rank, axis % tensor.shape.rank
        missing = self.count * self.size - size_of(tensor, axis)
        padded = tf.pad(tensor, [[0, missing if i == axis else 0] for i in range(rank)])
        lengths = [self.size if i == axis else size_of(tensor, i) for i in range(rank)]

        def read(index: tf.Tensor) -> tf.Tensor:
            chunk = tf.slice(padded, [index * self.size if i == axis else 0 for i in range(rank)], lengths)
            return tf.ensure_shape(chunk, [length if isinstance(length, int) else None for length in lengths])

        return read

    def join(self, array: tf.TensorArray, axis: int) -> tf.Tensor:
        """The chunks end to end along the axis, without the padding."""
        stacked = array.stack()
        rank = stacked.shape.rank - 1
        axis %= rank
        lengths = [size_of(stacked, i + 1) for i in range(rank)]
        moved = tf.transpose(stacked, [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)])
        joined = tf.reshape(moved, [*lengths[:axis], self.count * lengths[axis], *lengths[axis + 1 :]])
        return joined[(*[slice(None)] * axis, slice(self.total))]


def loop(body: Callable[..., Sequence[Any]], count: Any, start: Sequence[Any], at_once: int = 1) -> list[Any]:
    """Runs `state = body(index, *state)` for each index below `count`. Up to `at_once` of them may overlap."""
    return tf.while_loop(
        lambda index, *_: index < count,
        lambda index, *state: [index + 1, *body(index, *state)],
        [tf.constant(0), *start],
        parallel_iterations=at_once,
        maximum_iterations=count,
    )[1:]


def _chunk_gradients(
    function: Callable[..., tf.Tensor], chunk: tf.Tensor, whole: Sequence[tf.Tensor], upstream: tf.Tensor
) -> list[tf.Tensor]:
    if chunk.dtype.is_floating:
        return recomputed_gradients(function, [chunk, *whole], upstream)
    # Indices have no gradient, and only fill its place.
    return [chunk, *recomputed_gradients(partial(function, chunk), whole, upstream)]


def in_chunks(
    function: Callable[..., tf.Tensor],
    cut: tf.Tensor,
    whole: Sequence[tf.Tensor],
    limit: int | None,
    axis: int = -1,
    *,
    at_once: int = 1,
) -> tf.Tensor:
    """function(cut, *whole), taking at most `limit` entries of the last axis of `cut` at a time.

    The results are joined along `axis`. Nothing is kept for the backward pass, which computes each chunk again.
    """
    total = size_of(cut, -1)
    if limit is None or (isinstance(total, int) and total <= limit):
        return function(cut, *whole)
    function, chunks = _traced_once(function), _Chunks.of(total, limit)

    @custom_gradient
    def run(cut: tf.Tensor, *whole: tf.Tensor) -> tuple[tf.Tensor, Any]:
        chunk_of = chunks.reader(cut, -1)

        def write_result(index: tf.Tensor, results: tf.TensorArray) -> list[tf.TensorArray]:
            return [results.write(index, function(chunk_of(index), *whole))]

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            """That of `cut` is joined from its chunks' gradients, and each of the others is summed over the chunks."""
            upstream_of = chunks.reader(upstream, axis)

            def add_chunk(index: tf.Tensor, for_cut: tf.TensorArray, *sums: tf.Tensor) -> list[Any]:
                for_chunk, *terms = _chunk_gradients(function, chunk_of(index), whole, upstream_of(index))
                added = [so_far + tf.ensure_shape(term, so_far.shape) for so_far, term in zip(sums, terms, strict=True)]
                return [for_cut.write(index, for_chunk), *added]

            start = [tf.TensorArray(cut.dtype, chunks.count), *map(tf.zeros_like, whole)]
            for_cut, *sums = loop(add_chunk, chunks.count, start, at_once)
            return [chunks.join(for_cut, -1) if cut.dtype.is_floating else None, *sums]

        dtype = cut.dtype if cut.dtype.is_floating else whole[0].dtype
        (results,) = loop(write_result, chunks.count, [tf.TensorArray(dtype, chunks.count)], at_once)
        return chunks.join(results, axis), gradient

    return run(cut, *whole)
