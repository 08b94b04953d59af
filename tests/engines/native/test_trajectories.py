"""Trajectories against exact noise. A batch of equal rows gives independent estimates, and so their standard error."""

from dataclasses import replace

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.engines.native.widths import WIDE
from tests.oracle import CHANNELS, layered_case, random_case, value_and_gradients
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import trajectory, tuning
from tfqnn.engines.native.assembly.channels import alternatives_of
from tfqnn.engines.native.bridge import calls
from tfqnn.layers import QENN, CircuitLayer, QFEConv2D

ROWS = 40
Q = cirq.LineQubit.range(2)
X, W = sympy.symbols("x w")


def assert_unbiased(estimates, expected):
    """Within five standard errors, which must be small enough to tell."""
    error = np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
    assert np.all(abs(np.mean(estimates, axis=0) - expected) <= 5 * error + 1e-5)
    assert error.max() < 0.03 * max(1, np.abs(expected).max())


def assert_tends_to(exact, row, count, rows=ROWS):
    exact.build((1, *row.shape))
    sampled = tfqnn.reconfigure(exact, trajectories=count, seed=0)
    upstream = np.random.default_rng(0).uniform(-1, 1, exact(row[None]).shape)
    value, for_inputs, for_weights = value_and_gradients(exact, row[None], upstream)
    values, inputs_slopes, _ = value_and_gradients(sampled, np.stack([row] * rows), upstream.repeat(rows, 0))
    assert_unbiased(values, value[0])
    assert_unbiased(inputs_slopes, for_inputs[0])

    def weight_slopes():
        with tf.GradientTape() as tape:
            outputs = sampled(row[None])
        return tape.gradient(outputs, sampled.kernel.value, tf.constant(upstream, outputs.dtype))

    assert_unbiased([weight_slopes() for _ in range(rows)], for_weights)


@pytest.mark.parametrize("number", range(len(CHANNELS)))
def test_every_channel_gives_unbiased_values_and_gradients(number):
    channel, case = CHANNELS[number](np.random.default_rng(number)), layered_case(3, depth=2)
    qubits = cirq.LineQubit.range(3)[: cirq.num_qubits(channel)]
    middle = len(case.circuit) // 2
    case.circuit.insert(middle, channel.on(*qubits))
    case.circuit.insert(2, channel.on(*qubits[::-1]))
    assert_tends_to(case.layer(seed=1), np.array([2.0, 0.9, -1.2]), count=70)


def test_random_circuits_tend_to_cirqs_values():
    case, x = random_case(5, width=3, noisy=True), np.array([[0.4, -0.8]])
    layer = case.layer(trajectories=100, seed=0)
    x = x[:, : len(case.inputs)]
    assert_unbiased(layer(x.repeat(ROWS, 0)), case.expected(x, layer.kernel.numpy())[0])


def damped_case(width):
    case = layered_case(width, depth=1, noise=cirq.amplitude_damp(0.3), seed=2)
    case.circuit.append(cirq.rx(0.3 + index)(qubit) for index, qubit in enumerate(cirq.LineQubit.range(width)))
    product = cirq.PauliString(dict.fromkeys(cirq.LineQubit.range(width), cirq.Z))  # so that no qubit is left out
    return replace(case, observables=[product, *case.observables, cirq.X(cirq.LineQubit(1))])


def test_stops_inside_stages_with_qubits_in_the_lanes(monkeypatch):
    monkeypatch.setattr(tuning, "TILE_BYTES", 8 * MACHINE.vector_bytes)
    width = WIDE - 1
    exact = damped_case(width).layer(seed=1)
    assert_tends_to(exact, np.linspace(-2, 2, width), count=130, rows=20)


def test_results_depend_on_the_seed_alone(monkeypatch):
    monkeypatch.setattr(tuning, "TILE_BYTES", 8 * MACHINE.vector_bytes)
    case, x = damped_case(WIDE), np.random.default_rng(0).uniform(-2, 2, (3, WIDE))

    def step():
        return value_and_gradients(case.layer(trajectories=5, seed=3), x, np.ones((3, len(case.observables))))

    monkeypatch.setattr(calls, "threads", lambda: 3)
    monkeypatch.setattr(tuning, "STOP_TIME", 0)  # so that threads seem worth it
    expected = step()
    changes = {
        "one thread": (calls, "threads", lambda: 1),
        "threads share a state": (tuning, "SHARED_STATE_BYTES", 1),
        "one checkpoint": (trajectory, "most_checkpoints", lambda _: 1),
        "no checkpoint": (trajectory, "most_checkpoints", lambda _: 0),
    }
    for name, change in changes.items():
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            np.testing.assert_equal(step(), expected, err_msg=name)


def test_the_error_falls_as_the_root_of_their_number():
    exact, x = layered_case(3, depth=1, noise=cirq.amplitude_damp(0.2)).layer(seed=1), np.ones((200, 3))
    truth = exact(x[:1])
    errors = [np.sqrt(np.mean((tfqnn.reconfigure(exact, trajectories=n)(x) - truth) ** 2)) for n in (4, 64)]
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.15)


def test_strong_damping_keeps_every_trajectory_normalized():
    layers = [[cirq.rx(X)(Q[0]), cirq.CNOT(*Q), cirq.ry(W)(Q[1]), cirq.amplitude_damp(0.6).on_each(Q)]] * 200
    layer = CircuitLayer(cirq.Circuit(layers), [X], readout="probabilities", trajectories=1, seed=0)
    probabilities, *slopes = value_and_gradients(layer, np.ones((4, 1)), np.eye(4))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert all(np.isfinite(each).all() for each in slopes)


