import cirq
import keras
import numpy as np
import pytest
import sympy

import tfqnn
from tfqnn.layers import PQC, QENN, CircuitLayer

a, b = cirq.LineQubit.range(2)
u, v, w = sympy.symbols("u v w")
HAMILTONIAN = cirq.Z(a) * cirq.Z(b) + 0.7 * cirq.X(a) + 0.4 * cirq.X(b) + 0.2 * cirq.Z(b)
GROUND = np.linalg.eigvalsh(HAMILTONIAN.matrix())[0]
X = np.linspace(0, 3, 12)[:, None]


def energy_layer(**options):
    circuit = cirq.Circuit(cirq.ry(u).on(a), cirq.CNOT(a, b), cirq.ry(v).on(a), cirq.ry(w).on(b))
    return CircuitLayer(circuit, [], HAMILTONIAN, seed=0, **options)


def compiled(loss, *layers):
    model = keras.Sequential([keras.Input((1,)), *layers])
    model.compile(loss=loss)
    return model


@pytest.mark.parametrize("method", ["L-BFGS-B", "COBYLA", "trust-exact", "rotosolve"])
def test_each_kind_of_method_finds_the_ground_state(method):
    layer = energy_layer()
    result = tfqnn.minimize(layer, method=method)
    assert result.fun == pytest.approx(GROUND, abs=1e-4)
    assert float(layer(np.zeros((1, 0)))[0, 0]) == pytest.approx(result.fun, abs=1e-6)


def test_a_compiled_loss_includes_classical_weights_and_regularizers():
    model = compiled("mse", PQC(seed=0), keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(1e-4)))
    y = 3 * np.sin(X[:, 0]) + 1
    result = tfqnn.minimize(model, X, y)
    assert result.fun == pytest.approx(model.evaluate(X, y, verbose=0), rel=1e-3)
    assert result.fun == pytest.approx(9e-4, rel=0.01)


@pytest.mark.parametrize(
    "gates",
    [
        [cirq.ry(w).on(a), cirq.CNOT(a, b), cirq.rx(3 * w + 1).on(b), cirq.ry(w / 2).on(a)],
        [cirq.H(a), cirq.ry(w).on(b).controlled_by(a)],
        [cirq.H(a), cirq.H(b), cirq.CZ(a, b) ** w, cirq.Y(a) ** w],
    ],
    ids=["shared", "controlled", "powers"],
)
def test_one_sweep_of_rotosolve_finds_a_weights_lowest_point(gates):
    circuit = cirq.Circuit(gates)
    states = [cirq.final_state_vector(circuit, param_resolver={w: t}) for t in np.linspace(0, 4 * np.pi, 150)]
    lowest = min(np.vdot(state, HAMILTONIAN.matrix() @ state).real for state in states)
    result = tfqnn.minimize(CircuitLayer(circuit, [], HAMILTONIAN), method="rotosolve", options={"maxiter": 1})
    assert lowest - 0.02 < result.fun < lowest + 1e-5


@pytest.mark.parametrize("head", [[], [keras.layers.Rescaling(2.0)]], ids=["known", "checked"])
def test_rotosolve_solves_a_squared_error_in_one_sweep(head):
    model = compiled("mse", CircuitLayer(cirq.Circuit(cirq.ry(u + w).on(a)), [u], cirq.Z(a)), *head)
    y = (1 + len(head)) * np.cos(X + 2)
    assert tfqnn.minimize(model, X, y, "rotosolve", options={"maxiter": 1}).fun < 1e-10


def test_rotosolve_knows_each_group_of_weights_and_leaves_a_frozen_one():
    circuit = cirq.Circuit(cirq.ry(3 * u).on(a), cirq.ry(v).on(b), cirq.rx(w).on(b))
    layer = CircuitLayer(circuit, [], cirq.Z(a) + cirq.Z(b), weight_groups={"fast": [u], "held": [w]})
    layer.build((1, 0))
    layer.set_values({w: 1.0})
    layer.weight_groups["held"].trainable = False
    assert tfqnn.minimize(layer, method="rotosolve", options={"maxiter": 1}).fun == pytest.approx(-1 - np.cos(1), 1e-5)


def test_rotosolve_works_from_shots():
    layer = energy_layer(shots=20_000)
    tfqnn.minimize(layer, method="rotosolve")
    assert float(tfqnn.reconfigure(layer, shots=None)(np.zeros((1, 0)))[0, 0]) < GROUND + 0.05


@pytest.mark.parametrize(
    ("loss", "make_layers", "message"),
    [
        ("mae", lambda: [PQC()], "linear or quadratic"),
        ("mse", lambda: [PQC(), keras.layers.Activation("sigmoid")], "linear or quadratic"),
        ("mse", lambda: [PQC(kernel_regularizer="l2")], "linear or quadratic"),
        ("mse", lambda: [PQC(), keras.layers.Dense(1)], "Freeze them"),
        ("mse", lambda: [QENN(input_scaling=True)], "a constant times a weight"),
        ("mse", lambda: [PQC(cirq.Circuit(cirq.rx(w).on(a), cirq.ry(2**0.5 * w).on(a)))], "evenly spaced"),
        ("mae", lambda: [PQC(shots=10)], "cannot check"),
    ],
)
def test_rotosolve_refuses_what_it_cannot_solve_and_keeps_the_weights(loss, make_layers, message):
    model = compiled(loss, *make_layers())
    before = model.get_weights()[0]
    with pytest.raises(ValueError, match=message):
        tfqnn.minimize(model, X, np.sin(X) / 2, "rotosolve")
    np.testing.assert_array_equal(model.get_weights()[0], before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tfqnn.minimize(energy_layer(), method="adam"), "`method` must be one of"),
        (lambda: tfqnn.minimize(energy_layer(), method="rotosolve", bounds=[]), r"Received: \['bounds'\]"),
        (lambda: tfqnn.minimize(energy_layer(gradient=tfqnn.SPSA())), "own gradient"),
        (lambda: tfqnn.minimize(energy_layer(kernel_constraint="non_neg")), "Give `bounds`"),
        (lambda: tfqnn.minimize(compiled("mse", PQC())), "Give `x`"),
        (lambda: tfqnn.minimize(compiled("mse", PQC()), X), "Give them as `y`"),
        (lambda: tfqnn.minimize(compiled("mse", PQC()), X, X * np.nan), "The loss is nan"),
        (lambda: tfqnn.minimize(PQC(), X, X), "model.compile"),
        (lambda: tfqnn.minimize(PQC(qubits=2), X), "one real output"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
