"""The variational classifier and regressor."""

from __future__ import annotations

from typing import Any, Self

import cirq
import keras
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tfqnn.checks import check_count, invalid
from tfqnn.engines.table import EngineChoice
from tfqnn.estimators.sharing import check_same_circuit, frozen, seed_from, shared
from tfqnn.estimators.training import Trainer, check_schedule
from tfqnn.models.networks import tabular_network


class _QuantumNetwork(BaseEstimator):
    def __init__(
        self,
        ansatz: str | cirq.AbstractCircuit = "rot_cnot",
        depth: int = 1,
        *,
        encoding: str | cirq.AbstractCircuit = "ry",
        observable: str = "z",
        reupload: bool = False,
        qubits: int | None = None,
        epochs: int = 50,
        batch_size: int = 32,
        learning_rate: float = 0.05,
        engine: EngineChoice = "auto",
        noise: Any = None,
        shots: int | None = None,
        trajectories: int | None = None,
        gradient: Any = "auto",
        mitigation: Any = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.ansatz, self.depth, self.encoding, self.observable = ansatz, depth, encoding, observable
        self.reupload, self.qubits = reupload, qubits
        self.epochs, self.batch_size, self.learning_rate = epochs, batch_size, learning_rate
        self.engine, self.noise, self.shots, self.trajectories = engine, noise, shots, trajectories
        self.gradient, self.mitigation, self.random_state = gradient, mitigation, random_state

    def _train(self, x: np.ndarray, y: np.ndarray, outputs: int, classifies: bool) -> None:
        check_count("epochs", self.epochs)
        check_schedule(self.batch_size, self.learning_rate)
        if self.reupload not in (True, False):
            raise invalid("reupload", "True or False", self.reupload)
        settings = frozen(self.get_params(deep=False))
        schedule = {name: settings.pop(name) for name in ("epochs", "batch_size", "learning_rate")}
        seed = seed_from(settings.pop("random_state"))
        settings |= {"features": x.shape[1], "outputs": outputs, "classifies": classifies}
        trainer = shared(Trainer, settings)
        self.weights_, self.loss_curve_ = trainer.fit(x, y, seed=seed, **schedule)
        self._settings, self._seed, self._circuit_mark = settings, seed, trainer.circuit_mark

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _fitted_trainer(self) -> Trainer:
        check_is_fitted(self)
        trainer = shared(Trainer, self._settings)
        check_same_circuit(self._circuit_mark, trainer.circuit_mark)
        return trainer

    def _outputs(self, X: Any) -> np.ndarray:
        trainer = self._fitted_trainer()
        x = validate_data(self, X, dtype=keras.config.floatx(), reset=False)
        return trainer.predict(self.weights_, x, self._seed)

    def to_keras(self) -> keras.Sequential:
        """The fitted model as a Keras model of its own, which takes raw data: to save, export or inspect."""
        self._fitted_trainer()
        model = tabular_network(**self._settings, seed=self._seed)
        model.set_weights(self.weights_)
        return model


class QuantumClassifier(ClassifierMixin, _QuantumNetwork):
    """Scales each feature to an angle, runs a trainable circuit, and classifies with a softmax layer.

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit.
        depth: How often the ansatz is repeated.
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the features.
        observable: `"z"` on each qubit, `"zz"` on each pair of neighbours, or the `"parity"` of all.
        reupload: Uploads the features before each repeat, as `QENN` does.
        qubits: By default one per feature, up to 8.
        epochs: The number of passes over the data.
        batch_size: The rows in one step of Adam.
        learning_rate: Adam's rate.
        engine: See `layers.QuantumLayer`.
        noise: See `layers.QuantumLayer`.
        shots: See `layers.QuantumLayer`.
        trajectories: See `layers.QuantumLayer`.
        gradient: See `layers.QuantumLayer`.
        mitigation: See `layers.QuantumLayer`.
        random_state: Governs the initial weights, the shuffling and the shots.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        loss_curve_: Each epoch's mean cross-entropy.
        weights_: The model's weights, as arrays.

    Example:
        >>> classifier = QuantumClassifier(random_state=0).fit([[10.0], [90.0]], ["low", "high"])
        >>> classifier.predict([[15.0], [80.0]]).tolist()
        ['low', 'high']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Trains from fresh weights on `X`, of shape (samples, features), and labels `y` of any kind."""
        x, y = validate_data(self, X, y, dtype=keras.config.floatx())
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"`y` must hold at least two classes. Received one class: {classes.tolist()}")
        self._train(x, labels, len(classes), classifies=True)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability for the rows of `X`, of shape (samples, classes)."""
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row of `X`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class QuantumRegressor(MultiOutputMixin, RegressorMixin, _QuantumNetwork):
    """Scales each feature to an angle, runs a trainable circuit, and predicts with a linear layer.

    It takes the arguments of `QuantumClassifier`, and one target or several, in any units.

    Attributes:
        loss_curve_: Each epoch's mean squared error, on targets scaled to a variance of 1.
        target_scaler_: The `StandardScaler` that scales them.
        weights_: The model's weights, as arrays.

    Example:
        >>> x = np.linspace(0, np.pi, 40)[:, None]
        >>> y = 500 + 100 * np.cos(x[:, 0])
        >>> QuantumRegressor(random_state=0).fit(x, y).score(x, y) > 0.99
        True
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Trains from fresh weights on `X`, of shape (samples, features), and `y`, of (samples,) or (samples, n)."""
        x, y = validate_data(self, X, y, dtype=keras.config.floatx(), multi_output=True, y_numeric=True)
        scaler = StandardScaler().set_output(transform="default")
        targets = scaler.fit_transform(y.reshape(len(y), -1).astype(float))
        self._train(x, targets, targets.shape[1], classifies=False)
        self.target_scaler_, self._target_shape = scaler, y.shape[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predictions for the rows of `X`, in the units and the shape of `y`."""
        scaled = self._outputs(X)
        return self.target_scaler_.inverse_transform(scaled).reshape(-1, *self._target_shape)

    def to_keras(self) -> keras.Sequential:
        """The fitted model as a Keras model of its own, from raw data to the units of `y`."""
        model = super().to_keras()
        unscaling = model.layers[-1]
        unscaling.adapt_mean.assign(self.target_scaler_.mean_)
        unscaling.adapt_variance.assign(self.target_scaler_.scale_**2)
        unscaling.finalize_state()
        return model
