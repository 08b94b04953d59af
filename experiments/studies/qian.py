"""Qian et al., "The dilemma of quantum neural networks" (arXiv:2106.04975), and an ablation that it lacks."""

from collections.abc import Sequence
from typing import Any

from experiments.registry import STUDIES
from experiments.study import Cell, Plot, Settings, Study, stage

_QUANTUM = ("QNNN", "QENN")
_TABLES = ("Wine", "synthetic")
_NOISY = {"noise": "melbourne"}
_SHOTS = _NOISY | {"shots": 10, "gradient": "parameter_shift"}
_DEVICES: dict[str, dict[str, Any]] = {"ideal": {}, "noise": _NOISY, "noise, 10 shots": _SHOTS}
_DECAY = {"weight_decay": 5e-5}
_METHODS: dict[str, dict[str, Any]] = {
    "GD": {"batch_size": None},
    "GD, weight decay": {"batch_size": None, **_DECAY},
    "SGD": {},
    "SGD, weight decay": _DECAY,
    "SQNGD": {"natural_gradient": True},
    "SGD, noise": _NOISY,
    "SGD, noise, 10 shots": _SHOTS,
}
_TABLE_MODELS: dict[str, tuple[str, Settings]] = {
    "QNNN": ("qnnn", {}),
    "QENN": ("qenn", {}),
    "MLP": ("mlp", {"hidden": 5}),
    "MLP++": ("mlp", {"hidden": 128}),
}
_IMAGE_MODELS: dict[str, tuple[str, Settings]] = {
    "QCNN": ("qcnn", {}),
    "CNN": ("cnn", {"filters": 8, "units": 32, "kernel_size": 2, "pooling": False}),
    "MLP": ("mlp", {"hidden": 32}),
    "MLP++": ("mlp", {"hidden": 128}),
}

_QUICK: Settings = {"stages": [stage(2, 16)]}
_QUICK_NARROW = {**_QUICK, "data": "uniform", "data_args": {"features": 2}}
_QUICK_SYNTHETIC = {**_QUICK, "data_args": {"teacher": "qnnn", "features": 2}}
_QUICK_IMAGES = {**_QUICK, "data": "digits", "data_args": {"samples": 32}}


def on_table(
    model: str, data: str, teacher: str | None = None, *, epochs: int = 100, batch_size: int | None = 4, **options: Any
) -> Settings:
    """The settings of their table 2. A quantum model learns synthetic data from a teacher of its own kind."""
    name, arguments = _TABLE_MODELS[model]
    settings: dict[str, Any] = {"model": name, "model_args": {**arguments, **options}, "data": data.lower()}
    settings |= {"optimizer": "sgd", "learning_rate": 0.01, "stages": [stage(epochs, batch_size)], "test_curve": True}
    if data == "synthetic":
        settings["data_args"] = {"teacher": (teacher or model).lower()}
    # Here and not in one study, since whichever study reaches a shared run first must write its file.
    if data == "Wine" and model in _QUANTUM and (epochs, batch_size, options) == (100, 4, {}):
        settings["save"] = f"wine_{name}"
    return settings


def _on_images(model: str) -> Settings:
    name, arguments = _IMAGE_MODELS[model]
    settings = {"model": name, "model_args": arguments, "data": "mnist", "data_args": {"paper": "qian"}}
    return settings | {"optimizer": "adam", "learning_rate": 0.001, "stages": [stage(100, 5)], "test_curve": True}


def _randomized(settings: Settings) -> Settings:
    return {**{key: value for key, value in settings.items() if key != "save"}, "random_labels": True}


def _cells(
    headings: Sequence[str],
    settings: dict[Any, Settings],
    references: dict[Any, str],
    quick: dict[Any, Settings],
) -> list[Cell]:
    """Joins three tables that have a cell's labels as their keys."""
    if strays := {*references, *quick} - {*settings}:
        raise KeyError(f"No cell has the labels {strays}")
    return [
        Cell(dict(zip(headings, labels, strict=True)), values, references.get(labels, ""), quick.get(labels))
        for labels, values in settings.items()
    ]


def _comparison() -> dict[Any, Settings]:
    """Every model on every dataset, as in figures 3 and 4."""
    settings = {}
    for data, teacher in [("synthetic", "QNNN"), ("synthetic", "QENN"), ("Wine", None)]:
        label = f"{data} ({teacher})" if teacher else data
        for model in [*([teacher] if teacher else _QUANTUM), "MLP", "MLP++"]:
            settings[label, model] = on_table(model, data, teacher)
        settings[label, "MLP++, Adam"] = {**settings[label, "MLP++"], "optimizer": "adam"}
    return settings | {("MNIST", model): _on_images(model) for model in _IMAGE_MODELS}


