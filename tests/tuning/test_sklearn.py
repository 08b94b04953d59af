import keras
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

from tfqnn.tuning import build_classifier, build_regressor

# Far from any angle range, so that a model which does not scale them cannot learn.
X = np.random.default_rng(0).uniform([1000, -5], [3000, 5], (64, 2))


def test_classifier_is_cross_validated_in_a_pipeline():
    labels = np.where(X[:, 0] > 2000, "high", "low")
    pipeline = Pipeline([("pca", PCA(1)), ("qnn", keras.wrappers.SKLearnClassifier(build_classifier))])
    params = {"qnn__epochs": 6, "qnn__batch_size": 4, "qnn__verbose": 0}
    assert cross_val_score(pipeline, X, labels, cv=2, params=params, error_score="raise").min() > 0.85


def test_grid_search_picks_the_regressor_that_learns_raw_targets():
    targets = 5e4 + 10 * X[:, 0]
    learns = {"qubits": 1, "learning_rate": 0.1}
    grid = {"model_kwargs": [learns | {"learning_rate": 1e-9}, learns]}
    folds = [(np.arange(48), np.arange(48, 64))]
    search = GridSearchCV(keras.wrappers.SKLearnRegressor(build_regressor), grid, cv=folds, error_score="raise")
    search.fit(X[:, :1], targets, epochs=6, batch_size=4, verbose=0)
    assert search.best_params_ == {"model_kwargs": learns}
    assert search.best_score_ > 0.9


def test_builders_follow_the_targets_and_pass_settings_on():
    model = build_regressor(X, X * [1, 100], ansatz="qaoa", depth=3, shots=7)
    assert model.output_shape == (None, 2)
    assert (model.layers[1].kernel.shape, model.layers[1].options.shots) == ((9,), 7)
    assert build_classifier(X, np.eye(3)[np.arange(64) % 3]).output_shape == (None, 3)


@pytest.mark.parametrize(
    ("x", "y", "settings", "message"),
    [
        (X, X[:, :1], {}, "`y` must be one-hot.*build_regressor"),
        (X[0], np.eye(2), {}, "`X` must have the shape"),
        (X[:2], np.eye(2), {"observable": "x"}, "`observable` must be one of"),
        (X[:2], np.eye(2), {"qubits": 0}, "`qubits` must be"),
    ],
)
def test_bad_input_is_named(x, y, settings, message):
    with pytest.raises(ValueError, match=message):
        build_classifier(x, y, **settings)


@pytest.mark.parametrize("build", [build_classifier, build_regressor])
def test_a_seed_fixes_every_weight(build):
    first, second = (build(X[:2], np.eye(2), seed=3).get_weights() for _ in range(2))
    for mine, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(mine, other)
