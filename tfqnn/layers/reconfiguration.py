"""Copies a model with other simulation options."""

from __future__ import annotations

import inspect
import tempfile
from dataclasses import fields, replace
from functools import partial
from types import FunctionType, MethodType
from typing import Any, TypeVar

import keras
import tensorflow as tf

from tfqnn.engines.options import Options
from tfqnn.engines.table import engine_for
from tfqnn.layers.base import QuantumLayer
from tfqnn.layers.saving import COPYING

Copied = TypeVar("Copied", bound=keras.layers.Layer)
# Of the attributes that Keras gives every layer, those that a copy takes over; and those that it makes anew.
_CARRIED_OVER = (
    *("built", "_build_shapes_dict", "_input_spec", "_supports_masking", "activity_regularizer", "autocast"),
    *("supports_jit", "_convert_input_args", "_allow_non_tensor_positional_args"),
)
_MADE_ANEW = ("optimizer", "history", "_loss_tracker", "_compile_", "_compiled_trainable", "_eval_epoch", "_self_")


def _holds_layer(value: Any) -> bool:
    """Whether a callable would go on calling the original's layers from within a copy."""
    if isinstance(value, partial):
        return any(map(_holds_layer, (value.func, *value.args, *value.keywords.values())))
    if isinstance(value, MethodType):
        return _holds_layer(value.__self__)
    if isinstance(value, FunctionType):
        return any(isinstance(held, keras.layers.Layer) for held in inspect.getclosurevars(value).nonlocals.values())
    if isinstance(value, tf.types.experimental.PolymorphicFunction):
        return _holds_layer(value.python_function)
    return isinstance(value, keras.layers.Layer)


def _copy_state(original: keras.layers.Layer, copy: keras.layers.Layer) -> None:
    """As saving and loading would, so that adapted statistics and vocabularies come along."""
    store: dict[str, Any] = {}
    original.save_own_variables(store)
    copy.load_own_variables({name: keras.ops.convert_to_numpy(value) for name, value in store.items()})
    if hasattr(original, "save_assets"):
        with tempfile.TemporaryDirectory() as folder:
            original.save_assets(folder)
            copy.load_assets(folder)
    for weight, copied in zip(original.weights, copy.weights, strict=True):
        copied.trainable = weight.trainable


class _Copier:
    """Copies each layer once, however often it is used."""

    def __init__(self, changes: dict[str, Any]) -> None:
        self._changes = changes
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, MethodType) and isinstance(value.__self__, keras.layers.Layer):
            return MethodType(value.__func__, self(value.__self__))
        if isinstance(value, keras.layers.Layer | keras.Variable | keras.Metric | keras.random.SeedGenerator):
            if id(value) not in self._copies:
                self._copies[id(value)] = self._copy(value)
            return self._copies[id(value)]
        if _holds_layer(value):
            raise ValueError(f"Cannot copy the model: {value!r} holds one of its layers. Call the layer directly.")
        return value

    def _copy(self, original: Any) -> Any:
        if isinstance(original, keras.Variable):
            copy = keras.Variable(
                original.numpy(), dtype=original.dtype, trainable=original.trainable, name=original.name
            )
            copy.regularizer, copy.constraint = original.regularizer, original.constraint
            return copy
        if not isinstance(original, keras.layers.Layer):
            return type(original).from_config(original.get_config())
        if isinstance(original, keras.layers.Lambda):
            self(original.function)  # refuses one that holds a layer
            return original  # its function does not survive its config, and it has no state to keep apart
        if isinstance(original, keras.Sequential | keras.Function):
            return self._copy_graph(original)
        is_users = type(original).__module__.partition(".")[0] not in ("keras", "tfqnn")
        if (is_users and not isinstance(original, QuantumLayer)) or original._layers:
            return self._copy_attributes(original)
        copy = type(original).from_config(original.get_config())
        if original.built and not copy.built:
            copy.build_from_config(original.get_build_config())
        if isinstance(original, QuantumLayer):
            copy._take_over(original, _updated(original.options, self._changes))
            if self._changes.get("seed") is not None:
                self._changes = self._changes | {"seed": self._changes["seed"] + 1}  # so that no two layers draw alike
        if original.built:
            _copy_state(original, copy)
        return copy

    def _copy_graph(self, original: keras.Model) -> keras.Model:
        if not type(original).call.__module__.startswith("keras"):
            raise ValueError(f"Cannot copy {original.name!r}, a graph of layers that overrides `call`.")
        # Keras would compile the clone from a config, which fails for a loss that is not registered.
        was_compiled, original.compiled = original.compiled, False
        try:
            return keras.models.clone_model(original, clone_function=self)
        finally:
            original.compiled = was_compiled

    def _copy_attributes(self, original: keras.layers.Layer) -> keras.layers.Layer:
        """For a layer whose config lacks its constructor's arguments unless its author took care."""
        copy = self._copies[id(original)] = original.__new__(type(original))
        base = keras.Model if isinstance(original, keras.Model) else keras.layers.Layer
        base.__init__(copy, name=original.name, dtype=original.dtype_policy, trainable=original.trainable)
        for name, value in vars(original).items():
            if name in _CARRIED_OVER or (name not in vars(copy) and not name.startswith(_MADE_ANEW)):
                setattr(copy, name, keras.tree.map_structure(self, value))
        return copy


def _updated(options: Options, changes: dict[str, Any]) -> Options:
    """Leaves behind the options that only served what has been changed, unless they are given again."""
    dropped: dict[str, Any] = {}
    if engine_for(changes.get("engine", options.engine)).noise != "trajectories":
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
        fresh = _Copier({})
        copy.compile(**keras.tree.map_structure(lambda a: fresh(a) if isinstance(a, keras.Metric) else a, arguments))
    return copy
