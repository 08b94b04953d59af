import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tfqnn.layers import PQC, CircuitLayer, QFEConv2D

A, B = cirq.LineQubit.range(2)
X, W0, W1, W2 = sympy.symbols("x w0 w1 w2")
# Cirq moves the gate of w2 ahead of that of w1.
ANSATZ = cirq.Circuit(cirq.ry(W0)(A), cirq.rx(W1)(A), cirq.ry(W2)(B), cirq.CNOT(B, A))
CIRCUIT = ANSATZ + cirq.Circuit(cirq.ry(X + W1)(A))
ROWS = np.array([[0.3], [-1.1]], "float32")
VALUES = {"w0": 0.4, "w1": -0.9, "w2": 1.3}


def built(**options):
    layer = CircuitLayer(CIRCUIT, [X], cirq.Z(A), seed=1, **options)
    layer.build((None, 1))
    return layer


def gradients(layer):
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(ROWS))
    return tape.gradient(total, layer.trainable_weights)


@pytest.mark.parametrize("groups", [None, {"b": [W1, "w0"]}, {"b": [W1], "a": [W2, W0]}])
def test_values_go_to_the_symbols_that_they_name(groups):
    layer = built(weight_groups=groups)
    assert layer.weight_symbols == CircuitLayer(CIRCUIT, [X], cirq.Z(A)).weight_symbols == ("w0", "w2", "w1")
    assert layer.get_values() == built().get_values()
    layer.set_values(VALUES | {"w1": 5})
    layer.set_values({W1: VALUES["w1"]})
    assert layer.get_values() == pytest.approx(VALUES)
    expected = cirq.Simulator().simulate_expectation_values(CIRCUIT, cirq.Z(A), VALUES | {"x": 0.3})[0].real
    assert float(layer(ROWS)[0, 0]) == pytest.approx(expected, abs=1e-5)
    for name, symbols in (groups or {}).items():
        np.testing.assert_allclose(layer.weight_groups[name], [VALUES[str(symbol)] for symbol in symbols], atol=1e-6)
    np.testing.assert_allclose(
        cirq.unitary(layer.to_circuit([0.3])),
        cirq.unitary(cirq.resolve_parameters(CIRCUIT, VALUES | {"x": 0.3})),
        atol=1e-6,
    )


def test_an_ansatz_circuit_keeps_its_names():
    once, twice = PQC(ANSATZ), PQC(ANSATZ, depth=2, observables=cirq.Z(B))
    once.build((None, 2))
    twice.build((None, 2))
    assert once.weight_symbols == ("w0", "w2", "w1")
    assert twice.weight_symbols == ("w0_0", "w2_0", "w1_0", "w0_1", "w2_1", "w1_1")
    assert "Weights that reach no output: 3 of 6 (w1_0, w0_1, w1_1)" in twice.explain()


def test_a_regularizer_reaches_each_group_and_passes_over_an_empty_kernel():
    layer = built(weight_groups={"b": [W1], "a": [W2, W0]}, kernel_regularizer=lambda w: tf.reduce_mean(w**2))
    assert np.isfinite(layer.losses).all() and len(layer.losses) == 2


def test_a_frozen_group_stays_put_through_fit_copies_and_files(tmp_path):
    layer = built(weight_groups={"b": [W1], "a": [W2]}, kernel_constraint="non_neg")
    layer.set_values(VALUES | {"w2": -1})
    layer.weight_groups["b"].trainable = False
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(keras.optimizers.SGD(0.1, momentum=0.5), "mse")
    logs = model.fit(ROWS, ROWS, verbose=0, callbacks=[tfqnn.callbacks.GradientNorm((ROWS, ROWS))]).history
    values = layer.get_values()
    assert values["w1"] == np.float32(-0.9) and values["w2"] == 0 and abs(values["w0"] - 0.4) > 1e-3
    assert logs["quantum_gradient_norm"] == logs["gradient_norm"]

    model.save(tmp_path / "model.keras")
    for copy in keras.saving.load_model(tmp_path / "model.keras"), tfqnn.reconfigure(model, engine="state_vector"):
        assert copy.layers[0].get_values() == values
        assert [weight.name for weight in copy.trainable_weights] == ["kernel", "a"]
        copy.layers[0].set_values(VALUES)
        assert layer.get_values() == values
    model.export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    np.testing.assert_allclose(served.serve(ROWS), model(ROWS), atol=1e-5)

    layer_file = tmp_path / "layer.weights.h5"
    model.save_weights(layer_file)
    with pytest.raises(ValueError, match="`weight_groups` differs"):
        keras.Sequential([keras.Input((1,)), built(weight_groups={"b": [W2], "a": [W1]})]).load_weights(layer_file)


