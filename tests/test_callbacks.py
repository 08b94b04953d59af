import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfqnn
from tfqnn.callbacks import GeneralizationGap, GradientNorm
from tfqnn.layers import PQC

X, Y = np.random.default_rng(0).normal(size=(2, 7, 1)).astype("float32")
TRAIN, TEST = (X[:5], Y[:5]), (X[5:], Y[5:])


def hybrid(**options):
    dense = keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")
    model = keras.Sequential([keras.Input((1,)), keras.Sequential([PQC("qaoa", seed=0, **options)]), dense])
    model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"])
    return model


def linear():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones", use_bias=False)])
    model.compile("sgd", "mse")
    return model


def fit(model, *callbacks, epochs=2, **options):
    return model.fit(*TRAIN, 3, epochs, callbacks=list(callbacks), shuffle=False, verbose=0, **options).history


@pytest.mark.parametrize("gradient", ["auto", tfqnn.NaturalGradient(damping=0.05)], ids=["ordinary", "natural"])
def test_callbacks_match_the_closed_form(gradient):
    model = hybrid(gradient=gradient)
    history = fit(model, GradientNorm(TRAIN, batch_size=3), GeneralizationGap(TRAIN, TEST, metric="mae", batch_size=3))
    # The model is a cos(x) cos(w) + b, and the metric is cos²(x) / 4.
    w, a, b = (weight.item() for weight in model.get_weights())
    errors = a * np.cos(X) * np.cos(w) + b - Y
    x, slope = X[:5], 2 * errors[:5]
    quantum = np.mean(slope * -a * np.cos(x) * np.sin(w) / (1 if gradient == "auto" else np.cos(x) ** 2 / 4 + 0.05))
    total = np.linalg.norm([quantum, np.mean(slope * np.cos(x) * np.cos(w)) + 0.02 * a, np.mean(slope)])
    train, test = np.abs(errors[:5]).mean(), np.abs(errors[5:]).mean()
    keys = ["gradient_norm", "quantum_gradient_norm", "train_mae", "test_mae", "mae_gap"]
    np.testing.assert_allclose(
        [history[key][1] for key in keys], [total, abs(quantum), train, test, test - train], atol=1e-5
    )


def test_callbacks_leave_training_as_it_was_even_with_shots():
    plain, watched = hybrid(shots=10), hybrid(shots=10)
    alone = fit(plain, validation_data=TEST)
    history = fit(watched, GradientNorm(TEST), GeneralizationGap(TEST, TRAIN), validation_data=TEST)
    assert {key: history[key] for key in alone} == alone
    assert watched.get_metrics_result() == plain.get_metrics_result()
    np.testing.assert_equal(watched.get_weights(), plain.get_weights())


def test_nothing_is_traced_after_the_first_epoch():
    calls, counts = [], []
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, lambda x: calls.append(1) or x)])
    model.compile("sgd", "mse")
    counter = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: counts.append(len(calls)))
    fit(model, GradientNorm(TRAIN, batch_size=2), GeneralizationGap(TRAIN, TEST, batch_size=2), counter, epochs=3)
    assert counts[0] == counts[-1] > 0


def test_gradient_norm_takes_weighted_datasets_and_follows_a_new_model():
    weights = np.arange(7, dtype="float32")
    callback = GradientNorm(tf.data.Dataset.from_tensor_slices((X, Y, weights)).batch(4))
    for epochs in (1, 2):
        model = linear()
        history = fit(model, callback, epochs=epochs)
        slope = np.mean(2 * weights[:, None] * (model.get_weights()[0] * X - Y) * X)
        assert history["gradient_norm"][-1] == pytest.approx(abs(slope), rel=1e-5)
        assert history["quantum_gradient_norm"][-1] == 0


def test_callbacks_read_a_table_of_mixed_dtypes_as_fit_does():
    table = pd.DataFrame({"size": X[:, 0].astype(float), "count": range(7), "flag": X[:, 0] > 0})
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, use_bias=False)])
    model.compile("sgd", "mse")
    data = (table, pd.Series(Y[:, 0]))
    history = model.fit(*data, callbacks=[GradientNorm(data), GeneralizationGap(data, data)], verbose=0).history
    x = table.to_numpy(float)
    errors = x @ model.get_weights()[0] - Y
    assert history["train_loss"] == pytest.approx([np.mean(errors**2)], rel=1e-5)
    assert history["gradient_norm"] == pytest.approx([np.linalg.norm(2 * x.T @ errors / 7)], rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GradientNorm(X), r"`data` must be \(x, y\)"),
        (lambda: GradientNorm((X, Y[:2])), "`data` must hold arrays with equally many rows"),
        (lambda: GradientNorm(TRAIN, batch_size=0), "`batch_size` must be"),
        (lambda: GradientNorm(tf.data.Dataset.from_tensors(TRAIN).repeat()), "`data` repeats forever"),
        (lambda: GeneralizationGap(TRAIN, (X[:0], Y[:0])), "`validation_data` must hold"),
        (lambda: GeneralizationGap(TRAIN, TEST, metric=keras.metrics.Accuracy()), "`metric` must be a name"),
        (lambda: fit(linear(), GeneralizationGap(TRAIN, TEST, metric="mae")), r"`metric` must be one of \['loss'\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
