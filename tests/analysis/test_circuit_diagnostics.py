import json

import cirq
import keras
import numpy as np
import pytest
import sympy

from tests.paths import REFERENCE
from tfqnn import analysis
from tfqnn.engines import probe
from tfqnn.layers import PQC, CircuitLayer, QFEConv2D

A, B, C = cirq.LineQubit.range(3)
THETA = sympy.Symbol("theta")
# Circuits 1 to 19 of Sim, Johnson and Aspuru-Guzik, on four qubits with one layer.
PUBLISHED = [0.300, 0.286, 0.240, 0.134, 0.060, 0.006, 0.098, 0.086, 0.677, 0.229]
PUBLISHED += [0.131, 0.198, 0.052, 0.014, 0.189, 0.260, 0.136, 0.234, 0.081]


def test_metric_matches_pennylane():
    (case,) = json.loads((REFERENCE / "metric_pennylane.json").read_text())
    symbols = {kind: sympy.symbols(f"{kind}:{len(case[kind])}") for kind in "xw"}
    circuit = cirq.Circuit(
        (getattr(cirq, name)(symbols[angle[0]][angle[1]]) if angle else cirq.CNOT).on(*map(cirq.LineQubit, qubits))
        for name, qubits, angle in case["gates"]
    )
    initializer = keras.initializers.Constant(case["w"])
    layer = CircuitLayer(circuit, symbols["x"], cirq.Z(A), weight_symbols=symbols["w"], kernel_initializer=initializer)
    np.testing.assert_allclose(analysis.metric_tensor(layer, [case["x"]]), [case["metric"]], atol=1e-6)


def test_metric_in_chunks_with_leading_axes_and_double_precision(monkeypatch):
    monkeypatch.setattr(probe, "_METRIC_ENTRIES", 4)
    layer = CircuitLayer(
        cirq.Circuit(cirq.ry(sympy.Symbol("x"))(A), cirq.rz(THETA)(A)), "x", cirq.X(A), dtype="float64"
    )
    x = np.linspace(0, 3, 6).reshape(2, 3, 1)
    np.testing.assert_allclose(analysis.metric_tensor(layer, x), np.sin(x[..., None]) ** 2 / 4, atol=1e-14)
    assert analysis.metric_tensor(layer, np.zeros((0, 1))).shape == (0, 1, 1)
    with pytest.raises(ValueError, match="`x` must have the layer's 1 features"):
        analysis.metric_tensor(layer, np.zeros((1, 2)))


@pytest.mark.parametrize(("number", "published"), list(enumerate(PUBLISHED, 1)))
def test_expressibility_matches_the_published_value(number, published):
    # At the default 5,000 pairs, the sampling error alone reaches 0.03.
    assert analysis.expressibility(f"sim{number}", samples=20_000, seed=0).value == pytest.approx(published, abs=0.03)


@pytest.mark.parametrize("qubits", [1, 10])
def test_expressibility_of_one_fixed_state(qubits):
    # Every fidelity is 1, in the last bin, whose Haar mass of 75^(1 - 2^n) is below any float on 10 qubits.
    result = analysis.expressibility(cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(qubits))), samples=5)
    assert result.value == pytest.approx((2**qubits - 1) * np.log(75))
    assert result.haar.sum() == pytest.approx(1)


@pytest.mark.parametrize(("ansatz", "value"), [("sim1", 0), ("sim9", 1)])
def test_entangling_capability_at_its_extremes(ansatz, value):
    np.testing.assert_allclose(analysis.entangling_capability(ansatz, samples=20).measures, value, atol=1e-5)


def test_entangling_capability_of_a_deep_circuit_is_haars():
    result = analysis.entangling_capability("strongly_entangling", depth=6, seed=0)
    assert result.haar == pytest.approx(14 / 17)
    assert result.value == pytest.approx(14 / 17, abs=0.01)


def test_entangling_capability_of_a_circuit_counts_idle_qubits_and_follows_the_seed():
    circuit = cirq.Circuit(cirq.ry(THETA)(A), cirq.CNOT(A, B))  # the measure is sin² theta
    own, wider = (analysis.entangling_capability(circuit, qubits, samples=2500, seed=1) for qubits in (None, 3))
    assert len(np.unique(own.measures)) > 2400
    assert own.value == pytest.approx(1 / 2, abs=0.03)
    np.testing.assert_allclose(wider.measures, own.measures * 2 / 3, atol=1e-5)


