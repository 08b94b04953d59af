"""A copy trains as its original does. These tests also fail if Keras changes a name in `keras_internals.py`."""

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.layers.cases import data, train
from tfqnn.layers import PQC, QENN, QFEConv2D, keras_internals

X = data((2,))


class _Tied(keras.layers.Layer):
    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel

    def call(self, inputs):
        return inputs @ tf.transpose(self.kernel)


class _Halving(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1 * 0.5 ** tf.cast(step, tf.float32)


class _Largest(keras.metrics.Mean):
    def __init__(self, factor):
        super().__init__(name="largest")
        self.factor = factor

    def update_state(self, truth, guess, sample_weight=None):
        super().update_state(self.factor * tf.reduce_max(guess))


class _Doubled(keras.Sequential):
    def compute_loss(self, *args, **kwargs):
        return 2 * super().compute_loss(*args, **kwargs)


def awkward():
    dense, quantum = keras.layers.Dense(2, activation=lambda t: t / 2), PQC("qaoa")
    dense.build((None, 2))
    normalized = keras.layers.SpectralNormalization(keras.layers.Dense(2, activation=tf.math.sin))
    others = [keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)]
    model = _Doubled([keras.Input((2,)), dense, quantum, _Tied(dense.kernel), normalized, *others])
    optimizer = keras.optimizers.AdamW(_Halving(), weight_decay=0.5)
    optimizer.exclude_from_weight_decay([quantum.kernel], ["gamma"])
    model.compile(optimizer, lambda truth, guess: (truth - guess) ** 4, metrics=[_Largest(3), "mae"], run_eagerly=True)
    return model


def fit(model):
    return model.fit(X, X[::-1], batch_size=3, epochs=2, shuffle=False, verbose=0).history


def test_a_copy_takes_the_same_steps_and_leaves_the_original_alone():
    model = awkward()
    model.evaluate(X, X, verbose=0)
    before, copy = model.get_weights(), tfqnn.reconfigure(model)
    assert [weight.path for weight in copy.weights] == [weight.path for weight in model.weights]
    history = fit(copy)
    np.testing.assert_equal(model.get_weights(), before)
    assert history == fit(model)
    np.testing.assert_equal(copy.get_weights(), model.get_weights())
    assert int(tfqnn.reconfigure(model).optimizer.iterations) == 0


@keras.saving.register_keras_serializable("tests")
class _Shifted(keras.layers.Layer):
    def __init__(self, shift=0.0, **kwargs):
        super().__init__(**kwargs)
        self.shift, self.late = shift, None
        self.early = self.add_weight((), "ones")
        self.late = self.add_weight((), "zeros")
        self.add_weight((2,), "ones")

    def call(self, inputs):
        return inputs * self.early + self.late + self.shift * self.weights[2]


def test_a_frozen_copy_saves_exports_and_thaws(tmp_path):
    inputs = keras.Input((1, 2, 1))
    maps = keras.layers.Flatten()(QFEConv2D(2, (1, 2))(inputs))
    model, x = keras.Model(inputs, _Shifted(3.0)(maps + 1)), data((1, 2, 1))
    model.trainable = False
    copy = tfqnn.reconfigure(model, engine="pauli")
    assert not copy.trainable_weights
    copy.save(tmp_path / "m.keras")
    copy.export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    for restored in (keras.saving.load_model(tmp_path / "m.keras"), served.serve):
        np.testing.assert_allclose(restored(x), model(x), atol=1e-5)
    copy.trainable = True
    assert (len(copy.trainable_weights), len(model.trainable_weights)) == (5, 0)


def test_a_function_that_holds_a_weight_is_refused():
    quantum = PQC()
    model = keras.Sequential([keras.Input((2,)), quantum])
    kernel = quantum.kernel
    model.compile("sgd", lambda truth, guess: tf.reduce_sum(kernel))
    with pytest.raises(ValueError, match="holds one of its layers or weights"):
        tfqnn.reconfigure(model)


def test_keras_still_has_its_private_names():
    model = awkward()
    optimizer, quantum = model.optimizer, model.layers[1]
    assert any(layer is model.layers[3].layer for layer in keras_internals.all_layers(model))
    assert keras_internals.compile_arguments(model)["loss"] is model.loss
    assert isinstance(keras_internals.optimizer_arguments(optimizer)["learning_rate"], _Halving)
    (variable,), names = keras_internals.excluded_from_weight_decay(optimizer, model.weights)
    assert variable is quantum.kernel and names == ["gamma"]


