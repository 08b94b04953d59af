"""Finds and checks the part of a search's data that a trial trains on."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from keras_tuner.errors import FatalValueError


def training_part(x: Any, y: Any, validation_split: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that `Model.fit` trains on, as arrays."""
    if isinstance(x, tf.data.Dataset):
        if x.cardinality() == tf.data.INFINITE_CARDINALITY or not isinstance(x.element_spec, tuple):
            raise FatalValueError("A dataset as `x` must be finite, and hold batches of (inputs, targets).")
        inputs, targets, *_ = zip(*x.as_numpy_iterator(), strict=True)
        if np.ndim(targets[0]) == 0:
            raise FatalValueError("A dataset as `x` must hold batches. Call its `batch` method, with any size.")
        return np.concatenate(inputs), np.concatenate(targets)
    if y is None:
        raise FatalValueError("`y` is missing. Search with arrays `x` and `y`, or with a tf.data.Dataset of both.")
    rows = int(len(x) * (1.0 - validation_split))  # Keras holds out the last rows
    return np.asarray(x)[:rows], np.asarray(y)[:rows]


def check_data(x: np.ndarray, y: np.ndarray, input_shape: tuple[int, ...], classes: int | None) -> None:
    """Ends the search on data that would fail every trial."""
    if x.shape[1:] != input_shape:
        raise FatalValueError(f"`x` must hold samples of shape {input_shape}. Received an array of shape {x.shape}")
    if y.shape not in ((len(x),), (len(x), 1)):
        raise FatalValueError(
            f"`y` must hold one number per sample; turn one-hot labels into integers with argmax. Received shape "
            f"{y.shape} for {len(x)} samples."
        )
    if classes is not None and not np.isin(y, range(classes)).all():
        raise FatalValueError(
            f"With classes={classes}, `y` must hold integers from 0 to {classes - 1}. Renumber the labels, or give "
            f"classes=None for regression. Received labels such as {np.unique(y)[:10].tolist()}"
        )
