"""The fidelity kernel and the projected kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfqnn.checks import invalid, is_positive
from tfqnn.engines.graph.devices import without_tf32
from tfqnn.kernels.tiles import assembled, pieces_of
from tfqnn.kernels.views import View, input_rows, is_pure, quantum_end, view_of
from tfqnn.layers.rows import DenseLike

# Rows that are closer than this mean squared distance differ only by rounding.
_LEAST_SPREAD = 1e-10


def _sides(layer: keras.layers.Layer, x: Any, y: Any) -> list[tf.Tensor]:
    """The circuit's inputs for `x` and, if there is one, for `y`."""
    return [input_rows(layer, "x", x), *([] if y is None else [input_rows(layer, "y", y)])]


def _columns(layer: DenseLike, view: View, rows: tf.Tensor) -> Iterator[tf.Tensor]:
    return (view.columns(layer, piece) for piece in pieces_of(rows, len(layer.simulation.source.qubits)))


def _inner_products(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return without_tf32(partial(tf.matmul, transpose_a=True), left, right)


def _parts_and_sum(amplitudes: tf.Tensor) -> tuple[tf.Tensor, ...]:
    real, imaginary = tf.split(amplitudes, 2)
    return real, imaginary, real + imaginary


def _squared_overlaps(left: Sequence[tf.Tensor], right: Sequence[tf.Tensor]) -> tf.Tensor:
    """|<a + ib|c + id>|² from three real products, where a complex one takes four, or from two on the diagonal.

    The imaginary part is ad - bc, and the real part is ac + bd = (a + b)(c + d) - ad - bc.
    """
    (a, b, a_plus_b), (c, d, c_plus_d) = left, right
    ad = _inner_products(a, d)
    bc = tf.transpose(ad) if left is right else _inner_products(b, c)
    return tf.square(_inner_products(a_plus_b, c_plus_d) - ad - bc) + tf.square(ad - bc)


def _measured(layer: DenseLike, overlaps: tf.Tensor, by_swap_test: bool) -> tf.Tensor:
    """Each overlap as the layer's shots would estimate it, with the exact one's gradient."""
    exact, shots = tf.stop_gradient(overlaps), float(layer.options.shots or 0)
    chances = tf.clip_by_value(tf.cast((1 + exact) / 2 if by_swap_test else exact, tf.float64), 0, 1)
    seed = layer.seed_generator.next()
    counts = tf.random.stateless_binomial(tf.shape(chances), seed, tf.constant(shots, tf.float64), chances, tf.float64)
    estimates = 2 * counts / shots - 1 if by_swap_test else counts / shots
    return tf.cast(estimates, exact.dtype) + (overlaps - exact)


@tf.autograph.experimental.do_not_convert
def fidelity(layer: keras.layers.Layer, x: Any, y: Any = None) -> tf.Tensor:
    """The overlap of the states of each pair of rows: |<x|y>|², or under noise tr(rho(x) rho(y)).

    With the layer's `shots`, each entry is an estimate from that many measurements. The matrix is differentiable in
    the layer's weights, and in `x` and `y`.

    Args:
        layer: A `CircuitLayer`, `PQC` or `QENN`, or a `keras.Sequential` that ends in one. All its qubits are
            compared or, with `readout="density_matrix"`, its `readout_qubits`.
        x: Its input, of shape (rows, features).
        y: Other rows to compare with. By default `x`, and the matrix is then symmetric.

    Returns:
        A tensor of shape (rows of x, rows of y).

    Example:
        >>> import math
        >>> from tfqnn.layers import PQC
        >>> fidelity(PQC(), [[0.0]], [[0.0], [math.pi / 2]]).numpy().round(4).tolist()
        [[1.0, 0.5]]
    """
    quantum, sides = quantum_end(layer), _sides(layer, x, y)
    view, is_mixed = view_of(quantum, "states"), not is_pure(quantum)
    # The overlap of two density matrices is the inner product of their real and imaginary parts.
    prepare, overlaps = (_parts_and_sum, _squared_overlaps) if view.reads_amplitudes else (tf.identity, _inner_products)

    def states_of(rows: tf.Tensor) -> list[Any]:
        return list(map(prepare, _columns(quantum, view, rows)))

    # A mean of trajectories overlaps itself more than it does another draw, so the two sides never share one.
    lefts = states_of(sides[0])
    rights = lefts if y is None and quantum.options.trajectories is None else states_of(sides[-1])

    def tile(left: Any, right: Any) -> tf.Tensor:
        exact = overlaps(left, right)
        return _measured(quantum, exact, by_swap_test=is_mixed) if quantum.options.shots else exact

    return assembled(tile, lefts, rights, (sides[0].shape[0], sides[-1].shape[0]), is_symmetric=y is None)


def check_gamma(gamma: Any) -> None:
    if not (gamma is None or is_positive(gamma) or (tf.is_tensor(gamma) and not gamma.shape)):
        raise invalid("gamma", "a positive number, or None to take it from the data", gamma)


@tf.autograph.experimental.do_not_convert
def projected(layer: keras.layers.Layer, x: Any, y: Any = None, gamma: Any = None) -> tf.Tensor:
    """The projected kernel of Huang et al. (arXiv:2011.01938), which compares each qubit's own state.

    An entry is exp(-gamma d), where d sums the squared Frobenius distances of the qubits' density matrices. Those
    follow from X, Y and Z on each qubit, measured with all of the layer's options.

    Args:
        layer: As in `fidelity`.
        x: Its input, of shape (rows, features).
        y: Other rows to compare with, such as the training rows. By default `x`.
        gamma: A positive number or a scalar tensor. By default 1 over the mean of d among the rows of `y`, so that
            `projected(layer, train)` and `projected(layer, test, train)` use the same.

    Returns:
        A tensor of shape (rows of x, rows of y).

    Example:
        >>> import math
        >>> from tfqnn.layers import PQC
        >>> round(float(projected(PQC(), [[0.0]], [[math.pi]], gamma=0.5)[0, 0]), 4)
        0.3679
    """
    check_gamma(gamma)
    quantum, sides = quantum_end(layer), _sides(layer, x, y)
    view = view_of(quantum, "bloch vectors")
    vectors = [list(_columns(quantum, view, rows)) for rows in sides]
    reference = tf.concat(vectors[-1], 1)
    centre = tf.reduce_mean(reference, 1, keepdims=True)  # distances lose fewer digits when taken from here
    if gamma is None:
        spread = tf.reduce_mean(tf.reduce_sum(tf.square(reference - centre), 0))
        gamma = 1 / tf.where(spread > _LEAST_SPREAD, spread, tf.ones_like(spread))
    rate = tf.cast(gamma, centre.dtype) if tf.is_tensor(gamma) else float(gamma)

    def tile(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        left, right = left - centre, right - centre
        squares = tf.reduce_sum(tf.square(left), 0)[:, None] + tf.reduce_sum(tf.square(right), 0)
        # d is half the squared distance of the Bloch vectors.
        return tf.exp(-rate * tf.maximum(squares / 2 - _inner_products(left, right), 0))

    return assembled(tile, vectors[0], vectors[-1], (sides[0].shape[0], sides[-1].shape[0]), is_symmetric=y is None)


def kernel_named(kernel: Any, gamma: Any) -> Callable[..., tf.Tensor]:
    """The function behind a `kernel` argument, with its `gamma`."""
    if not isinstance(kernel, str) or kernel not in ("fidelity", "projected"):
        raise invalid("kernel", '"fidelity" or "projected"', kernel)
    if kernel == "fidelity" and gamma is not None:
        raise ValueError(f'`gamma` belongs to kernel="projected", and the fidelity has none. Received: {gamma!r}')
    check_gamma(gamma)
    return fidelity if kernel == "fidelity" else partial(projected, gamma=gamma)
