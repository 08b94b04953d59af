"""Handwritten digits."""

import os
import zipfile
import zlib

import keras
import numpy as np
import tensorflow as tf

from tfqnn.datasets.sampling import Samples, Split, balanced_subset, generator, stratified_split

_DIGITS = range(10)
_ARRAYS = ("x_train", "y_train", "x_test", "y_test")
# Training and test images per class.
_SUBSETS = {"qian": (200, 200), "dou": (600, 60)}
_QIAN_SIDES = (10, 10)


def _read_arrays(path: str) -> list[np.ndarray]:
    with open(path, "rb") as file:
        # Checked first, as NumPy takes any other file for a pickle, and suggests loading it as one.
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not a complete .npz archive")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            if missing := [name for name in _ARRAYS if name not in archive]:
                raise ValueError(f"it lacks the arrays {missing}")
            return [np.asarray(archive[name]) for name in _ARRAYS]


def _checked(part: str, x: np.ndarray, y: np.ndarray) -> Samples:
    if x.shape[1:] != (28, 28) or y.shape != x.shape[:1] or not len(y):
        raise ValueError(f"its {part} set has shapes {x.shape} and {y.shape}, not (n, 28, 28) and (n,)")
    if x.dtype.kind not in "ui" or x.min() < 0 or x.max() > 255:
        raise ValueError(f"its {part} pixels, of type {x.dtype}, are not integers from 0 to 255")
    if not np.isin(y, _DIGITS).all():
        raise ValueError(f"its {part} labels are not all digits from 0 to 9")
    return x, y


def _read(path: str) -> Split:
    try:
        x_train, y_train, x_test, y_test = _read_arrays(path)
        return _checked("training", x_train, y_train), _checked("test", x_test, y_test)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path!r} is not Keras's mnist.npz: {error}. Give that file as `path`, or no path to download it."
        ) from error


def _as_images(x: np.ndarray, y: np.ndarray) -> Samples:
    return x[..., None].astype("float32"), y.astype("int64")


def mnist(path: str | os.PathLike[str] | None = None, *, paper: str | None = None, seed: int = 0) -> Split:
    """The MNIST digits of LeCun, Cortes and Burges, as float32 pixels from 0 to 255.

    Args:
        path: A local copy of Keras's `mnist.npz`. By default Keras downloads it, once.
        paper: `None` for all 60,000 and 10,000 images. `"qian"` for 2,000 and 2,000, shrunk to 10x10. `"dou"` for
            6,000 and 600, left at 28x28 since the models crop them. Subsets hold each digit equally often.
        seed: Fixes the subsets.

    Example:
        >>> (x_train, y_train), (x_test, y_test) = mnist(paper="dou")  # doctest: +SKIP
    """
    if paper is not None and paper not in _SUBSETS:
        raise ValueError(f"`paper` must be None or one of {list(_SUBSETS)}. Received: paper={paper!r}")
    rng = generator(seed)
    parts = keras.datasets.mnist.load_data() if path is None else _read(os.path.expanduser(path))
    if paper is not None:
        parts = [balanced_subset(x, y, _DIGITS, each, rng) for (x, y), each in zip(parts, _SUBSETS[paper], strict=True)]
    train, test = (_as_images(x, y) for x, y in parts)
    if paper == "qian":
        # Averaging over areas keeps the thin strokes that sampling would miss. Its rounding can pass 255.
        train, test = (
            (tf.image.resize(x, _QIAN_SIDES, method="area").numpy().clip(0, 255), y) for x, y in (train, test)
        )
    return train, test


def digits(seed: int = 0) -> Split:
    """scikit-learn's 8x8 digits, which need no download: 1,347 and 450 images, scaled from 0-16 to 0-255.

    Args:
        seed: Fixes the split.

    Example:
        >>> (x_train, y_train), _ = digits()
        >>> x_train.shape, float(x_train.max())
        ((1347, 8, 8, 1), 255.0)
    """
    from sklearn.datasets import load_digits  # slow to import

    data = load_digits()
    return stratified_split(*_as_images(data.images * (255 / 16), data.target), 0.25, generator(seed))