def _true_labels() -> Study:
    references = {
        ("synthetic (QNNN)", "QNNN"): "train and test 92%, gap 1",
        ("synthetic (QENN)", "QENN"): "train and test 92%, gap 1",
        ("synthetic (QNNN)", "MLP"): "train 90%, test at chance, gap 40",
        ("synthetic (QENN)", "MLP"): "train 90%, test at chance, gap 40",
        ("Wine", "QNNN"): "10 to 20 points behind the MLP; gap almost 15",
        ("Wine", "QENN"): "10 to 20 points behind the MLP, ahead of the QNNN",
        ("MNIST", "QCNN"): "train and test 93%",
        ("MNIST", "CNN"): "about 3 points ahead of the QCNN",
    }
    quick = {("Wine", "QNNN"): _QUICK, ("MNIST", "QCNN"): _QUICK_IMAGES}
    plots = [Plot("curves", ["Model"], ["Data"]), Plot("bars", ["Model"], ["Data"], y="gap")]
    cells = _cells(("Data", "Model"), _comparison(), references, quick)
    return Study("Quantum and classical models on true labels (figure 3)", cells, plots=plots)


def _random_labels() -> Study:
    references = {
        ("synthetic (QNNN)", "QNNN"): "train 56.2% (dataset not named)",
        ("synthetic (QENN)", "QENN"): "train 63.0% (dataset not named)",
        ("Wine", "MLP"): "train 100%",
    }
    for teacher in _QUANTUM:
        references[f"synthetic ({teacher})", "MLP"] = "train 90%"
        references[f"synthetic ({teacher})", "MLP++"] = "train 100%"
    references |= {("MNIST", model): "at chance" for model in ("QCNN", "CNN", "MLP")}
    settings = {labels: _randomized(values) for labels, values in _comparison().items()}
    cells = _cells(("Data", "Model"), settings, references, {("synthetic (QNNN)", "MLP"): _QUICK_SYNTHETIC})
    return Study("The same models on random labels (figure 4)", cells, plots=[Plot("curves", ["Model"], ["Data"])])


def _optimizers() -> Study:
    settings = {
        (data, model, method): on_table(model, data, **options)
        for data in _TABLES
        for model in _QUANTUM
        for method, options in _METHODS.items()
    }
    references = {
        ("Wine", "QNNN", "SGD"): "train 70% after 20 epochs; test at least 20 points above GD",
        ("Wine", "QENN", "SGD"): "train 70% after 20 epochs",
        ("Wine", "QNNN", "GD, weight decay"): "no gain",
        ("Wine", "QNNN", "SGD, weight decay"): "test 2 points above SGD",
        ("Wine", "QNNN", "SQNGD"): "10 points above SGD",
        ("synthetic", "QNNN", "GD"): "20 points below SGD",
        ("synthetic", "QENN", "GD"): "30 points below SGD",
        ("synthetic", "QNNN", "SGD"): "nearly 95% after 20 epochs",
        ("synthetic", "QENN", "SGD"): "nearly 80% after 20 epochs",
        ("synthetic", "QNNN", "SGD, noise, 10 shots"): "almost 10 points below SGD in the first 20 epochs",
        ("synthetic", "QENN", "SGD, noise, 10 shots"): "almost 5 points below SGD in the first 20 epochs",
    }
    for model in _QUANTUM:
        references["Wine", model, "GD"] = "train around 50% after 20 epochs"
        references["Wine", model, "SGD, noise, 10 shots"] = "around 10 points below SGD"
    cells = _cells(("Data", "Model", "Method"), settings, references, {("Wine", "QNNN", "SQNGD"): _QUICK_NARROW})
    plots = [Plot("curves", ["Method"], ["Data", "Model"])]
    return Study("GD, SGD, SQNGD, weight decay and noise (figures 5a, 12)", cells, plots=plots)


def _long_descent() -> Study:
    settings = {(model,): on_table(model, "Wine", epochs=500, batch_size=None) for model in _QUANTUM}
    quick: dict[Any, Settings] = {("QENN",): _QUICK_NARROW | {"stages": [stage(40, None)]}}
    cells = _cells(["Model"], settings, {("QENN",): "80%, 10 points below SGD"}, quick)
    return Study("GD for 500 epochs on Wine (figure 5b)", cells, plots=[Plot("curves", ["Model"])])


