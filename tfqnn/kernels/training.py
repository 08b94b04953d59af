"""Kernel-target alignment, and a model that raises it through `fit`."""

from __future__ import annotations

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfqnn.circuits.expressions import symbols_of
from tfqnn.kernels.matrices import kernel_named
from tfqnn.kernels.views import is_pure, quantum_end
from tfqnn.layers.explanation import without_idle_warning
from tfqnn.layers.rows import DenseLike

_NOT_CLASSES = "`labels` must name classes, as integers or strings, and not be fractions or NaN."


def _class_numbers(labels: Any) -> tf.Tensor:
    """Each row's class as 0, 1, ..."""
    if not tf.is_tensor(labels):
        array = np.asarray(labels)
        labels = tf.constant(array if array.dtype.kind in "fiub" else array.astype(str))
    if labels.shape.rank != 1 and tuple(labels.shape[1:]) != (1,):
        raise ValueError(f"`labels` must hold one label per row, and not be one-hot. Received shape {labels.shape}")
    if labels.dtype.is_floating:
        are_whole = tf.reduce_all(labels == tf.round(labels))
        if tf.executing_eagerly() and not are_whole:
            raise ValueError(_NOT_CLASSES)
        tf.debugging.Assert(are_whole, [_NOT_CLASSES])
    return tf.unique(tf.reshape(labels, [-1])).idx


def _centered(matrix: tf.Tensor) -> tf.Tensor:
    matrix -= tf.reduce_mean(matrix, 0, keepdims=True)
    return matrix - tf.reduce_mean(matrix, 1, keepdims=True)


@tf.autograph.experimental.do_not_convert
def alignment(gram: Any, labels: Any, *, centered: bool = False) -> tf.Tensor:
    """Kernel-target alignment: the cosine, from -1 to 1, between a Gram matrix and the ideal one for the labels.

    The ideal matrix holds 1 for rows of one class and -1 / (classes - 1) for the others. For labels ±1 it is y yᵀ.

    Args:
        gram: A square matrix, as from `fidelity(layer, x)`.
        labels: One integer or string per row.
        centered: First subtracts both matrices' row and column means, which suits classes of unequal size.

    Example:
        >>> float(alignment([[1.0, -1.0], [-1.0, 1.0]], ["cat", "dog"]))
        1.0
    """
    gram, classes = gram if tf.is_tensor(gram) else tf.constant(np.asarray(gram, float)), _class_numbers(labels)
    if not gram.shape.is_compatible_with([classes.shape[0]] * 2):
        raise ValueError(
            f"`gram` must be square, with a row for each of the {classes.shape[0]} labels. Received shape {gram.shape}"
        )
    apart = -1 / tf.cast(tf.maximum(tf.reduce_max(classes), 1), gram.dtype)
    ideal = tf.where(classes[:, None] == classes, tf.ones_like(apart), apart)
    if centered:
        gram, ideal = _centered(gram), _centered(ideal)
    squares = tf.reduce_sum(tf.square(gram)) * tf.reduce_sum(tf.square(ideal))
    return tf.reduce_sum(gram * ideal) / tf.sqrt(tf.where(squares == 0, tf.ones_like(squares), squares))


def _weights_cancel(layer: DenseLike) -> bool:
    """Gates after the last feature are the same for all rows, and so change no overlap of pure states."""
    program = layer.simulation.ideal
    last = max((place for place, turn in enumerate(program.rotations) if program.holds_data(turn)), default=-1)
    earlier = {symbol for turn in program.rotations[: last + 1] for symbol in symbols_of(turn.angle)}
    return is_pure(layer) and earlier.isdisjoint(program.weights)


@keras.saving.register_keras_serializable("tfqnn")
class TrainableKernel(keras.Model):
    """A kernel that `fit(x, labels)` trains. Its loss is 1 minus each batch's `alignment`, plus any regularizers.

    Calling it, or `predict`, gives the Gram matrix of all the rows.

    Args:
        layer: As in `fidelity`. It is trained in place.
        kernel: `"fidelity"` or `"projected"`.
        gamma: As in `projected`.
        centered: As in `alignment`.
        **kwargs: The arguments of `keras.Model`, such as `name`.

    Example:
        >>> from tfqnn.layers import QENN
        >>> model = TrainableKernel(QENN(seed=0))
        >>> model.compile(keras.optimizers.Adam(0.1))
        >>> losses = model.fit(np.array([[0.0], [1.5]]), np.array([0, 1]), epochs=5, verbose=0).history["loss"]
        >>> losses[-1] < losses[0]
        True
    """

    def __init__(
        self,
        layer: keras.layers.Layer,
        kernel: str = "fidelity",
        gamma: float | None = None,
        *,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False  # XLA cannot count a batch's classes
        quantum_end(layer)
        kernel_named(kernel, gamma)
        self.layer, self.kernel, self.centered = layer, kernel, bool(centered)
        self.gamma = None if gamma is None else float(gamma)

    def build(self, input_shape: Any) -> None:
        if not self.layer.built:
            with without_idle_warning():
                self.layer.build(input_shape)
        quantum = quantum_end(self.layer)
        has_others = len(self.trainable_weights) > len(quantum.trainable_weights)
        if self.kernel == "fidelity" and not has_others and _weights_cancel(quantum):
            raise ValueError(
                f"No weight of {quantum.name!r} comes before its last feature, so none can change a fidelity. Use a "
                'QENN with a depth of 2 or more, a trainable layer ahead of it, or kernel="projected".'
            )

    def call(self, inputs: Any) -> tf.Tensor:
        return kernel_named(self.kernel, self.gamma)(self.layer, inputs)

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """As in Keras, but without a `loss`."""
        if loss is not None:
            raise ValueError(f"A TrainableKernel's loss is the alignment, so leave `loss` out. Received: {loss!r}")
        super().compile(optimizer, None, *args, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras would load a model with a `compile` of its own uncompiled, and drop the optimizer's state."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        if y is None or sample_weight is not None:
            raise ValueError("A TrainableKernel needs labels as `y`, and takes no `sample_weight` or `class_weight`.")
        penalties = sum(tf.cast(loss, y_pred.dtype) for loss in self.losses)
        return 1 - alignment(y_pred, y, centered=self.centered) + penalties

    def predict(self, x: Any, verbose: Any = 0) -> np.ndarray:
        """The whole Gram matrix, which Keras's batches would cut apart. It prints no progress."""
        return self.call(x).numpy()

    def get_config(self) -> dict[str, Any]:
        own = {"kernel": self.kernel, "gamma": self.gamma, "centered": self.centered}
        layer = keras.saving.serialize_keras_object(self.layer)
        return {"name": self.name, "trainable": self.trainable, "layer": layer, **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"layer": keras.saving.deserialize_keras_object(config["layer"])})
