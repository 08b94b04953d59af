"""Bowles, Ahmed and Schuld, "Better than classical?" (arXiv:2403.07059): a study for each of eight models.

`bowles.csv` has their mean test accuracies over 5 runs, their fit times and their best settings. The figures are from
XanaduAI/qml-benchmarks v0.1 (Xanadu Quantum Technologies, Apache-2.0).
"""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.registry import STUDIES
from experiments.study import Cell, Settings, Study

TASKS = {"linearly_separable": "Linearly separable", "hidden_manifold": "Hidden manifold", "two_curves": "Two curves"}
FEATURES = range(2, 17)
MODELS = {
    "iqp-kernel": "IQP kernel",
    "projected-kernel": "Projected kernel",
    "svc": "SVC",
    "mlp": "MLP",
    "reuploading": "Data re-uploading",
    "circuit-centric": "Circuit-centric",
    "dressed": "Dressed circuit",
    "iqp-variational": "IQP variational",
}
_WITHOUT_RANDOMNESS = ("iqp-kernel", "svc")
_MOST_STEPS = {"reuploading": 10_000, "circuit-centric": 10_000, "dressed": 100_000, "iqp-variational": 10_000}
# These two train a circuit with a qubit for each feature, so each further feature doubles their time.
_SLOWEST = ("dressed", "iqp-variational")
_MOST_FEATURES_FOR_ALL_SEEDS = 12


@dataclass(frozen=True)
class Published:
    accuracy: float
    spread: float
    fit_seconds: float
    settings: Settings

    def __str__(self) -> str:
        spread = f" ± {100 * self.spread:.1f}" if self.spread else ""
        return f"{100 * self.accuracy:.1f}{spread} in {self.fit_seconds:,.{0 if self.fit_seconds >= 10 else 3}f} s"


def _published(line: dict[str, str]) -> Published:
    pairs = (pair.split("=") for pair in line["settings"].split())
    settings = {name: text if text.isalpha() else json.loads(text) for name, text in pairs}
    return Published(float(line["accuracy"]), float(line["spread"]), float(line["fit_seconds"]), settings)


with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
    PUBLISHED = {
        (line["model"], line["task"], int(line["features"])): _published(line) for line in csv.DictReader(file)
    }


def _cell(model: str, task: str, features: int) -> Cell:
    """With the best settings of the nearest size that they have, and of two such, the smaller."""
    sizes = [size for size in FEATURES if (model, task, size) in PUBLISHED]
    nearest = PUBLISHED[model, task, min(sizes, key=lambda size: abs(size - features))]
    arguments = dict(nearest.settings)
    quick: dict[str, Any] = {"data": "stand-in"}
    if model in _MOST_STEPS:
        arguments["most_steps"] = _MOST_STEPS[model]
        quick["model_args"] = arguments | {"layers": 1, "most_steps": 5}
    return Cell(
        {"Features": features, "Task": TASKS[task]},
        {"task": "bowles", "model": model, "model_args": arguments, "data": task, "features": features},
        str(PUBLISHED.get((model, task, features), "")),
        quick if (task, features) == ("linearly_separable", 2) else None,
        most_seeds=1 if model in _SLOWEST and features > _MOST_FEATURES_FOR_ALL_SEEDS else None,
    )


for _model, _name in MODELS.items():
    _cells = [_cell(_model, task, features) for features in FEATURES for task in TASKS]
    _seeds = 1 if _model in _WITHOUT_RANDOMNESS else 5
    _metrics = ("test", *(("steps", "unconverged") if _model in _MOST_STEPS else ()), "fit_time")
    STUDIES.add(f"bowles-{_model}", Study(f"{_name}, on three tasks of 2 to 16 features", _cells, _seeds, _metrics))
