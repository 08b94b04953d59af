"""The contract that every layer keeps, as `Dense` does."""

from concurrent.futures import ThreadPoolExecutor

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.layers.cases import CASE, LAYERS, data, every_layer, sandwich, train
from tests.oracle import HAS_TFQ, NAMED_ENGINES, expectations
from tfqnn.layers import PQC, QENN, CircuitLayer

QUBIT = cirq.LineQubit(0)
X, W = sympy.symbols("x w")
ROTATIONS = cirq.Circuit(cirq.ry(X)(QUBIT), cirq.rx(W)(QUBIT))


@every_layer
def test_fit_takes_the_same_steps_on_every_engine(make, shape):
    model, x = sandwich(make(seed=0), shape), data(shape)
    # The model itself trains natively.
    others = [engine for engine in NAMED_ENGINES if engine != "native" and (HAS_TFQ or engine != "tfq")]
    copies = [tfqnn.reconfigure(model, engine=engine) for engine in others]
    before = model.get_weights()
    losses = train(model, x)
    assert losses[-1] < losses[0]
    assert all(np.abs(old - new).max() > 0 for old, new in zip(before, model.get_weights(), strict=True))
    for copy in copies:
        np.testing.assert_allclose(train(copy, x), losses, atol=1e-3)


@every_layer
def test_fit_under_xla_takes_the_same_steps(make, shape):
    model, x = sandwich(make(seed=0), shape), data(shape)
    copy = tfqnn.reconfigure(model)
    np.testing.assert_allclose(train(copy, x, jit_compile=True), train(model, x), atol=1e-5)
    assert copy.jit_compile


@every_layer
@pytest.mark.parametrize("engine", NAMED_ENGINES)
def test_empty_batches_and_nan_rows(make, shape, engine):
    layer, x = make(engine=engine), data(shape)
    clean = layer(x).numpy()
    assert layer(x[:0]).shape == (0, *clean.shape[1:])
    x[2] = np.nan
    outputs = layer(x).numpy()
    assert np.isnan(outputs[2]).any()
    np.testing.assert_allclose(np.delete(outputs, 2, 0), np.delete(clean, 2, 0), atol=1e-6)


@every_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_angles_in_float32(make, shape, policy):
    x = 100 * data(shape)
    half, full = make(dtype=policy, seed=0), make(seed=0)
    outputs = half(x)
    assert (outputs.dtype, half.kernel.dtype) == (policy.removeprefix("mixed_"), "float32")
    np.testing.assert_array_equal(tf.cast(outputs, tf.float32), tf.cast(tf.cast(full(x), outputs.dtype), tf.float32))


@every_layer
def test_regularizer_constraint_and_freezing(make, shape):
    layer = make(kernel_regularizer=keras.regularizers.L2(0.5), kernel_constraint="non_neg", seed=0)
    model, x = sandwich(layer, shape), data(shape)
    assert model.losses[0].numpy() == pytest.approx(0.5 * np.sum(layer.kernel.numpy() ** 2), rel=1e-5)
    assert layer.kernel.numpy().min() < 0
    train(model, x, epochs=1)
    assert layer.kernel.numpy().min() >= 0
    layer.trainable = False
    frozen, first = layer.kernel.numpy(), model.layers[0].kernel.numpy()
    train(model, x, epochs=1)
    np.testing.assert_array_equal(layer.kernel, frozen)
    assert not np.array_equal(model.layers[0].kernel, first)


@pytest.mark.parametrize("name", ["CircuitLayer", "PQC", "QENN"])
def test_leading_axes_of_unknown_length(name):
    make, shape = LAYERS[name]
    layer, x = make(), data((2, 3, *shape))
    inputs = keras.Input((None, 3, *shape))
    model = keras.Model(inputs, layer(inputs))
    flat = layer(x.reshape(-1, *shape)).numpy()
    assert model.output_shape == (None, None, 3, flat.shape[-1])
    np.testing.assert_allclose(model.predict(x, batch_size=4, verbose=0), flat.reshape(6, 2, 3, -1), atol=1e-6)


@pytest.mark.parametrize("name", ["CircuitLayer", "PQC", "QENN"])
def test_to_circuit_is_what_the_layer_runs(name):
    make, shape = LAYERS[name]
    layer, x = make(), data(shape)
    outputs = layer(x)
    circuit = layer.to_circuit(x[0])
    observables = CASE.observables if name == "CircuitLayer" else list(map(cirq.Z, sorted(circuit.all_qubits())))
    np.testing.assert_allclose(outputs[0], expectations(circuit, observables), atol=1e-5)


@every_layer
def test_a_global_mixed_policy(make, shape, request):
    expected = sandwich(make(seed=0), shape)(data(shape))
    keras.config.set_dtype_policy("mixed_float16")
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    model = sandwich(make(seed=0), shape)
    np.testing.assert_allclose(model(data(shape)), expected, atol=1e-2)
    losses = train(model, data(shape))
    assert losses[-1] < losses[0]


def test_the_policy_can_change_after_a_call():
    layer, x = PQC(), data((2,))
    before = layer(x)
    layer.dtype_policy = "float64"
    np.testing.assert_allclose(layer(x), before, atol=1e-6)


def test_second_derivatives():
    layer = CircuitLayer(ROTATIONS, [X], [cirq.Z(QUBIT)], engine="state_vector")
    x = tf.constant([[0.3], [1.1]])
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = layer(x)
        slope = inner.gradient(y, x)
    np.testing.assert_allclose(outer.gradient(slope, x), -y, atol=1e-5)


def test_weights_follow_their_order():
    a, b, c = sympy.symbols("w10 w2 first")
    circuit = cirq.Circuit(cirq.ry(X + c)(QUBIT), cirq.ry(a + 2 * b)(QUBIT))
    for order, angle in (
        (None, 0.1 + 2 * 0.2 + 0.4),
        (["w2", a, c], 2 * 0.1 + 0.2 + 0.4),
        ([a, c, b], 0.1 + 0.2 + 0.8),
    ):
        layer = CircuitLayer(circuit, [X], cirq.Z(QUBIT), weight_symbols=order)
        layer.build((None, 1))
        layer.kernel.assign([0.1, 0.2, 0.4])
        assert layer(np.zeros((1, 1))).numpy().item() == pytest.approx(np.cos(angle), abs=1e-6)


def test_input_scaling_starts_as_no_scaling():
    x = data((3,))
    np.testing.assert_allclose(QENN(input_scaling=True, seed=1)(x), QENN(seed=1)(x), atol=1e-5)


def test_threads_can_predict_at_once():
    model, x = sandwich(QENN(), (4,)), data((4,), 40)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: (model(rows), model.predict(rows, verbose=0)), np.split(x, 8)))
    for outputs in zip(*found, strict=True):
        np.testing.assert_allclose(np.concatenate(outputs), model(x), atol=1e-6)
