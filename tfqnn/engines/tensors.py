"""Small tensor helpers, written for few ops and for gradients that are fast with and without XLA."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.linalg
import tensorflow as tf

# Up to this many entries, a product with a matrix of ones and zeros beats a gather and its scattered gradient.
_DENSE_ENTRIES = 2**14


def constant(values: np.ndarray | Sequence[float], like: tf.Tensor) -> tf.Tensor:
    return tf.constant(np.asarray(values, like.dtype.as_numpy_dtype))


def size_of(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    return tensor.shape[axis] if tensor.shape[axis] is not None else tf.shape(tensor)[axis]


def take(matrix: tf.Tensor, indices: np.ndarray | Sequence[int]) -> tf.Tensor:
    """matrix[indices], for a flat list of indices."""
    indices, count = np.asarray(indices, np.int32), matrix.shape[0]
    if len(indices) and np.array_equal(indices, indices[0] + np.arange(len(indices))):
        return matrix if len(indices) == count else matrix[indices[0] : indices[-1] + 1]
    return _dense_gradient(matrix, indices)


def _dense_gradient(matrix: tf.Tensor, indices: np.ndarray) -> tf.Tensor:
    @tf.custom_gradient
    def gather(source: tf.Tensor) -> tuple[tf.Tensor, object]:
        return tf.gather(source, indices), lambda upstream: scatter(upstream, indices, source.shape[0])

    return gather(matrix)


def scatter(matrix: tf.Tensor, indices: np.ndarray, count: int) -> tf.Tensor:
    """Adds each row of the matrix to row `indices[i]` of `count` rows of zeros."""
    if count * len(indices) <= _DENSE_ENTRIES and matrix.shape.rank == 2:
        return tf.matmul(constant(np.arange(count)[:, None] == indices, matrix), matrix)
    return tf.math.unsorted_segment_sum(matrix, indices, count)


def multiply_all(factors: list[tf.Tensor]) -> tf.Tensor:
    while len(factors) > 1:
        factors = [a * b for a, b in zip(factors[::2], factors[1::2], strict=False)] + factors[len(factors) & ~1 :]
    return factors[0]


def walsh_transform(tensor: tf.Tensor) -> tf.Tensor:
    """Multiplies the second-last axis, whose length is a power of two, by the matrix (-1)**popcount(i & j)."""
    length, rows = tensor.shape[-2], size_of(tensor, -1)
    low = 2 ** ((length.bit_length() - 1) // 2)
    split = tf.reshape(tensor, [*tensor.shape[:-2], length // low, low, rows])
    split = tf.matmul(constant(scipy.linalg.hadamard(low), tensor), split)
    merged = tf.reshape(split, [*tensor.shape[:-2], length // low, low * rows])
    merged = tf.matmul(constant(scipy.linalg.hadamard(length // low), tensor), merged)
    return tf.reshape(merged, [*tensor.shape[:-2], length, rows])
