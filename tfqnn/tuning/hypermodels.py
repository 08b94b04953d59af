"""Ready search spaces for keras-tuner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import keras
import keras_tuner
import tensorflow as tf
from keras_tuner.errors import FailedTrialError, FatalValueError

from tfqnn.arithmetic import divided_up
from tfqnn.checks import check_count
from tfqnn.layers import QuantumLayer
from tfqnn.models.networks import adapt_network, compile_network, image_network, tabular_network
from tfqnn.tuning.space import Space
from tfqnn.tuning.training_data import check_data, training_part

Names = str | Sequence[str]
Counts = int | Sequence[int]
Range = float | tuple[float, float]


class _Refused(keras.Model):
    """Stands for a model that cannot be built, and fails its trial when used.

    A tuner's constructor builds the default settings outside any trial, so an error from `build` would end the
    search before it began.
    """

    def __init__(self, reason: str) -> None:
        super().__init__()
        self.reason = reason
        self.built = True

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise FailedTrialError(
            f"{self.reason}\nTo search on past any number of such trials, give the tuner "
            "max_consecutive_failed_trials=None."
        )

    __call__ = call = fit = evaluate = predict = load_weights = refuse


class _QuantumHyperModel(keras_tuner.HyperModel):
    def __init__(
        self,
        network: Callable[..., keras.Sequential],
        input_shape: tuple[int, ...],
        classes: int | None,
        space: Space,
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        if classes is not None:
            check_count("classes", classes, minimum=2)
        QuantumLayer(**options)  # a bad option is an error now, and not a failure of every trial
        self.input_shape, self.classes, self._space = input_shape, classes, space
        self._network = partial(network, int(classes or 1), classes is not None, **options)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """A compiled model for these settings. Train it with this hypermodel's `fit`, which adapts its scaling."""
        settings = self._space.draw(hp)
        learning_rate, _ = settings.pop("learning_rate"), settings.pop("batch_size")
        try:
            model = self._network(**settings)
        except ValueError as error:  # too large for the memory or the device, or settings that exclude each other
            model = _Refused(str(error))
        compile_network(model, learning_rate, "sparse_categorical_crossentropy" if self.classes else None)
        return model

    def fit(
        self, hp: keras_tuner.HyperParameters, model: keras.Model, x: Any, y: Any = None, **kwargs: Any
    ) -> keras.callbacks.History:
        """Adapts the model's scaling to the training data, then calls `model.fit` with the batch size of `hp`."""
        if "batch_size" in kwargs:
            raise FatalValueError("`batch_size` is a searched setting. To fix it, give it to the hypermodel instead.")
        held_out = kwargs.get("validation_split") if kwargs.get("validation_data") is None else None
        inputs, targets = training_part(x, y, held_out or 0.0)
        check_data(inputs, targets, self.input_shape, self.classes)
        if isinstance(model, _Refused):
            model.refuse()
        adapt_network(model, inputs, targets)
        batch_size = self._space.draw(hp)["batch_size"]
        if isinstance(x, tf.data.Dataset):
            batches = tf.data.experimental.assert_cardinality(divided_up(len(inputs), batch_size))
            x, batch_size, kwargs = x.rebatch(batch_size).apply(batches), None, {"shuffle": False, **kwargs}
        return model.fit(x, y, batch_size=batch_size, **kwargs)


