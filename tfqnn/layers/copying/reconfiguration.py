"""Copies a model with other simulation options."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any, TypeVar

import keras

from tfqnn.engines.options import Options
from tfqnn.engines.table import engine_for
from tfqnn.layers.base import QuantumLayer
from tfqnn.layers.copying.objects import Copier

Copied = TypeVar("Copied", bound=keras.layers.Layer)


def _updated(options: Options, changes: dict[str, Any]) -> Options:
    """Leaves behind the options that only served what has been changed, unless they are given again."""
    dropped: dict[str, Any] = {}
    if "engine" in changes and engine_for(changes["engine"]).noise != "trajectories":
        dropped["trajectories"] = None
    if "noise" in changes and changes["noise"] is None:
        dropped |= {"trajectories": None, "mitigation": None}
    return replace(options, **dropped | changes)


def reconfigure(model: Copied, **options: Any) -> Copied:
    """A copy of a model or layer with the same weights, whose quantum layers have other simulation options.

    Options that are not given stay, except that any `engine` but `"qsim"` drops `trajectories`, and `noise=None` drops
    both it and `mitigation`. The copy of a compiled model is compiled alike, with a fresh optimizer.

    Args:
        model: Any Keras model or layer that holds quantum layers.
        **options: Any of `engine`, `noise`, `shots`, `trajectories`, `gradient`, `mitigation` and `seed`.
            The first quantum layer gets `seed`, the second `seed + 1`, and so on.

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
    switched: list[QuantumLayer] = []

    def switch(layer: keras.layers.Layer) -> None:
        if isinstance(layer, QuantumLayer):
            # Each gets a seed of its own, so that no two layers draw alike.
            seed = {"seed": options["seed"] + len(switched)} if switched and options.get("seed") is not None else {}
            layer._switch_to(_updated(layer.options, options | seed))
            switched.append(layer)

    copy = Copier(switch).copy(model)
    if not switched:
        raise ValueError(f"{model.name!r} holds no quantum layer, so there is nothing to reconfigure.")
    return copy
