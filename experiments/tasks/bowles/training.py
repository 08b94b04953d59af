"""Their training: Adam on batches drawn with replacement, until the loss is flat."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from experiments.tasks.bowles.networks import Network

BATCH_SIZE = 32
_WINDOW = 200


def is_flat(losses: Sequence[float]) -> bool:
    """The means of the last two windows differ by at most half the standard error of the last."""
    if len(losses) <= 2 * _WINDOW + 1:
        return False
    earlier, last = np.reshape(losses[-2 * _WINDOW :], (2, _WINDOW))
    return bool(abs(last.mean() - earlier.mean()) <= last.std() / math.sqrt(_WINDOW) / 2)


class NetworkClassifier:
    """Trains what `build` makes of the rows, the seed, `layers` and the other `arguments`."""

    def __init__(
        self,
        build: Callable[..., Network],
        seed: int,
        learning_rate: float,
        most_steps: int,
        layers: int,
        **arguments: Any,
    ) -> None:
        self._build, self._seed, self._arguments = build, seed, {"depth": layers, **arguments}
        self._learning_rate, self._most_steps = learning_rate, most_steps
        self.losses: list[float] = []

    @property
    def has_converged(self) -> bool:
        return is_flat(self.losses)

    def _inputs(self, x: np.ndarray) -> tf.Tensor:
        return tf.constant(self.network.prepare(x).astype(self.network.model.inputs[0].dtype))

    def fit(self, x: np.ndarray, y: np.ndarray) -> None:
        self.network = network = self._build(x, self._seed, **self._arguments)
        inputs, labels = self._inputs(x), tf.constant(y[:, None], tf.float32)
        variables = [*network.model.trainable_variables, *network.loss_weights]
        optimizer = keras.optimizers.Adam(self._learning_rate, epsilon=1e-8)
        optimizer.build(variables)

        # Not Keras's `fit`, which reports a running mean where the stopping rule needs each batch's own loss.
        def step(rows: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                outputs = network.model(tf.gather(inputs, rows), training=True)
                loss = tf.reduce_mean(network.loss(tf.gather(labels, rows), outputs))
            optimizer.apply(tape.gradient(loss, variables), variables)
            return loss

        traced = tf.function(step, autograph=False).get_concrete_function(tf.TensorSpec([BATCH_SIZE], tf.int64))
        rng, self.losses = np.random.default_rng(self._seed), []
        while len(self.losses) < self._most_steps and not self.has_converged:
            self.losses.append(float(traced(tf.constant(rng.integers(len(x), size=BATCH_SIZE)))))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.mean(self.network.model(self._inputs(x)), axis=1) > 0, 1, -1)
