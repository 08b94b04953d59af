import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.preprocessing import MinMaxScaler

import tfqnn
from tfqnn.layers import AngleScaling

X = (np.random.default_rng(0).normal(size=(12, 3)) * [1, 1e5, 0.01] + [0, 2e5, 0.1]).astype("float32")
ANGLES = MinMaxScaler((0, np.pi)).fit_transform(X.astype(float))


def adapted(data=X, **arguments):
    layer = AngleScaling(**arguments)
    layer.adapt(data)
    return layer


def model_of(*layers):
    return keras.Sequential([keras.Input((3,)), *layers])


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        tf.constant,
        pd.DataFrame,
        lambda x: x.reshape(4, 3, 3),
        lambda x: tf.data.Dataset.from_tensor_slices(x).batch(5),
        lambda x: tf.data.Dataset.from_tensor_slices((x, np.arange(12))).batch(5),
    ],
)
def test_any_container_gives_scikit_learns_scaling(convert):
    layer = adapted(convert(X))
    np.testing.assert_allclose(layer(X), ANGLES, atol=1e-5)
    assert not layer.trainable_weights


def test_values_outside_the_range_extrapolate_unless_clipped():
    x = np.array([[-10.0], [30.0]])
    np.testing.assert_allclose(adapted([[0], [10]], low=-1, high=1)(x), [[-3], [5]], atol=1e-6)
    np.testing.assert_allclose(AngleScaling(-1, 1, clip=True, data_range=(0, 10))(x), [[-1], [1]])


def test_a_constant_feature_maps_to_the_middle_with_no_gradient():
    layer, x = adapted([[7, 0], [7, 4]], high=2), tf.constant([[9.0, 1.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        angles = layer(x)
    assert angles.numpy().tolist() == [[1, 0.5]]
    assert tape.gradient(angles, x).numpy().tolist() == [[0, 0.5]]


@pytest.mark.parametrize("clip", [False, True])
def test_missing_values_are_skipped_by_adapt_and_stay_missing(clip):
    table = pd.DataFrame({"a": pd.array([0, None, 4], dtype="Int64"), "b": [np.nan, 1, 3]})
    angles = adapted(table, high=1, clip=clip)(np.array([[1, np.nan], [4, 2]]))
    np.testing.assert_allclose(angles, [[0.25, np.nan], [1, 0.5]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, np.nan], [2, np.nan]], r"features \[1\] have no finite range"),
        ([[np.inf, 1], [2, 3]], r"features \[0\] have no finite range"),
        ([[1e300], [0]], "no finite range in float32"),
        (np.zeros((0, 3)), "is empty"),
        ([1, 2, 3], r"Reshape a single feature"),
        (pd.DataFrame({"name": ["a", "b"]}), "numbers only"),
    ],
)
def test_unusable_data_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        adapted(data)


def test_other_mistakes_are_refused():
    rows = tf.data.Dataset.from_tensor_slices(X)
    with pytest.raises(ValueError, match=r"batch a tf\.data"):
        adapted(rows)
    with pytest.raises(ValueError, match="repeats forever"):
        adapted(rows.batch(2).repeat())
    with pytest.raises(ValueError, match="has 2 features, but the layer's input has 3"):
        adapted().adapt(X[:, :2])
    with pytest.raises(ValueError, match="low < high"):
        AngleScaling(1, 1)
    with pytest.raises(ValueError, match=r"must be \(minimum, maximum\)"):
        AngleScaling(data_range=(1, 0))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_use_before_adapt_fails_until_it_is_adapted(jit_compile):
    layer = AngleScaling()
    model = model_of(layer, keras.layers.Dense(1))
    model.compile("sgd", "mse", jit_compile=jit_compile)
    for use in (lambda: model(X), lambda: model.fit(X, np.ones(12), verbose=0)):
        with pytest.raises(ValueError, match="is not adapted"):
            use()
    layer.adapt(X)
    assert np.isfinite(model.fit(X, np.ones(12), verbose=0).history["loss"][0])


def test_adapting_again_reaches_a_traced_model():
    model = model_of(adapted(2 * X))
    model.predict_on_batch(X)
    model.layers[0].adapt(X)
    np.testing.assert_allclose(model.predict_on_batch(X), ANGLES, atol=1e-5)


def test_mixed_precision_takes_features_that_overflow_float16():
    model = model_of(adapted(dtype="mixed_float16"))
    assert model.outputs[0].dtype == "float32"
    np.testing.assert_allclose(model(X), ANGLES, atol=1e-5)


def test_float64_resolves_what_float32_cannot():
    x = 1e9 + np.array([[0.0], [1.0], [3.0]])
    np.testing.assert_allclose(adapted(x, dtype="float64")(x), [[0], [np.pi / 3], [np.pi]], atol=1e-14)


def test_the_range_survives_every_kind_of_copy(tmp_path):
    model = model_of(adapted())
    model.save(tmp_path / "m.keras")
    model.save_weights(tmp_path / "m.weights.h5")
    model.export(str(tmp_path / "export"), verbose=False)
    refilled = model_of(AngleScaling())
    refilled.load_weights(tmp_path / "m.weights.h5")
    served = tf.saved_model.load(str(tmp_path / "export"))
    for copy in (
        keras.saving.load_model(tmp_path / "m.keras"),
        keras.models.clone_model(model),
        refilled,
        served.serve,
    ):
        np.testing.assert_allclose(copy(X), ANGLES, atol=1e-5)


def test_reconfigure_copies_the_range():
    model = tfqnn.models.qnnn(3, layers=1, scaling=adapted())
    copy = tfqnn.reconfigure(model, shots=10)
    model.layers[0].adapt(2 * X)
    np.testing.assert_allclose(copy.layers[0](X), ANGLES, atol=1e-5)


def test_scikit_learns_wrapper_keeps_the_range():
    def build(X, y):
        model = keras.models.clone_model(template)
        model.compile("sgd", "categorical_crossentropy")
        return model

    template = tfqnn.models.mlp(3, 2, scaling=adapted())
    classifier = keras.wrappers.SKLearnClassifier(build).fit(X, np.arange(12) % 2, verbose=0)
    np.testing.assert_allclose(classifier.model_.layers[0](X), ANGLES, atol=1e-5)
