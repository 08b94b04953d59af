"""The trials on validation images from which the settings of `dou-models` were chosen, in the order of their making."""

import math
from typing import Any

from experiments.registry import STUDIES
from experiments.study import Cell, Settings, Study, stage

MODELS = {"model 1": "qfe_dense", "model 2": "qfe_gap", "CNN": "cnn"}
QUICK: Settings = {"data": "digits", "data_args": {"samples": 40}, "stages": [stage(2, 10)]}
QUICK_SHAPE: Settings = {"filters": 1, "kernel_size": 2}
# Observables as they are, biases from 0, and π tanh after every convolution.
UNSCALED: dict[str, Settings] = {"model 1": {"gain": None, "activation": "centered_angle"}}
UNSCALED["model 2"] = {**UNSCALED["model 1"], "last_gain": None, "last_activation": "centered_angle", "bias": 0}

_START: Settings = {"filters": [4, 8], "epochs": 2, "learning_rate": 0.02}
_QUANTUM: Settings = {"readout": "Z4", "gain": 2, "activation": "relu"}
_STARTS: dict[str, Settings] = {
    "model 1": {**_START, **_QUANTUM, "learning_rate": 0.01},
    "model 2": {**_START, **_QUANTUM, "last_gain": 16, "last_activation": "linear", "bias": 0},
    "CNN": {**_START, "learning_rate": 0.01},
}
_VALIDATION: dict[str, Any] = {"task": "validate", "data": "mnist_validation", "data_args": {"samples": 2000}}
_TABLE_1 = [
    stage(epochs, batch_size, decay, samples=2560)
    for epochs, batch_size, decay in [(1, 32, 1.0), (2, 32, 0.5), (3, 32, 0.1), (3, 16, 0.05)]
]


def _adam(clipnorm: float | None) -> Settings | str:
    return {"class_name": "Adam", "config": {"global_clipnorm": clipnorm}} if clipnorm else "adam"


def training(
    model: str,
    epochs: int,
    learning_rate: float,
    label_smoothing: float = 0,
    batch_size: int = 50,
    clipnorm: float | None = None,
    **arguments: Any,
) -> Settings:
    """Adam, which may clip the whole gradient's norm. From epoch to epoch the rate falls along half a cosine."""
    decays = [round((1 + math.cos(math.pi * epoch / epochs)) / 2, 4) for epoch in range(epochs)]
    return {
        "model": MODELS[model],
        "model_args": arguments,
        "optimizer": _adam(clipnorm),
        "learning_rate": learning_rate,
        "label_smoothing": label_smoothing,
        "stages": [stage(1, batch_size, decay) for decay in decays],
        "long": True,
    }


def _trial(model: str, earlier: Settings | None = None, **further: Any) -> Cell:
    changes = {**(earlier or {}), **further}
    settings = {**_VALIDATION, **training(model, **{**_STARTS[model], **changes})}
    described = ", ".join(f"{name} {value}" for name, value in changes.items())
    quick = {**QUICK, "model_args": QUICK_SHAPE} if (model, changes) == ("CNN", {}) else None
    return Cell({"Model": model, "Changes": described or "none"}, settings, quick=quick)


