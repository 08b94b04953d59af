"""Keras callbacks that measure a model at the end of each epoch, and add what they find to the logs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.checks import check_count, shortened
from tfqnn.layers import QuantumLayer
from tfqnn.layers.keras_internals import all_layers

__all__ = ["GeneralizationGap", "GradientNorm"]


def _array(data: Any) -> np.ndarray:
    """As `fit` reads it: a DataFrame with a column of floats is all floats, and a Series is one column."""
    if hasattr(data, "to_frame"):
        data = data.to_frame()
    if hasattr(data, "columns") and any(dtype.kind == "f" for dtype in data.dtypes):
        data = data.astype(keras.config.floatx())
    return np.asarray(data)


def _arrays(data: Any) -> Any:
    """An array, or for a model with several inputs or outputs, a tuple or dictionary of them."""
    if isinstance(data, Mapping):
        return {name: _arrays(value) for name, value in data.items()}
    if isinstance(data, list | tuple) and data and all(getattr(part, "ndim", 0) for part in data):
        return tuple(map(_array, data))
    return _array(data)


def _batches(argument: str, data: Any, batch_size: int) -> tf.data.Dataset:
    """Made once, as Keras would otherwise trace a new input pipeline in every epoch."""
    check_count("batch_size", batch_size)
    if isinstance(data, tf.data.Dataset):
        if data.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError(f"`{argument}` repeats forever. Give a finite dataset, as from `.take(steps)`.")
        return data
    if not isinstance(data, list | tuple) or len(data) not in (2, 3):
        raise TypeError(
            f"`{argument}` must be (x, y), (x, y, sample_weight) or a batched tf.data.Dataset. "
            f"Received: {type(data).__name__}"
        )
    arrays = tuple(map(_arrays, data))
    shapes = [array.shape for array in keras.tree.flatten(arrays)]
    if len({shape[:1] for shape in shapes}) > 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(
            f"`{argument}` must hold arrays with equally many rows, at least one. Received: {shortened(shapes)}"
        )
    return tf.data.Dataset.from_tensor_slices(arrays).batch(batch_size)


@contextmanager
def _undisturbed(model: keras.Model) -> Iterator[None]:
    """Puts back the metrics and the random states, which a layer with shots advances even outside training."""
    weights = set(map(id, model.weights))
    states = [variable for variable in (*model.variables, *model.metrics_variables) if id(variable) not in weights]
    values = [variable.numpy() for variable in states]
    try:
        yield
    finally:
        for variable, value in zip(states, values, strict=True):
            variable.assign(value)


class GradientNorm(keras.callbacks.Callback):
    """Records the L2 norm of the gradient of the mean loss over `data`, at the weights that end each epoch.

    Logs `gradient_norm` for all trainable weights, and `quantum_gradient_norm` for the quantum layers' kernels. The
    loss includes regularizers, and the model runs with `training=False`. Each layer is differentiated as in training:
    a kernel with a `NaturalGradient` contributes its preconditioned gradient, and one with shots an estimate.

    Args:
        data: `(x, y)`, `(x, y, sample_weight)`, or a batched `tf.data.Dataset` of either.
        batch_size: How many rows of arrays to take at a time. The batches' gradients are averaged before the norm.

    Example:
        >>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> model.compile(keras.optimizers.SGD(0.0), "mse")
        >>> x, y = np.zeros((4, 1)), np.ones((4, 1))
        >>> model.fit(x, y, callbacks=[GradientNorm((x, y))], verbose=0).history["gradient_norm"]
        [2.0]
    """

    def __init__(self, data: Any, *, batch_size: int = 32) -> None:
        super().__init__()
        self._data = _batches("data", data, batch_size)
        self._step: Callable[[Any], tuple[tf.Tensor, list[tf.Tensor]]] | None = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        # The model, its loss or its trainable weights may have changed since the last `fit`.
        self._step = None

    def _rows_and_gradients(self, batch: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            loss = self.model.compute_loss(x, y, self.model(x, training=False), sample_weight, training=False)
            # Within a strategy's scope, Keras has divided the loss by the number of replicas.
            loss *= tf.distribute.get_strategy().num_replicas_in_sync
        weights = [weight.value for weight in self.model.trainable_weights]
        gradients = tape.gradient(loss, weights, unconnected_gradients="zero") if weights else []
        return tf.shape(keras.tree.flatten(x)[0])[0], [tf.convert_to_tensor(gradient) for gradient in gradients]

    def _mean_gradients(self) -> list[np.ndarray]:
        if self._step is None:
            self._step = self._rows_and_gradients
            if not self.model.run_eagerly:
                self._step = tf.function(self._step, input_signature=[self._data.element_spec])
        sums, seen = [np.zeros(weight.shape) for weight in self.model.trainable_weights], 0
        for rows, gradients in map(self._step, self._data):
            seen += int(rows)
            for total, gradient in zip(sums, gradients, strict=True):
                total += int(rows) * gradient.numpy()
        return [total / seen for total in sums]

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        with _undisturbed(self.model):
            squares = np.array([np.sum(gradient**2) for gradient in self._mean_gradients()])
        layers = [layer for layer in all_layers(self.model) if isinstance(layer, QuantumLayer) and layer.built]
        quantum = {id(weight) for layer in layers for weight in (layer.kernel, *layer.weight_groups.values())}
        is_quantum = [id(weight) in quantum for weight in self.model.trainable_weights]
        if logs is not None:
            logs["gradient_norm"] = float(np.sqrt(squares.sum()))
            logs["quantum_gradient_norm"] = float(np.sqrt(squares @ is_quantum))


class GeneralizationGap(keras.callbacks.Callback):
    """Scores the training data and held-out data with the same weights: those that end each epoch.

    Keras's own training figures are averages over an epoch in which the weights moved, so they cannot be compared
    with `val_loss`. This logs `train_<metric>`, `test_<metric>`, and `<metric>_gap`, which is test minus train.

    Args:
        train_data: `(x, y)`, `(x, y, sample_weight)`, or a batched `tf.data.Dataset` of either.
        validation_data: The held-out data, likewise.
        metric: `"loss"`, or the name of a metric that the model is compiled with.
        batch_size: How many rows of arrays to take at a time.

    Example:
        >>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> model.compile("sgd", "mse")
        >>> x, y = np.zeros((4, 1)), np.zeros((4, 1))
        >>> model.fit(x, y, callbacks=[GeneralizationGap((x, y), (x, y + 2))], verbose=0).history["loss_gap"]
        [4.0]
    """

    def __init__(self, train_data: Any, validation_data: Any, *, metric: str = "loss", batch_size: int = 32) -> None:
        super().__init__()
        if not isinstance(metric, str):
            raise TypeError(f'`metric` must be a name, such as "loss" or "accuracy". Received: metric={metric!r}')
        self.metric = metric
        self._train = _batches("train_data", train_data, batch_size)
        self._test = _batches("validation_data", validation_data, batch_size)

    def _score(self, data: tf.data.Dataset) -> float:
        scores = self.model.evaluate(data, verbose=0, return_dict=True)
        if self.metric not in scores:
            raise ValueError(
                f"`metric` must be one of {list(scores)}, or be added to `compile(metrics=...)`. "
                f"Received: metric={self.metric!r}"
            )
        return float(scores[self.metric])

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        with _undisturbed(self.model):
            train, test = self._score(self._train), self._score(self._test)
        if logs is not None:
            logs.update(
                {f"train_{self.metric}": train, f"test_{self.metric}": test, f"{self.metric}_gap": test - train}
            )
