"""Any model's trainable weights as one vector, for optimizers and diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from tfqnn.layers import QuantumLayer
from tfqnn.layers.keras_internals import all_layers


def quantum_layers(model: keras.layers.Layer) -> list[QuantumLayer]:
    return [layer for layer in all_layers(model) if isinstance(layer, QuantumLayer)]


def alters_gradient(model: keras.layers.Layer) -> bool:
    """A `NaturalGradient` or `SPSA` gives a direction to step in, where the others give the slope itself."""
    return any(not isinstance(layer.options.gradient, str) for layer in quantum_layers(model))


def check_model(model: object) -> None:
    if not isinstance(model, keras.layers.Layer):
        raise TypeError(f"`model` must be a Keras model or layer. Received: {type(model).__name__}")


class WeightVector:
    """The trainable weights of a built model, flattened and in the order of `trainable_weights`."""

    def __init__(self, model: keras.layers.Layer) -> None:
        self.variables = model.trainable_weights
        self._ends = np.cumsum([0, *(int(np.prod(variable.shape)) for variable in self.variables)])
        self.size = int(self._ends[-1])
        if not self.size:
            raise ValueError(f"`model` must have trainable weights, and {model.name!r} has none.")

    def get(self) -> np.ndarray:
        return np.concatenate([variable.numpy().astype(float).ravel() for variable in self.variables])

    def set(self, values: np.ndarray) -> None:
        for variable, part in zip(self.variables, np.split(values, self._ends[1:-1]), strict=True):
            variable.assign(part.reshape(variable.shape))

    @contextmanager
    def restored(self) -> Iterator[np.ndarray]:
        """Gives the weights, and puts them back afterwards."""
        before = self.get()
        try:
            yield before.copy()
        finally:
            self.set(before)

    def gradient(self, tape: tf.GradientTape, target: tf.Tensor) -> tf.Tensor:
        slopes = tape.gradient(target, [variable.value for variable in self.variables], unconnected_gradients="zero")
        return tf.concat([tf.reshape(tf.cast(tf.convert_to_tensor(slope), tf.float64), [-1]) for slope in slopes], 0)
