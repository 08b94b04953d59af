"""The registered datasets. Each draws its split from the run's seed."""

from functools import lru_cache
from pathlib import Path

import numpy as np

import tfqnn
from experiments.registry import DATASETS
from experiments.study import Settings

Samples = tuple[np.ndarray, np.ndarray]
Parts = tuple[Samples, ...]


def load(settings: Settings, mnist_path: Path | None) -> Parts:
    """A run's training set, then its test sets."""
    seed = settings["seed"]
    parts = DATASETS[settings["data"]](seed, mnist_path, **settings.get("data_args", {}))
    if settings.get("random_labels"):
        return tuple((x, tfqnn.datasets.random_labels(y, len(parts) * seed + i)) for i, (x, y) in enumerate(parts))
    return parts


@DATASETS.register("wine")
def wine(seed: int, mnist_path: Path | None) -> Parts:
    return tfqnn.datasets.wine(seed)


@DATASETS.register("synthetic")
@lru_cache(maxsize=2)  # each teacher is traced, and its data serves many runs in a row
def synthetic(seed: int, mnist_path: Path | None, teacher: str, features: int = 16) -> Parts:
    return tfqnn.datasets.quantum_synthetic(teacher, seed, features=features)


@DATASETS.register("uniform")
def uniform(seed: int, mnist_path: Path | None, features: int) -> Parts:
    """Meaningless rows of any width, for timing."""
    x = np.random.default_rng(seed).uniform(0, np.pi, (2, 64, features)).astype("float32")
    return tuple((rows, np.sign(np.cos(rows[:, 0]))) for rows in x)


@DATASETS.register("mnist")
def mnist(seed: int, mnist_path: Path | None, paper: str | None = None, full_test: bool = False) -> Parts:
    parts = tfqnn.datasets.mnist(mnist_path, paper=paper, seed=seed)
    return (*parts, tfqnn.datasets.mnist(mnist_path)[1]) if full_test else parts


@DATASETS.register("mnist_validation")
@lru_cache(maxsize=1)
def mnist_validation(seed: int, mnist_path: Path | None, samples: int) -> Parts:
    """Dou et al.'s 6,000 training images and, in place of a test set, others of MNIST's training images."""
    train, (x, y) = tfqnn.datasets.mnist(mnist_path, paper="dou", seed=seed)[0], tfqnn.datasets.mnist(mnist_path)[0]
    trained_on = {image.tobytes() for image in train[0]}
    others = [row for row, image in enumerate(x) if image.tobytes() not in trained_on]
    chosen = np.random.default_rng(seed).choice(others, samples, replace=False)
    return train, (x[chosen], y[chosen])


@DATASETS.register("digits")
def digits(seed: int, mnist_path: Path | None, samples: int, full_test: bool = False) -> Parts:
    """Stands in for MNIST under `--quick`."""
    train, test = tfqnn.datasets.digits(seed)
    parts = tuple((x[:samples], y[:samples]) for x, y in (train, test))
    return (*parts, test) if full_test else parts
