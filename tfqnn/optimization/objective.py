"""What `minimize` minimizes, as a function of one vector of weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.models.weights import WeightVector, check_model


def _tensors(argument: str, data: Any) -> Any:
    """A tensor or, for a model with several inputs or outputs, a list or dictionary of them."""
    if isinstance(data, tf.data.Dataset):
        raise TypeError(f"`{argument}` must be an array, since every evaluation takes all rows. Received a Dataset.")
    if isinstance(data, Mapping):
        return {name: _tensors(argument, part) for name, part in data.items()}
    if isinstance(data, list | tuple) and data and all(getattr(part, "ndim", 0) > 1 for part in data):
        return [_tensors(argument, part) for part in data]
    return tf.constant(data.to_numpy(float) if hasattr(data, "to_numpy") else np.asarray(data))


class Objective:
    """A compiled model's loss on all rows, or else the mean of one output. Both include the regularizers.

    Attributes:
        uses_loss: It is the compiled loss.
        evaluations: How often the model has run.
    """

    def __init__(self, model: keras.layers.Layer, x: Any, y: Any) -> None:
        check_model(model)
        self.model, self.evaluations = model, 0
        self.uses_loss = getattr(model, "compiled", False) and x is not None
        if y is not None and not self.uses_loss:
            raise ValueError("`y` needs `x` and a loss. Give the features as `x`, and call `model.compile(loss=...)`.")
        if y is None and self.uses_loss and model.loss is not None:
            raise ValueError("The compiled model's loss needs targets. Give them as `y`.")
        self._x = tf.zeros((1, 0)) if x is None else _tensors("x", x)
        self._y = None if y is None else _tensors("y", y)
        if x is None or not model.built:
            self._build(has_data=x is not None)
        self.weights = WeightVector(model)
        if constrained := [variable.path for variable in self.weights.variables if variable.constraint]:
            raise ValueError(f"`minimize` cannot apply the constraints of {constrained}. Give `bounds` in their place.")

    def _build(self, has_data: bool) -> None:
        try:
            self.model(self._x)
        except ValueError as error:
            if has_data:
                raise
            raise ValueError(f"Without `x`, the model must take no features. Give `x`, or fix this: {error}") from error

    def _compute(self, weights: np.ndarray) -> tf.Tensor:
        self.weights.set(weights)
        self.evaluations += 1
        outputs = self.model(self._x, training=False)
        if self.uses_loss:
            return self.model.compute_loss(self._x, self._y, outputs, training=False)
        if not tf.is_tensor(outputs) or outputs.shape[1:].num_elements() != 1 or not outputs.dtype.is_floating:
            shape = keras.tree.map_structure(lambda output: tuple(output.shape), outputs)
            raise ValueError(
                f"Without a loss, `model` must have one real output. Received outputs of shape {shape}. Give the layer "
                "the sum of its observables, or compile a model and give `x` and `y`."
            )
        return tf.reduce_mean(outputs) + sum(tf.cast(loss, outputs.dtype) for loss in self.model.losses)

    @staticmethod
    def _finite(value: tf.Tensor) -> float:
        if not np.isfinite(float(value)):
            raise ValueError(f"The loss is {float(value)}. Check `x` and `y` for NaN and infinities.")
        return float(value)

    def value(self, weights: np.ndarray) -> float:
        return self._finite(self._compute(weights))

    def value_and_gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        with tf.GradientTape() as tape:
            value = self._compute(weights)
        return self._finite(value), self.weights.gradient(tape, value).numpy()

    @property
    def precision(self) -> float:
        """The relative rounding error of one operation."""
        return max(float(np.finfo(variable.dtype).eps) for variable in self.weights.variables)

    def hessian(self, weights: np.ndarray) -> np.ndarray:
        """From central differences of the gradient, with the step that balances rounding against curvature."""
        size = self.precision ** (1 / 3)
        rises = [
            self.value_and_gradient(weights + step)[1] - self.value_and_gradient(weights - step)[1]
            for step in size * np.eye(len(weights))
        ]
        return (np.array(rises) + np.transpose(rises)) / (4 * size)
