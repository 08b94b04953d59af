"""What follows from the slopes of any model's outputs in its weights: the tangent kernel, and effective dimension."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.special import logsumexp

from tfqnn.analysis.sampling import random_generator
from tfqnn.checks import check_count, invalid
from tfqnn.layers.copying.reconfiguration import reconfigure
from tfqnn.models.weights import WeightVector, alters_gradient, check_model

# Below 19, n / (2 pi log n) is less than 1, and the definition divides by its logarithm.
_FEWEST_DATA = 19
_USUAL_DATA_SIZES = (10**3, 10**4, 10**5, 10**6, 10**7, 10**8)
# An outcome this unlikely adds nothing to the Fisher information but rounding.
_NEGLIGIBLE, _ROUNDING = 1e-10, 1e-4


def _as_rows(argument: str, data: Any) -> np.ndarray:
    rows = np.asarray(data)
    if rows.ndim < 2 or not len(rows):
        raise ValueError(f"`{argument}` must be an array of shape (rows, ...), not empty. Received shape {rows.shape}")
    rows = rows if np.iscomplexobj(rows) else rows.astype(float)
    if not np.isfinite(rows).all():
        raise ValueError(f"`{argument}` holds NaN or an infinity. Drop those rows.")
    return rows


class _Tangents:
    """A model's outputs, and their slopes in its trainable weights."""

    def __init__(self, model: keras.layers.Layer, x: np.ndarray) -> None:
        check_model(model)
        outputs = model(tf.constant(x[:1]))
        if not tf.is_tensor(outputs) or not outputs.dtype.is_floating:
            raise ValueError("`model` must give one tensor of real outputs. Make a keras.Model of the one to study.")
        self._model = reconfigure(model, gradient="auto") if alters_gradient(model) else model
        self._outputs = outputs.shape.num_elements()
        self.weights = WeightVector(self._model)
        self._traced = tf.function(self._of_rows, autograph=False)

    def _of_rows(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def of_one_output(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            with tf.GradientTape() as tape:
                outputs = self._model(tf.gather(x, [index // self._outputs]), training=False)
                output = tf.gather(tf.reshape(outputs, [-1]), [index % self._outputs])
            return tf.cast(output, tf.float64), self.weights.gradient(tape, output)

        indices = tf.range(x.shape[0] * self._outputs)
        return tf.map_fn(of_one_output, indices, fn_output_signature=(tf.float64,) * 2, parallel_iterations=1)

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the shapes (rows, outputs) and (rows, outputs, weights)."""
        outputs, slopes = self._traced(tf.constant(x))
        return outputs.numpy().reshape(len(x), -1), slopes.numpy().reshape(len(x), self._outputs, -1)


def neural_tangent_kernel(model: keras.layers.Layer, x: Any, y: Any = None, *, per_output: bool = False) -> np.ndarray:
    """The inner products of the outputs' gradients in all trainable weights, at the current weights.

    It takes one forward and backward pass for each output of each row.

    Args:
        model: Any Keras model or layer with one input and one output tensor, quantum convolutions included.
        x: Its input, of shape (rows, ...).
        y: Other rows to compare with. By default `x`.
        per_output: Keeps each pair of outputs apart. By default each output meets only itself, and those are summed.

    Returns:
        An array of shape (rows of x, rows of y) or, with `per_output`, (rows of x, outputs, rows of y, outputs).

    Example:
        >>> neural_tangent_kernel(keras.layers.Dense(1, use_bias=False), [[1.0], [2.0]]).tolist()
        [[1.0, 2.0], [2.0, 4.0]]
    """
    x = _as_rows("x", x)
    tangents = _Tangents(model, x)
    left = tangents(x)[1]
    right = left if y is None else tangents(_as_rows("y", y))[1]
    axes = [2] if per_output else [1, 2]
    return np.tensordot(left, right, (axes, axes))


@dataclass(frozen=True)
class EffectiveDimension:
    """How many of a model's weights count, for each size of a data set.

    Attributes:
        data_sizes: The numbers of samples, n.
        dimensions: The effective dimension at each.
        weights: The number of trainable weights.
        eigenvalues: Of the normalized Fisher information, ascending, of shape (draws, weights). Their mean is 1.
    """

    data_sizes: np.ndarray
    dimensions: np.ndarray
    weights: int
    eigenvalues: np.ndarray

    @property
    def normalized(self) -> np.ndarray:
        """The dimensions per weight."""
        return self.dimensions / self.weights


def _fisher_eigenvalues(outputs: np.ndarray, slopes: np.ndarray, likelihood: str) -> np.ndarray:
    if likelihood == "categorical":
        if outputs.shape[1] == 1:
            outputs, slopes = np.concatenate([outputs, 1 - outputs], 1), np.concatenate([slopes, -slopes], 1)
        if outputs.min() < -_ROUNDING or abs(outputs.sum(1) - 1).max() > _ROUNDING:
            raise ValueError(
                'With likelihood="categorical", the outputs must be probabilities. End `model` in a softmax or a '
                'sigmoid or, for a regressor, pass likelihood="gaussian".'
            )
        slopes = slopes / np.sqrt(np.where(outputs > _NEGLIGIBLE, outputs, np.inf))[:, :, None]
    # The Fisher information is this matrix's transpose times itself, which is never formed: it can be far larger.
    factor = slopes.reshape(-1, slopes.shape[2]) / np.sqrt(len(slopes))
    squares = np.linalg.svd(factor, compute_uv=False)[::-1] ** 2
    return np.pad(squares, (slopes.shape[2] - len(squares), 0))


def effective_dimension(
    model: keras.layers.Layer,
    x: Any,
    data_sizes: Any = _USUAL_DATA_SIZES,
    *,
    draws: int = 30,
    weight_range: tuple[float, float] = (-1.0, 1.0),
    likelihood: str = "categorical",
    seed: int | None = None,
) -> EffectiveDimension:
    """The effective dimension of Abbas et al. (arXiv:2011.00027), with their constant gamma at 1.

    That is 2 log(mean of sqrt(det(1 + k F))) / log(k), where k = n / (2 pi log n). F is the Fisher information,
    scaled to a mean eigenvalue of 1, and the mean is over random weights. The model keeps its own weights.

    Args:
        model: Any Keras model or layer with one input and one output tensor.
        x: The inputs over which the Fisher information is averaged, of shape (rows, ...).
        data_sizes: One size n of a data set, or several.
        draws: How many sets of weights to draw.
        weight_range: Every trainable weight is uniform in this range.
        likelihood: `"categorical"` if the outputs are the probabilities of the classes, or one is that of class 1.
            `"gaussian"` for a regressor.
        seed: Seeds the weights.
    """
    x, sizes, rng = _as_rows("x", x), np.atleast_1d(data_sizes), random_generator(seed)
    check_count("draws", draws)
    if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iuf" or not all(sizes >= _FEWEST_DATA):
        raise invalid("data_sizes", f"one number or a list of them, each at least {_FEWEST_DATA}", data_sizes)
    if np.shape(weight_range) != (2,) or not -np.inf < weight_range[0] < weight_range[1] < np.inf:
        raise invalid("weight_range", "(low, high), with low < high", weight_range)
    if likelihood not in ("categorical", "gaussian"):
        raise invalid("likelihood", '"categorical" or "gaussian"', likelihood)
    tangents, spectra = _Tangents(model, x), []
    with tangents.weights.restored():
        for _ in range(draws):
            tangents.weights.set(rng.uniform(*weight_range, tangents.weights.size))
            spectra.append(_fisher_eigenvalues(*tangents(x), likelihood))
    eigenvalues = np.array(spectra) / (np.mean(spectra) or 1)
    scales = sizes / (2 * np.pi * np.log(sizes))
    log_volumes = [logsumexp(np.log1p(scale * eigenvalues).sum(1) / 2) - np.log(draws) for scale in scales]
    return EffectiveDimension(sizes, 2 * np.array(log_volumes) / np.log(scales), tangents.weights.size, eigenvalues)
