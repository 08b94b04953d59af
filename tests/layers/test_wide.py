"""Layers too wide for one state: whatever fits term by term runs, and a refusal names a way forward that works."""

from itertools import pairwise

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

from tests.oracle import Case, assert_case, expectations, step_of, z
from tfqnn import noise
from tfqnn.circuits import circuit_from_config, limits
from tfqnn.compiler import cones
from tfqnn.engines import plan, selection
from tfqnn.engines.machine import Machine
from tfqnn.layers import PQC, QENN, CircuitLayer, QFEConv2D
from tfqnn.planning.cost import Workload


def limit_memory(monkeypatch, size):
    monkeypatch.setattr(Machine, "memory", size)


def in_light_cone(circuit, observable):
    """Its expectation from Cirq, on the operations that have a path to it."""
    qubits, kept = set(observable.qubits), []
    for operation in reversed(list(circuit.all_operations())):
        if qubits.intersection(operation.qubits):
            qubits.update(operation.qubits)
            kept.append(operation)
    return expectations(cirq.Circuit(kept[::-1]), [observable])[0]


def islands(count):
    """Pairs of qubits with equal gates, on angles that mix features and weights, and sums of terms across them."""
    qubits, x, w = cirq.LineQubit.range(2 * count), sympy.symbols(f"x:{count}"), sympy.symbols(f"w:{count + 1}")
    circuit = cirq.Circuit(
        [cirq.ry(x[i] * w[i])(a), cirq.rx(w[-1])(b), cirq.XX(a, b) ** x[i]]
        for i, (a, b) in enumerate(zip(qubits[::2], qubits[1::2], strict=True))
    )
    terms = [cirq.Z(qubit) for qubit in qubits[::2]]
    return Case(circuit, list(x), list(w), [*terms[::-1], sum(i * term for i, term in enumerate(terms)) / 9 + 1])


@pytest.fixture
def always_split(monkeypatch):
    """Small programs are then split wherever they can be."""
    monkeypatch.setattr(selection, "UNBEATABLE", 0)
    monkeypatch.setattr(selection, "fastest", lambda plans: plans[-1])
    monkeypatch.setattr(selection, "_time_to_beat", lambda plans: 1e9)
    monkeypatch.setattr(selection, "_networks", lambda *_: [])
    monkeypatch.setattr(cones, "_FEWEST_IN_BATCH", 2)
    monkeypatch.setattr(cones, "_CONE_OVERHEAD", 0)


@pytest.mark.parametrize(("engine", "memory"), [("native", None), ("state_vector", None), ("native", 1)])
def test_equal_cones_are_one_batch_or_take_turns(always_split, monkeypatch, engine, memory):
    if memory:
        monkeypatch.setattr(plan, "MODEST_MEMORY", memory)
    assert "for 3 equal light cones" in assert_case(islands(3), engine=engine).explain()


def test_a_batch_of_cones_keeps_channels_and_filters_apart(request):
    images, results = tf.random.stateless_uniform([2, 3, 3, 2], [0, 0]), []
    for is_split in (False, True):
        if is_split:
            request.getfixturevalue("always_split")
        layer = QFEConv2D(3, (2, 3), ansatz="rot_cnot", observable=[z(0), z(3), z(1)], engine="native", seed=0)
        layer.build(images.shape)
        assert ("the sum of" in layer.explain() or "equal light cones" in layer.explain()) == is_split
        results.append(step_of(layer, layer.kernel.value)(images))
    for whole, split in zip(*results, strict=True):
        np.testing.assert_allclose(split, whole, atol=1e-4)


def test_a_wide_ring_is_two_runs_that_agree_with_cirq():
    layer, x = PQC("qaoa"), np.random.default_rng(0).uniform(0, 3, (1, 300))
    y, circuit = layer(x).numpy()[0], layer.to_circuit(x[0])
    assert "the sum of 2 runs" in layer.explain() and "for 298 equal light cones" in layer.explain()
    for index in (0, 1, 150, 299):  # ZZ rotations commute, so only those on the qubit itself matter
        near = [op for op in circuit.all_operations() if len(op.qubits) == 1 or z(index).qubits[0] in op.qubits]
        assert y[index] == pytest.approx(in_light_cone(cirq.Circuit(near), z(index)), abs=1e-5)


def test_a_wide_measurement_is_saved_with_its_default_key():
    qubits = cirq.LineQubit.range(200)
    circuit = cirq.Circuit(cirq.ry(sympy.Symbol("w")).on_each(qubits), cirq.measure(*qubits))
    assert circuit_from_config(CircuitLayer(circuit).get_config()["circuit"]) == circuit


