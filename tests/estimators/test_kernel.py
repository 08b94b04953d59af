import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from tfqnn.estimators import QuantumKernel

X, Y = load_iris(return_X_y=True)


def test_scikit_learns_checks_pass():
    check_estimator(QuantumKernel(qubits=2))


def test_the_defaults_classify_raw_data_in_a_pipeline():
    pipeline = make_pipeline(QuantumKernel(), SVC(kernel="precomputed"))
    assert cross_val_score(pipeline, X, Y, cv=3, error_score="raise").mean() > 0.93


def test_ry_gives_the_product_of_cosines_of_the_scaled_features():
    angles = 0.5 * np.pi * (X - X.min(0)) / np.ptp(X, axis=0)
    found = QuantumKernel("ry", bandwidth=0.5).fit(X).transform(X[:5])
    np.testing.assert_allclose(found, np.cos((angles[:5, None] - angles) / 2).prod(2) ** 2, atol=1e-12)


def test_epochs_align_the_kernel_and_a_pickle_keeps_it():
    kernel = QuantumKernel("ry", 2, ansatz="qaoa", bandwidth=1, epochs=5, batch_size=50, shots=1000, random_state=0)
    gram = kernel.fit_transform(X[:, 2:], Y.astype(str))
    assert kernel.loss_curve_[-1] < kernel.loss_curve_[0] - 0.01
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel)).transform(X[:, 2:]), gram.T)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 1}, "an `ansatz`"),
        ({"bandwidth": 0}, "`bandwidth` must be"),
        ({"kernel": "rbf"}, "`kernel` must be"),
        ({"encoding": "ry", "qubits": 2}, "only add them together"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        QuantumKernel(**settings).fit(X, Y)
