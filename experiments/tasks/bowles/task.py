"""The task that fits one of their classifiers, and times that."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from experiments.registry import TASKS
from experiments.study import Settings
from experiments.tasks.bowles import kernels, networks
from experiments.tasks.bowles.training import BATCH_SIZE, NetworkClassifier
from experiments.tasks.datasets import Parts
from experiments.workspace import Context

# Each takes a seed and its settings, and gives something with `fit(x, y)` and `predict(x)`, for labels ±1.
CLASSIFIERS: dict[str, Callable[..., Any]] = {
    "iqp-kernel": lambda seed, **settings: kernels.IQPKernel(**settings),
    "projected-kernel": kernels.ProjectedKernel,
    "svc": lambda seed, **settings: SVC(**settings),
    "mlp": lambda seed, **settings: MLPClassifier(batch_size=BATCH_SIZE, max_iter=3000, random_state=seed, **settings),
    "reuploading": partial(NetworkClassifier, networks.reuploading),
    "circuit-centric": partial(NetworkClassifier, networks.circuit_centric),
    "dressed": partial(NetworkClassifier, networks.dressed),
    "iqp-variational": partial(NetworkClassifier, networks.iqp_variational),
}


def load(task: str, features: int, path: Path | None) -> Parts:
    """Their split of a task. The task "stand-in" is for `--quick`, and needs no file."""
    if task == "stand-in":
        return tuple((x, np.sign(x.sum(1))) for x in np.random.default_rng(0).uniform(-1, 1, (2, 40, features)))
    if path is None:
        raise ValueError("The tasks of Bowles et al. need their data. Give its file as --bowles.")
    with np.load(path) as archive:
        names = [[f"{task}/{features}/{side}_{part}" for side in "xy"] for part in ("train", "test")]
        if missing := [name for pair in names for name in pair if name not in archive]:
            raise ValueError(f"{path} lacks the array {missing[0]!r}. docs/results/running.md says what it must hold.")
        return tuple((archive[x].astype(float), archive[y].astype(float)) for x, y in names)


@TASKS.register("bowles")
def bowles(settings: Settings, context: Context) -> dict[str, Any]:
    (x, y), (x_test, y_test) = load(settings["data"], settings["features"], context.bowles)
    classifier = CLASSIFIERS[settings["model"]](settings["seed"], **settings["model_args"])
    start = time.process_time()
    classifier.fit(x, y)
    results: dict[str, Any] = {"fit_seconds": time.process_time() - start}
    if isinstance(classifier, NetworkClassifier):
        results |= {"steps": len(classifier.losses), "converged": classifier.has_converged}
    return results | {"test": float(np.mean(classifier.predict(x_test) == y_test))}