def test_the_gradient_of_a_squared_error_is_unbiased():
    """Values are +-cos(x), so the same draws in both passes would give the noiseless gradient."""
    circuit = cirq.Circuit(cirq.rx(X)(Q[0]), cirq.bit_flip(0.25)(Q[0]), cirq.rx(W)(Q[0]))
    layer = CircuitLayer(circuit, [X], cirq.Z(Q[0]), kernel_initializer="zeros", trajectories=1, seed=0)
    with tf.GradientTape() as tape:
        tape.watch(x := tf.fill((4000, 1), 0.8))
        loss = layer(x) ** 2
    assert_unbiased(tape.gradient(loss, x), -0.25 * np.sin(1.6))


def test_second_derivatives():
    circuit = cirq.Circuit(cirq.rx(X)(Q[0]), cirq.amplitude_damp(0.3)(Q[0]), cirq.rx(W)(Q[0]))
    layer = CircuitLayer(circuit, [X], cirq.Z(Q[0]), kernel_initializer="zeros", trajectories=30, seed=0)
    with tf.GradientTape() as outer:
        outer.watch(x := tf.fill((ROWS, 1), 0.8))
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = layer(x)
        slope = inner.gradient(y, x)
    assert_unbiased(outer.gradient(slope, x), -0.7 * np.cos(0.8))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda **options: QENN(depth=1, mitigation="readout", dtype="float64", **options), (2,)),
        (lambda **options: QENN(depth=1, readout="probabilities", **options), (2,)),
        (lambda **options: QFEConv2D(2, (1, 2), depth=1, **options), (1, 2, 2)),
    ],
    ids=["mitigated float64", "probabilities", "convolution"],
)
def test_layers_on_a_device(make, shape):
    row = np.random.default_rng(0).uniform(0, 3, shape)
    assert_tends_to(make(noise=tfqnn.noise.melbourne(), seed=0), row, count=60, rows=20)


def test_input_states_and_density_matrices():
    circuit = cirq.Circuit(cirq.amplitude_damp(0.4)(Q[0]), cirq.CNOT(*Q), cirq.ry(W)(Q[0]))
    exact = CircuitLayer(circuit, input_state=True, readout="density_matrix", readout_qubits=Q[:1], seed=0)
    states = tf.constant(np.array([[0.5, 0.5j, -0.1, 0.7]] * ROWS, np.complex64))

    def step(layer):
        with tf.GradientTape() as tape:
            tape.watch(states)
            matrices = layer(states)
            loss = tf.math.real(matrices[:, 0, 0]) + tf.math.imag(matrices[:, 0, 1])
        return [tensor.numpy().view(np.float32) for tensor in (matrices, tape.gradient(loss, states))]

    for expected, estimates in zip(step(exact), step(tfqnn.reconfigure(exact, trajectories=50)), strict=True):
        assert_unbiased(estimates, expected[0])


def test_a_readout_error_does_not_add_the_variance_of_a_shot():
    errors = np.array([[0.98, 0.02], [0.05, 0.95]])
    circuit = cirq.Circuit(cirq.rx(X)(Q[0]), cirq.rx(W)(Q[0]), cirq.measure(Q[0], confusion_map={(0,): errors}))
    layer = CircuitLayer(circuit, [X], cirq.Z(Q[0]), kernel_initializer="zeros", trajectories=1, seed=0)
    values = layer(np.full((2000, 1), 1.5))
    assert_unbiased(values, 0.93 * np.cos(1.5) + 0.03)
    assert np.std(values) < 0.3


def test_a_nan_stays_in_its_row():
    layer = layered_case(3, noise=cirq.amplitude_damp(0.5)).layer(trajectories=4, seed=0)
    y, slopes, _ = value_and_gradients(layer, np.array([[np.nan, 1, 1], [1, 1, 1]]), np.ones((2, 3)))
    assert np.isnan(y[0]).all() and np.isfinite(y[1]).all() and np.isfinite(slopes[1]).all()


def test_a_model_saves_and_exports_as_an_exact_copy(tmp_path):
    model = keras.Sequential([keras.Input((2,)), QENN(noise=cirq.amplitude_damp(0.1), trajectories=5, seed=0)])
    assert "5 trajectories of 2 qubits" in model.layers[0].explain()
    model.save(tmp_path / "model.keras")
    x = np.ones((8, 2))
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))
    with pytest.raises(ValueError, match="runs on trajectories, which no export can hold"):
        model.export(tmp_path / "served")
    assert tfqnn.reconfigure(model, shots=10).layers[0].options.trajectories == 5
    tfqnn.reconfigure(model, engine="auto").export(tmp_path / "served", verbose=False)


def test_dephasing_and_pauli_noise_need_no_stop():
    for channel in (cirq.phase_damp(0.3), cirq.depolarize(0.2, n_qubits=2)):
        alternatives = alternatives_of(np.array(cirq.kraus(channel), complex))
        assert not alternatives.varies.any() and alternatives.least.sum() == pytest.approx(1)
    np.testing.assert_allclose(alternatives_of(np.array(cirq.kraus(cirq.amplitude_damp(0.1)))).least, [0.9, 0])