def test_a_staircase_on_50_qubits_trains_and_exports(tmp_path):
    """Its last qubits see only the first gates, so Cirq can check those."""
    model = keras.Sequential([keras.Input((50,)), layer := PQC("sim2", 2, seed=0)])
    x = np.random.default_rng(0).uniform(0, 3, (4, 50)).astype("float32")
    model.compile(keras.optimizers.Adam(0.05), "mse")
    losses = model.fit(x, np.full((4, 50), 0.5), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    y, circuit = model(x).numpy(), layer.to_circuit(x[0])
    np.testing.assert_allclose(y[0, 42:], [in_light_cone(circuit, z(index)) for index in range(42, 50)], atol=1e-5)
    model.export(tmp_path / "export", verbose=False)
    exported = tf.saved_model.load(tmp_path / "export")
    np.testing.assert_allclose(exported.serve(x[:3]), y[:3], atol=1e-5)


@pytest.mark.parametrize(
    ("make", "features"),
    [
        (lambda: PQC("sim15"), 50),
        (lambda: PQC("strongly_entangling", 2), 50),
        (lambda: QENN("qaoa", 2, noise=noise.melbourne()), 15),
        (lambda: PQC("tree", readout="probabilities", readout_qubits=[cirq.LineQubit(63)]), 64),
    ],
)
def test_layers_past_one_state_are_built(make, features):
    (layer := make()).build((None, features))
    assert "a network on" in layer.explain()


def test_terms_that_only_fit_alone_take_turns(monkeypatch):
    """Each of the three is as large as the machine allows."""
    qubits, x = cirq.LineQubit.range(42), np.random.default_rng(0).uniform(0, 3, (1, 3))
    circuit, symbols = cirq.Circuit(), sympy.symbols("x:3")
    for island, gate in enumerate((cirq.SWAP, cirq.ISWAP, cirq.FSimGate(1, 2))):
        own = qubits[14 * island : 14 * island + 14]
        circuit.append([cirq.ry(symbols[island]).on_each(own), [(gate**0.3)(a, b) for a, b in pairwise(own)]])
    circuit.append(cirq.rx(sympy.Symbol("w")).on_each(qubits))
    terms = [z(13), z(27), z(41)]
    alone = [CircuitLayer(circuit, symbols, term, engine="native", seed=0) for term in terms]
    monkeypatch.setattr(selection, "_networks", lambda *_: [])

    def step(layer):
        layer.build(x.shape)
        return step_of(layer, layer.kernel.value)(tf.constant(x))

    expected = [step(layer) for layer in alone]
    largest = max(layer.simulation.plan(Workload(1, may_call_python=True)).memory for layer in alone)
    limit_memory(monkeypatch, 1.1 * largest)
    layer = CircuitLayer(circuit, symbols, sum(terms), engine="native", seed=0)
    found = step(layer)
    assert "the sum of 3 runs, in turn" in layer.explain()
    for whole, *parts in zip(found, *expected, strict=True):
        np.testing.assert_allclose(whole, sum(parts), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "shape", "remedy"),
    [
        (lambda: QFEConv2D(10**6, 2), (1, 9, 9, 1), "itself fits. Use fewer `filters`"),
        (lambda: QFEConv2D(1, 2), (1, 2, 2, 10**7), r"itself fits. Use fewer input channels\.$"),
        (lambda: PQC(shots=5), (10**6, 8), "itself fits. Use a smaller batch"),
        (lambda: QENN("sim14", 4, noise=cirq.depolarize(0.01)), (None, 16), "give `trajectories`"),
        (lambda: QENN("sim15", 4, noise=cirq.depolarize(0.01)), (None, 40), "PauliPropagation"),
        (lambda: PQC("conv_pool", observables=z(255)), (None, 256), "more memory than any.*PauliPropagation"),
    ],
)
def test_a_refusal_names_what_would_help(monkeypatch, make, shape, remedy):
    limit_memory(monkeypatch, 2**28)
    with pytest.raises(ValueError, match=f"too large.*{remedy}"):
        make().build(shape)


def test_a_channel_on_every_qubit_of_a_long_staircase_is_refused_before_it_is_applied(monkeypatch):
    monkeypatch.setattr(cirq.ConstantQubitNoiseModel, "noisy_moments", None)
    monkeypatch.setattr(limits, "MAX_OPERATIONS", 1000)
    with pytest.raises(ValueError, match="at most 1,000 operations"):
        PQC("qaoa", noise=cirq.depolarize(0.01)).build((None, 40))


def test_a_step_of_many_minutes_is_announced(monkeypatch):
    limit_memory(monkeypatch, 2**34)
    with pytest.warns(UserWarning, match=r"a step on 10,000 rows will take about [\d,]+ minutes"):
        QENN("sim15", 6, observables=z(0), engine="native").build((10_000, 24))
