"""Models meant to beat the papers'. A search on validation rows chooses each one's settings; then it is tested once."""

from typing import Any

from experiments.registry import STUDIES
from experiments.studies import dou_trials, qian
from experiments.study import Cell, Plot, Settings, Study, stage


def _searched(
    label: str, target: str, shared: Settings, search: Settings, final: Settings, quick: Settings | None = None
) -> Cell:
    """A final model that needs its search. `quick` shrinks both."""
    settings = {"optimizer": "adam", **shared}
    searching = Cell({}, {"task": "search", **settings, **search}, quick=quick)
    return Cell({"Model": label}, {**settings, **final}, target, quick, needs=searching)


def _quick(space: Settings) -> Settings:
    return {"space": space, "trials": 1, "split": [20, 20], "stages": [stage(2, 10)]}


def _wine() -> Study:
    shared = {"data": "wine", "stages": [stage(60, 8), stage(20, 8, 0.2)]}
    rates = {"learning_rate": [0.003, 0.01, 0.03]}
    circuits: dict[str, Any] = {"ansatz": ["qaoa", "rot_cnot"], "span": [0.5, 1.0], "spread": [0.1, 1.0], **rates}

    def search(space: Settings) -> Settings:
        # Each split has a search of its own: one split's validation rows are the test rows of others.
        return {"space": space, "trials": 8, "split": [43, 22]}

    tiny = {"ansatz": ["sim1"], "span": [1.0], "spread": [0.1], "learning_rate": [0.01]}
    cells = [
        Cell({"Model": "MLP"}, qian.on_table("MLP", "Wine")),
        _searched("MLP, tuned", "", shared | {"model": "mlp"}, search({"hidden": [5, 16, 64], **rates}), {}),
        _searched(
            "PQC",
            "within 1 point of the MLP",
            shared | {"model": "pqc"},
            search(circuits | {"depth": [1, 2]}),
            {"save": "wine_pqc", "export": True},
            {**_quick(tiny), "data": "uniform", "data_args": {"features": 2}},
        ),
        _searched(
            "PQC, noise",
            "within 2 points of the MLP",
            shared | {"model": "pqc", "model_args": {"noise": "melbourne"}},
            search(circuits),
            {"save": "wine_pqc_noisy"},
        ),
    ]
    metrics = ("train", "test", "chosen", "search_time")
    return Study("A circuit with no hidden classical layer against the MLP", cells, 10, metrics, reference="Target")


def _mnist(label: str, target: str, model: str, save: str, space: Settings) -> Study:
    # One layer read by the mean of its Zs has a short closed form, so width costs far less than depth.
    circuit = {"depth": 1, "readout": "mean", **dou_trials.UNSCALED[label]}
    shared = {"model": model, "model_args": circuit, "data": "mnist", "shift": 1, "long": True}
    space = {"ansatz": ["qaoa", "sim12"], **space}
    search = {"space": space, "trials": 8, "split": [3000, 2000], "stages": [stage(3, 50), stage(1, 50, 0.25)]}
    final = {"stages": [stage(3, 50), stage(2, 50, 0.5), *(stage(1, 50, decay) for decay in (0.25, 0.1, 0.03))]}
    tiny = _quick({"ansatz": ["qaoa"], "learning_rate": [0.01]})
    quick = {
        **dou_trials.QUICK,
        **tiny,
        "data_args": {"samples": 120},
        "model_args": {**circuit, **dou_trials.QUICK_SHAPE},
    }
    cells = [_searched(label, target, shared, search, final | {"save": save}, quick)]
    metrics = ("weights", "train", "error", "chosen", "search_time")
    plots = [Plot("curves", ["Model"])]
    return Study(f"Dou et al.'s {label} on all of MNIST", cells, 1, metrics, plots, reference="Target")


_DENSE_SPACE = {"filters": [[8, 16], [16, 32]], "learning_rate": [0.002, 0.005]}
_GAP_SPACE = {"filters": [[16, 32], [16, 24, 24]], "learning_rate": [0.01, 0.03]}

STUDIES.add("tuned-wine", _wine())
STUDIES.add("tuned-mnist-dense", _mnist("model 1", "at most 1.5%", "qfe_dense", "mnist_qfe", _DENSE_SPACE))
STUDIES.add("tuned-mnist-gap", _mnist("model 2", "at most 3.4%", "qfe_gap", "mnist_qfe_gap", _GAP_SPACE))
