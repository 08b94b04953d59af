"""The weight decay of Qian et al."""

import math
from numbers import Real

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfqnn")
class NormDecay(keras.regularizers.Regularizer):
    """Adds `rate` times the weights' L2 norm to the loss. Keras's `L2` adds the square of the norm.

    Args:
        rate: The factor. The default is that of Qian et al.

    Example:
        >>> float(NormDecay(0.5)(tf.constant([3.0, 4.0])))
        2.5
    """

    def __init__(self, rate: float = 5e-5) -> None:
        if not (isinstance(rate, float | Real) and 0 <= rate < math.inf):
            raise ValueError(f"`rate` must be a finite number of at least 0. Received: rate={rate!r}")
        self.rate = float(rate)

    def __call__(self, weights: tf.Tensor) -> tf.Tensor:
        square = tf.reduce_sum(tf.square(tf.convert_to_tensor(weights)))
        # The root's slope is infinite at 0, and would reach the gradient as NaN even through an untaken branch.
        is_zero = square == 0
        return self.rate * tf.where(is_zero, square, tf.sqrt(tf.where(is_zero, tf.ones_like(square), square)))

    def get_config(self) -> dict[str, float]:
        return {"rate": self.rate}
