"""Seeded splits, subsets and labels. None of them touches global random state."""

import numpy as np
from numpy.typing import ArrayLike

from tfqnn.checks import check_count, shortened

Samples = tuple[np.ndarray, np.ndarray]
Split = tuple[Samples, Samples]


def generator(seed: int) -> np.random.Generator:
    check_count("seed", seed, minimum=0)
    return np.random.default_rng(seed)


def check_balanced_size(samples: int) -> None:
    check_count("samples", samples, minimum=4)
    if samples % 4:
        raise ValueError(f"`samples` must be a multiple of 4, for two balanced sets. Received: samples={samples}")


def stratified_split(x: np.ndarray, y: np.ndarray, test_size: float, rng: np.random.Generator) -> Split:
    """Shuffles the samples, and gives the test set the same share of each class."""
    from sklearn.model_selection import train_test_split  # slow to import

    state = int(rng.integers(2**32))
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=test_size, stratify=y, random_state=state)
    return (x_train, y_train), (x_test, y_test)


def balanced_subset(x: np.ndarray, y: np.ndarray, labels: range, each: int, rng: np.random.Generator) -> Samples:
    """Draws `each` samples of every label, in shuffled order."""
    members = [np.flatnonzero(y == label) for label in labels]
    for label, indices in zip(labels, members, strict=True):
        if len(indices) < each:
            raise ValueError(f"The subset needs {each} samples of class {label}, but the data has {len(indices)}.")
    chosen = rng.permutation(np.concatenate([rng.choice(indices, each, replace=False) for indices in members]))
    return x[chosen], y[chosen]


def random_labels(y: ArrayLike, seed: int = 0) -> np.ndarray:
    """Replaces each label by a uniform draw from those in `y`, for the randomization test of capacity.

    Args:
        y: One label per sample: numbers, or rows such as one-hot vectors.
        seed: Fixes the draw.

    Example:
        >>> sorted(set(random_labels([1] * 99 + [-1]).tolist()))
        [-1, 1]
    """
    labels = np.asarray(y)
    if labels.ndim == 0:
        raise ValueError(f"`y` must hold one label per sample. Received: y={shortened(y)}")
    distinct = np.unique(labels, axis=0 if labels.ndim > 1 else None)
    return distinct[generator(seed).integers(len(distinct), size=len(labels))]
