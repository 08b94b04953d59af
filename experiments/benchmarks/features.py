"""Times what has no counterpart in the other libraries: whole `fit` steps, the toolkit, and peak memory."""

from __future__ import annotations

import json
import socket
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import keras
import keras_tuner
import numpy as np
import sklearn.model_selection
import tensorflow as tf

import tfqnn
from experiments.benchmarks.growth import growth_over_models, peak_mebibytes
from experiments.benchmarks.interfaces import batch_times
from experiments.benchmarks.tensorflow_steps import layer_steps
from experiments.benchmarks.timing import seconds_of, time_steps
from experiments.benchmarks.workers import ask
from tfqnn import analysis, models, tuning
from tfqnn.layers import QENN, QFEConv2D
from tfqnn.noise import melbourne

_TRIAL = "keras-tuner: a trial of 10 epochs on Wine"


def _uniform(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(0, np.pi, shape).astype("float32")


def _fit_step(make_model: Callable[[], keras.Model], batch: int, steps: int, scale: float = 1, spare: int = 0) -> float:
    """The median time from one batch's end to the next, in `model.fit` with Adam and nothing else set."""
    model = make_model()
    model.compile("adam", "mse")
    x = scale * _uniform(batch * steps + spare, *model.input_shape[1:])
    y = np.ones((len(x), *model.output_shape[1:]))
    return 1e3 * batch_times(lambda watch: model.fit(x, y, batch, verbose=0, callbacks=[watch]))[1]


def _convolution_step(shape: tuple[int, ...] = (50, 22, 22, 1), filters: int = 4, **options: Any) -> float:
    layer = QFEConv2D(filters, 3, seed=0, **options)
    layer.build(shape)
    return time_steps(layer_steps(layer, _uniform(*shape), layer.kernel))["step_ms"]


def _tuner_trial() -> float:
    (x, y), _ = tfqnn.datasets.wine()
    with tempfile.TemporaryDirectory() as directory:
        tuner = keras_tuner.RandomSearch(tuning.TabularHyperModel(13, 2), "val_loss", 5, seed=0, directory=directory)
        return 1e3 * seconds_of(lambda: tuner.search(x, (y > 0) * 1, epochs=10, validation_split=0.3, verbose=0)) / 5


def _two_workers() -> float:
    """The same search, shared by two workers on this machine."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    oracle = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": port, "no_grpc_proxy": "127.0.0.1"}

    def search(role: str) -> float:
        return ask("features", _TRIAL, KERASTUNER_TUNER_ID=role, **oracle)

    with ThreadPoolExecutor(3) as pool:
        _, *workers = pool.map(search, ["chief", "tuner0", "tuner1"])
    return max(workers)


def _compiled_qnnn() -> keras.Model:
    model = models.qnnn(13)
    model.compile("sgd", "mse", metrics=[keras.metrics.MeanMetricWrapper(lambda y, z: y * z > 0, name="accuracy")])
    return model


def _randomization_test() -> None:
    train, test = tfqnn.datasets.wine()
    analysis.randomization_test(_compiled_qnnn, *train, test, epochs=10, seed=0)


def _watched_fit() -> None:
    train, test = tfqnn.datasets.wine()
    watchers = [tfqnn.callbacks.GradientNorm(train), tfqnn.callbacks.GeneralizationGap(train, test)]
    _compiled_qnnn().fit(*train, epochs=10, callbacks=watchers, verbose=0)


def _cross_validation() -> float:
    (x, y), _ = tfqnn.datasets.wine()
    classifier = tfqnn.estimators.QuantumClassifier(epochs=10)
    return 1e3 * seconds_of(lambda: sklearn.model_selection.cross_val_score(classifier, x, y, cv=3))


def _two_devices() -> float:
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        return _fit_step(_twelve_qubits, 32, 40)


def _twelve_qubits() -> keras.Model:
    return keras.Sequential([keras.Input((12,)), QENN(depth=4)])


def _once(action: Callable[[], Any]) -> Callable[[], float]:
    return lambda: 1e3 * seconds_of(action)


def _memory(layer: Callable[[], keras.Layer], shape: tuple[int, ...], *, trains: bool) -> float:
    """The rise of the process's peak size, in MiB. Linux only."""
    idle = peak_mebibytes()
    model, x = keras.Sequential([keras.Input(shape[1:]), layer()]), _uniform(*shape)
    if trains:
        model.compile("adam", lambda _, outputs: keras.ops.mean(outputs**2))
        model.fit(x, np.zeros(len(x)), batch_size=len(x), epochs=2, verbose=0)
    else:
        model.predict(x, batch_size=len(x), verbose=0)
    return peak_mebibytes() - idle


def _two_convolutions() -> keras.Layer:
    return keras.Sequential([QFEConv2D(4, 3, depth=3), keras.layers.MaxPooling2D(), QFEConv2D(8, 3, depth=3)])


_PIXELS = 255 / np.pi
# Milliseconds, unless the name says MiB.
FEATURES: dict[str, Callable[[], float]] = {
    "fit step: Dense alone, batch 4": partial(_fit_step, partial(models.mlp, 13, 1), 4, 2000),
    "fit step: Wine QNNN": partial(_fit_step, partial(models.qnnn, 13), 4, 2000),
    "fit step: Wine QENN": partial(_fit_step, partial(models.qenn, 13), 4, 2000),
    "fit step: Wine QNNN, melbourne": partial(_fit_step, lambda: models.qnnn(13, noise=melbourne()), 4, 2000),
    "fit step: Wine QENN, melbourne": partial(_fit_step, lambda: models.qenn(13, noise=melbourne()), 4, 2000),
    "fit step: Wine QNNN, natural gradient": partial(
        _fit_step, partial(models.qnnn, 13, gradient=tfqnn.NaturalGradient()), 4, 300
    ),
    "fit step: model 1, batch 50": partial(_fit_step, models.qfe_dense, 50, 12, _PIXELS),
    "fit step: model 2, batch 50": partial(_fit_step, models.qfe_gap, 50, 12, _PIXELS),
    "fit step: 12-qubit QENN, batch 32, one device": partial(_fit_step, _twelve_qubits, 32, 40),
    "fit step: the same with a last partial batch": partial(_fit_step, _twelve_qubits, 32, 40, spare=5),
    "fit step: 12-qubit QENN, batch 32, two logical devices": _two_devices,
    "convolution: qaoa, depth 3, routed on melbourne": lambda: _convolution_step(depth=3, noise=melbourne()),
    **{
        f"convolution: {ansatz}, depth {depth}": partial(_convolution_step, ansatz=ansatz, depth=depth)
        for ansatz in ("sim1", "sim2", "sim9", "sim14", "sim15", "qaoa")
        for depth in (1, 5)
    },
    "metric_tensor: Wine QNNN, 32 rows": _once(
        lambda: analysis.metric_tensor(models.qnnn(13).layers[-1], _uniform(32, 13))
    ),
    "expressibility: sim14, 4 qubits, 5,000 pairs": _once(lambda: analysis.expressibility("sim14", seed=0)),
    "entangling_capability: sim14, 4 qubits": _once(lambda: analysis.entangling_capability("sim14", seed=0)),
    "gradient_variance: sim14, 2 to 8 qubits, depths 1 and 4": _once(
        lambda: analysis.gradient_variance("sim14", seed=0)
    ),
    _TRIAL: _tuner_trial,
    "keras-tuner: the same with two workers, per trial": _two_workers,
    "randomization_test: Wine QNNN, 10 epochs": _once(_randomization_test),
    "both callbacks: a fit of the Wine QNNN, 10 epochs": _once(_watched_fit),
    "cross_val_score: 3 folds of 10 epochs on Wine": _cross_validation,
    "MiB: predict, two convolutions, 1,000 images of 28x28": partial(
        _memory, _two_convolutions, (1000, 28, 28, 1), trains=False
    ),
    "MiB: fit, two convolutions, 32 images of 64x64x3": partial(
        _memory, _two_convolutions, (32, 64, 64, 3), trains=True
    ),
    **{
        f"MiB: fit, 18 qubits, batch 4, depth {depth}": partial(
            _memory, partial(QENN, "sim15", depth), (4, 18), trains=True
        )
        for depth in (5, 50)
    },
    "MiB: growth from the 20th to the 200th model that a loop trains": growth_over_models,
}


def measure(name: str) -> float:
    return FEATURES[name]()


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1]) if sys.argv[1:] else list(FEATURES)))
