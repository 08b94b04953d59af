"""How close trajectories come to exact noise, and a model that trains on all of melbourne's qubits with them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments import markdown
from experiments.benchmarks.ratios import figure
from experiments.benchmarks.workers import Workers
from experiments.store import Row, rounded

_COUNTS, _REPEATS = (4, 16, 64, 256), 50
_TRAINING_TRAJECTORIES, _TEST_TRAJECTORIES, _EPOCHS = 4, 100, 12
JOBS = {"errors": "reach.trajectories.errors", "training": "reach.trajectories.training"}


def root_mean_square(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def errors() -> list[Row]:
    """Of one row's outputs, and of the gradient of their sum, on 8 qubits."""
    import tensorflow as tf

    import tfqnn

    def outputs_and_gradient(layer: Any) -> tuple[np.ndarray, np.ndarray]:
        with tf.GradientTape() as tape:
            outputs = layer(x)
        return outputs.numpy(), tape.gradient(outputs, layer.kernel).numpy()

    x = np.random.default_rng(0).uniform(0, np.pi, (1, 8))
    exact = tfqnn.layers.QENN("sim15", 2, noise=tfqnn.noise.melbourne(), seed=0)
    exact.build(x.shape)
    truths, rows = outputs_and_gradient(exact), []
    for count in _COUNTS:
        sampled, row = tfqnn.reconfigure(exact, trajectories=count, seed=count), {"trajectories": count}
        estimates = zip(*(outputs_and_gradient(sampled) for _ in range(_REPEATS)), strict=True)
        for name, found, truth in zip(("outputs", "gradient"), estimates, truths, strict=True):
            row |= rounded(
                {name: root_mean_square(found - truth), f"mean {name}": root_mean_square(np.mean(found, 0) - truth)}
            )
        rows.append(row)
    return rows


def training() -> list[Row]:
    """On the first 15 features of the Wisconsin breast cancer data."""
    import keras
    from sklearn import datasets, model_selection, preprocessing

    import tfqnn

    x, y = datasets.load_breast_cancer(return_X_y=True)
    x, x_test, y, y_test = model_selection.train_test_split(x[:, :15], y, test_size=0.3, random_state=0, stratify=y)
    scaler = preprocessing.MinMaxScaler((0, np.pi / 2)).fit(x)
    x, x_test = scaler.transform(x), scaler.transform(x_test)
    keras.utils.set_random_seed(0)
    options: dict[str, Any] = {"noise": tfqnn.noise.melbourne(), "trajectories": _TRAINING_TRAJECTORIES, "seed": 0}
    quantum = tfqnn.layers.QENN("sim15", 2, kernel_initializer=keras.initializers.RandomNormal(0, 0.1), **options)
    model = keras.Sequential([keras.Input((15,)), quantum, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    start = time.perf_counter()
    losses = model.fit(x, y, batch_size=16, epochs=_EPOCHS, verbose=0).history["loss"]
    seconds = time.perf_counter() - start
    accuracy = tfqnn.reconfigure(model, trajectories=_TEST_TRAJECTORIES).evaluate(x_test, y_test, verbose=0)[1]
    return [rounded({"seconds": seconds, "first_loss": losses[0], "last_loss": losses[-1], "accuracy": accuracy})]


def run(job: str, workers: Workers) -> list[Row]:
    return workers.call("tfqnn", JOBS[job])


def error_table(rows: Sequence[Row]) -> str:
    keys = ("outputs", "mean outputs", "gradient", "mean gradient")
    lines = [[str(row["trajectories"]), *(figure(row[key], 2) for key in keys)] for row in rows if "outputs" in row]
    of_mean = f"Of the mean of {_REPEATS} calls"
    return markdown.table(["Trajectories", "RMS error of the outputs", of_mean, "Of the gradient", of_mean], lines)


def training_table(rows: Sequence[Row]) -> str:
    lines = [
        [figure(row["seconds"], 2), f"{row['first_loss']:.2f} to {row['last_loss']:.2f}", f"{row['accuracy']:.1%}"]
        for row in rows
        if "accuracy" in row
    ]
    return markdown.table([f"Seconds for {_EPOCHS} epochs", "Training loss", "Test accuracy"], lines)
