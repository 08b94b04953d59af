"""Runs a function on parts of a tensor: in a loop over chunks, or in lanes that stand side by side in the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import tensorflow as tf

from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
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


@dataclass(frozen=True)
class _Chunks:
    """`total` entries as `count` chunks of one `size`, since XLA cannot vary it. The last is padded with zeros."""

    total: int | tf.Tensor
    count: int | tf.Tensor
    size: int | tf.Tensor

    @classmethod
    def of(cls, total: int | tf.Tensor, limit: int, unchunked: int) -> _Chunks:
        """As few and as even as the limit allows. A batch of no entries is one chunk of padding."""
        at_least_one, count = total, _divided_up(total, limit)
        if not isinstance(total, int):
            at_least_one, count = tf.maximum(total, 1), tf.where(total <= max(limit, unchunked), 1, count)
        # A size that is known while tracing allows quicker ops.
        return cls(total, count, 1 if max(limit, unchunked) == 1 else _divided_up(at_least_one, count))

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

    def array(self, dtype: tf.DType, first: Sequence[tf.Tensor]) -> tf.TensorArray:
        """Has a place for each chunk, and holds the first, if that is given."""
        array = tf.TensorArray(dtype, self.count)
        return array.write(0, first[0]) if first else array

    def join(self, array: tf.TensorArray, axis: int) -> tf.Tensor:
        """The chunks end to end along the axis, without the padding."""
        stacked = array.stack()
        rank = stacked.shape.rank - 1
        axis %= rank
        lengths = [size_of(stacked, i + 1) for i in range(rank)]
        moved = tf.transpose(stacked, [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)])
        joined = tf.reshape(moved, [*lengths[:axis], self.count * lengths[axis], *lengths[axis + 1 :]])
        return joined[(*[slice(None)] * axis, slice(self.total))]


def _divided_up(total: Any, divisor: Any) -> Any:
    return (total + divisor - 1) // divisor


def loop(body: Callable[..., Sequence[Any]], count: Any, start: Sequence[Any], at_once: int = 1) -> list[Any]:
    """Runs `state = body(index, *state)` for each index below `count`. Up to `at_once` of them may overlap."""
    return tf.while_loop(
        lambda index, *_: index < count,
        lambda index, *state: [index + 1, *body(index, *state)],
        [tf.constant(0), *start],
        parallel_iterations=at_once,
        maximum_iterations=count,
    )[1:]


@dataclass(frozen=True)
class _ChunkLoop:
    """The two passes of `in_chunks`. Both skip the first chunk if its result is `kept`."""

    function: Callable[..., tf.Tensor]
    chunks: _Chunks
    axis: int
    at_once: int

    def results(self, cut: tf.Tensor, whole: Sequence[tf.Tensor], kept: Sequence[tf.Tensor]) -> tf.Tensor:
        chunk_of = self.chunks.reader(cut, -1)

        def write_result(number: tf.Tensor, results: tf.TensorArray) -> list[tf.TensorArray]:
            index = number + len(kept)
            return [results.write(index, self.function(chunk_of(index), *whole))]

        results = self.chunks.array(cut.dtype if cut.dtype.is_floating else whole[0].dtype, kept)
        (results,) = loop(write_result, self.chunks.count - len(kept), [results], self.at_once)
        return self.chunks.join(results, self.axis)

    def _chunk_gradients(self, chunk: tf.Tensor, whole: Sequence[tf.Tensor], upstream: tf.Tensor) -> list[tf.Tensor]:
        if chunk.dtype.is_floating:
            return recomputed_gradients(self.function, [chunk, *whole], upstream)
        # Indices have no gradient, and only fill its place.
        return [chunk, *recomputed_gradients(partial(self.function, chunk), whole, upstream)]

    def gradients(
        self, cut: tf.Tensor, whole: Sequence[tf.Tensor], kept: Sequence[tf.Tensor], upstream: tf.Tensor
    ) -> list[tf.Tensor | None]:
        """That of `cut` is joined from its chunks' gradients, and each of the others is summed over the chunks."""
        chunk_of, upstream_of = self.chunks.reader(cut, -1), self.chunks.reader(upstream, self.axis)

        def add_chunk(number: tf.Tensor, for_cut: tf.TensorArray, *sums: tf.Tensor) -> list[Any]:
            index = number + len(kept)
            for_chunk, *terms = self._chunk_gradients(chunk_of(index), whole, upstream_of(index))
            added = [total + tf.ensure_shape(term, total.shape) for total, term in zip(sums, terms, strict=True)]
            return [for_cut.write(index, for_chunk), *added]

        start = [self.chunks.array(cut.dtype, [tf.zeros_like(chunk_of(0)) for _ in kept]), *map(tf.zeros_like, whole)]
        for_cut, *sums = loop(add_chunk, self.chunks.count - len(kept), start, self.at_once)
        joined = self.chunks.join(for_cut, -1) if cut.dtype.is_floating else None
        return [joined, *sums, *(upstream_of(0) for _ in kept)]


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
    passes = _ChunkLoop(_traced_once(function), _Chunks.of(total, limit, unchunked), axis, at_once)
    keeps_first = unchunked and not isinstance(total, int)
    first = [passes.function(passes.chunks.reader(cut, -1)(0), *whole)] if keeps_first else []

    @custom_gradient
    def run(cut: tf.Tensor, *others: tf.Tensor) -> tuple[tf.Tensor, Any]:
        inputs, kept = others[: len(whole)], others[len(whole) :]
        return passes.results(cut, inputs, kept), lambda upstream: passes.gradients(cut, inputs, kept, upstream)

    return run(cut, *whole, *first)
