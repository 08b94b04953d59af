"""Lets TensorFlow free the graphs of finished trials.

Each `tf.custom_gradient` that is traced puts a closure into a global registry for good, and the closure holds its
whole graph. The engines use them, and so does every Keras optimizer; `clear_session` does not help. TensorFlow has
no public way to unregister, so this reaches into it, and does nothing where its internals are not as expected.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops


def _hand_to_graphs(registry: dict[str, Any], name: str) -> None:
    """Keeps a gradient registered for only as long as its graph, or one that encloses it, is alive."""
    gradient = registry[name]["type"]
    wrapped = inspect.getclosurevars(gradient).nonlocals["tape_grad_fn"]
    graph = tf.nest.flatten(inspect.getclosurevars(wrapped).nonlocals["result"])[0].graph
    while graph.building_function:
        graph._tfqnn_gradients = [*getattr(graph, "_tfqnn_gradients", ()), gradient]
        registry[name]["type"] = weakref.proxy(gradient, lambda _: registry.pop(name, None))
        graph = graph.outer_graph


@contextmanager
def collectable_graphs() -> Iterator[None]:
    """The graphs traced inside can be garbage-collected once nothing else uses them."""
    registry = getattr(getattr(ops, "_gradient_registry", None), "_registry", {})
    before = registry.copy()
    try:
        yield
    finally:
        for name in registry.copy().keys() - before.keys():
            if name.startswith("CustomGradient"):
                with suppress(AttributeError, LookupError, TypeError, ValueError):
                    _hand_to_graphs(registry, name)
