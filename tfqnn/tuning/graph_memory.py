"""Lets TensorFlow free the graphs of finished trials.

Each `tf.custom_gradient` that is traced puts a closure into a global registry for good, and the closure can hold its
whole graph. The engines use them, and so does every Keras optimizer; `clear_session` does not help. TensorFlow has
no public way to unregister, so this reaches into it, and does nothing where its internals are not as expected.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops


def _custom_gradients(since: int) -> Iterator[tuple[str, tf.Graph]]:
    """The name of each custom gradient that a live graph uses, with that graph, if it was made after `since`."""
    # Not isinstance, which would wake lazy modules and dead proxies.
    for graph in [item for item in gc.get_objects() if issubclass(type(item), tf.Graph)]:
        is_new = int(graph._graph_key.strip("/").rpartition("-")[2]) > since
        for operation in graph.get_operations() if is_new else ():
            if operation.type == "IdentityN" and "_gradient_op_type" in (attributes := operation.node_def.attr):
                yield attributes["_gradient_op_type"].s.decode(), graph


def _hand_to_graph(registry: dict[str, Any], name: str, gradient: Any, graph: tf.Graph) -> None:
    """Keeps a gradient registered for only as long as its graph, or one that encloses it, is alive."""
    while graph.building_function:
        graph._tfqnn_gradients = [*getattr(graph, "_tfqnn_gradients", ()), gradient]
        registry[name]["type"] = weakref.proxy(gradient, lambda _: registry.pop(name, None))
        graph = graph.outer_graph


@contextmanager
def collectable_graphs() -> Iterator[None]:
    """The graphs traced inside can be garbage-collected once nothing else uses them."""
    registry = getattr(getattr(ops, "_gradient_registry", None), "_registry", {})
    before, since = registry.copy(), getattr(ops, "uid", int)()
    try:
        yield
    finally:
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            added = {name: entry["type"] for name, entry in registry.copy().items() if name not in before}
            for name, graph in _custom_gradients(since):
                if name in added:
                    _hand_to_graph(registry, name, added[name], graph)