class Hybrid(keras.Model):
    def __init__(self, depth=1, **kwargs):
        super().__init__(**kwargs)
        self.quantum, self.heads, self._depth = PQC(depth=depth), [keras.layers.Dense(1)], depth
        self.offset = self.add_weight((), "ones")

    def call(self, inputs):
        return self.heads[0](self.quantum(inputs)) / self._depth + self.offset


def test_a_subclassed_model_trains_and_reconfigures():
    model, x = Hybrid(depth=2), data((3,))
    losses = train(model, x)
    assert losses[-1] < losses[0]
    copy = tfqnn.reconfigure(model, engine="qsim")
    assert (copy.quantum.options.engine, model.quantum.options.engine) == ("qsim", "auto")
    assert copy.evaluate(x, np.ones(6), verbose=0) == pytest.approx(model.evaluate(x, np.ones(6), verbose=0), abs=1e-5)
    before = model.get_weights()
    copy.fit(x, np.zeros(6), verbose=0)
    for old, kept, trained in zip(before, model.get_weights(), copy.get_weights(), strict=True):
        assert np.array_equal(old, kept)
        assert not np.array_equal(old, trained)


def test_reconfigure_copies_nested_and_shared_layers():
    shared, inputs, offset = PQC(), keras.Input((2,)), 0.5
    inner = keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda t: t + offset), QENN()])
    model, x = keras.Model(inputs, shared(inner(shared(inputs)))), data((2,))
    model.compile("adam", lambda truth, guess: (truth - guess) ** 4, metrics=[keras.metrics.MeanAbsoluteError()])
    copy = tfqnn.reconfigure(model, engine="pauli")
    np.testing.assert_allclose(copy.evaluate(x, x, verbose=0), model.evaluate(x, x, verbose=0), atol=1e-5)
    np.testing.assert_allclose(copy(x), model(x), atol=1e-5)
    assert len(copy.weights) == 2
    assert not {id(weight) for weight in copy.weights} & {id(weight) for weight in model.weights}
    with pytest.raises(TypeError, match="only the simulation options"):
        tfqnn.reconfigure(model, depth=3)


class _Scale(keras.layers.Layer):
    factor = 1.0

    def call(self, inputs):
        return self.factor * inputs


def test_reconfigure_keeps_state_that_is_in_no_config():
    lookup, scaler, scale = keras.layers.IntegerLookup(output_mode="one_hot"), keras.layers.Normalization(), _Scale()
    lookup.adapt(np.array([5, 7, 7]))
    scaler.adapt(3 + data((3,)))
    scale.factor = 3.0
    model, x = keras.Sequential([keras.Input((), dtype="int64"), lookup, PQC(), scaler, scale]), np.array([5, 7, 9])
    np.testing.assert_allclose(tfqnn.reconfigure(model, engine="pauli")(x), model(x), atol=1e-4)


class _Indirect(keras.Model):
    def __init__(self, route):
        super().__init__()
        self.quantum = PQC(seed=0)
        self.route = route(self)

    def through(self, inputs):
        return self.quantum(inputs)

    def call(self, inputs):
        return self.route(inputs)


def test_reconfigure_never_leaves_a_copy_calling_the_original():
    model, x, noise = _Indirect(lambda model: model.through), data((2,)), cirq.depolarize(0.2)
    model(x)
    np.testing.assert_allclose(tfqnn.reconfigure(model, noise=noise)(x), PQC(seed=0, noise=noise)(x), atol=1e-6)
    with pytest.raises(ValueError, match="holds one of its layers"):
        tfqnn.reconfigure(_Indirect(lambda model: lambda inputs: model.quantum(inputs)), noise=noise)


def test_reconfigure_seeds_each_layer_apart():
    inputs = keras.Input((2,))
    model = keras.Model(inputs, [PQC(kernel_initializer="zeros")(inputs) for _ in range(2)])
    first, second = (tfqnn.reconfigure(model, shots=10, seed=0)(data((2,), 50)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(*first)