def _batch_sizes() -> Study:
    settings = {
        (data, model, size): on_table(model, data, batch_size=size)
        for data in _TABLES
        for model in _QUANTUM
        for size in (2, 4, 8, 16, 32, 64)
    }
    references = {("Wine", "QNNN", 4): "80% after 40 epochs", ("Wine", "QNNN", 8): "10 points below size 4 by then"}
    references |= {("synthetic", model, 8): "the best size is around 8" for model in _QUANTUM}
    cells = _cells(("Data", "Model", "Batch size"), settings, references, {("Wine", "QNNN", 4): _QUICK})
    plots = [Plot("curves", ["Batch size"], ["Data", "Model"]), Plot("points", ["Model"], ["Data"], x="Batch size")]
    return Study("The batch size of SGD (figures 6, 13)", cells, plots=plots)


def _capacity_under_noise() -> Study:
    settings: dict[Any, Settings] = {}
    references = {}
    for model in _QUANTUM:
        for device, options in _DEVICES.items():
            settings[model, "true", device] = on_table(model, "synthetic", **options)
        for device in _DEVICES:
            settings[model, "random", device] = _randomized(settings[model, "true", device])
        references[model, "true", "ideal"] = "about 94%"
        references[model, "true", "noise, 10 shots"] = "about 80%"
        references[model, "random", "noise, 10 shots"] = "no fit at all"
    quick: dict[Any, Settings] = {("QNNN", "true", "noise, 10 shots"): _QUICK_NARROW}
    cells = _cells(("Model", "Labels", "Device"), settings, references, quick)
    plots = [Plot("curves", ["Device"], ["Model", "Labels"])]
    return Study("Capacity under noise, on the synthetic data (figure 11)", cells, plots=plots)


def _run_time() -> Study:
    def timed(model: str, qubits: int, **options: Any) -> Settings:
        return {**on_table(model, "uniform", epochs=10, **options), "data_args": {"features": qubits}}

    settings: dict[Any, Settings] = {}
    for qubits in (2, 4, 8, 13, 16):
        for model in _QUANTUM if qubits == 13 else ["QNNN"]:
            settings |= {(qubits, model, name): timed(model, qubits, **options) for name, options in _DEVICES.items()}
        settings[qubits, "QNNN, mean Z", "ideal"] = timed("QNNN", qubits, readout="mean")
        settings[qubits, "MLP", "ideal"] = timed("MLP", qubits)
    references = {
        (13, "QNNN", "ideal"): "4 s per iteration (3 s in appendix F)",
        (13, "QNNN", "noise, 10 shots"): "126 s",
        (13, "QENN", "ideal"): "1 s more than the QNNN",
        (13, "QENN", "noise, 10 shots"): "114 s more than the QNNN",
        (13, "MLP", "ideal"): "0.02 s",
    }
    cells = _cells(("Qubits", "Model", "Device"), settings, references, {(2, "QNNN", "noise, 10 shots"): _QUICK})
    plots = [Plot("points", ["Model", "Device"], x="Qubits", y="step", log=True)]
    return Study("The time of a training step against qubits (figure 14)", cells, metrics=["step"], plots=plots)


def _ablation() -> Study:
    variants: dict[str, dict[str, Any]] = {
        "as in the paper": {},
        "scaled": {"scaled": True},
        "weighted Zs": {"readout": "weighted"},
        "scaled, mean Z": {"scaled": True, "readout": "mean"},
        "scaled, weighted Zs": {"scaled": True, "readout": "weighted"},
        "scaled, weighted Zs, unentangled": {"scaled": True, "readout": "weighted", "entangle": False},
    }
    settings = {
        (model, name): on_table(model, "Wine", **options) for model in _QUANTUM for name, options in variants.items()
    }
    settings |= {("MLP", "unscaled"): on_table("MLP", "Wine", scaled=False), ("MLP", "scaled"): on_table("MLP", "Wine")}
    cells = _cells(("Model", "Variant"), settings, {}, {("QNNN", "scaled, weighted Zs, unentangled"): _QUICK_NARROW})
    plots = [Plot("bars", ["Model", "Variant"])]
    return Study("Wine with scaled features, a wider readout, and no entanglement", cells, plots=plots)


STUDIES.add("qian-true-labels", _true_labels())
STUDIES.add("qian-random-labels", _random_labels())
STUDIES.add("qian-optimizers", _optimizers())
STUDIES.add("qian-long-descent", _long_descent())
STUDIES.add("qian-batch-size", _batch_sizes())
STUDIES.add("qian-noise", _capacity_under_noise())
STUDIES.add("qian-run-time", _run_time())
STUDIES.add("qian-ablation", _ablation())
