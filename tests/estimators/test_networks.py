import pickle

import cirq
import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from tests.randomness import global_random_state
from tfqnn.circuits import register_ansatz
from tfqnn.estimators import QuantumClassifier, QuantumRegressor

# Far from any angle range, so that a model which does not scale them cannot learn.
X = pd.DataFrame(np.random.default_rng(0).uniform([1000, -5], [3000, 5], (64, 2)), columns=["mass", "tilt"])
LABELS = np.where(X["mass"] > 2000, "heavy", "light")


@pytest.mark.parametrize("kind", [QuantumClassifier, QuantumRegressor])
def test_scikit_learns_checks_pass(kind):
    check_estimator(kind("real_amplitudes", epochs=6, batch_size=64, learning_rate=0.2))


def test_a_grid_search_finds_the_setting_that_learns():
    grid = {"learning_rate": [1e-9, 0.1]}
    search = GridSearchCV(QuantumClassifier(epochs=15, random_state=0), grid, cv=2, error_score="raise").fit(X, LABELS)
    assert search.best_params_ == {"learning_rate": 0.1}
    assert search.best_score_ > 0.85
    best = search.best_estimator_
    assert (list(best.classes_), list(best.feature_names_in_), len(best.loss_curve_)) == (["heavy", "light"], [*X], 15)


def test_random_state_governs_weights_and_shots_and_leaves_global_seeds_alone():
    before = global_random_state()
    first, other, again = (QuantumClassifier(epochs=1, shots=20, random_state=s).fit(X, LABELS) for s in (0, 1, 0))
    expected = first.predict_proba(X)
    assert not np.allclose(other.predict_proba(X), expected)
    for same in (again, pickle.loads(pickle.dumps(first)), first.set_params(depth=2)):
        np.testing.assert_array_equal(same.predict_proba(X), expected)
    assert global_random_state() == before


def test_the_keras_model_predicts_raw_targets_with_a_circuit_of_ones_own():
    ansatz = cirq.Circuit(cirq.ry(sympy.Symbol(f"t{q.x}")).on(q) for q in cirq.LineQubit.range(2))
    targets = X.to_numpy() * [100, 1e-3]
    regressor = QuantumRegressor(ansatz, learning_rate=0.1, random_state=0).fit(X, targets)
    ansatz.append(cirq.X(cirq.LineQubit(0)))
    assert regressor.score(X, targets) > 0.95
    np.testing.assert_allclose(regressor.to_keras()(X.to_numpy()), regressor.predict(X), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    "setting", [{"epochs": 0}, {"batch_size": 0.5}, {"learning_rate": -1}, {"reupload": "no"}, {"observable": "x"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"`{next(iter(setting))}` must be"):
        QuantumClassifier(**setting).fit(X, LABELS)


def test_a_name_that_is_registered_again_is_never_mixed_up():
    qubit, turn = cirq.LineQubit(0), sympy.Symbol("t")
    register_ansatz("mine", cirq.Circuit(cirq.rx(turn).on(qubit)))
    fitted = QuantumClassifier("mine", epochs=1).fit(X[["mass"]], LABELS)
    register_ansatz("mine", cirq.Circuit(cirq.ry(turn).on(qubit)))
    with pytest.raises(ValueError, match="fitted with another circuit"):
        fitted.predict(X[["mass"]])
