"""Model builders for Keras's scikit-learn wrappers, which call them with each fold's training data."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np

from tfqnn.models.networks import adapt_network, compile_network, tabular_network


def _build(x: Any, y: Any, class_loss: str | None, learning_rate: float, settings: dict[str, Any]) -> keras.Model:
    if np.ndim(x) != 2:
        raise ValueError(f"`X` must have the shape (samples, features). Received shape {np.shape(x)}")
    outputs = np.shape(y)[1] if np.ndim(y) == 2 else 1
    if class_loss and outputs < 2:
        raise ValueError(
            "`y` must be one-hot, as keras.wrappers.SKLearnClassifier makes it. For SKLearnRegressor, use "
            f"build_regressor. Received shape {np.shape(y)}"
        )
    model = tabular_network(np.shape(x)[1], outputs, class_loss is not None, **settings)
    adapt_network(model, x, y)
    compile_network(model, learning_rate, class_loss)
    return model


def build_classifier(X: Any, y: Any, *, learning_rate: float = 0.05, **settings: Any) -> keras.Model:
    """The `model` for `keras.wrappers.SKLearnClassifier`: compiled, untrained, and with its scaling adapted to `X`.

    Prefer `estimators.QuantumClassifier`, which is the same model. Keras's wrapper has no `predict_proba`, and
    scikit-learn's `clone` loses its `fit_kwargs`, so that it trains for one epoch unless `fit` is given `epochs`.

    Args:
        X: Raw features, of shape (samples, features).
        y: One-hot labels, which the wrapper makes from labels of any kind.
        learning_rate: Adam's rate.
        **settings: One value for any of `TabularHyperModel`'s `ansatz` (by default `"rot_cnot"`), `depth` (1),
            `encoding` (`"ry"`), `observable` (`"z"`), `reupload` (False) and `qubits`; and the arguments of
            `layers.QuantumLayer`. The wrapper passes its `model_kwargs` here.

    Example:
        >>> classifier = keras.wrappers.SKLearnClassifier(build_classifier, model_kwargs={"ansatz": "qaoa"})
        >>> classifier.fit([[0.0], [9.0]], ["low", "high"], verbose=0).model_.output_shape
        (None, 2)
    """
    return _build(X, y, "categorical_crossentropy", learning_rate, settings)


def build_regressor(X: Any, y: Any, *, learning_rate: float = 0.05, **settings: Any) -> keras.Model:
    """The `model` for `keras.wrappers.SKLearnRegressor`, which predicts in the units of `y`.

    Prefer `estimators.QuantumRegressor`, for the reasons given in `build_classifier`.

    Args:
        X: Raw features, of shape (samples, features).
        y: Raw targets, one or several per sample.
        learning_rate: Adam's rate.
        **settings: As in `build_classifier`.

    Example:
        >>> build_regressor(np.eye(2), np.array([100.0, 300.0]), depth=2).output_shape
        (None, 1)
    """
    return _build(X, y, None, learning_rate, settings)
