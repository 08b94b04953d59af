"""Trains and runs a `tabular_network` on weights that its caller keeps."""

from __future__ import annotations

import threading
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.checks import check_count, invalid, is_positive
from tfqnn.layers.saving.weight_files import mark_of
from tfqnn.models.networks import tabular_network

Weights = list[np.ndarray]
_ROWS_PER_PREDICTION = 1024


def check_schedule(batch_size: Any, learning_rate: Any) -> None:
    check_count("batch_size", batch_size)
    if not is_positive(learning_rate):
        raise invalid("learning_rate", "a positive number, such as 0.05", learning_rate)


def redraw_kernel(layer: keras.layers.Layer, rng: np.random.Generator) -> None:
    """From the layer's own initializer, with another seed."""
    config = layer.kernel_initializer.get_config() | {"seed": int(rng.integers(2**30))}
    layer.kernel.assign(type(layer.kernel_initializer).from_config(config)(layer.kernel.shape, layer.kernel.dtype))


def shuffled_batches(rows: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """One epoch's row numbers. Keras would shuffle by the global seed."""
    return np.split(rng.permutation(rows), range(batch_size, rows, batch_size))


class Trainer:
    """One model and its traced steps, which serve one caller at a time.

    A regressor's last layer is left as the identity, since a graph would hold its scale as a constant.

    Args:
        **settings: The arguments of `tabular_network`.
    """

    def __init__(self, **settings: Any) -> None:
        self._model = tabular_network(**settings, seed=0)  # without a seed, Keras would draw from the global one
        self._scaling, self._quantum, self._dense = self._model.layers[:3]
        self.circuit_mark = mark_of(self._quantum.simulation.source.template)
        self._loss = keras.losses.get("sparse_categorical_crossentropy" if settings["classifies"] else "mse")
        self._optimizer = keras.optimizers.Adam()
        self._optimizer.build(self._model.trainable_variables)
        self._lock = threading.Lock()
        widths = settings["features"], 1 if settings["classifies"] else settings["outputs"]
        signature = [tf.TensorSpec([None, width], keras.config.floatx()) for width in widths]
        self._step = tf.function(self._descend, input_signature=signature, autograph=False)

    def _descend(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        """Takes one step, and gives the batch's summed loss."""
        variables = self._model.trainable_variables
        with tf.GradientTape() as tape:
            losses = self._loss(y, self._model(x, training=True))
            loss = tf.reduce_mean(losses)
        self._optimizer.apply(tape.gradient(loss, variables), variables)
        return tf.reduce_sum(losses)

    def _start_afresh(self, learning_rate: float, rng: np.random.Generator) -> None:
        for variable in (*self._model.trainable_variables, *self._optimizer.variables):
            variable.assign(np.zeros(variable.shape))
        self._optimizer.learning_rate = learning_rate
        for layer in (self._quantum, self._dense):
            redraw_kernel(layer, rng)
        self._quantum.seed_generator.restart(int(rng.integers(2**30)))

    def fit(
        self, x: np.ndarray, y: np.ndarray, *, learning_rate: float, epochs: int, batch_size: int, seed: int
    ) -> tuple[Weights, list[float]]:
        """The trained weights, and each epoch's mean loss."""
        rng, losses = np.random.default_rng(seed), []
        y = y.reshape(len(y), -1).astype(x.dtype)
        with self._lock:
            self._start_afresh(learning_rate, rng)
            self._scaling.adapt(x)
            for _ in range(epochs):
                batches = shuffled_batches(len(x), batch_size, rng)
                losses.append(sum(float(self._step(x[rows], y[rows])) for rows in batches) / len(x))
            return self._model.get_weights(), losses

    def predict(self, weights: Weights, x: np.ndarray, seed: int) -> np.ndarray:
        """The dense layer's outputs, before any softmax."""
        with self._lock:
            self._model.set_weights(weights)
            self._quantum.seed_generator.restart(seed)
            batches = np.split(x, range(_ROWS_PER_PREDICTION, len(x), _ROWS_PER_PREDICTION))
            measured = np.concatenate([self._quantum(self._scaling(batch)) for batch in batches], dtype=float)
            # In single precision, a row's last digit would depend on its place in the batch.
            return measured @ self._dense.kernel.numpy() + self._dense.bias.numpy()
