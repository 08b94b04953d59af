"""What the limits drop, and how well the error of that is told. The contract test covers limits that drop nothing."""

import time
import warnings
from functools import reduce
from itertools import product

import cirq
import keras
import numpy as np
import pytest
import sympy

import tfqnn
from tests.engines.propagation.cases import rms, rows
from tests.oracle import Case, assert_each_equal, assert_matches, resolve, value_and_gradients, z
from tfqnn import PauliPropagation
from tfqnn.engines.machine import Machine
from tfqnn.engines.native.bridge import calls
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.bridge import plans
from tfqnn.layers import PQC, QENN

pytestmark = pytest.mark.filterwarnings("ignore:The truncation error is large")


def real_error(layer, x):
    return rms(layer(x) - tfqnn.reconfigure(layer, engine="auto")(x))


def truncated_by_matrices(circuit, observable, qubits, max_weight):
    """Pulls a dense operator back, and projects it on the light strings after each operation."""
    strings = [each for each in product(range(4), repeat=len(qubits)) if np.count_nonzero(each) <= max_weight]
    paulis = [cirq.unitary(gate) for gate in (cirq.I, cirq.X, cirq.Y, cirq.Z)]
    light = np.array([reduce(np.kron, [paulis[i] for i in each]).ravel() for each in strings]) / 2 ** (len(qubits) / 2)
    operator = observable.matrix(qubits)
    for operation in reversed(list(circuit.all_operations())):
        axes, before = [qubits.index(qubit) for qubit in operation.qubits], 0
        for kraus in cirq.kraus(operation):
            tensors = kraus.reshape([2] * 2 * len(axes)), np.eye(len(operator), dtype=complex).reshape([2] * 8)
            whole = cirq.targeted_left_multiply(*tensors, axes).reshape(operator.shape)
            before += whole.conj().T @ operator @ whole
        operator = (light.conj() @ before.ravel() @ light).reshape(operator.shape)
    return operator[0, 0].real


@pytest.mark.parametrize("max_weight", [1, 2])
def test_max_weight_drops_exactly_the_heavier_strings(max_weight):
    qubits, x, w = cirq.LineQubit.range(4), sympy.symbols("x:4"), sympy.symbols("w:8")
    circuit = cirq.Circuit()
    for layer in range(2):
        circuit.append(cirq.Moment(cirq.ry(x[i])(q) for i, q in enumerate(qubits)))
        for i in range(4):
            circuit.append(cirq.Moment(cirq.amplitude_damp(0.1 * layer).on_each(qubits[i], qubits[i - 1])))
            circuit.append(cirq.Moment((cirq.ZZ, cirq.XX)[layer](qubits[i], qubits[i - 1]) ** w[4 * layer + i]))
    circuit.append(cirq.Moment(cirq.rx(x[0]).on_each(qubits)))
    case = Case(circuit, list(x), list(w), [z(1)])

    def expected(features, weights):
        bound = [resolve(circuit, dict(zip([*x, *w], [*row, *weights], strict=True))) for row in features]
        return np.array([[truncated_by_matrices(each, z(1), qubits, max_weight)] for each in bound])

    layer = case.layer(engine=PauliPropagation(max_weight))
    assert_matches(layer, expected, rows(2, 4))
    assert real_error(layer, rows(2, 4)) > 1e-3


def test_more_terms_give_less_error_until_there_is_none():
    layers = [PQC("sim14", observables=z(3), engine=PauliPropagation(max_terms=k), seed=0) for k in (10, 300, 4**7)]
    exact = PQC("sim14", observables=z(3), seed=0)(x := rows(8, 7))
    few, many, enough = (rms(layer(x) - exact) for layer in layers)
    assert few > 3 * many > 1e-4 > 100 * enough
    assert "up to 300 strings per observable" in layers[1].explain()
    assert layers[2].truncation_error(x) == 0


