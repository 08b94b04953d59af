"""Maps raw features to rotation angles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.checks import shortened
from tfqnn.layers.base import Shape
from tfqnn.layers.precision import angle_dtype
from tfqnn.layers.saving.configs import Config


def _as_rows(batch: Any) -> np.ndarray:
    try:
        is_table = hasattr(batch, "to_numpy")
        array = batch.to_numpy(dtype=float, na_value=np.nan) if is_table else np.asarray(batch, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`data` must hold numbers only. Drop or encode the other columns: {error}") from error
    if array.ndim < 2 or not array.shape[-1]:
        raise ValueError(
            f"`data` must have shape (samples, ..., features). Received shape {array.shape}. "
            "Reshape a single feature to (-1, 1), and batch a tf.data.Dataset."
        )
    return array.reshape(-1, array.shape[-1])


def _batches(data: Any) -> Iterator[np.ndarray]:
    if not isinstance(data, tf.data.Dataset):
        yield _as_rows(data)
        return
    if data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("`data` repeats forever. Adapt to `data.take(batches)`.")
    for batch in data:
        yield _as_rows(batch[0] if isinstance(batch, tuple) else batch)  # as `fit` takes it: features first


def _range_of(data: Any) -> np.ndarray:
    """Each feature's minimum and maximum, shape (2, features). Unlike min and max, fmin and fmax skip NaN."""
    extremes = [(np.fmin.reduce(rows), np.fmax.reduce(rows)) for rows in _batches(data) if len(rows)]
    if not extremes:
        raise ValueError("`data` is empty. Give at least one sample.")
    minima, maxima = zip(*extremes, strict=True)
    return np.stack([np.fmin.reduce(minima), np.fmax.reduce(maxima)])


@keras.saving.register_keras_serializable("tfqnn")
class AngleScaling(keras.layers.Layer):
    """Maps each feature of the last axis linearly from its range in the data to [low, high].

    The range is saved, exported and cloned with the model, which therefore takes raw data. A feature that was
    constant maps to the middle of [low, high]. Under mixed precision the angles stay float32.

    Args:
        low: The angle of a feature's minimum.
        high: The angle of its maximum. Beyond `low + π`, an expectation can no longer tell all values apart.
        clip: Keeps values outside the adapted range within [low, high].
        data_range: `(minimum, maximum)`, as two numbers or two lists with one per feature, in place of `adapt`.
        **kwargs: The arguments of `keras.layers.Layer`.

    Example:
        >>> scaling = AngleScaling(0, 2)
        >>> scaling.adapt([[10, -1], [30, 1]])
        >>> scaling(np.array([[20.0, 1.0]])).numpy().tolist()
        [[1.0, 2.0]]
    """

    def __init__(
        self, low: float = 0.0, high: float = math.pi, *, clip: bool = False, data_range: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)  # raw features may overflow half precision
        if not (all(isinstance(end, Real) for end in (low, high)) and -math.inf < low < high < math.inf):
            raise ValueError(f"`low` and `high` must be finite, with low < high. Received: low={low!r}, high={high!r}")
        self.low, self.high, self.clip = float(low), float(high), bool(clip)
        self._angle_dtype = angle_dtype(self.compute_dtype)
        self._given_range = None if data_range is None else self._checked(data_range, "data_range")
        self.supports_masking = True

    def _checked(self, bounds: Any, argument: str) -> np.ndarray:
        with np.errstate(over="ignore"):
            bounds = np.asarray(bounds, self._angle_dtype)
            if bounds.ndim not in (1, 2) or len(bounds) != 2 or np.any(bounds[0] > bounds[1]):
                raise ValueError(f"`{argument}` must be (minimum, maximum). Received: {shortened(bounds.tolist())}")
            if unusable := np.flatnonzero(~np.isfinite(bounds[1] - bounds[0])).tolist():
                raise ValueError(
                    f"In `{argument}`, the features {shortened(unusable)} have no finite range in "
                    f"{self._angle_dtype}: they are all NaN, or hold an infinity. Drop them, or replace those values."
                )
        return bounds

    def build(self, input_shape: Shape) -> None:
        features = input_shape[-1] if len(input_shape) > 1 else None
        if features is None:
            raise ValueError(
                "AngleScaling takes inputs of shape (batch, ..., features), with a known number of features. "
                f"Received shape {tuple(input_shape)}"
            )
        # NaN marks a layer that is not adapted, so the mark travels with the weights.
        self.data_range = self.add_weight(
            name="data_range",
            shape=(2, features),
            initializer=keras.initializers.Constant(math.nan),
            dtype=self._angle_dtype,
            trainable=False,
            autocast=False,
        )
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: features})
        if (given := self._given_range) is not None:
            self._assign(np.tile(given[:, None], features) if given.ndim == 1 else given, "data_range")

    def _assign(self, bounds: np.ndarray, argument: str) -> None:
        if bounds.shape[1] != self.data_range.shape[1]:
            raise ValueError(
                f"`{argument}` has {bounds.shape[1]} features, but the layer's input has {self.data_range.shape[1]}."
            )
        with tf.init_scope():  # the layer may be built while a graph is traced
            self.data_range.assign(bounds)

    def adapt(self, data: Any) -> None:
        """Sets each feature's range to its minimum and maximum in `data`, ignoring NaN.

        Args:
            data: An array, tensor or DataFrame of shape (samples, ..., features), or a `tf.data.Dataset` of such
                batches or of `(features, labels)`.
        """
        bounds = self._checked(_range_of(data), "data")
        if not self.built:
            self._given_range = None
            self.build((None, bounds.shape[1]))
        self._assign(bounds, "data")

    def _known_range(self) -> np.ndarray | None:
        if not self.built:
            return self._given_range
        with tf.init_scope():
            bounds = self.data_range.numpy()
        return None if np.isnan(bounds).any() else bounds

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape, self._angle_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        # Checked while tracing, since XLA drops the assertions in a graph.
        if self._known_range() is None:
            raise ValueError(f"The layer {self.name!r} is not adapted. Call its `adapt(x_train)` first.")
        minimum, maximum = tf.unstack(tf.convert_to_tensor(self.data_range))
        span = maximum - minimum
        fraction = (tf.cast(inputs, self._angle_dtype) - minimum) * tf.math.reciprocal_no_nan(span)
        fraction += tf.cast(span == 0, self._angle_dtype) / 2
        if self.clip:
            fraction = tf.clip_by_value(fraction, 0, 1)
        return self.low + (self.high - self.low) * fraction

    def get_config(self) -> Config:
        # The range is here as well as in the weights, since `clone_model` copies only configs.
        bounds = self._known_range()
        own = {"low": self.low, "high": self.high, "clip": self.clip}
        return {**super().get_config(), **own, "data_range": None if bounds is None else bounds.tolist()}
