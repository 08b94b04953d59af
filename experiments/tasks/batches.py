"""The order in which a run sees its rows."""

import math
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
    `shifts`, if any, has the pixels by which each batch of images is moved down and right.
    """

    indices: np.ndarray
    shifts: np.ndarray | None
    passes_per_period: float
    learning_rate: float

    def dataset(self, samples: Samples, first_period: int) -> tf.data.Dataset:
        x, y = map(tf.constant, samples)
        batches = self.indices[first_period:].reshape(-1, self.indices.shape[-1])
        data = tf.data.Dataset.from_tensor_slices(batches).map(lambda rows: (tf.gather(x, rows), tf.gather(y, rows)))
        if self.shifts is None:
            return data
        shifts = tf.data.Dataset.from_tensor_slices(self.shifts[first_period:].reshape(-1, 2))
        return tf.data.Dataset.zip(data, shifts).map(lambda batch, shift: (tf.roll(batch[0], shift, [1, 2]), batch[1]))


def plan_stages(settings: Settings, available: int) -> list[Stage]:
    """Cuts a stream of shuffled passes into batches of one size, so that the training step is compiled once."""
    rng, stages = np.random.default_rng(settings["seed"]), []
    for stage in settings["stages"]:
        rows, epochs = min(stage["samples"] or available, available), stage["epochs"]
        batch_size = min(stage["batch_size"] or rows, rows)
        periods = epochs if settings.get("long") else min(epochs, _CURVE_POINTS)
        shape = (periods, round(epochs * rows / (periods * batch_size)), batch_size)
        stream = np.concatenate([rng.permutation(rows) for _ in range(math.ceil(np.prod(shape) / rows))])
        shifts = rng.integers(-most, most + 1, (*shape[:2], 2)) if (most := settings.get("shift")) else None
        learning_rate = settings["learning_rate"] * stage["decay"]
        stages.append(Stage(np.resize(stream, shape), shifts, epochs / periods, learning_rate))
    return stages
