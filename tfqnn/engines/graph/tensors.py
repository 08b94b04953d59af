"""Small tensor helpers, written for few ops and for gradients that are fast with and without XLA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from string import ascii_lowercase

import numpy as np
import scipy.linalg
import tensorflow as tf
from scipy import sparse

from tfqnn.engines.graph.devices import without_tf32
from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
from tfqnn.engines.graph.tensorflow_internals import may_be_exported
from tfqnn.planning import tuning
from tfqnn.planning.cost import UNSHARED_PRODUCT


def constant(values: np.ndarray | Sequence[float] | float, like: tf.Tensor) -> tf.Tensor:
    return tf.constant(np.asarray(values, like.dtype.as_numpy_dtype))


def size_of(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    return tensor.shape[axis] if tensor.shape[axis] is not None else tf.shape(tensor)[axis]


def shape_of(tensor: tf.Tensor) -> list[int | tf.Tensor]:
    return [size_of(tensor, axis) for axis in range(tensor.shape.rank)]


def multiply(left: tf.Tensor, right: tf.Tensor, transposed: tuple[bool, bool], multiply_adds: float) -> tf.Tensor:
    """A matrix product of about that many multiply-adds, by the op that suits its size.

    Outside a custom gradient, use `matmul` or `plain_product`.
    """
    product = partial(tf.matmul, transpose_a=transposed[0], transpose_b=transposed[1])
    rank = max(left.shape.rank, right.shape.rank)
    if rank == 2:
        return product(left, right)
    if multiply_adds <= UNSHARED_PRODUCT:  # TensorFlow hands other batches to oneDNN, which always wakes every thread
        return tf.raw_ops.BatchMatMulV3(x=left, y=right, Tout=left.dtype, adj_x=transposed[0], adj_y=transposed[1])
    if rank > 3:
        return product(left, right)
    # `GradientTape.jacobian` adds an axis, and oneDNN corrupts memory for batches of (n, 1) times (1, 1).
    if all(length == 1 for length in (*left.shape[:-2], *right.shape[:-2])):
        return tf.expand_dims(product(*(tf.reshape(side, shape_of(side)[-2:]) for side in (left, right))), 0)
    left, right = (tf.expand_dims(left, 0), right) if left.shape.rank == 3 else (left, tf.expand_dims(right, 0))
    return tf.squeeze(product(left, right), 0)


def plain_product(left: tf.Tensor, right: tf.Tensor, product: Callable[..., tf.Tensor] = tf.matmul) -> tf.Tensor:
    """`product(left, right)` with TensorFlow's own gradient. An export holds it too, so that it stays off a GPU."""
    if not may_be_exported():
        return product(left, right)
    return custom_gradient(lambda *both: (product(*both), partial(recomputed_gradients, product, both)))(left, right)


def transpose(tensor: tf.Tensor, order: Sequence[int] = (1, 0), elements: float | None = None) -> tf.Tensor:
    """`tf.transpose`, but quicker for small tensors, for the reason that `multiply` gives."""
    moved = [axis for axis in order if tensor.shape[axis] != 1]
    if moved == sorted(moved):
        return tf.reshape(tensor, [size_of(tensor, axis) for axis in order])
    if (elements or prod(length or tuning.USUAL_LENGTH for length in tensor.shape)) > tuning.SMALL_TRANSPOSITION:
        return tf.transpose(tensor, order)
    return tf.einsum(f"{ascii_lowercase[: len(order)]}->{''.join(ascii_lowercase[axis] for axis in order)}", tensor)


def transpose_narrow(matrix: tf.Tensor, axis: int, length: int) -> tf.Tensor:
    """`transpose`, for a matrix whose other axis has about that length. A NaN may spread along `axis`."""
    width = matrix.shape[axis]
    if not (
        1 < width <= tuning.NARROW_MATRIX
        and tuning.SMALL_TRANSPOSITION < width * length <= UNSHARED_PRODUCT / tuning.NARROW_MATRIX
    ):
        return transpose(matrix, elements=width * length)

    def times_identity(matrix: tf.Tensor) -> tf.Tensor:  # a product of this size wakes no threads
        identity = constant(np.eye(width), matrix)
        if axis:
            return plain_product(identity, matrix, partial(tf.matmul, transpose_b=True))
        return plain_product(matrix, identity, partial(tf.matmul, transpose_a=True))

    return without_tf32(times_identity, matrix)


