"""Copies a Keras model object by object, so that what it shares stays shared and nothing has to fit into a config.

A copy starts as a blank that Keras has just initialized, and is given the original's attributes one by one. Keras
then tracks them as it did the first time, and no name of its own bookkeeping has to be known here.
"""

from __future__ import annotations

import copy
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.checks import shortened
from tfqnn.layers import keras_internals
from tfqnn.layers.base import QuantumLayer

_TRACKED = (keras.layers.Layer, keras.Variable, keras.Metric, keras.random.SeedGenerator)
_SETTING = (type(None), bool, int, float, str)
_LEFT_BY_FIT = ("train_function", "test_function", "predict_function", "history")


def _held_by(function: Any) -> Iterator[Any]:
    """What a callable has bound or closed over, and would go on using from within a copy."""
    if isinstance(function, partial):
        for part in (function.func, *function.args, *function.keywords.values()):
            yield from (part, *_held_by(part))
    elif isinstance(function, MethodType):
        yield function.__self__
    elif isinstance(function, FunctionType):
        yield from inspect.getclosurevars(function).nonlocals.values()
    elif isinstance(function, tf.types.experimental.PolymorphicFunction):
        yield from _held_by(function.python_function)


def _is_quantum(value: Any) -> bool:
    layers = keras_internals.all_layers(value) if isinstance(value, keras.layers.Layer) else []
    return any(isinstance(layer, QuantumLayer) for layer in layers)


