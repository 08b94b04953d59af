"""Writes a trained model into `saved_models`."""

from pathlib import Path

import keras
import numpy as np

from experiments.tasks.scoring import Scorer

_PROBES = 4


def save_model(model: keras.Model, scorer: Scorer, x_train: np.ndarray, stem: Path, export: bool) -> list[str]:
    """Writes `stem.keras`, some inputs with their outputs in `stem.npz`, and maybe a SavedModel. Returns the models."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    # A new model around the same layers leaves the optimizer's moments behind, which are two thirds of the file.
    bare = keras.Sequential([keras.Input(model.input_shape[1:]), *model.layers], name=stem.name)
    bare.save(stem.with_suffix(".keras"))
    # Drawn from the data's range, so that no sample of a dataset is redistributed.
    shape = (_PROBES, *x_train.shape[1:])
    inputs = np.random.default_rng(0).uniform(x_train.min(0), x_train.max(0), shape).astype("float32")
    np.savez_compressed(stem.with_suffix(".npz"), inputs=inputs, outputs=scorer.outputs(inputs))
    if export:
        bare.export(stem, verbose=False)
    return [f"{stem.name}.keras", *[f"{stem.name}/"] * export]
