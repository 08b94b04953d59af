"""Trains a model through `fit`, stage by stage, and records its curves."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras

import tfqnn
from experiments.study import Settings
from experiments.tasks import checkpoints
from experiments.tasks.batches import Stage, plan_stages
from experiments.tasks.datasets import Samples
from experiments.tasks.scoring import Scorer

# Compiling with XLA takes a second or two, and saves under a millisecond per step.
_STEPS_WORTH_XLA = 3000


class Recorder(keras.callbacks.Callback):
    """Adds a point to the curves after each period, and keeps a checkpoint if it has a path for one."""

    def __init__(self, scorer: Scorer, watched: Mapping[str, Samples], checkpoint: Path | None) -> None:
        super().__init__()
        self._scorer, self._watched, self._checkpoint = scorer, watched, checkpoint
        self.curves: dict[str, list[float]] = {name: [] for name in ("epoch", "loss", *watched)}
        self.step_seconds: list[float] = []
        self.seconds_before_resuming = 0.0
        self.stage: Stage
        self._start = time.process_time()

    def resume(self, model: keras.Model) -> None:
        if self._checkpoint and self._checkpoint.exists():
            progress = checkpoints.restore(self._checkpoint, model)
            self.curves, self.step_seconds = progress["curves"], progress["step_seconds"]
            self.seconds_before_resuming = progress["seconds"]

    def results(self) -> dict[str, Any]:
        return {"curves": self.curves, "seconds_before_resuming": self.seconds_before_resuming}

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._period_start = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.step_seconds.append((time.monotonic() - self._period_start) / self.stage.indices.shape[1])
        point = {name: self._scorer.accuracy(samples) for name, samples in self._watched.items()}
        point["epoch"] = max(self.curves["epoch"], default=0) + self.stage.passes_per_period
        point["loss"] = float(logs["loss"])
        for name, value in point.items():
            self.curves[name].append(value)
        if self._checkpoint:
            seconds = self.seconds_before_resuming + time.process_time() - self._start
            progress = {"curves": self.curves, "step_seconds": self.step_seconds, "seconds": seconds}
            checkpoints.save(self._checkpoint, self.model, progress)
            print(f"  epoch {point['epoch']:g}: loss {point['loss']:.4f} after {seconds:.0f} s", flush=True)


def _gains_from_xla(layer: keras.Layer) -> bool:
    # A natural gradient takes XLA ten seconds to compile, and then runs slower.
    is_quantum = isinstance(layer, tfqnn.layers.QuantumLayer)
    return layer.supports_jit and not (is_quantum and isinstance(layer.options.gradient, tfqnn.NaturalGradient))


def _smoothed_crossentropy(smoothing: float) -> Callable[[Any, Any], Any]:
    """Keras smooths only one-hot labels."""

    def loss(labels: Any, probabilities: Any) -> Any:
        one_hot = keras.ops.one_hot(keras.ops.cast(labels, "int32"), probabilities.shape[-1])
        return keras.losses.categorical_crossentropy(one_hot, probabilities, label_smoothing=smoothing)

    return loss


def _compile(model: keras.Model, settings: Settings, stages: list[Stage], loss: str) -> None:
    # The steps of a long run are large products, which XLA slows down, and one at a time they heed Ctrl-C.
    is_small = not settings.get("long")
    steps = sum(math.prod(stage.indices.shape[:2]) for stage in stages)
    model.compile(
        keras.optimizers.get(settings["optimizer"]),
        _smoothed_crossentropy(smoothing) if (smoothing := settings.get("label_smoothing")) else loss,
        jit_compile=is_small and steps >= _STEPS_WORTH_XLA and all(map(_gains_from_xla, model.layers)),
        steps_per_execution=math.gcd(*(stage.indices.shape[1] for stage in stages)) if is_small else 1,
    )
    model.optimizer.build(model.trainable_variables)  # so that a checkpoint can restore its moments


def fit(
    model: keras.Model,
    settings: Settings,
    train: Samples,
    scorer: Scorer,
    watched: Mapping[str, Samples],
    checkpoint: Path | None = None,
) -> Recorder:
    """Trains the periods that the checkpoint lacks, on the batches that an unbroken run would have seen."""
    stages = plan_stages(settings, len(train[0]))
    _compile(model, settings, stages, scorer.loss_name)
    recorder = Recorder(scorer, watched, checkpoint)
    recorder.resume(model)
    earlier_periods = 0
    for stage in stages:
        periods, steps, _ = stage.indices.shape
        done = len(recorder.curves["epoch"]) - earlier_periods
        earlier_periods += periods
        if done < periods:
            recorder.stage = stage
            model.optimizer.learning_rate = stage.learning_rate
            data = stage.dataset(train, done)
            model.fit(
                data, epochs=periods - done, steps_per_epoch=steps, shuffle=False, callbacks=[recorder], verbose=0
            )
    return recorder
