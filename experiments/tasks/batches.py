"""The order in which a run sees its rows."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from experiments.study import Settings
from experiments.tasks.datasets import Samples

_CURVE_POINTS = 20


@dataclass(frozen=True)
class Stage:
    """`indices` has shape (periods, steps, batch size). A period is one Keras epoch, and ends in a point of the curves.

    Keras spends longer on starting an epoch than a small model spends on a pass, so a period may span several passes.
    """

    indices: np.ndarray
    passes_per_period: float
    learning_rate: float

    def dataset(self, samples: Samples, first_period: int) -> tf.data.Dataset:
        x, y = map(tf.constant, samples)
        batches = self.indices[first_period:].reshape(-1, self.indices.shape[-1])
        return tf.data.Dataset.from_tensor_slices(batches).map(lambda rows: (tf.gather(x, rows), tf.gather(y, rows)))


def plan_stages(settings: Settings, available: int) -> list[Stage]:
    """Cuts a stream of shuffled passes into batches of one size, so that the training step is compiled once."""
    rng, stages = np.random.default_rng(settings["seed"]), []
    for stage in settings["stages"]:
        rows, epochs = min(stage["samples"] or available, available), stage["epochs"]
        batch_size = min(stage["batch_size"] or rows, rows)
        periods = epochs if settings.get("long") else min(epochs, _CURVE_POINTS)
        shape = (periods, round(epochs * rows / (periods * batch_size)), batch_size)
        stream = np.concatenate([rng.permutation(rows) for _ in range(-(-np.prod(shape) // rows))])
        stages.append(Stage(np.resize(stream, shape), epochs / periods, settings["learning_rate"] * stage["decay"]))
    return stages