def test_gradient_variance_matches_the_closed_form():
    # Per qubit, <Z> is cos a after one layer of RX RZ, and cos a cos c - sin a cos b sin c after two.
    result = analysis.gradient_variance("sim1", (1, 2, 4), (1, 2), samples=2500, seed=0)
    exact = np.array([[1 / 4 * (1 / 2) ** (n - 1), 7 / 32 * (3 / 8) ** (n - 1)] for n in result.qubits])
    assert np.all(result.standard_error < 0.04 * exact)
    assert np.all(np.abs(result.variance - exact) < 4 * result.standard_error)


@pytest.mark.parametrize(
    ("observable", "weight", "exact"),
    [
        ("local", 0, 0.5),
        ("local", 1, 0),
        (lambda qubits: 2 * cirq.Z(qubits[-1]), 2, 2),
        (cirq.Z(A) * cirq.Z(B), 1, 0.25),
    ],
)
def test_gradient_variance_of_one_weight(observable, weight, exact):
    result = analysis.gradient_variance("sim1", 3, 1, observable=observable, weight=weight, samples=1000, seed=0)
    assert result.variance.item() == pytest.approx(exact, rel=0.12, abs=1e-10)


def test_gradient_variance_honours_channels():
    ideal = cirq.Circuit(cirq.rx(THETA)(A))
    clean, noisy = (analysis.gradient_variance(c, 1, 1, seed=0) for c in (ideal, ideal + cirq.bit_flip(0.25)(A)))
    assert noisy.variance.item() == pytest.approx(clean.variance.item() / 4, rel=1e-4)


def classifier(hidden=0):
    layers = [keras.layers.Dense(hidden, "relu")] if hidden else []
    model = keras.Sequential([keras.Input((6,)), *layers, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    return model


def test_randomization_test_tells_memorizing_from_learning():
    x = np.random.default_rng(0).normal(size=(160, 6))
    y = (x[:, 0] > 0).astype(int)
    result = analysis.randomization_test(
        lambda: classifier(128), x[:32], y[:32], (x[32:], y[32:]), epochs=10, batch_size=8, seed=0
    )
    assert result.random_train.shape == (10,)
    assert min(result.true_train[-1], result.random_train[-1]) > 0.95
    assert result.true_test[-1] > 0.8
    assert result.random_test[-1] < 0.7
    curves = {line.get_label(): line.get_ydata() for line in analysis.plot_randomization_test(result).lines}
    np.testing.assert_array_equal(curves["random labels, test"], result.random_test)


X, Y = np.zeros((2, 6)), np.array([0, 1])
NOISY = cirq.Circuit(cirq.rx(THETA)(A), cirq.depolarize(0.1)(A))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.metric_tensor(QFEConv2D(1, 2), X), "`layer` is a QFEConv2D"),
        (lambda: analysis.metric_tensor(keras.layers.Dense(1), X), "`layer` must be"),
        (lambda: analysis.metric_tensor(PQC(), X[0]), r"give x\[None\]"),
        (lambda: analysis.metric_tensor(PQC(), X, "diagonal"), "`approximation` must be"),
        (lambda: analysis.expressibility("sim20"), "Unknown ansatz"),
        (lambda: analysis.expressibility("sim1", bins=1), "`bins` must be"),
        (lambda: analysis.expressibility("sim1", seed=-1), "`seed` must be"),
        (lambda: analysis.expressibility("sim2", qubits=50), "too large"),
        (lambda: analysis.entangling_capability(NOISY), "`ansatz` holds noise"),
        (lambda: analysis.entangling_capability("sim1", samples=0), "`samples` must be"),
        (lambda: analysis.gradient_variance("sim1", qubits=()), "`qubits` is empty"),
        (lambda: analysis.gradient_variance("sim1", depths=[0]), "`depths` must be"),
        (lambda: analysis.gradient_variance("sim1", observable="z"), "`observable` must be"),
        (lambda: analysis.gradient_variance("sim1", observable=cirq.Z(C)), "`observable` acts on"),
        (lambda: analysis.gradient_variance("sim1", weight=4), "`weight` must be"),
        (lambda: analysis.gradient_variance(cirq.Circuit(cirq.H(A)), 1), "`ansatz` has no weights"),
        (lambda: analysis.randomization_test(classifier(), X, Y, (X, Y)), "`build_model` must be a function"),
        (lambda: analysis.randomization_test(keras.Sequential, X, Y, (X, Y)), "new, compiled model"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
