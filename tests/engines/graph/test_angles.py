import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.engines.tensor.forcing import force_plan
from tests.oracle import Case, value_and_gradients
from tfqnn.circuits.expressions import OPERATORS, evaluate
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Probabilities
from tfqnn.engines.graph.angles import evaluate_angles
from tfqnn.planning.methods import Method

PROGRAM = Program((), (), ("x", "y"), (), Probabilities(()))


def derivatives(tree, x, y=0.0):
    """Of sin(tree): its value, its slopes for x and y, and the slopes of their sum."""
    features = tf.constant([[[x]], [[y]]], tf.float32)
    with tf.GradientTape() as outer:
        outer.watch(features)
        with tf.GradientTape() as inner:
            inner.watch(features)
            value = tf.sin(evaluate_angles([tree], PROGRAM, features, features[:0]))
        slopes = inner.gradient(value, features)
    return [np.ravel(tensor) for tensor in (value, slopes, outer.gradient(slopes, features))]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_has_its_value_and_slope(name):
    tree = (name, "x") if OPERATORS[name].arity == 1 else (name, "x", "y")
    x, y = (1.25 if name == "acosh" else 0.75), 0.5

    def expected(x, y):
        return np.sin(evaluate(tree, {"x": float(x), "y": float(y)}))

    value, slopes, _ = derivatives(tree, x, y)
    changes = [expected(x + dx, y + dy) - expected(x - dx, y - dy) for dx, dy in 1e-6 * np.eye(2)]
    np.testing.assert_allclose([*value, *slopes], [expected(x, y), *np.divide(changes, 2e-6)], atol=1e-6)


@pytest.mark.parametrize(
    ("tree", "x", "angle"),
    [
        (("asin", "x"), 1, np.pi / 2),
        (("asin", "x"), -1, -np.pi / 2),
        (("acos", ("pow", "x", 2.0)), -1, 0),
        (("acos", "x"), -1, np.pi),
        (("acosh", "x"), 1, 0),
        (("atan", ("atanh", "x")), 1, np.pi / 2),
        (("pow", "x", 0.5), 0, 0),
        (("pow", "x", 1.5), 0, 0),
        (("pow", "x", ("add", "y", 0.3)), 0, 0),
        (("atan", ("pow", "x", -1.0)), 0, np.pi / 2),
        (("atan2", "y", "x"), 0, 0),
        (("max", ("log", "x"), -2.0), 0, -2),
        (("pow", ("add", 1.0, ("exp", "x")), -1.0), 1000, 0),
        (("tanh", ("sinh", "x")), 1000, 1),
        (("tanh", ("cosh", "x")), -1000, 1),
    ],
    ids=str,
)
def test_slopes_are_finite_on_the_edge_of_a_domain(tree, x, angle):
    value, slopes, curvatures = derivatives(tree, x)
    assert value == pytest.approx(np.sin(angle), abs=1e-6)
    assert not slopes.any()
    assert np.isfinite(curvatures).all()


def test_a_saturated_tanh_ahead_of_the_arcsin_encoding_trains():
    dense = keras.layers.Dense(2, "tanh", kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), dense, tfqnn.layers.PQC(encoding="arcsin", seed=0)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    x = np.array([[30.0], [-30.0], [0.3]])
    assert np.abs(dense(x)).max() == 1
    losses = model.fit(x, np.ones((3, 2)), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_a_feature_under_floor_has_a_gradient_of_zero():
    x, w, qubit = *sympy.symbols("x w"), cirq.LineQubit(0)
    circuit = cirq.Circuit(cirq.rx(sympy.floor(x))(qubit), cirq.rx(sympy.ceiling(w))(qubit))
    layer = tfqnn.layers.CircuitLayer(circuit, [x], [cirq.Z(qubit)], kernel_initializer="ones")
    found = value_and_gradients(layer, np.array([[1.5]]), np.ones((1, 1)))
    np.testing.assert_allclose([each.item() for each in found], [np.cos(2), 0, 0], atol=1e-6)


@pytest.mark.parametrize("method", [Method.FOLD, Method.CLOSED_FORM, Method.DENSITY, Method.ROWS_LAST])
def test_large_weights_and_features_keep_their_precision(monkeypatch, method):
    engine, rng = force_plan(monkeypatch, method), np.random.default_rng(0)
    (a, b), features, w = cirq.LineQubit.range(2), sympy.symbols("x:2"), sympy.symbols("w:4")
    # Bare symbols, since any arithmetic in an angle has it wrapped anyway.
    circuit = cirq.Circuit(cirq.ry(features[0])(a), cirq.ry(features[1])(b), cirq.rx(w[0])(a), cirq.ry(w[1])(b))
    circuit += [cirq.CNOT(a, b), cirq.ry(w[2])(a), cirq.rx(w[3])(b)]
    case = Case(circuit, features, w, [cirq.Z(a), cirq.Z(a) * cirq.Z(b)])
    layer, x = case.layer(engine=engine), rng.uniform(-1e4, 1e4, (2, 2)).astype("float32")
    layer.build(x.shape)
    layer.kernel.assign(rng.uniform(-1e4, 1e4, layer.kernel.shape))
    np.testing.assert_allclose(layer(x), case.expected(x, layer.kernel.numpy()), atol=1e-5)
