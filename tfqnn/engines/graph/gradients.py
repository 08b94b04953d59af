"""Custom gradients that let TensorFlow free the graphs of finished models.

Each `tf.custom_gradient` that is traced puts a closure into a global registry for good, and the closure holds its
whole graph. The engines use them, and so does every Keras optimizer; `clear_session` does not help. TensorFlow has
no public way to unregister, so this reaches into it, and does nothing where its internals are not as expected.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops

_UNEXPECTED = (AttributeError, LookupError, TypeError, ValueError)


def _hand_to_graph(name: str, graph: tf.Graph) -> None:
    """Keeps a gradient registered for only as long as its graph, or one that encloses it, is alive."""
    registry = ops._gradient_registry._registry
    gradient = registry[name]["type"]
    while graph.building_function:
        graph._tfqnn_gradients = [*getattr(graph, "_tfqnn_gradients", ()), gradient]
        graph = graph.outer_graph
    alive = weakref.ref(gradient, lambda _: registry.pop(name, None))
    registry[name]["type"] = lambda *arguments: alive()(*arguments)  # type: ignore[misc]


def _hand_over(graph: tf.Graph, since: int) -> None:
    with suppress(*_UNEXPECTED):
        for operation in graph.get_operations():
            if operation.type == "IdentityN" and "_gradient_op_type" in (attributes := operation.node_def.attr):
                kind, _, number = (name := attributes["_gradient_op_type"].s.decode()).partition("-")
                # An older one was copied here from another graph, such as a loaded model's, which still needs it.
                if kind == "CustomGradient" and int(number) > since:
                    _hand_to_graph(name, graph)


def free_gradients_with_graph() -> None:
    """The custom gradients that the function being traced makes from here on will not keep it alive."""
    graph = tf.compat.v1.get_default_graph()
    if graph.building_function and not tf.executing_eagerly():
        with suppress(*_UNEXPECTED):
            if not any(getattr(callback, "func", None) is _hand_over for callback in graph._scope_exit_callbacks):
                ops.add_exit_callback_to_default_func_graph(partial(_hand_over, graph, ops.uid()))


def custom_gradient(function: Callable[..., tuple[tf.Tensor, Any]]) -> Callable[..., tf.Tensor]:
    """`tf.custom_gradient`, for a function that is defined while its graph is traced."""
    free_gradients_with_graph()
    return tf.custom_gradient(function)
