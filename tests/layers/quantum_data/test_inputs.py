"""States as input, and circuits with no input."""

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.layers.quantum_data.cases import (
    CIRCUIT,
    FEATURES,
    QUBITS,
    A,
    B,
    C,
    V,
    W,
    assert_agrees,
    layer_of,
    random_states,
    read_by_cirq,
    reference_for,
)
from tests.oracle import resolve
from tfqnn.analysis import metric_tensor
from tfqnn.layers import PQC, QENN, CircuitLayer, QFEConv2D
from tfqnn.noise import melbourne

STATES, DAMPING = random_states(2, 3), cirq.amplitude_damp(0.05)


@pytest.mark.parametrize(
    ("readout", "qubits", "options"),
    [
        ("state_vector", QUBITS, {}),
        ("expectations", [C, A], {"engine": "state_vector"}),
        ("probabilities", [B], {"gradient": "parameter_shift"}),
        ("expectations", [A], {"noise": DAMPING}),
        ("probabilities", [C, B], {"noise": DAMPING, "engine": "pauli"}),
    ],
    ids=str,
)
def test_values_and_gradients(readout, qubits, options):
    circuit = CIRCUIT.with_noise(options["noise"]) if "noise" in options else CIRCUIT
    layer = layer_of(input_state=True, readout=readout, readout_qubits=qubits, **options)
    assert_agrees(layer, reference_for(circuit, readout, qubits), states=STATES)


def test_a_state_starts_where_the_device_places_its_qubits():
    device = melbourne(layout=[3, 0, 1]).scaled(0)
    layer = layer_of(input_state=True, readout="density_matrix", readout_qubits=[C, A], noise=device)
    found = layer([STATES, FEATURES])
    reference = reference_for(CIRCUIT, "density_matrix", [C, A])
    np.testing.assert_allclose(found, reference(layer.kernel.numpy().astype(float), FEATURES, STATES), atol=1e-5)


@pytest.mark.parametrize("approximation", ["block_diagonal", "full"])
def test_the_natural_gradient_is_that_of_the_circuit_that_prepares_the_state(approximation):
    preparation = cirq.Circuit(cirq.rx(0.7)(A), cirq.CNOT(A, B), cirq.ry(0.4)(B), cirq.T(B))
    ansatz = cirq.Circuit(cirq.ry(V)(A), cirq.rx(W)(B), cirq.CZ(A, B))
    options = {"readout": "probabilities", "gradient": tfqnn.NaturalGradient(approximation), "seed": 0}
    whole, rest = CircuitLayer(preparation + ansatz, **options), CircuitLayer(ansatz, input_state=True, **options)
    with tf.GradientTape() as tape:
        both = whole()[0, 1] + rest(tfqnn.circuits.to_states([preparation]))[0, 1]
    np.testing.assert_allclose(*tape.gradient(both, [whole.kernel, rest.kernel]), atol=1e-4)
    metric = metric_tensor(rest, tfqnn.circuits.to_states([preparation]), approximation)
    np.testing.assert_allclose(metric, metric_tensor(whole, np.empty((1, 0)), approximation), atol=1e-6)


def test_spsa_leaves_the_state_alone():
    states, features, gradients = tf.constant(STATES, "complex64"), tf.constant(FEATURES, "float32"), []
    for gradient in ("auto", tfqnn.SPSA(perturbation=0.01, two_sided=True)):
        layer = layer_of(input_state=True, gradient=gradient, seed=0)
        with tf.GradientTape() as tape:
            tape.watch([states, features])
            outputs = layer([states, features])
        gradients.append(np.hstack(tape.gradient(outputs, [states, features])))
    np.testing.assert_allclose(*gradients, atol=1e-3)  # as SPSA has only one feature to step


def test_one_layers_state_feeds_the_next_through_fit_and_an_export(tmp_path):
    first, second = PQC(encoding="state", readout="state_vector"), PQC(encoding="state", readout="probabilities")
    model = keras.Sequential([keras.Input((8,), dtype="complex64"), first, second])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(STATES, np.array([0, 5]), verbose=0)
    expected = [read_by_cirq(first.to_circuit() + second.to_circuit(), "probabilities", QUBITS, s) for s in STATES]
    np.testing.assert_allclose(model.predict(STATES, verbose=0), expected, atol=1e-5)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(served.serve(STATES.astype("complex64")), expected, atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="takes normalized states"):
        served.serve(2 * STATES.astype("complex64"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PQC(encoding="state")(1.01 * STATES), "norm 1.01"),
        (lambda: PQC(encoding="state")(STATES[:, :6]), "state of length 6"),
        (lambda: layer_of(input_state=True)([STATES[:, :4], FEATURES]), "has 8 amplitudes"),
        (lambda: layer_of(input_state=True)(STATES), r"takes \[state, features\]"),
        (lambda: keras.Sequential([PQC(encoding="state")])(STATES), r'keras.Input\(\(8,\), dtype="complex64"\)'),
        (lambda: PQC(encoding="state", engine="qsim"), 'engine="qsim" cannot start from an input state'),
        (lambda: QENN(encoding="state"), "Only PQC"),
        (lambda: QFEConv2D(1, 2, encoding="state"), "Only PQC"),
        (lambda: PQC(qubits=2)(None), r"np.empty\(\(rows, 0\)\)"),
        (lambda: PQC()(), "needs its `qubits`"),
        (lambda: CircuitLayer(CIRCUIT)(FEATURES), "call the layer with no input"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_keras_is_not_left_to_drop_an_imaginary_part():
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1), PQC()])
    for call in (model, lambda x: model.predict(x, verbose=0), keras.Sequential([PQC()])):
        with pytest.raises(TypeError, match="would drop their imaginary part"):
            call(STATES)
    model = keras.Sequential([keras.Input((1,)), PQC(readout="state_vector")])
    model.compile("adam", "mse")
    with pytest.raises(TypeError, match="drop before the loss"):
        model.fit(FEATURES, random_states(2, 1), verbose=0)


def test_a_circuit_with_no_input_trains():
    circuit = cirq.Circuit(cirq.ry(V)(A), cirq.CNOT(A, B), cirq.ry(W)(B))
    layer = CircuitLayer(circuit, readout="probabilities", seed=0)
    model, outcomes = keras.Sequential([keras.Input((0,)), layer]), np.array([0, 3, 3, 3])
    model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
    model.fit(np.empty((600, 0)), np.tile(outcomes, 150), batch_size=4, shuffle=False, verbose=0)
    np.testing.assert_allclose(layer(), [[0.25, 0, 0, 0.75]], atol=0.01)
    bound = resolve(circuit, dict(zip((V, W), layer.kernel.numpy().tolist(), strict=True)))
    np.testing.assert_allclose(
        layer(np.empty((2, 3, 0)))[1, 2], read_by_cirq(bound, "probabilities", [A, B]), atol=1e-6
    )
    assert PQC("real_amplitudes", qubits=3)().shape == (1, 3)
