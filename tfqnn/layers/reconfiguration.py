"""Copies a model with other simulation options."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any, TypeVar

import keras

from tfqnn.engines.options import Options
from tfqnn.layers.base import QuantumLayer
from tfqnn.layers.saving import COPYING

Copied = TypeVar("Copied", bound=keras.layers.Layer)
# Of the attributes that Keras gives every layer, those that a copy takes over; and those that it makes anew.
_CARRIED_OVER = ("built", "_build_shapes_dict", "_input_spec", "_supports_masking", "activity_regularizer", "autocast")
_MADE_ANEW = ("optimizer", "history", "_loss_tracker", "_compile_", "_compiled_trainable", "_eval_epoch", "_self_")


class _Copier:
    """Copies each layer once, however often it is used."""

    def __init__(self, changes: dict[str, Any]) -> None:
        self._changes = changes
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, keras.layers.Layer | keras.Variable | keras.Metric | keras.random.SeedGenerator):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = self._copy(value)
        return self._copies[id(value)]

    def _copy(self, original: Any) -> Any:
        if isinstance(original, keras.Variable):
            copy = keras.Variable(
                original.numpy(), dtype=original.dtype, trainable=original.trainable, name=original.name
            )
            copy.regularizer, copy.constraint = original.regularizer, original.constraint
            return copy
        if isinstance(original, keras.layers.Lambda):
            return original  # its function does not survive its config, and it has no state to keep apart
        if isinstance(original, keras.Sequential | keras.Function):
            if not type(original).call.__module__.startswith("keras"):
                raise ValueError(f"Cannot copy {original.name!r}, a graph of layers that overrides `call`.")
            # Keras would compile the clone from a config, which fails for a loss that is not registered.
            was_compiled, original.compiled = original.compiled, False
            try:
                return keras.models.clone_model(original, clone_function=self)
            finally:
                original.compiled = was_compiled
        if isinstance(original, keras.Model) or getattr(original, "_layers", None):
            return self._copy_attributes(original)
        copy = type(original).from_config(original.get_config())
        if isinstance(original, keras.layers.Layer) and original.built and not copy.built:
            copy.build_from_config(original.get_build_config())
        if isinstance(original, QuantumLayer):
            copy._take_over(original, _updated(original.options, self._changes))
        if isinstance(original, keras.layers.Layer):
            for weight, copied in zip(original.weights, copy.weights, strict=True):
                copied.assign(weight)
                copied.trainable = weight.trainable
        return copy

    def _copy_attributes(self, original: keras.layers.Layer) -> keras.layers.Layer:
        """For a layer of layers, whose config lacks its constructor's arguments unless its author took care."""
        copy = original.__new__(type(original))
        base = keras.Model if isinstance(original, keras.Model) else keras.layers.Layer
        base.__init__(copy, name=original.name, dtype=original.dtype_policy, trainable=original.trainable)
        for name, value in vars(original).items():
            if name in _CARRIED_OVER or (name not in vars(copy) and not name.startswith(_MADE_ANEW)):
                setattr(copy, name, keras.tree.map_structure(self, value))
        return copy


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
    if not any(isinstance(layer, QuantumLayer) for layer in model._flatten_layers()):
        raise ValueError(f"{model.name!r} holds no quantum layer, so there is nothing to reconfigure.")
    token = COPYING.set(True)
    try:
        copy = _Copier(options)(model)
    finally:
        COPYING.reset(token)
    if getattr(model, "compiled", False):
        arguments = dict(model._compile_config.config)
        arguments["jit_compile"] = model.jit_compile and all(layer.supports_jit for layer in copy._flatten_layers())
        arguments["optimizer"] = model.optimizer and type(model.optimizer).from_config(model.optimizer.get_config())
        copy.compile(**keras.tree.map_structure(_Copier({}), arguments))
    return copy