def test_strings_that_noise_damps_go_first():
    a, b = cirq.LineQubit.range(2)
    x = sympy.symbols("x:2")
    for damped, spared in ((a, 1), (b, 0)):
        circuit = cirq.Circuit(cirq.ry(x[0])(a), cirq.ry(x[1])(b), cirq.Moment(cirq.depolarize(0.6)(damped)))
        layer = tfqnn.layers.CircuitLayer(circuit, x, z(0) + z(1), engine=PauliPropagation(max_terms=1))
        np.testing.assert_allclose(layer(rows(3, 2))[:, 0], np.cos(rows(3, 2)[:, spared]), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "ansatz", "depth", "limits"),
    [(PQC, "conv_pool", 1, PauliPropagation(max_terms=100)), (QENN, "rot_cnot", 4, PauliPropagation(max_weight=3))],
)
def test_the_error_is_told_within_a_factor_of_three_before_and_after_training(kind, ansatz, depth, limits, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_SPARE_STRINGS", 1000)  # far from all, as on a wide circuit
    x, layer = rows(32, 12), kind(ansatz, depth, observables=z(11 if kind is PQC else 6), engine=limits, seed=0)
    network = keras.Sequential([keras.Input((12,)), layer])
    network.compile(keras.optimizers.Adam(0.1), "mse")
    exact, targets, losses = tfqnn.reconfigure(layer, engine="auto"), np.sign(np.cos(x[:, 6]) + np.cos(x[:, 11])), []
    for _ in range(2):
        exact.set_weights(layer.get_weights())
        assert 1 / 3 < layer.truncation_error(x)[0] / rms(layer(x) - exact(x)) < 3
        losses += [network.train_on_batch(x, targets) for _ in range(40)]
    assert losses[39] < 0.8 * losses[0]


def test_thinning_keeps_the_size_of_what_it_cannot_hold(monkeypatch):
    """With as few strings as the layer's, a reference that only dropped would see next to no error."""
    monkeypatch.setattr(tuning, "MOST_SPARE_STRINGS", 1)
    monkeypatch.setattr(tuning, "REFERENCE_FACTOR", 1)
    layer, x = QENN("sim14", 4, engine=PauliPropagation(max_terms=200), seed=0), rows(32, 6)
    assert 1 / 2 < rms(layer.truncation_error(x)) / real_error(layer, x) < 2


def test_a_large_error_is_told_unasked_also_when_new_weights_bring_it():
    layer, x = PQC("sim14", 2, engine=PauliPropagation(max_weight=1), kernel_initializer="zeros"), rows(4, 5)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The truncation error")
        layer(x)
    layer.kernel.assign(np.random.default_rng(0).uniform(-3, 3, layer.kernel.shape))
    with pytest.warns(UserWarning, match="truncation error is large.*max_weight=1.*Raise the limits"):
        layer(x)


def test_a_large_constant_hides_no_error():
    circuit = tfqnn.circuits.assemble(4, encoding="ry", ansatz="sim14", depth=2)
    layer = tfqnn.layers.CircuitLayer(
        circuit.circuit, circuit.input_symbols, z(1) + 100 * z(9), engine=PauliPropagation(max_weight=1), seed=0
    )
    with pytest.warns(UserWarning, match="truncation error is large.*vary from row to row"):
        layer(rows(8, 4))


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    monkeypatch.setattr(tuning, "FEWEST_PRODUCTS_PER_TASK", 1)
    x, found = rows(70, 6), []
    for count in (1, 3):
        for module in (calls, plans):
            monkeypatch.setattr(module, "threads", lambda count=count: count)
        monkeypatch.setattr("tfqnn.engines.propagation.structure._BUILT", {})
        layer = QENN("sim14", engine=PauliPropagation(max_terms=50), seed=0)
        found.append([layer.truncation_error(x), *value_and_gradients(layer, x, np.cos(x))])
    assert_each_equal(*found)


def test_strings_longer_than_a_word():
    """CNOTs along a line make the last Z the product of all, whose expectation is that of the cosines."""
    qubits, x = cirq.LineQubit.range(70), sympy.symbols("x:70")
    circuit = cirq.Circuit([cirq.ry(x[i])(q) for i, q in enumerate(qubits)], map(cirq.CNOT, qubits, qubits[1:]))
    circuit.append(cirq.rx(x[0])(qubits[-1]))
    layer, angles = tfqnn.layers.CircuitLayer(circuit, x, z(69), engine=PauliPropagation()), rows(3, 70) / 20
    np.testing.assert_allclose(layer(angles)[:, 0], np.cos(angles).prod(1) * np.cos(angles[:, 0]), atol=1e-5)


@pytest.mark.parametrize("limits", [PauliPropagation(), PauliPropagation(max_terms=10**30), PauliPropagation(9)])
def test_limits_that_need_too_much_memory_are_refused_quickly(limits, monkeypatch):
    monkeypatch.setattr(Machine, "memory", 2**30)
    PQC(engine=limits).build((1, 2))  # loads the loops
    start = time.process_time()
    with pytest.raises(ValueError, match=r"limits are too high.*[MG]iB.*lower `max_terms`"):
        QENN("rot_cnot", 6, engine=limits).build((1, 20))
    assert time.process_time() - start < 5


def test_many_threads_take_turns_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(Machine, "memory", 2**26)
    monkeypatch.setattr(plans, "threads", lambda: 64)
    assert real_error(QENN("sim14", engine=PauliPropagation(), seed=0), rows(2, 6)) < 1e-6


@pytest.mark.parametrize("value", [0, -1, 2.5, "3", True])
@pytest.mark.parametrize("name", ["max_weight", "max_terms"])
def test_a_limit_is_a_positive_integer(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must be an integer of at least 1"):
        PauliPropagation(**{name: value})
