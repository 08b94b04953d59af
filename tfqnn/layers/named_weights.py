"""A quantum layer's weights by name, and groups of them in variables of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cirq
import keras
import numpy as np
import tensorflow as tf

from tfqnn.checks import shortened
from tfqnn.circuits import Template
from tfqnn.circuits.symbols import symbol_names
from tfqnn.compiler.frontend.source import as_names
from tfqnn.layers.blueprint import Blueprint
from tfqnn.layers.saving.configs import Config

_KERNEL = "kernel"
_RESERVED = (_KERNEL, "bias")


@dataclass(frozen=True)
class _Grouping:
    """Kept in one plain object, as Keras and TensorFlow copy and track the containers that a layer holds.

    Attributes:
        groups: Each group's symbols, by its name.
        frozen: The variables that were not trainable when the layer was saved.
        names: Once built, all symbols in order.
        positions: Once built, where each variable's entries stand in `names`. The kernel comes first.
    """

    groups: dict[str, tuple[str, ...]]
    frozen: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    positions: tuple[list[int], ...] = ()


def _as_groups(given: Any) -> dict[str, tuple[str, ...]]:
    try:
        pairs = dict({} if given is None else given)  # a config lists pairs, as a file need not keep a dict's order
    except (TypeError, ValueError):
        raise TypeError(f"`weight_groups` must map names to lists of symbols. Received: {shortened(given)}") from None
    groups = {}
    for name, symbols in pairs.items():
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or name in _RESERVED:
            raise ValueError(
                "A name in `weight_groups` must be letters, digits and underscores, start with no digit, and be "
                f"neither of {_RESERVED}. Received: {shortened(name)}"
            )
        groups[name] = as_names(symbols, f"weight_groups[{name!r}]")
        if not groups[name]:
            raise ValueError(f"`weight_groups[{name!r}]` is empty. Give it symbols, or leave it out.")
    counts = Counter(symbol for symbols in groups.values() for symbol in symbols)
    if shared := [symbol for symbol, count in counts.items() if count > 1]:
        raise ValueError(f"`weight_groups` has {shortened(shared)} in several groups. Put each symbol in one at most.")
    return groups


def _weight_names(template: Template, blueprint: Blueprint | None) -> tuple[str, ...]:
    """An assembled circuit numbers its weights. Those of a user's ansatz are known outside by the user's names."""
    if blueprint is None or not isinstance(blueprint.ansatz, cirq.AbstractCircuit):
        return template.weight_symbols
    own = blueprint.weight_symbols or symbol_names(blueprint.ansatz)
    repeats = (len(template.weight_symbols) - len(template.scale_symbols)) // max(len(own), 1)
    names = own if repeats == 1 else [f"{name}_{repeat}" for repeat in range(repeats) for name in own]
    clashes = not set(names).isdisjoint(template.scale_symbols)
    return (*names, *(f"input_{scale}" if clashes else scale for scale in template.scale_symbols))


def _positions(symbols: Sequence[str], names: Sequence[str], argument: str) -> list[int]:
    index = {name: position for position, name in enumerate(names)}
    if unknown := [symbol for symbol in symbols if symbol not in index]:
        raise ValueError(
            f"`{argument}` names {shortened(unknown)}, which the layer does not have as weights. Use those in its "
            f"`weight_symbols`: {shortened(list(names))}."
        )
    return [index[symbol] for symbol in symbols]


class NamedWeights(keras.layers.Layer):
    """The part of a quantum layer that holds the values of its circuit's weight symbols."""

    def __init__(self, *, weight_groups: Any = None, frozen_groups: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._grouping = _Grouping(_as_groups(weight_groups), tuple(frozen_groups))
        self._circuit_variables: list[keras.Variable] = []

    def _add_circuit_weights(
        self, template: Template, kernel_sets: tuple[int, ...], initializer: Callable[..., tf.Tensor], **options: Any
    ) -> None:
        """Makes `kernel` and the groups' variables, which start as their parts of an undivided kernel would."""
        names, groups = _weight_names(template, getattr(self, "blueprint", None)), self._grouping.groups
        grouped = [_positions(symbols, names, "weight_groups") for symbols in groups.values()]
        rest = sorted(set(range(len(names))).difference(*grouped))
        self._grouping = replace(self._grouping, names=names, positions=(rest, *grouped))

        def add(name: str, positions: list[int]) -> keras.Variable:
            def initial_part(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
                whole = initializer((*kernel_sets, len(names)), dtype)
                return tf.gather(whole, np.array(positions, np.int32), axis=-1)

            rules = options if positions or not groups else {}  # a mean or a norm of no entries is NaN
            shape = (*kernel_sets, len(positions))
            variable = self.add_weight(name=name, shape=shape, initializer=initial_part, autocast=False, **rules)
            if name in self._grouping.frozen:
                variable.trainable = False
            return variable

        self._circuit_variables = list(map(add, [_KERNEL, *groups], self._grouping.positions))
        self.kernel = self._circuit_variables[0]

    def _not_built(self) -> ValueError:
        return ValueError(f"The layer {self.name!r} is not built yet. Call it once, or give its model a keras.Input.")

    def variables_and_positions(self) -> list[tuple[keras.Variable, list[int]]]:
        """`kernel` and each group's variable, with where the entries of its last axis stand in `weight_symbols`."""
        if not self._circuit_variables:
            raise self._not_built()
        return list(zip(self._circuit_variables, self._grouping.positions, strict=True))

    @property
    def weight_symbols(self) -> tuple[str, ...]:
        """The names of the weights. Without `weight_groups`, they are in the order of `kernel`'s last axis."""
        if not self._circuit_variables and (given := getattr(self, "_given", None)) is not None:
            return given.template.weight_symbols
        self.variables_and_positions()
        return self._grouping.names

    @property
    def weight_groups(self) -> dict[str, keras.Variable]:
        """Each group's variable, by its name. Its last axis has the group's symbols, in the order given."""
        variables = [variable for variable, _ in self.variables_and_positions()]
        return dict(zip(self._grouping.groups, variables[1:], strict=True))

    def joined_weights(self) -> tf.Tensor:
        """The values of all `weight_symbols` in one tensor, through which gradients reach every variable."""
        parts = [tf.convert_to_tensor(variable) for variable, _ in self.variables_and_positions()]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort([position for positions in self._grouping.positions for position in positions])
        # Along the first axis, a gather has a sparse gradient, which optimizers treat otherwise than a dense one.
        joined = tf.concat(parts, -1)[None]
        return tf.gather(joined, order, axis=joined.shape.rank - 1)[0]

    def _frozen_positions(self) -> tuple[int, ...]:
        """Those of the weights that stay put while others of the layer train."""
        if not self._grouping.groups or not any(variable.trainable for variable in self._circuit_variables):
            return ()
        parts = self.variables_and_positions()
        return tuple(position for variable, positions in parts if not variable.trainable for position in positions)

    def get_values(self) -> dict[str, Any]:
        """Each weight's value by name: a float or, for a convolution, an array of shape (channels, filters)."""
        values = np.moveaxis(self.joined_weights().numpy(), -1, 0)
        return dict(zip(self.weight_symbols, values.tolist() if values.ndim == 1 else values, strict=True))

    def set_values(self, mapping: Mapping[Any, Any] | cirq.ParamResolver) -> None:
        """Sets the weights that `mapping` names, by symbol or by name, and leaves the others."""
        given = mapping.param_dict if isinstance(mapping, cirq.ParamResolver) else mapping
        if not isinstance(given, Mapping):
            raise TypeError(f"`mapping` must map symbols or their names to values. Received: {shortened(mapping)}")
        values, names = np.array(self.joined_weights()), as_names(list(given), "mapping")
        positions = _positions(names, self.weight_symbols, "mapping")
        for name, position, value in zip(names, positions, given.values(), strict=True):
            values[..., position] = _as_value(name, value, values.shape[:-1])
        for variable, own in self.variables_and_positions():
            variable.assign(values[..., own])

    def get_config(self) -> Config:
        if not (groups := self._grouping.groups):
            return super().get_config()
        frozen = list(self._grouping.frozen)
        if self._circuit_variables and self.trainable:
            variables = zip([_KERNEL, *groups], self._circuit_variables, strict=True)
            frozen = [name for name, variable in variables if not variable.trainable]
        pairs = [[name, list(symbols)] for name, symbols in groups.items()]
        return super().get_config() | {"weight_groups": pairs, "frozen_groups": frozen}


def _as_value(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "iufO" and array.shape in ((), shape) and np.isfinite(real := array.astype(float)).all():
            return real
    except (TypeError, ValueError):
        pass
    rule = f"a finite real number, or an array of them of shape {shape}" if shape else "a finite real number"
    raise ValueError(f"The value of {shortened(name)} in `mapping` must be {rule}. Received: {shortened(value)}")
