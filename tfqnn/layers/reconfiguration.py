"""Copies a model with other simulation options."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any, TypeVar

import keras

from tfqnn.engines.options import Options
from tfqnn.layers.base import QuantumLayer
from tfqnn.layers.saving import COPYING

Copied = TypeVar("Copied", bound=keras.layers.Layer)


def _is_graph(layer: keras.layers.Layer) -> bool:
    return (
        isinstance(layer, keras.Sequential | keras.Function) and layer.built and type(layer).__module__[:5] == "keras"
    )


def _clone_inside_graph(layer: keras.layers.Layer) -> keras.layers.Layer:
    # A Lambda's function does not survive its config, and it has no state to keep apart.
    return layer if isinstance(layer, keras.layers.Lambda) else _clone(layer)


def _clone(layer: Any) -> Any:
    if _is_graph(layer):
        clone = keras.models.clone_model(layer, clone_function=_clone_inside_graph)
    else:
        clone = type(layer).from_config(layer.get_config())
    if layer.built and not clone.built and (build_config := layer.get_build_config()):
        clone.build_from_config(build_config)
    return clone


def _updated(options: Options, changes: dict[str, Any]) -> Options:
    """Leaves behind the options that only served what has been changed, unless they are given again."""
    dropped: dict[str, Any] = {}
    if changes.get("engine", "qsim") != "qsim":
        dropped["trajectories"] = None
    if "noise" in changes and changes["noise"] is None:
        dropped |= {"trajectories": None, "mitigation": None}
    return replace(options, **dropped | changes)


def reconfigure(model: Copied, **options: Any) -> Copied:
    """A copy of a model or layer with the same weights, whose quantum layers have other simulation options.

    Options that are not given stay, except that `trajectories` goes with `engine="qsim"`, and both it and
    `mitigation` go with `noise=None`. The copy of a compiled model is compiled alike, with a fresh optimizer.

    Args:
        model: Any Keras model or layer that holds quantum layers.
        **options: Any of `engine`, `noise`, `shots`, `trajectories`, `gradient`, `mitigation` and `seed`.

    Example:
        >>> import tfqnn
        >>> model = keras.Sequential([keras.Input((2,)), tfqnn.layers.PQC()])
        >>> noisy = reconfigure(model, noise=tfqnn.noise.melbourne(), shots=100)
        >>> noisy.layers[0].options.shots, model.layers[0].options.shots
        (100, None)
    """
    known = [field.name for field in fields(Options)]
    if unknown := sorted(set(options).difference(known)):
        raise TypeError(f"`reconfigure` changes only the simulation options {known}. Received: {unknown}")
    layers = model._flatten_layers()
    if not any(isinstance(layer, QuantumLayer) for layer in layers):
        raise ValueError(f"{model.name!r} holds no quantum layer, so there is nothing to reconfigure.")
    token = COPYING.set(True)
    try:
        with keras.saving.custom_object_scope({type(layer).__name__: type(layer) for layer in layers}):
            copy = _clone(model)
    finally:
        COPYING.reset(token)
    originals, clones = (
        [layer for layer in m._flatten_layers() if isinstance(layer, QuantumLayer)] for m in (model, copy)
    )
    for original, clone in zip(originals, clones, strict=True):
        if clone is original:
            raise ValueError(
                f"Cannot copy {model.name!r}: its `get_config` hands out its own layers, not their configs."
            )
        clone._take_over(original, _updated(original.options, options))
    for original, clone in zip(model.weights, copy.weights, strict=True):
        clone.assign(original)
        clone.trainable = original.trainable
    if getattr(model, "compiled", False):
        config = model.get_compile_config()
        config["jit_compile"] = config["jit_compile"] and all(clone.supports_jit for clone in clones)
        copy.compile_from_config(config)
    return copy