class Copier:
    """Copies one model. Each layer, variable, metric and optimizer is copied once, however often it is referred to.

    Args:
        adjust: Called with each copied layer, before anything calls that layer.
    """

    def __init__(self, adjust: Callable[[keras.layers.Layer], None]) -> None:
        self._adjust = adjust
        self._copies: dict[int, Any] = {}
        self._weights: list[keras.Variable] = []
        self._own: set[int] = set()
        self._compiled: list[keras.Model] = []

    def copy(self, model: keras.layers.Layer) -> Any:
        self._weights = model.weights
        self._own = set(map(id, [*self._weights, *keras_internals.all_layers(model)]))
        copied = self._copy_of(model)
        for original in self._compiled:
            self._compile_like(original)
        return copied

    def _copy_of(self, value: Any) -> Any:
        if isinstance(value, (*_TRACKED, tf.Variable, keras.Optimizer)):
            if id(value) not in self._copies:
                self._copies[id(value)] = self._copy_object(value)
            return self._copies[id(value)]
        if isinstance(value, dict):
            items = [(self._copy_of(key), self._copy_of(item)) for key, item in value.items()]
            return OrderedDict(items) if isinstance(value, OrderedDict) else dict(items)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return value.__class__(*map(self._copy_of, value))
        for container in (list, tuple, set):
            if isinstance(value, container):
                return container(map(self._copy_of, value))
        if isinstance(value, MethodType) and isinstance(value.__self__, (keras.layers.Layer, keras.Metric)):
            return MethodType(value.__func__, self._copy_of(value.__self__))
        for held in _held_by(value):
            if id(held) in self._own or _is_quantum(held):
                raise ValueError(
                    f"Cannot copy the model: {shortened(value)} holds one of its layers or weights. "
                    "Use them from the `call` of a layer that has them as attributes."
                )
        return value.copy() if isinstance(value, np.ndarray) else value

    def _copy_object(self, original: Any) -> Any:
        if isinstance(original, keras.Variable):
            return _copy_variable(original)
        if isinstance(original, tf.Variable):
            return copy.deepcopy(original)
        if isinstance(original, keras.random.SeedGenerator):
            generator = copy.copy(original)
            generator.state = self._copy_of(original.state)
            return generator
        if isinstance(original, keras.Optimizer):
            return self._fresh_optimizer(original)
        blank = self._copies[id(original)] = self._blank(original)
        self._fill(blank, original)
        if isinstance(original, keras.layers.Layer):
            self._adjust(blank)
        if isinstance(original, keras.Model) and original.compiled:
            self._compiled.append(original)
        return blank

    def _blank(self, original: keras.layers.Layer | keras.Metric) -> Any:
        """An object of the original's class, of which only Keras's own constructor has run."""
        if isinstance(original, keras.Sequential | keras.Function):
            return self._clone_graph(original)
        if isinstance(original, keras.Metric):
            metric = object.__new__(type(original))
            keras.Metric.__init__(metric, name=original.name, dtype=original.dtype)
            return metric
        # Keras notes a layer's arguments as its config, if they are plain. Without a note it takes the original's.
        layer = keras.layers.Layer.__new__(type(original), not_plain=object())
        base = keras.Model if isinstance(original, keras.Model) else keras.layers.Layer
        base.__init__(layer, name=original.name, dtype=original.dtype_policy)
        return layer

    def _clone_graph(self, original: keras.Model) -> keras.Model:
        if not type(original).call.__module__.startswith("keras."):
            raise ValueError(f"Cannot copy {original.name!r}, a graph of layers that overrides `call`.")
        # Keras would compile the clone from a config, which fails for a loss that is not registered.
        was_compiled, original.compiled = original.compiled, False
        try:
            clone = keras.models.clone_model(original, clone_function=self._copy_of)
        finally:
            original.compiled = was_compiled
        clone.__class__ = type(original)  # a subclass may have a `train_step` of its own
        clone.dtype_policy = original.dtype_policy
        return clone

    def _fill(self, blank: Any, original: Any) -> None:
        """Where the blank has more than a plain setting, that is Keras's bookkeeping for this one object."""
        bookkeeping = {name for name, value in vars(blank).items() if not isinstance(value, _SETTING)}
        registers = [name for name in bookkeeping if isinstance(vars(blank)[name], list) and not vars(blank)[name]]
        if isinstance(original, keras.Model):
            bookkeeping.update(_LEFT_BY_FIT)
        for name, value in list(vars(original).items()):
            if name not in bookkeeping and not isinstance(value, tf.distribute.Strategy):
                setattr(blank, name, self._copy_of(value))
        # Keras has listed the variables and layers as they came. The original's lists may have another order, and
        # more members: a weight need not be an attribute.
        for name in registers:
            listed, wanted = vars(blank)[name], vars(original).get(name, ())
            if all(isinstance(member, _TRACKED) for member in (*listed, *wanted)):
                listed[:] = [self._copy_of(member) for member in wanted]

    def _fresh_optimizer(self, original: keras.Optimizer) -> keras.Optimizer:
        if isinstance(original, keras.optimizers.LossScaleOptimizer):
            scaling = {name: getattr(original, name) for name in ("initial_scale", "dynamic_growth_steps", "name")}
            return type(original)(self._copy_of(original.inner_optimizer), **scaling)
        optimizer = type(original).from_config(keras_internals.optimizer_arguments(original))
        variables, names = keras_internals.excluded_from_weight_decay(original, self._weights)
        if variables or names:
            optimizer.exclude_from_weight_decay(self._copy_of(variables), names)
        return optimizer

    def _compile_like(self, original: keras.Model) -> None:
        model, arguments = self._copy_of(original), keras_internals.compile_arguments(original)
        can_jit = all(layer.supports_jit for layer in keras_internals.all_layers(model))
        arguments |= {"optimizer": original.optimizer, "jit_compile": original.jit_compile and can_jit}
        # Not a subclass's own `compile`, whose arguments are unknown, and whose attributes are already copied.
        keras.Model.compile(model, **self._copy_of(arguments), auto_scale_loss=False)
        for metric in keras.tree.flatten(self._copy_of([arguments["metrics"], arguments["weighted_metrics"]])):
            if isinstance(metric, keras.Metric):
                metric.reset_state()


def _copy_variable(original: keras.Variable) -> keras.Variable:
    variable = keras.Variable(
        original.numpy(),
        dtype=original.dtype,
        trainable=original.trainable,
        aggregation=original.aggregation,
        name=original.name,
    )
    for name, value in vars(original).items():  # such as whether mixed precision casts it, which has no getter
        if isinstance(value, _SETTING) and name in vars(variable):
            setattr(variable, name, value)
    variable.regularizer, variable.constraint = original.regularizer, original.constraint
    return variable
