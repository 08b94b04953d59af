"""Turns a hypermodel's arguments into keras-tuner's hyperparameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import inf, sqrt
from numbers import Real
from typing import Any

import cirq
import keras_tuner

from tfqnn.checks import check_count
from tfqnn.circuits.assembly import check_choices
from tfqnn.models.networks import check_observable


def _checked(argument: str, value: Any) -> str | int | bool:
    """A value as one of the plain types that keras-tuner can save and send to its workers."""
    if argument == "reupload":
        if value not in (False, True):
            raise ValueError(f"`reupload` must be False, True or both. Received: reupload={value!r}")
        return bool(value)
    if argument == "observable":
        check_observable(value)
    elif argument not in ("ansatz", "encoding"):
        check_count(argument, value)
        return int(value)
    elif not isinstance(value, str):
        raise ValueError(
            f"`{argument}` takes names, as a search saves its choices as text. Name a circuit of your own with "
            f"tfqnn.circuits.register_{argument}. Received a {type(value).__name__}."
        )
    else:
        check_choices(**{"encoding": "ry", "ansatz": "qaoa", argument: value})
    return str(value)


def _candidates(argument: str, given: Any) -> list[Any]:
    is_one = isinstance(given, str | cirq.AbstractCircuit | cirq.PauliSum | cirq.PauliString)
    values = [given] if is_one or not isinstance(given, Iterable) else list(given)
    if not values:
        raise ValueError(f"`{argument}` is empty. Give one value to fix it, or several to search them.")
    return list(dict.fromkeys(_checked(argument, value) for value in values))


def _learning_rates(given: Any) -> tuple[float, float]:
    ends: Any = list(given) if isinstance(given, Iterable) else [given, given]
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not 0 < ends[0] <= ends[1] < inf:
        raise ValueError(
            f"`learning_rate` must be a positive number, or a range (low, high). Received: learning_rate={given!r}"
        )
    return float(ends[0]), float(ends[1])


class Space:
    """The candidates for each setting, checked before any trial runs."""

    def __init__(self, choices: Mapping[str, Any], learning_rate: Any) -> None:
        self._choices = {argument: _candidates(argument, given) for argument, given in choices.items()}
        self._learning_rates = _learning_rates(learning_rate)

    def draw(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """Declares every setting in `hp`, and returns the values that it has there."""
        settings = {}
        for name, values in self._choices.items():
            if len(values) == 1:  # a Choice of one would still cost Bayesian optimization a dimension
                settings[name] = hp.Fixed(name, values[0])
            else:
                settings[name] = hp.Boolean(name) if isinstance(values[0], bool) else hp.Choice(name, values)
        low, high = self._learning_rates
        if low == high:
            return settings | {"learning_rate": hp.Fixed("learning_rate", low)}
        rate = hp.Float("learning_rate", low, high, sampling="log", default=sqrt(low * high))
        return settings | {"learning_rate": rate}
