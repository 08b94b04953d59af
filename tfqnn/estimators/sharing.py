"""Lets estimators of equal settings share one traced model.

Tracing takes longer than training on a small table, and a search fits the same circuit on every fold. So an estimator
keeps only its settings and its weights, as plain data that pickles, and borrows a model to run them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import cirq
import numpy as np
from sklearn.utils import check_random_state

from tfqnn.circuits.library.registry import ANSATZ_REGISTRY, ENCODING_REGISTRY

Made = TypeVar("Made")
_MODELS_KEPT = 16


def frozen(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that no later change to the user's circuits and lists can affect."""

    def freeze(value: Any) -> Any:
        if isinstance(value, cirq.AbstractCircuit):
            return value.freeze()
        return tuple(value) if isinstance(value, list) else value

    return {name: freeze(value) for name, value in settings.items()}


@lru_cache(_MODELS_KEPT, typed=True)
def _kept(make: Callable[..., Any], builders: tuple[Any, ...], /, **settings: Any) -> Any:
    return make(**settings)


def shared(make: Callable[..., Made], settings: Mapping[str, Any]) -> Made:
    """What `make(**settings)` gave before, or gives now."""
    # A name can be registered again, for another circuit.
    choices = ((ANSATZ_REGISTRY, settings["ansatz"]), (ENCODING_REGISTRY, settings["encoding"]))
    builders = tuple(registry.resolve(choice) for registry, choice in choices if isinstance(choice, str))
    try:
        hash((*builders, *settings.values()))
    except TypeError:
        return make(**settings)
    return _kept(make, builders, **settings)


def check_same_circuit(fitted: np.ndarray, current: np.ndarray) -> None:
    """Takes the circuits' marks, from `weight_files.mark_of`."""
    if not np.array_equal(fitted, current):
        raise ValueError(
            "The estimator was fitted with another circuit than its `ansatz` and `encoding` now name. Register the "
            "earlier circuit under that name, or fit again."
        )


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**30))
