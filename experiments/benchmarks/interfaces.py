"""Times a workload through each way of calling a Keras model."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import numpy as np
import tensorflow as tf

from experiments.benchmarks.tensorflow_steps import batch_of, tfqnn_layer
from experiments.benchmarks.timing import median_seconds, seconds_of
from experiments.benchmarks.workloads import WORKLOADS, Workload
from experiments.store import rounded

_SECONDS, _FEWEST_STEPS, _MOST_STEPS = 0.5, 4, 300
_MOST_ELEMENTS = 2**24


def batch_times(run: Callable[[keras.callbacks.Callback], Any]) -> tuple[float, float]:
    """For a `fit` or a `predict`: the seconds until its first batch ends, and the median from one end to the next."""
    ends = [time.perf_counter()]

    def note(*_: Any, **__: Any) -> None:
        ends.append(time.perf_counter())

    run(keras.callbacks.LambdaCallback(on_train_batch_end=note, on_predict_batch_end=note))
    first, *others = np.diff(ends)
    return float(first), float(np.median(others))


def _calls(call: Callable[[], tf.Tensor]) -> tuple[float, float]:
    return seconds_of(lambda: call().numpy()), median_seconds(lambda: call().numpy(), _SECONDS)


def _model(layer: keras.Layer, batch: np.ndarray) -> keras.Model:
    model = keras.Sequential([keras.Input(batch.shape[1:], dtype=batch.dtype.name), layer])
    model.compile("adam", "mse")
    return model


def _epoch(model: keras.Model, batch: np.ndarray, seconds_per_batch: float) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and targets: as many copies of the batch as take about `_SECONDS`."""
    most = min(_MOST_STEPS, _MOST_ELEMENTS / max(batch.size, 1))
    x = np.concatenate([batch] * int(np.clip(_SECONDS / seconds_per_batch, _FEWEST_STEPS, most)))
    return x, np.ones((len(x), *model.output_shape[1:]), "float32")


def _served(model: keras.Model, batch: np.ndarray) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        served, tensor = tf.saved_model.load(folder), tf.constant(batch)
        return _calls(lambda: served.serve(tensor))


def _time(make_layer: Callable[[], keras.Layer], batch: np.ndarray, folder: Path) -> dict[str, float]:
    start = time.perf_counter()
    model, tensor = _model(make_layer(), batch), tf.constant(batch)
    row = {"build_s": time.perf_counter() - start}
    times = {"eager": _calls(lambda: model(tensor))}
    x, y = _epoch(model, batch, times["eager"][1])
    quiet = {"batch_size": len(batch), "verbose": 0}
    times["fit"] = batch_times(lambda watch: model.fit(x, y, callbacks=[watch], **quiet))
    times["predict"] = batch_times(lambda watch: model.predict(x, callbacks=[watch], **quiet))
    model.save(folder / "model.keras")
    times["reloaded"] = batch_times(
        lambda watch: keras.saving.load_model(folder / "model.keras").predict(x, callbacks=[watch], **quiet)
    )
    times["served"] = _served(model, batch)
    tuner = keras_tuner.RandomSearch(lambda _: _model(make_layer(), batch), "loss", 1, directory=folder, overwrite=True)
    times["trial"] = batch_times(lambda watch: tuner.search(x, y, callbacks=[watch], **quiet))
    for interface, (first, usual) in times.items():
        row |= {f"{interface}_first_s": first, f"{interface}_ms": 1e3 * usual}
    return rounded(row)


def _model_and_batch(work: Workload, **options: Any) -> tuple[keras.Model, np.ndarray]:
    x, w = work.inputs(work.rows)
    batch = batch_of(work, x)
    return _model(tfqnn_layer(work, w, **options), batch), batch


def fit_step_ms(work: Workload, bare_step_ms: float, **options: Any) -> float:
    """The median step inside `model.fit`, with Adam and Keras's defaults."""
    model, batch = _model_and_batch(work, **options)
    x, y = _epoch(model, batch, bare_step_ms / 1e3)
    return 1e3 * batch_times(lambda watch: model.fit(x, y, len(batch), callbacks=[watch], verbose=0))[1]


def served_ms(name: str) -> float:
    """The median call of the exported model."""
    return rounded(1e3 * _served(*_model_and_batch(WORKLOADS[name]))[1])


def measure(name: str) -> list[dict[str, Any]]:
    """A row for a `Dense` layer with the workload's inputs and outputs, and a row for tfqnn's layer."""
    work = WORKLOADS[name]
    x, w = work.inputs(work.rows)
    batch = batch_of(work, x)
    real_batch = batch.view("float32") if work.features else np.ones((work.rows, 1), "float32")
    layers = {
        # First, as it pays for Keras's imports.
        "dense": (lambda: keras.layers.Dense(work.filters * work.outputs), real_batch),
        "interfaces": (lambda: tfqnn_layer(work, w), batch),
    }
    rows = []
    for library, (make_layer, inputs) in layers.items():
        with tempfile.TemporaryDirectory() as folder:
            rows.append({"library": library, **_time(make_layer, inputs, Path(folder))})
    return rows
