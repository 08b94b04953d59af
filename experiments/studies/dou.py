"""Dou, Zhang and Cui, "Efficient quantum feature extraction for CNN-based learning" (arXiv:2201.01246)."""

import math

from experiments.registry import STUDIES
from experiments.studies.dou_trials import QUICK, QUICK_SHAPE, table_1, training
from experiments.study import Cell, Plot, Settings, Study, stage

_DATA: Settings = {"data": "mnist", "data_args": {"paper": "dou", "full_test": True}}
# From the trials of `dou_trials`, which never see a test image.
_SHARED: Settings = {"filters": [16, 32], "epochs": 12, "clipnorm": 1, "label_smoothing": 0.1}
_LINEAR: Settings = {"activation": "linear", "last_activation": "linear", "bias": math.pi / 2}
CHOSEN: dict[str, Settings] = {
    "model 1": {**_SHARED, "learning_rate": 0.01, "readout": "mean X", "gain": 6, "activation": "tanh"},
    "model 2": {**_SHARED, **_LINEAR, "learning_rate": 0.025, "label_smoothing": 0.05}
    | {"readout": "Z0", "gain": 2, "last_gain": 48},
    "CNN": {**_SHARED, "learning_rate": 0.004},
}
_CHOSEN_FOR_ANSATZES: Settings = {"learning_rate": 0.04, "clipnorm": 1, "gain": 6, "last_gain": 144}
_PAPER = {"model 1": "3.1% on 600", "model 2": "6.8% on 600"}
_FILES = {"model 1": "dou_model_1", "model 2": "dou_model_2"}
_ANSATZES = ("sim1", "sim2", "sim9", "sim14", "sim15", "qaoa")
# Up to these depths a run takes seconds, and gets every seed. Deeper ones take minutes, and get one.
_DEEPEST_WITH_ALL_SEEDS = {"sim1": 5, "sim2": 1, "sim9": 3, "qaoa": 1}
_QUICK: Settings = {**QUICK, "data_args": {"samples": 40, "full_test": True}}


def _like_for_like(model: str) -> Cell:
    settings = {**_DATA, **training(model, **CHOSEN[model])} | ({"save": _FILES[model]} if model in _FILES else {})
    quick = {**_QUICK, "model_args": {**QUICK_SHAPE, "depth": 1}} if model == "model 1" else None
    return Cell({"Model": model}, settings, _PAPER.get(model, ""), quick)


def _models() -> Study:
    cells, metrics = list(map(_like_for_like, CHOSEN)), ("weights", "train", "full_error", "error")
    return Study("Models 1 and 2, and a CNN, on 6,000 images", cells, 3, metrics, [Plot("curves", ["Model"])])


def _fine_tuned(model: str) -> Cell:
    ideal = _like_for_like(model)
    settings = {"task": "fine_tune", **_DATA, "stages": [stage(1, 50, decay, samples=6000) for decay in (0.25, 0.1)]}
    settings |= {key: ideal.settings[key] for key in ("optimizer", "learning_rate", "label_smoothing", "long")}
    return Cell({"Model": model}, settings, quick=_QUICK if ideal.quick else None, needs=ideal)


def _noise() -> Study:
    cells = list(map(_fine_tuned, _FILES))
    metrics = ("ideal_error", "noisy_error", "fine_tuned_error")
    return Study("The saved models under melbourne's noise", cells, 1, metrics)


def _ansatz(ansatz: str, depth: int) -> Cell:
    settings = {"task": "train_ansatz", "pairs": 20_000, **_DATA, **table_1(ansatz, depth, **_CHOSEN_FOR_ANSATZES)}
    quick = {**_QUICK, "model_args": settings["model_args"] | QUICK_SHAPE, "pairs": 200}
    return Cell(
        {"Depth": depth, "Ansatz": ansatz},
        settings,
        quick=quick if (ansatz, depth) == ("sim1", 1) else None,
        most_seeds=None if depth <= _DEEPEST_WITH_ALL_SEEDS.get(ansatz, 0) else 1,
    )


def _ansatzes() -> Study:
    cells = [_ansatz(ansatz, depth) for depth in range(1, 6) for ansatz in _ANSATZES]
    plots = [
        Plot("curves", ["Depth"], ["Ansatz"]),
        Plot("points", ["Ansatz"], x="Depth", y="full_error"),
        Plot("points", ["Ansatz"], x="expressibility", y="full_error"),
    ]
    return Study("Model 2 with six ansätze at five depths", cells, 3, ("expressibility", "loss", "full_error"), plots)


STUDIES.add("dou-models", _models())
STUDIES.add("dou-noise", _noise())
STUDIES.add("dou-ansatzes", _ansatzes())
