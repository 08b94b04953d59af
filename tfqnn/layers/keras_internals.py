"""Every use of Keras's private names: what a user gave to Keras, and Keras has no public way to give back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras


def all_layers(model: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The model and its layers at every depth."""
    return model._flatten_layers()


def compile_arguments(model: keras.Model) -> dict[str, Any]:
    """The objects that `compile` was given. `get_compile_config` loses those that are not registered."""
    return dict(model._compile_config.config)


def optimizer_arguments(optimizer: keras.Optimizer) -> dict[str, Any]:
    """An optimizer's config, but with a schedule of learning rates as itself, since it need not be serializable."""
    if not callable(schedule := optimizer._learning_rate):
        return optimizer.get_config()
    unscheduled = object.__new__(type(optimizer))
    vars(unscheduled).update(vars(optimizer), _learning_rate=None)
    return unscheduled.get_config() | {"learning_rate": schedule}


def excluded_from_weight_decay(
    optimizer: keras.Optimizer, variables: Sequence[keras.Variable]
) -> tuple[list[keras.Variable], list[str]]:
    """The `var_list`, of the given variables, and the `var_names` that `exclude_from_weight_decay` was given."""
    keys = getattr(optimizer, "_exclude_from_weight_decay", ())
    pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
    listed = [variable for variable in variables if optimizer._var_key(variable) in keys]
    return listed, [] if pattern is None else [pattern.pattern]