def _sum_to(gradient: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Undoes broadcasting over batch axes."""
    extra = gradient.shape.rank - like.shape.rank
    axes = [*range(extra), *(extra + i for i, n in enumerate(like.shape[:-2]) if n == 1 != gradient.shape[extra + i])]
    return tf.reshape(tf.reduce_sum(gradient, axes), shape_of(like)) if axes else gradient


def matmul(left: tf.Tensor, right: tf.Tensor, *, transpose_a: bool = False) -> tf.Tensor:
    """`tf.matmul`, but quicker for small products and their gradients."""
    shapes = [[length or tuning.USUAL_LENGTH for length in tensor.shape] for tensor in (left, right)]
    multiply_adds = max(prod(shapes[0]) * shapes[1][-1], prod(shapes[1]) * shapes[0][-1 if transpose_a else -2])
    # oneDNN is also several times slower on many products of a vector and a matrix.
    is_vectors = len(shapes[0]) > 2 and shapes[0][-1 if transpose_a else -2] == 1
    is_plain = left.shape.rank == right.shape.rank == 2  # then TensorFlow's own gradient is as quick
    if is_plain or (multiply_adds > UNSHARED_PRODUCT and not is_vectors):
        return plain_product(left, right, lambda a, b: multiply(a, b, (transpose_a, False), multiply_adds))

    @custom_gradient
    def small(left: tf.Tensor, right: tf.Tensor) -> tuple[tf.Tensor, object]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            for_left = multiply(*((right, upstream) if transpose_a else (upstream, right)), (False, True), 0)
            return _sum_to(for_left, left), _sum_to(multiply(left, upstream, (not transpose_a, False), 0), right)

        return multiply(left, right, (transpose_a, False), 0), gradient

    return small(left, right)


def take(matrix: tf.Tensor, indices: np.ndarray | Sequence[int]) -> tf.Tensor:
    """matrix[indices], for a flat list of indices."""
    indices, count = np.asarray(indices, np.int32), matrix.shape[0]
    if len(indices) and np.array_equal(indices, indices[0] + np.arange(len(indices))):
        return matrix if len(indices) == count else matrix[indices[0] : indices[-1] + 1]
    if matrix.shape.rank == 2 and count <= tuning.DENSE_ROWS and count * len(indices) <= tuning.DENSE_ENTRIES:
        return matmul(constant(indices[:, None] == np.arange(count), matrix), matrix)
    return gather(matrix, indices)


def gather(matrix: tf.Tensor, indices: np.ndarray | tf.Tensor) -> tf.Tensor:
    """`tf.gather`, with a dense gradient."""

    @custom_gradient
    def gathered(source: tf.Tensor) -> tuple[tf.Tensor, object]:
        return tf.gather(source, indices), lambda upstream: scatter(upstream, indices, source.shape[0], tf.matmul)

    return gathered(matrix)


def scatter(
    matrix: tf.Tensor, indices: np.ndarray | tf.Tensor, count: int, product: Callable[..., tf.Tensor] = matmul
) -> tf.Tensor:
    """Adds each row of the matrix to row `indices[i]` of `count` rows of zeros."""
    if matrix.shape.rank == 2 and isinstance(indices, np.ndarray) and count * len(indices) <= tuning.DENSE_ENTRIES:
        return product(constant(np.arange(count)[:, None] == indices, matrix), matrix)
    return tf.math.unsorted_segment_sum(matrix, indices, count)


def combined(values: tf.Tensor, matrix: sparse.csr_array) -> tf.Tensor:
    """From (groups, filters, inputs, rows) to (groups, filters, outputs, rows), by a matrix (inputs, outputs)."""
    inputs, outputs = matrix.shape
    if inputs == outputs and not (matrix != sparse.identity(inputs)).nnz:
        return values
    if inputs * outputs <= tuning.DENSE_COMBINATION:
        return matmul(constant(matrix.toarray().T, values), values)
    entries = matrix.tocoo()
    added = take(transpose(values, [2, 0, 1, 3]), entries.row) * constant(entries.data[:, None, None, None], values)
    return transpose(scatter(added, entries.col, outputs), [1, 2, 0, 3])


def multiply_all(factors: list[tf.Tensor]) -> tf.Tensor:
    while len(factors) > 1:
        odd_one = factors[-1:] if len(factors) % 2 else []
        factors = [a * b for a, b in zip(factors[::2], factors[1::2], strict=False)] + odd_one
    return factors[0]


def walsh_transform(tensor: tf.Tensor) -> tf.Tensor:
    """Multiplies the second-last axis, whose length is a power of two, by the matrix (-1)**popcount(i & j)."""
    length, rows = tensor.shape[-2], size_of(tensor, -1)
    low = 2 ** ((length.bit_length() - 1) // 2)
    split = tf.reshape(tensor, [*tensor.shape[:-2], length // low, low, rows])
    split = plain_product(constant(scipy.linalg.hadamard(low), tensor), split)
    merged = tf.reshape(split, [*tensor.shape[:-2], length // low, low * rows])
    merged = plain_product(constant(scipy.linalg.hadamard(length // low), tensor), merged)
    return tf.reshape(merged, [*tensor.shape[:-2], length, rows])
