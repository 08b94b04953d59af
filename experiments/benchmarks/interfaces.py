"""Times one workload through each way of calling a model: `python -m experiments.benchmarks.interfaces NAME`.

It prints a row for tfqnn's layer, and one for a `Dense` layer with the same inputs and outputs. Further arguments name
variants of tfqnn in `timing.LIBRARIES`, whose bare steps it times too.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import numpy as np
import tensorflow as tf

from experiments.benchmarks import timing
from experiments.benchmarks.tensorflow_steps import batch_of, tfqnn_layer
from experiments.benchmarks.timing import median_seconds, seconds_of
from experiments.benchmarks.workloads import WORKLOADS
from experiments.store import rounded

_SECONDS, _FEWEST_STEPS, _MOST_STEPS = 0.5, 3, 300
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


def _time(make_layer: Callable[[], keras.Layer], batch: np.ndarray, folder: Path) -> dict[str, float]:
    def make_model(_: Any = None) -> keras.Model:
        model = keras.Sequential([keras.Input(batch.shape[1:]), make_layer()])
        model.compile("adam", "mse")
        return model

    start = time.perf_counter()
    model, tensor = make_model(), tf.constant(batch)
    row = {"build_s": time.perf_counter() - start}
    times = {"eager": _calls(lambda: model(tensor))}
    steps = int(np.clip(_SECONDS / times["eager"][1], _FEWEST_STEPS, min(_MOST_STEPS, _MOST_ELEMENTS / batch.size)))
    x = np.concatenate([batch] * steps)
    y, quiet = np.ones((len(x), *model.output_shape[1:]), "float32"), {"batch_size": len(batch), "verbose": 0}
    times["fit"] = batch_times(lambda watch: model.fit(x, y, callbacks=[watch], **quiet))
    times["predict"] = batch_times(lambda watch: model.predict(x, callbacks=[watch], **quiet))
    model.save(folder / "model.keras")
    model.export(folder / "served", verbose=False)
    times["reloaded"] = batch_times(
        lambda watch: keras.saving.load_model(folder / "model.keras").predict(x, callbacks=[watch], **quiet)
    )
    served = tf.saved_model.load(str(folder / "served"))
    times["served"] = _calls(lambda: served.serve(tensor))
    tuner = keras_tuner.RandomSearch(make_model, "loss", 1, directory=folder, overwrite=True)
    times["trial"] = batch_times(lambda watch: tuner.search(x, y, callbacks=[watch], **quiet))
    for interface, (first, usual) in times.items():
        row |= {f"{interface}_first_s": first, f"{interface}_ms": 1e3 * usual}
    return rounded(row)


def measure(name: str, *variants: str) -> list[dict[str, Any]]:
    work = WORKLOADS[name]
    x, w = work.inputs(work.rows)
    layers = {
        "dense": lambda: keras.layers.Dense(work.filters * len(work.observables)),  # first: it pays for Keras's imports
        "interfaces": lambda: tfqnn_layer(work, w),
    }
    rows = []
    for library, make_layer in layers.items():
        with tempfile.TemporaryDirectory() as folder:
            rows.append({"library": library, **_time(make_layer, batch_of(work, x), Path(folder))})
    return rows + [timing.measure(variant, name) for variant in variants]


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
