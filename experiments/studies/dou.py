"""Dou, Zhang and Cui, "Efficient quantum feature extraction for CNN-based learning" (arXiv:2201.01246)."""

from experiments.registry import STUDIES
from experiments.study import Cell, Plot, Settings, Study, stage

_COMMON = {"data": "mnist", "optimizer": "adam", "learning_rate": 0.01, "long": True}
# The paper adds data in steps and lowers the rate by hand, and gives no figures for either.
_GROWING = [stage(5, 50, samples=1000), stage(4, 50, samples=3000), stage(5, 50, 0.5), stage(3, 50, 0.1)]
_TABLE_1 = [
    stage(epochs, batch_size, decay, samples=2560)
    for epochs, batch_size, decay in [(1, 32, 1.0), (2, 32, 0.5), (3, 32, 0.1), (3, 16, 0.05)]
]
_ANSATZES = ("sim1", "sim2", "sim9", "sim14", "sim15", "qaoa")
# A step's time goes with the number of (channel, filter) kernels: 14 here, against 116 in model 2.
_NARROW = [2, 1]

QUICK: Settings = {"data": "digits", "data_args": {"samples": 40}, "stages": [stage(2, 10)]}
QUICK_SHAPE: Settings = {"filters": 1, "kernel_size": 2}


def _models() -> Study:
    settings = _COMMON | {"data_args": {"paper": "dou", "full_test": True}, "stages": _GROWING}
    quick = {**QUICK, "data_args": {"samples": 40, "full_test": True}, "model_args": QUICK_SHAPE}
    quick["stages"] = [stage(1, 10, samples=20), stage(2, 10, 0.5)]
    cells = [
        Cell({"Model": "model 1"}, settings | {"model": "qfe_dense"}, "3.1% on 600"),
        Cell({"Model": "model 2"}, settings | {"model": "qfe_gap"}, "6.8% on 600"),
        Cell({"Model": "CNN"}, settings | {"model": "cnn"}, quick=quick),
    ]
    metrics = ("weights", "train", "error", "full_error")
    return Study("Models 1 and 2, and a CNN, on 6,000 images", cells, 1, metrics, [Plot("curves", ["Model"])])


def _ansatzes() -> Study:
    settings = _COMMON | {"task": "train_ansatz", "model": "qfe_gap", "data_args": {"paper": "dou"}}
    settings |= {"stages": _TABLE_1, "pairs": 20_000}
    cells = []
    for depth in range(1, 6):
        for ansatz in _ANSATZES:
            circuit = {"ansatz": ansatz, "depth": depth}
            quick = {**QUICK, "model_args": {**circuit, **QUICK_SHAPE}, "pairs": 200}
            cells.append(
                Cell(
                    {"Depth": depth, "Ansatz": ansatz},
                    settings | {"model_args": circuit | {"filters": _NARROW}},
                    quick=quick if (ansatz, depth) == ("sim1", 1) else None,
                )
            )
    plots = [
        Plot("curves", ["Depth"], ["Ansatz"]),
        Plot("points", ["Ansatz"], x="Depth"),
        Plot("points", ["Ansatz"], x="expressibility"),
    ]
    return Study("Model 2 with six ansätze at five depths", cells, 1, ("expressibility", "loss", "test"), plots)


STUDIES.add("dou-models", _models())
STUDIES.add("dou-ansatzes", _ansatzes())
