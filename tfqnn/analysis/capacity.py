"""The randomization test of a model's capacity, as Qian et al. use it (arXiv:2106.04975)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from tfqnn.analysis.sampling import random_generator
from tfqnn.callbacks import GeneralizationGap
from tfqnn.checks import check_count
from tfqnn.datasets import random_labels


@dataclass(frozen=True, eq=False)
class RandomizationTest:
    """The result of `randomization_test`. Each array holds the metric after every epoch.

    Attributes:
        metric: The metric's name.
        true_train: Trained on the true labels, scored on them.
        true_test: Trained on the true labels, scored on the held-out data.
        random_train: Trained on random labels, scored on them: how much the model can memorize.
        random_test: Trained on random labels, scored on the held-out data, where it can only guess.
    """

    metric: str
    true_train: np.ndarray
    true_test: np.ndarray
    random_train: np.ndarray
    random_test: np.ndarray


def randomization_test(
    build_model: Callable[[], keras.Model],
    x: Any,
    y: Any,
    validation_data: tuple[Any, Any],
    *,
    epochs: int = 100,
    batch_size: int = 32,
    metric: str = "accuracy",
    seed: int | None = None,
) -> RandomizationTest:
    """Trains one model on the true labels and another on random ones. A model of high capacity fits both.

    Args:
        build_model: Returns a new compiled model each time that it is called.
        x: The training inputs.
        y: Their true labels.
        validation_data: The held-out inputs and their true labels.
        epochs: As in `fit`.
        batch_size: As in `fit`.
        metric: `"loss"`, or the name of a metric that the model is compiled with.
        seed: Fixes the random labels. It is also passed to `keras.utils.set_random_seed` before each model is built,
            so that both start from the same weights and see the same batches.

    Example:
        >>> def build_model():
        ...     model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, activation="sigmoid")])
        ...     model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
        ...     return model
        >>> x, y = np.array([[-1.0], [1.0]]), np.array([0, 1])
        >>> randomization_test(build_model, x, y, (2 * x, y), epochs=2).random_train.shape
        (2,)
    """
    check_count("epochs", epochs)
    label_seed = int(random_generator(seed).integers(2**31))
    if isinstance(build_model, keras.Model) or not callable(build_model):
        raise TypeError(f"`build_model` must be a function that returns a compiled model. Received: {build_model!r}")
    curves, previous = [], None
    for labels in (np.asarray(y), random_labels(y, label_seed)):
        gap = GeneralizationGap((x, labels), validation_data, metric=metric, batch_size=batch_size)
        if seed is not None:
            keras.utils.set_random_seed(int(seed))
        model = build_model()
        if not getattr(model, "compiled", False) or model is previous:
            raise ValueError(
                "`build_model` must return a new, compiled model on every call: create it and call `compile` inside."
            )
        history = model.fit(x, labels, batch_size=batch_size, epochs=epochs, callbacks=[gap], verbose=0).history
        curves += [np.array(history[f"{part}_{metric}"]) for part in ("train", "test")]
        previous = model
    return RandomizationTest(metric, *curves)