def test_a_natural_gradient_leaves_frozen_weights_out_of_the_metric():
    layer = built(weight_groups={"b": [W1]}, gradient=tfqnn.NaturalGradient("full", damping=0.1))
    layer.set_values(VALUES)
    plain = tfqnn.reconfigure(layer, gradient="auto")
    with tf.GradientTape() as tape:
        outputs = plain(ROWS)[:, 0]
    slopes = np.concatenate(tape.jacobian(outputs, [plain.kernel.value, plain.weight_groups["b"].value]), 1)
    metrics = tfqnn.analysis.metric_tensor(layer, ROWS) + 0.1 * np.eye(3)
    for count in (3, 2):
        layer.weight_groups["b"].trainable = count == 3
        expected = np.linalg.solve(metrics[:, :count, :count], slopes[:, :count, None]).sum(0)[:, 0]
        np.testing.assert_allclose(np.concatenate(gradients(layer)), expected, atol=1e-4)


def test_rotosolve_moves_a_group_and_leaves_a_frozen_kernel():
    layer = built(weight_groups={"a": [W2]})
    layer.set_values(VALUES)
    layer.kernel.trainable = False
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(loss=lambda _, outputs: outputs)
    result = tfqnn.minimize(model, ROWS[:1], ROWS[:1], method="rotosolve")
    # The control of the CNOT is best at 0 or at 1, where it leaves Z alone or flips it.
    ends = [
        cirq.Simulator().simulate_expectation_values(CIRCUIT, cirq.Z(A), VALUES | {"x": 0.3, "w2": w})[0].real
        for w in (0, np.pi)
    ]
    assert result.fun == pytest.approx(min(ends), abs=1e-4) and layer.get_values()["w0"] == np.float32(0.4)


def test_a_convolution_has_a_value_per_channel_and_filter():
    images = np.random.default_rng(0).normal(size=(1, 1, 3, 2))
    whole, grouped = (QFEConv2D(3, (1, 2), seed=0, weight_groups=groups) for groups in (None, {"a": ["w2", "w0"]}))
    np.testing.assert_array_equal(grouped(images), whole(images))
    np.testing.assert_array_equal(grouped.get_values()["w2"], whole.kernel[..., 2])
    grouped.set_values({"w0": 1, "w2": np.arange(6).reshape(2, 3)})
    assert grouped.weight_groups["a"][1, 2].numpy().tolist() == [5, 1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: built(weight_groups={"a": [X]}), r"names \['x'\], which the layer does not have as weights"),
        (lambda: built(weight_groups={"a": [W0], "b": ["w0"]}), "in several groups"),
        (lambda: built(weight_groups={"kernel": [W0]}), "A name in `weight_groups`"),
        (lambda: built(weight_groups={"a": []}), "is empty"),
        (lambda: built(weight_groups=[W0]), "must map names"),
        (lambda: built().set_values({"w9": 1}), r"`mapping` names \['w9'\]"),
        (lambda: built().set_values({"w0": 1j}), "finite real number"),
        (lambda: built().set_values({"w0": np.nan}), "finite real number"),
        (lambda: built().set_values({"w0": [1, 2]}), "finite real number"),
        (lambda: PQC().get_values(), "not built yet"),
    ],
)
def test_refusals(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action()
