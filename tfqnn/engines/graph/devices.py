"""Keeps simulations away from TF32.

Recent GPUs round the inputs of float32 matrix products to 10 bits by default, and angles and states pass through many.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
from tfqnn.engines.graph.tensorflow_internals import may_be_exported, may_be_under_xla

_CPU = "/device:CPU:0"


def _has_gpu() -> bool:
    return bool(tf.config.list_logical_devices("GPU"))


def _with_gradients_on_cpu(function: Callable[..., Sequence[tf.Tensor]], *inputs: tf.Tensor) -> list[tf.Tensor]:
    """TensorFlow places a backward pass without regard to the forward one, so this runs its own, at every order."""

    def backward(*inputs_and_upstream: tf.Tensor) -> list[tf.Tensor]:
        point, upstream = inputs_and_upstream[: len(inputs)], inputs_and_upstream[len(inputs) :]
        return [tf.convert_to_tensor(each) for each in recomputed_gradients(function, point, list(upstream))]

    @custom_gradient
    def forward(*point: tf.Tensor) -> tuple[Any, Any]:
        with tf.device(_CPU):
            return list(function(*point)), lambda *upstream: _with_gradients_on_cpu(backward, *point, *upstream)

    return forward(*inputs)


def without_tf32(function: Callable[..., tf.Tensor], *inputs: tf.Tensor) -> tf.Tensor:
    """`function(*inputs)`, on the CPU unless TF32 is off. The function must compute in the dtype of its inputs."""
    is_on = tf.config.experimental.tensor_float_32_execution_enabled()
    # An export is served under the settings of another process.
    if inputs[0].dtype != tf.float32 or not (is_on or may_be_exported()):
        return function(*inputs)
    if not (is_on and _has_gpu()):
        with tf.device(_CPU):
            return function(*inputs)
    if may_be_under_xla():  # which compiles a whole function for one device, but leaves float64 alone
        return tf.cast(function(*(tf.cast(tensor, tf.float64) for tensor in inputs)), tf.float32)
    return _with_gradients_on_cpu(lambda *point: [function(*point)], *inputs)[0]
