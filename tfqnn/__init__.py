"""Fast, exact quantum neural network layers for Keras 3.

The packages stand in levels, each importing only those before it. `tests/test_architecture.py` lists them.
"""

import importlib
from types import ModuleType

from tfqnn import activations, circuits, datasets, kernels, layers, models, noise
from tfqnn.engines.external.target_sampler import TargetSampler
from tfqnn.engines.options import SPSA, NaturalGradient
from tfqnn.engines.propagation.limits import PauliPropagation
from tfqnn.layers.copying.reconfiguration import reconfigure
from tfqnn.optimization import minimize

# These import large libraries, and define nothing that a saved model needs, so they load on first use.
_LAZY = ("analysis", "callbacks", "estimators", "tuning")

__all__ = [
    "SPSA",
    "NaturalGradient",
    "PauliPropagation",
    "TargetSampler",
    "activations",
    "analysis",
    "callbacks",
    "circuits",
    "datasets",
    "estimators",
    "kernels",
    "layers",
    "minimize",
    "models",
    "noise",
    "reconfigure",
    "tuning",
]


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
