"""Activations between quantum layers. Any Keras layer takes them as `activation`, and saves them."""

import math

import keras
import tensorflow as tf

from tfqnn.layers.precision import angle_dtype

__all__ = ["angle", "centered_angle", "polar_angle"]

# The slope of acos is infinite at ±1, which is just what a blank patch gives.
_ACOS_LIMIT = 1 - 1e-6


@keras.saving.register_keras_serializable("tfqnn")
def angle(x: tf.Tensor) -> tf.Tensor:
    """2π sigmoid(x): the range [0, 2π] that Dou et al. ask of a QFE layer's output.

    Its outputs start near π, which stalls the dense layers that follow. `centered_angle` trains better.

    Args:
        x: A tensor of any shape.

    Example:
        >>> angle(tf.constant([-50.0, 0.0, 50.0])).numpy().round(2)
        array([0.  , 3.14, 6.28], dtype=float32)
    """
    return 2 * math.pi * keras.ops.sigmoid(x)


@keras.saving.register_keras_serializable("tfqnn")
def centered_angle(x: tf.Tensor) -> tf.Tensor:
    """π tanh(x): one full turn, centred on zero.

    Args:
        x: A tensor of any shape.

    Example:
        >>> centered_angle(tf.constant([-50.0, 0.0, 50.0])).numpy().round(2)
        array([-3.14,  0.  ,  3.14], dtype=float32)
    """
    return math.pi * keras.ops.tanh(x)


@keras.saving.register_keras_serializable("tfqnn")
def polar_angle(z: tf.Tensor) -> tf.Tensor:
    """acos(z) / π, with z clipped just inside ±1: undoes the encoding RX(πx), as in the QCNN of Qian et al.

    Args:
        z: Expectations, from -1 to 1.

    Example:
        >>> polar_angle(tf.constant([1.0, 0.0, -1.0])).numpy().round(2)
        array([0. , 0.5, 1. ], dtype=float32)
    """
    z = keras.ops.convert_to_tensor(z)
    wide = tf.cast(z, angle_dtype(z.dtype.name))  # half precision would round the limit to 1
    result = tf.acos(tf.clip_by_value(wide, -_ACOS_LIMIT, _ACOS_LIMIT)) / math.pi
    return tf.cast(result, z.dtype) if z.dtype.is_floating else result