class TabularHyperModel(_QuantumHyperModel):
    """Searches models for rows of raw features: `AngleScaling`, a `PQC` or `QENN`, and a `Dense` layer.

    Each setting takes one value, which fixes it, or several, which are searched.

    Args:
        features: The number of features.
        classes: The number of classes, for labels 0, 1, ...; or None, for regression on one raw target.
        ansatz: Names from `circuits.ansatz_names()`.
        depth: How often the ansatz is repeated.
        encoding: Names from `circuits.encoding_names()`.
        observable: `"z"` (Z on each qubit), `"zz"` (ZZ on each pair of neighbours), `"parity"` (the product of all Zs).
        reupload: False for a `PQC`, True for a `QENN`.
        qubits: By default one per feature, up to 8. Further features follow on the same qubits.
        batch_size: The batch size.
        learning_rate: Adam's rate, or a range `(low, high)` that is searched on a log scale.
        **options: The arguments of `layers.QuantumLayer`, such as `noise` and `shots`, for every trial.

    Example:
        >>> hp = keras_tuner.HyperParameters()
        >>> model = TabularHyperModel(3, classes=2, ansatz="qaoa", depth=[1, 2]).build(hp)
        >>> model.output_shape, hp["ansatz"], hp["depth"]
        ((None, 2), 'qaoa', 1)
    """

    def __init__(
        self,
        features: int,
        classes: int | None,
        *,
        ansatz: Names = ("rot_cnot", "qaoa", "sim15"),
        depth: Counts = (1, 2, 3),
        encoding: Names = ("ry", "rx", "rz"),
        observable: Names = ("z", "zz", "parity"),
        reupload: bool | Sequence[bool] = (False, True),
        qubits: Counts | None = None,
        batch_size: Counts = (16, 32, 64),
        learning_rate: Range = (3e-3, 1e-1),
        **options: Any,
    ) -> None:
        check_count("features", features)
        choices: dict[str, Any] = {"ansatz": ansatz, "depth": depth, "encoding": encoding, "observable": observable}
        choices |= {"reupload": reupload, "batch_size": batch_size} | ({} if qubits is None else {"qubits": qubits})
        network = partial(tabular_network, int(features))
        super().__init__(network, (int(features),), classes, Space(choices, learning_rate), options)


class ImageHyperModel(_QuantumHyperModel):
    """Searches models for raw images: `AngleScaling`, a `QFEConv2D`, 2x2 max pooling, and a `Dense` layer.

    Each setting takes one value, which fixes it, or several, which are searched.

    Args:
        input_shape: The height, width and channels of an image.
        classes: The number of classes, for labels 0, 1, ...; or None, for regression on one raw target.
        ansatz: Names from `circuits.ansatz_names()`.
        depth: How often the ansatz is repeated.
        encoding: Names from `circuits.encoding_names()`.
        observable: `"z"` (the mean Z), `"zz"` (the mean ZZ of consecutive qubits), `"parity"` (the product of all Zs).
        filters: The number of output channels.
        kernel_size: The side of a square patch, which has one qubit per pixel.
        strides: The step between patches.
        batch_size: The batch size.
        learning_rate: Adam's rate, or a range `(low, high)` that is searched on a log scale.
        **options: The arguments of `layers.QuantumLayer`, such as `noise` and `shots`, for every trial.

    Example:
        >>> hypermodel = ImageHyperModel((8, 8, 1), classes=10, kernel_size=2)
        >>> hypermodel.build(keras_tuner.HyperParameters()).output_shape
        (None, 10)
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int | None,
        *,
        ansatz: Names = ("qaoa", "rot_cnot", "sim15"),
        depth: Counts = (1, 2, 3),
        encoding: Names = ("ry", "rx", "rz"),
        observable: Names = ("z", "zz", "parity"),
        filters: Counts = (2, 4, 8),
        kernel_size: Counts = (2, 3),
        strides: Counts = 1,
        batch_size: Counts = (16, 32, 64),
        learning_rate: Range = (1e-3, 3e-2),
        **options: Any,
    ) -> None:
        if not isinstance(input_shape, Sequence | tf.TensorShape) or len(input_shape) != 3:
            raise ValueError(
                "`input_shape` must be (height, width, channels), with 1 channel for grey images. "
                f"Received: input_shape={input_shape!r}"
            )
        for axis, length in enumerate(input_shape):
            check_count(f"input_shape[{axis}]", length)
        shape = tuple(map(int, input_shape))
        choices: dict[str, Any] = {"ansatz": ansatz, "depth": depth, "encoding": encoding, "observable": observable}
        choices |= {"filters": filters, "kernel_size": kernel_size, "strides": strides, "batch_size": batch_size}
        super().__init__(partial(image_network, shape), shape, classes, Space(choices, learning_rate), options)
