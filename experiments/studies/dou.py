"""Dou, Zhang and Cui, "Efficient quantum feature extraction for CNN-based learning" (arXiv:2201.01246)."""

import math
from typing import Any

from experiments.registry import STUDIES
from experiments.studies.dou_trials import QUICK, QUICK_SHAPE, UNSCALED, training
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
# Model 2's gains times 3, as the mean of nine Zs varies about a third as much as one.
_FULL_WIDTH: Settings = {"filters": [4, 8], **_LINEAR, "gain": 6, "last_gain": 144}
_PAPER = {"model 1": "3.1% on 600", "model 2": "6.8% on 600"}
_FILES = {"model 1": "dou_model_1", "model 2": "dou_model_2"}
_TABLE_1 = [
    stage(epochs, batch_size, decay, samples=2560)
    for epochs, batch_size, decay in [(1, 32, 1.0), (2, 32, 0.5), (3, 32, 0.1), (3, 16, 0.05)]
]
_ANSATZES = ("sim1", "sim2", "sim9", "sim14", "sim15", "qaoa")
_QUICK: Settings = {**QUICK, "data_args": {"samples": 40, "full_test": True}}


def _like_for_like(model: str) -> Cell:
    settings = {**_DATA, **training(model, **CHOSEN[model])} | ({"save": _FILES[model]} if model in _FILES else {})
    quick = {**_QUICK, "model_args": {**QUICK_SHAPE, "depth": 1}} if model == "model 1" else None
    return Cell({"Model": model}, settings, _PAPER.get(model, ""), quick)


def _models() -> Study:
    cells, metrics = list(map(_like_for_like, CHOSEN)), ("weights", "train", "full_error", "error")
    return Study("Models 1 and 2, and a CNN, on 6,000 images", cells, 3, metrics, [Plot("curves", ["Model"])])


def _fine_tuned(model: str, tested_on: int, stages: list[Settings]) -> Cell:
    ideal = _like_for_like(model)
    settings = {"task": "fine_tune", "data": "mnist", "data_args": {"paper": "dou", "full_test": tested_on == 10_000}}
    settings |= {key: ideal.settings[key] for key in ("optimizer", "learning_rate", "label_smoothing", "long")}
    steps = sum(part["epochs"] * part["samples"] // part["batch_size"] for part in stages)
    labels = {"Model": model, "Test images": f"{tested_on:,}", "Steps of fine-tuning": steps}
    return Cell(labels, settings | {"stages": stages}, quick=_QUICK if ideal.quick else None, needs=ideal)


def _noise() -> Study:
    # Noise takes away the short closed form of model 1's mean of the Xs, and its steps become very slow.
    cells = [
        _fine_tuned("model 1", 600, [stage(1, 50, 0.25, samples=1000)]),
        _fine_tuned("model 2", 10_000, [stage(1, 50, decay, samples=6000) for decay in (0.25, 0.1)]),
    ]
    metrics = ("ideal_error", "noisy_error", "fine_tuned_error")
    return Study("The saved models under melbourne's noise", cells, 1, metrics)


def _ansatzes(summary: str, seeds: int, **shape: object) -> Study:
    """They read the mean of the Zs, since in some ansätze one qubit's Z sees only its own pixel."""
    settings: dict[str, Any] = {"task": "train_ansatz", "model": "qfe_gap"}
    settings |= {"data": "mnist", "data_args": {"paper": "dou"}}
    settings |= {"optimizer": "adam", "learning_rate": 0.01, "long": True, "stages": _TABLE_1, "pairs": 20_000}
    cells = []
    for depth in range(1, 6):
        for ansatz in _ANSATZES:
            circuit = {"ansatz": ansatz, "depth": depth, "readout": "mean"}
            quick = {**QUICK, "model_args": {**circuit, **QUICK_SHAPE}, "pairs": 200}
            cells.append(
                Cell(
                    {"Depth": depth, "Ansatz": ansatz},
                    settings | {"model_args": circuit | shape},
                    quick=quick if (ansatz, depth) == ("sim1", 1) else None,
                )
            )
    plots = [
        Plot("curves", ["Depth"], ["Ansatz"]),
        Plot("points", ["Ansatz"], x="Depth"),
        Plot("points", ["Ansatz"], x="expressibility"),
    ]
    return Study(summary, cells, seeds, ("expressibility", "loss", "test"), plots)


STUDIES.add("dou-models", _models())
STUDIES.add("dou-noise", _noise())
STUDIES.add("dou-ansatzes", _ansatzes("Model 2 with six ansätze at five depths", 3, **_FULL_WIDTH))
STUDIES.add("dou-ansatzes-narrow", _ansatzes("The same with 2 filters and 1", 1, filters=[2, 1], **UNSCALED["model 2"]))
