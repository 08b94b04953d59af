"""Every use of a name that TensorFlow does not promise to keep.

Where one has changed, its function here does nothing, or gives the cautious answer, so tfqnn still imports and runs.
Each has a test in `tests/engines/graph/test_tensorflow_internals.py` that then fails.
"""

from __future__ import annotations

import importlib
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import tensorflow as tf

_UNEXPECTED = (AttributeError, ImportError, LookupError, TypeError, ValueError)


@cache
def _private(module: str) -> Any:
    """Imported on use, where a failure is caught, and never with tfqnn."""
    return importlib.import_module(f"tensorflow.python.{module}")


def traced_graphs() -> Iterator[tf.Graph]:
    """The graph of the function that is being traced, then those of the functions around it."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None and graph.building_function:
        yield graph
        graph = getattr(graph, "outer_graph", None)


def may_be_under_xla() -> bool:
    """XLA will compile what is being traced."""
    with suppress(*_UNEXPECTED):
        return tf.__internal__.get_enclosing_xla_context() is not None
    return not tf.executing_eagerly()


def may_be_exported() -> bool:
    """What is being traced goes into a SavedModel. Keras traces a model's `__call__` before it starts to save."""
    with suppress(*_UNEXPECTED):
        is_saving = _private("saved_model.save_context").in_save_context()
        return is_saving or any(graph.name == "__call__" for graph in traced_graphs())
    return not tf.executing_eagerly()


def refuse_export(reason: str) -> None:
    """Makes `tf.saved_model.save` raise this reason for the function that is being traced."""
    with suppress(*_UNEXPECTED):
        for graph in traced_graphs():
            graph.mark_as_unsaveable(reason)


def is_recorded(tensor: tf.Tensor) -> bool | None:
    """Whether a tape or a forward accumulator follows the tensor. None if TensorFlow no longer tells."""
    with suppress(*_UNEXPECTED):
        gradients = _private("ops.gradients_util")
        return gradients.PossibleTapeGradientTypes([tensor]) != gradients.POSSIBLE_GRADIENT_TYPES_NONE
    return None


def _hand_to_graphs(name: str, graphs: list[tf.Graph]) -> None:
    """Keeps a gradient registered for only as long as one of the graphs is alive."""
    registry = _private("framework.ops")._gradient_registry._registry
    gradient = registry[name]["type"]
    for graph in graphs:
        graph._tfqnn_gradients = [*getattr(graph, "_tfqnn_gradients", ()), gradient]
    alive = weakref.ref(gradient, lambda _: registry.pop(name, None))
    registry[name]["type"] = lambda *arguments: alive()(*arguments)  # type: ignore[misc]


def _hand_over(graphs: list[tf.Graph], since: int) -> None:
    with suppress(*_UNEXPECTED):
        for operation in graphs[0].get_operations():
            if operation.type == "IdentityN" and "_gradient_op_type" in (attributes := operation.node_def.attr):
                kind, _, number = (name := attributes["_gradient_op_type"].s.decode()).partition("-")
                # An older one was copied here from another graph, such as a loaded model's, which still needs it.
                if kind == "CustomGradient" and int(number) > since:
                    _hand_to_graphs(name, graphs)


def free_gradients_with_graph() -> None:
    """The custom gradients that the function being traced makes from here on will not keep it alive.

    Each `tf.custom_gradient` that is traced puts a closure into a global registry for good, and the closure holds its
    whole graph. The engines use them, and so does every Keras optimizer; `clear_session` does not help.
    """
    with suppress(*_UNEXPECTED):
        graphs, ops = list(traced_graphs()), _private("framework.ops")
        if graphs and not any(getattr(each, "func", None) is _hand_over for each in graphs[0]._scope_exit_callbacks):
            ops.add_exit_callback_to_default_func_graph(partial(_hand_over, graphs, ops.uid()))
