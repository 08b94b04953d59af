"""Custom gradients that let TensorFlow free the graphs of finished models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfqnn.engines.graph.tensorflow_internals import free_gradients_with_graph


def custom_gradient(function: Callable[..., tuple[tf.Tensor, Any]]) -> Callable[..., tf.Tensor]:
    """`tf.custom_gradient`, for a function that is defined while its graph is traced.

    The gradient runs on the device that the result came from.
    """

    def on_one_device(*inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
        result, gradient = function(*inputs)
        device = tf.nest.flatten(result)[0].device

        def placed(*upstream: tf.Tensor) -> Any:
            with tf.device(device):
                return gradient(*upstream)

        return result, placed

    free_gradients_with_graph()
    return tf.custom_gradient(on_one_device)


def _tapes_record(tensor: tf.Tensor) -> bool:
    """TensorFlow stops every tape, new ones too, while it works out a forward-mode derivative."""
    with tf.GradientTape() as tape:
        tape.watch(tensor)
        copy = tf.identity(tensor)
    return tape.gradient(copy, tensor, tensor) is not None


def recomputed_gradients(function: Callable[..., Any], inputs: Sequence[tf.Tensor], upstream: Any) -> list[tf.Tensor]:
    """Runs `function(*inputs)` again, and carries the gradient of its results back to each input."""
    inputs = [tf.identity(tensor) for tensor in inputs]  # so that a tensor passed twice gets each gradient once
    if not _tapes_record(inputs[0]):

        def without_tape(inputs: list[tf.Tensor], upstream: Any) -> list[tf.Tensor]:
            return tf.gradients(function(*inputs), inputs, upstream, unconnected_gradients="zero")

        return (tf.function(without_tape, autograph=False) if tf.executing_eagerly() else without_tape)(
            inputs, upstream
        )
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = function(*inputs)
    return tape.gradient(results, inputs, upstream, unconnected_gradients="zero")
