"""A training run's state in one file, so that its weights and its curves can never be from different epochs."""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np


def _variables(model: keras.Model) -> list[keras.Variable]:
    # Not `weights`, which leaves out the states of seed generators.
    return [*(variable for layer in model.layers for variable in layer.variables), *model.optimizer.variables]


def save(path: Path, model: keras.Model, progress: dict[str, Any]) -> None:
    unfinished = path.with_suffix(".part")
    with unfinished.open("wb") as file:
        np.savez(file, *(variable.numpy() for variable in _variables(model)), progress=json.dumps(progress))
    unfinished.replace(path)


def restore(path: Path, model: keras.Model) -> dict[str, Any]:
    """Sets the model and its built optimizer, and returns the progress that was saved with them."""
    with np.load(path) as archive:
        for index, variable in enumerate(_variables(model)):
            variable.assign(archive[f"arr_{index}"])
        return json.loads(archive["progress"].item())
