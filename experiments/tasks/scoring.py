"""Accuracy and loss through one traced function, as `evaluate` costs more than a small model's epoch."""

import keras
import numpy as np
import tensorflow as tf

from experiments.tasks.datasets import Samples

_CHUNK = 250


class Scorer:
    """A model with one output is for labels ±1, and any other for class numbers."""

    def __init__(self, model: keras.Model) -> None:
        self._is_binary = model.output_shape[-1] == 1
        self.loss_name = "mean_squared_error" if self._is_binary else "sparse_categorical_crossentropy"
        signature = [tf.TensorSpec(model.input_shape)]
        self._forward = tf.function(lambda x: model(x, training=False), input_signature=signature, autograph=False)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self._forward(x[start : start + _CHUNK]) for start in range(0, len(x), _CHUNK)])

    def accuracy(self, samples: Samples) -> float:
        return self._accuracy(self.outputs(samples[0]), samples[1])

    def validation(self, samples: Samples) -> dict[str, float]:
        outputs, y = self.outputs(samples[0]), samples[1]
        loss = np.mean(keras.losses.get(self.loss_name)(y[:, None], outputs))
        return {"val_loss": float(loss), "val_accuracy": self._accuracy(outputs, y)}

    def _accuracy(self, outputs: np.ndarray, y: np.ndarray) -> float:
        # Few shots often average to exactly 0, whose sign would match neither label.
        predictions = np.where(outputs[:, 0] > 0, 1, -1) if self._is_binary else outputs.argmax(-1)
        return float(np.mean(predictions == y))
