"""A quantum kernel as a transformer, to stand before an estimator that takes a precomputed one."""

from __future__ import annotations

import threading
from typing import Any, Self

import cirq
import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tfqnn.checks import check_count
from tfqnn.engines.table import EngineChoice
from tfqnn.estimators.sharing import check_same_circuit, frozen, seed_from, shared
from tfqnn.estimators.training import Weights, check_schedule, redraw_kernel, shuffled_batches
from tfqnn.kernels import TrainableKernel
from tfqnn.kernels.matrices import kernel_named
from tfqnn.layers.saving.weight_files import mark_of
from tfqnn.models.networks import feature_map


class _FeatureMap:
    """One model and its traced simulations, which serve one caller at a time."""

    def __init__(self, **settings: Any) -> None:
        self.model, self.lock = feature_map(**settings, seed=0), threading.Lock()
        self.scaling, self.quantum = self.model.layers
        self.circuit_mark = mark_of(self.quantum.simulation.source.template)


class QuantumKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns rows of raw features into their kernel with each training row, for `SVC(kernel="precomputed")`.

    Args:
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the features.
        depth: How often the features are uploaded.
        ansatz: A name or a circuit to follow each upload. Its weights are random unless `epochs` trains them.
        qubits: By default one per feature, up to 8.
        bandwidth: Each feature is scaled to the angles from 0 to `bandwidth` times π. A smaller one gives a smoother
            kernel, and this is the parameter most worth searching.
        kernel: `"fidelity"` or `"projected"`.
        gamma: As in `kernels.projected`.
        epochs: Passes of Adam over the data, to align the kernel with the labels. It needs an `ansatz`.
        batch_size: The rows in one step of that.
        learning_rate: Adam's rate.
        engine: See `layers.QuantumLayer`.
        noise: See `layers.QuantumLayer`.
        shots: See `layers.QuantumLayer`.
        mitigation: See `layers.QuantumLayer`.
        dtype: `"float64"`, which scikit-learn computes in, or the faster `"float32"`.
        random_state: Governs the ansatz's weights, the shuffling and the shots.

    Attributes:
        X_fit_: The training rows.
        loss_curve_: Each epoch's mean of 1 minus the centred alignment.
        weights_: The feature map's weights, as arrays.

    Example:
        >>> QuantumKernel("ry", bandwidth=0.5).fit([[10.0], [30.0]]).transform([[10.0]]).round(4).tolist()
        [[1.0, 0.5]]
    """

    def __init__(
        self,
        encoding: str | cirq.AbstractCircuit = "iqp",
        depth: int = 1,
        *,
        ansatz: str | cirq.AbstractCircuit | None = None,
        qubits: int | None = None,
        bandwidth: float = 0.5,
        kernel: str = "fidelity",
        gamma: float | None = None,
        epochs: int = 0,
        batch_size: int = 32,
        learning_rate: float = 0.05,
        engine: EngineChoice = "auto",
        noise: Any = None,
        shots: int | None = None,
        mitigation: Any = None,
        dtype: str = "float64",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.encoding, self.depth, self.ansatz, self.qubits = encoding, depth, ansatz, qubits
        self.bandwidth, self.kernel, self.gamma = bandwidth, kernel, gamma
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.engine, self.noise, self.shots, self.mitigation = engine, noise, shots, mitigation
        self.dtype, self.random_state = dtype, random_state

    def _align(self, model: keras.Model, x: np.ndarray, y: Any, rng: np.random.Generator) -> list[float]:
        check_classification_targets(y)
        labels = np.unique(y, return_inverse=True)[1]
        trainable = TrainableKernel(model, self.kernel, self.gamma, centered=True)
        trainable.build((None, x.shape[1]))
        trainable.compile(keras.optimizers.Adam(float(self.learning_rate)))
        losses = []
        for _ in range(self.epochs):
            trainable.reset_metrics()
            for rows in shuffled_batches(len(x), self.batch_size, rng):
                running_mean = trainable.train_on_batch(x[rows], labels[rows])
            losses.append(float(running_mean))
        return losses

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keeps the rows of `X`, and adapts the scaling to them. With `epochs`, also trains on the labels `y`."""
        check_count("epochs", self.epochs, minimum=0)
        check_schedule(self.batch_size, self.learning_rate)
        kernel = kernel_named(self.kernel, self.gamma)
        if self.epochs and (self.ansatz is None or y is None):
            raise ValueError("`epochs` trains the weights of an `ansatz` on the labels `y`. Give both, or epochs=0.")
        if self.epochs:
            x, y = validate_data(self, X, y, dtype=np.float64, copy=True)
        else:
            x = validate_data(self, X, dtype=np.float64, copy=True)
        settings = frozen(self.get_params(deep=False)) | {"features": x.shape[1]}
        seed = seed_from(settings.pop("random_state"))
        for name in ("kernel", "gamma", "epochs", "batch_size", "learning_rate"):
            del settings[name]
        borrowed, rng = shared(_FeatureMap, settings), np.random.default_rng(seed)
        with borrowed.lock:
            borrowed.scaling.adapt(x)
            redraw_kernel(borrowed.quantum, rng)
            borrowed.quantum.seed_generator.restart(int(rng.integers(2**30)))
            self.loss_curve_ = self._align(borrowed.model, x, y, rng) if self.epochs else []
            self.weights_: Weights = borrowed.model.get_weights()
        self._settings, self._seed, self._circuit_mark, self._kernel = settings, seed, borrowed.circuit_mark, kernel
        self.X_fit_, self._n_features_out = x, len(x)
        return self

    def _gram(self, x: np.ndarray) -> np.ndarray:
        borrowed = shared(_FeatureMap, self._settings)
        check_same_circuit(self._circuit_mark, borrowed.circuit_mark)
        is_training_set = np.array_equal(x, self.X_fit_)
        with borrowed.lock:
            borrowed.model.set_weights(self.weights_)
            borrowed.quantum.seed_generator.restart(self._seed + (not is_training_set))
            return self._kernel(borrowed.model, x, None if is_training_set else self.X_fit_).numpy()

    def transform(self, X: Any) -> np.ndarray:
        """The kernel of each row of `X` with each training row, of shape (samples, training samples)."""
        check_is_fitted(self, "X_fit_")
        return self._gram(validate_data(self, X, dtype=np.float64, reset=False))
