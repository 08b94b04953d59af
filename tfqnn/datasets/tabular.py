"""The two tables of Qian et al. (arXiv:2106.04975)."""

import keras
import numpy as np

from tfqnn.datasets.sampling import Samples, Split, balanced_subset, check_balanced_size, generator, stratified_split
from tfqnn.models.tabular import WEIGHT_RANGE, qenn, qnnn

_TEACHERS = {"qnnn": qnnn, "qenn": qenn}
_LABELS = range(-1, 2, 2)
# A teacher is redrawn if this many candidates per sample do not fill both classes.
_CANDIDATES_PER_SAMPLE = 10
_MOST_TEACHERS = 200


def wine(seed: int = 0) -> Split:
    """The first two classes of the UCI Wine data, each split in half: 65 and 65 samples of 13 unscaled features.

    The labels are -1 for the first class and 1 for the second.

    Args:
        seed: Fixes the split.

    Example:
        >>> (x_train, y_train), (x_test, y_test) = wine()
        >>> x_train.shape, y_test.shape
        ((65, 13), (65,))
    """
    from sklearn.datasets import load_wine  # slow to import

    x, y = load_wine(return_X_y=True)
    return stratified_split(x[y < 2].astype("float32"), (2 * y[y < 2] - 1).astype("float32"), 0.5, generator(seed))


def _taught_samples(teacher: keras.Sequential, each: int, margin: float, rng: np.random.Generator) -> Samples:
    """Redraws the teacher's weights until it labels `each` samples of both classes clearly."""
    kernel = teacher.layers[-1].kernel
    for _ in range(_MOST_TEACHERS):
        kernel.assign(rng.uniform(*WEIGHT_RANGE, kernel.shape))
        shape = (max(2 * each * _CANDIDATES_PER_SAMPLE, 1000), teacher.input_shape[1])
        x = rng.uniform(0, 2 * np.pi, shape).astype("float32")
        outputs = teacher(x).numpy()[:, 0]
        y = np.sign(outputs) * (abs(outputs) >= margin)
        if all(np.count_nonzero(y == label) >= each for label in _LABELS):
            return balanced_subset(x, y, _LABELS, each, rng)
    raise ValueError(f"None of {_MOST_TEACHERS} teachers passed margin={margin} often enough. Use a smaller `margin`.")


def quantum_synthetic(
    model: str = "qnnn", seed: int = 0, *, features: int = 16, samples: int = 400, margin: float = 0.15
) -> Split:
    """Features from U[0, 2π], labelled ±1 by the sign of a teacher: a model with random weights.

    Half of the samples are for training, and half of each set is positive.

    Args:
        model: The teacher, `"qnnn"` or `"qenn"`.
        seed: Fixes the teacher and the samples.
        features: The number of features, and of the teacher's qubits.
        samples: The size of both sets together, a multiple of 4.
        margin: Samples whose teacher output is nearer to zero than this are dropped.

    Example:
        >>> (x_train, y_train), _ = quantum_synthetic(features=2, samples=40)
        >>> x_train.shape, float(y_train.sum())
        ((20, 2), 0.0)
    """
    if model not in _TEACHERS:
        raise ValueError(f"`model` must be one of {list(_TEACHERS)}. Received: model={model!r}")
    check_balanced_size(samples)
    if not 0 <= margin < 1:
        raise ValueError(f"`margin` must be at least 0 and below 1. Received: margin={margin!r}")
    rng = generator(seed)
    # Without a seed, Keras would draw one from Python's global generator.
    teacher = _TEACHERS[model](features, seed=0, dtype="float32")
    return stratified_split(*_taught_samples(teacher, samples // 2, margin, rng), 0.5, rng)