_LINEAR: Settings = {"activation": "linear", "bias": 1.57}
_WIDER: Settings = {**_LINEAR, "filters": [8, 16], "epochs": 3, "learning_rate": 0.05, "last_gain": 48}
_SMOOTH: Settings = {"filters": [8, 16], "epochs": 5, "label_smoothing": 0.1}
_CLIPPED: Settings = {**_WIDER, "readout": "Z0", "clipnorm": 1}
_MEAN_X: Settings = {**_SMOOTH, "activation": "tanh", "readout": "mean X", "gain": 6}
_TRIALS = [
    _trial("model 2"),
    _trial("model 2", UNSCALED["model 2"]),
    _trial("model 2", activation="linear", bias=1.57),
    _trial("model 2", last_gain=48),
    _trial("model 2", last_gain=48, last_activation="relu"),
    _trial("model 2", spread=0.8),
    _trial("model 2", readout="X4"),
    _trial("model 2", readout="Z0"),
    _trial("model 2", learning_rate=0.06),
    _trial("model 1"),
    _trial("CNN"),
    _trial("model 2", _LINEAR, learning_rate=0.06),
    _trial("model 2", _LINEAR, learning_rate=0.06, gain=1),
    _trial("model 2", _LINEAR, learning_rate=0.06, gain=4),
    _trial("model 2", _LINEAR, learning_rate=0.06, last_gain=48),
    _trial("model 2", _LINEAR, learning_rate=0.06, spread=0.8),
    _trial("model 2", _LINEAR, learning_rate=0.06, readout="mean X", gain=6, last_gain=96),
    _trial("model 2", _LINEAR, learning_rate=0.06, readout="mean ZZ", gain=6, last_gain=96),
    _trial("model 2", activation="linear", learning_rate=0.06),
    _trial("model 1", _LINEAR),
    _trial("model 1", activation="tanh"),
    _trial("model 1", readout="mean X", gain=6),
    _trial("model 1", activation="linear", readout="mean X", gain=6),
    _trial("model 2", _WIDER),
    _trial("model 2", _WIDER, readout="Z0"),
    _trial("model 2", _WIDER, last_activation="relu"),
    _trial("model 2", _WIDER, padding="same"),
    _trial("model 2", _WIDER, learning_rate=0.02),
    _trial("model 2", _WIDER, last_gain=128),
    _trial("model 1", _SMOOTH, activation="tanh"),
    _trial("model 1", _SMOOTH),
    _trial("CNN", _SMOOTH),
    _trial("model 2", _CLIPPED),
    _trial("model 2", _CLIPPED, learning_rate=0.12),
    _trial("model 2", _CLIPPED, batch_size=20),
    _trial("model 2", _CLIPPED, epochs=10, learning_rate=0.03),
    _trial("model 1", _SMOOTH, activation="tanh", readout="Z0"),
    _trial("model 1", _SMOOTH, activation="tanh", learning_rate=0.004),
    _trial("model 1", _SMOOTH, activation="tanh", gain=4),
    _trial("model 1", _SMOOTH, activation="tanh", readout="mean X", gain=6),
    _trial("model 2", _CLIPPED, filters=[16, 32], learning_rate=0.025),
    _trial("model 2", _CLIPPED, readout="mean X", gain=6, last_gain=144, bias=0),
    _trial("model 1", _MEAN_X, epochs=12, clipnorm=1),
    _trial("model 2", _CLIPPED, epochs=10, learning_rate=0.03, label_smoothing=0.05),
    _trial("model 1", _MEAN_X, filters=[16, 32]),
    _trial("CNN", _SMOOTH, learning_rate=0.004),
    _trial("CNN", _SMOOTH, epochs=12, clipnorm=1),
    _trial("CNN", _SMOOTH, filters=[16, 32]),
    _trial("CNN", _SMOOTH, filters=[16, 32], epochs=12, clipnorm=1),
    _trial("CNN", _SMOOTH, filters=[16, 32], epochs=12, clipnorm=1, learning_rate=0.004),
]


def table_1(ansatz: str, depth: int, learning_rate: float, clipnorm: float | None, **arguments: Any) -> Settings:
    """Model 2 with 4 and 8 filters, on the schedule of the paper's table I.

    It reads the mean of the Zs, since in some ansätze one qubit's Z sees only its own pixel.
    """
    shape = {"filters": [4, 8], "readout": "mean", "ansatz": ansatz, "depth": depth}
    return {
        "model": "qfe_gap",
        "model_args": shape | arguments,
        "optimizer": _adam(clipnorm),
        "learning_rate": learning_rate,
        "stages": _TABLE_1,
        "long": True,
    }


def _ansatz_trial(ansatz: str, depth: int, learning_rate: float, clipnorm: float | None, gain: float) -> Cell:
    settings = {**_VALIDATION, **table_1(ansatz, depth, learning_rate, clipnorm, gain=gain, last_gain=24 * gain)}
    labels = {"Ansatz": f"{ansatz}, depth {depth}", "Rate": learning_rate, "Clipped": "yes" if clipnorm else "no"}
    quick = {**QUICK, "model_args": settings["model_args"] | QUICK_SHAPE}
    return Cell(labels | {"Gain": gain}, settings, quick=quick if (ansatz, clipnorm) == ("sim1", None) else None)


# Three circuits that are quick to simulate: unentangled, lightly entangled, and with scrambled outputs.
_ANSATZ_TRIALS = [
    _ansatz_trial(ansatz, depth, rate, clipnorm, gain)
    for rate, clipnorm, gain in [(0.01, None, 6), (0.01, 1, 6), (0.04, 1, 6), (0.04, 1, 3), (0.04, 1, 12), (0.1, 1, 6)]
    for ansatz, depth in [("sim1", 3), ("qaoa", 1), ("sim9", 3)]
]
_METRICS = ("validation_error", "validation_loss")

STUDIES.add("dou-trials", Study("Trials on validation images", _TRIALS, 1, _METRICS))
STUDIES.add("dou-ansatz-trials", Study("Trials for the study of six ansätze", _ANSATZ_TRIALS, 1, _METRICS))
