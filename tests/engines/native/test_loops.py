"""Each way in which the native engine can lay out and divide a call, against Cirq's simulators."""

from dataclasses import replace
from itertools import pairwise

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.engines.native.widths import LANE_BITS, WIDE
from tests.oracle import (
    CHANNELS,
    GATES,
    Case,
    assert_case,
    assert_each_close,
    assert_each_equal,
    assert_matches,
    layered_case,
    random_observables,
    resolve,
    value_and_gradients,
)
from tfqnn.compiler.readouts import Probabilities, StateVector
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import runner, tuning
from tfqnn.engines.native.bridge import calls, plans
from tfqnn.engines.native.loops import tables
from tfqnn.planning.cost import Workload

EXACT_METHODS = [plans.Method.ROW_BY_ROW, plans.Method.FOLD]


@pytest.fixture
def tapes(monkeypatch):
    """Shrinks the tiles, so that small states take several stages, and collects the tapes that run."""
    monkeypatch.setattr(tuning, "TILE_BYTES", 8 * MACHINE.vector_bytes)
    seen, run = [], runner.Tasks.run
    monkeypatch.setattr(runner.Tasks, "run", lambda self: seen.append(self._assembly.tape) or run(self))
    return seen


def fill_lanes_with(monkeypatch, what):
    if what == "rows":  # bits are the choice for few rows
        monkeypatch.setattr(runner, "has_room_for_lanes", lambda *_: False)


def scrambled(width, seed, noisy=False):
    """Layers of entanglers, then random gates and channels."""
    rng, case = np.random.default_rng(seed), layered_case(width, depth=1, seed=seed + 1)
    qubits, symbols = cirq.LineQubit.range(width), [*case.inputs, *case.weights]
    for name in rng.choice([name for name in GATES if name != "qft"], 8):
        gate = GATES[name](*(symbols[index] for index in rng.permutation(len(symbols))[:2]), rng)
        for placed in (gate, *[CHANNELS[rng.integers(len(CHANNELS))](rng)] * noisy):
            if cirq.num_qubits(placed) <= (2 if noisy else 3):
                case.circuit.append(placed.on(*(qubits[i] for i in rng.permutation(width)[: cirq.num_qubits(placed)])))
    case.circuit.append(cirq.rx(0.3 + index)(qubit) for index, qubit in enumerate(qubits))
    return replace(case, observables=[*case.observables, *random_observables(rng, qubits, count=4)])


@pytest.mark.parametrize("lanes", ["rows", "bits"])
@pytest.mark.parametrize("seed", range(3))
def test_state_vectors_in_several_stages(monkeypatch, tapes, lanes, seed):
    fill_lanes_with(monkeypatch, lanes)
    assert_case(scrambled(WIDE + 2, seed), engine="native")
    assert tapes[0].stages["tiles"].max() > 1
    assert (tables.EXCHANGE in tapes[0].instructions["kind"]) == (lanes == "bits")


@pytest.mark.parametrize("lanes", ["rows", "bits"])
@pytest.mark.parametrize(("seed", "reads"), [(0, "one"), (1, "one"), (1, "all"), (2, "all")])
def test_noise_in_several_stages(monkeypatch, tapes, lanes, seed, reads):
    fill_lanes_with(monkeypatch, lanes)
    case = scrambled(LANE_BITS + 3, seed, noisy=True)
    every_other = cirq.PauliString(dict.fromkeys(cirq.LineQubit.range(0, LANE_BITS + 3, 2), cirq.Z))
    assert_case(case if reads == "all" else replace(case, observables=[every_other]), engine="native")
    assert len(tapes[0].stages) > 1


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_gradients_stay_exact_where_scaled_turns_meet_idle_lanes(dtype, tolerance):
    """Near half a turn, a scaled turn is long. That must not magnify the rounding errors of a qubit that is still 0."""
    qubits, x = cirq.LineQubit.range(WIDE + 3), sympy.symbols(f"x:{WIDE + 3}")
    rotations = [[cirq.ry(angle)(qubit), cirq.rz(angle / 3)(qubit)] for angle, qubit in zip(x, qubits, strict=True)]
    chain = [cirq.CNOT(*pair) for pair in pairwise(qubits)]
    circuit = cirq.Circuit(rotations, chain, cirq.rx(sympy.Symbol("w")).on_each(qubits), chain[::-1], rotations)
    observables = [cirq.PauliString(dict.fromkeys(qubits, cirq.Z)), *map(cirq.Z, qubits)]
    native = tfqnn.layers.CircuitLayer(circuit, x, observables, engine="native", dtype=dtype, seed=0)
    rows = np.random.default_rng(0).uniform(2.2, 3.14, (5, len(x))).astype(dtype)
    native.build(rows.shape)
    tensors = tfqnn.layers.CircuitLayer(circuit, x, observables, engine="state_vector", dtype="float64")
    tensors.build(rows.shape)
    tensors.kernel.assign(native.kernel.numpy())
    upstream = np.full((len(rows), len(observables)), 0.1)
    expected = value_and_gradients(tensors, rows.astype(float), upstream)
    assert_each_close(value_and_gradients(native, rows, upstream), expected, atol=tolerance, rtol=tolerance)


def test_strong_noise_is_saved_and_weak_noise_is_undone(tapes):
    for channel, saves in (
        (cirq.depolarize(0.01), False),
        (cirq.amplitude_damp(0.5), True),
        (cirq.ResetChannel(), True),
    ):
        assert_case(layered_case(3, depth=6, noise=channel), engine="native")
        assert (tables.SAVE in tapes[-1].instructions["kind"]) == saves


@pytest.mark.parametrize("lanes", ["rows", "bits"])
def test_probabilities_and_states_with_their_phase(monkeypatch, tapes, lanes):
    fill_lanes_with(monkeypatch, lanes)
    qubits, (x, w) = cirq.LineQubit.range(WIDE), sympy.symbols("x w")
    circuit = cirq.Circuit(
        [[cirq.H(q), cirq.ry(x * (1 + q.x))(q), cirq.T(q)] for q in qubits],
        [[cirq.CZ(a, b), cirq.rx(w)(b), cirq.SWAP(a, qubits[-1])] for a, b in pairwise(qubits[:-1])],
    )
    layer, measured = Case(circuit, [x], [w], list(map(cirq.Z, qubits))).layer(), (WIDE - 1, 0, 4, WIDE - 3)
    layer.build((1, 1))

    def expected(readout, angle):
        state = resolve(circuit, {x: 0.3, w: angle}).final_state_vector(dtype=np.complex128)
        if readout == StateVector():
            return np.concatenate([state.real, state.imag])
        return cirq.density_matrix_from_state_vector(state, measured).diagonal().real

    for readout in (StateVector(), Probabilities(measured)):
        plan = plans.plan_natively(replace(layer.simulation.ideal, readout=readout), Workload(1, may_call_python=True))
        with tf.GradientTape() as tape:
            tape.watch(weights := tf.constant([[[0.7]]]))
            outputs = plan.run(tf.constant([[[0.3]]]), weights, None)[0, 0, :, 0]
        np.testing.assert_allclose(outputs, expected(readout, 0.7), atol=1e-5)
        upstream = np.random.default_rng(0).normal(size=outputs.shape)
        slope = upstream @ (expected(readout, 0.7 + 1e-6) - expected(readout, 0.7 - 1e-6)) / 2e-6
        np.testing.assert_allclose(tape.gradient(outputs, weights, tf.constant(upstream, tf.float32)), slope, atol=1e-4)


def convolution_case(encoding, ansatz, observable, noise=None, **options):
    template = tfqnn.circuits.assemble(4, encoding=encoding, ansatz=ansatz, depth=2)
    case = Case(template.circuit, template.input_symbols, template.weight_symbols, [observable])
    recipe = {"encoding": encoding, "ansatz": ansatz, "depth": 2, "observable": observable}
    layer = tfqnn.layers.QFEConv2D(2, 2, **recipe, noise=noise, engine="native", **options)

    def reference(images, kernel):
        patches = images.reshape(len(images), 4, -1)
        by_filter = [[case.expected(patches[..., c], w, noise)[:, 0] for w in own] for c, own in enumerate(kernel)]
        return np.sum(by_filter, axis=0).T[:, None, None]

    return layer, reference


def force_method(monkeypatch, method):
    def pick(candidates):
        (wanted,) = (plan for plan in candidates if plan.method is method)
        return wanted

    monkeypatch.setattr(tuning, "CALL_TIME", -1e9)  # so that the fold is not ruled out before it is planned
    monkeypatch.setattr(plans, "fastest", pick)


A, B, C, D = cirq.LineQubit.range(4)
PARITY = cirq.Z(A) * cirq.Z(B) * cirq.Z(C) * cirq.Z(D)


@pytest.mark.parametrize(
    ("encoding", "ansatz", "observable", "noise", "coefficients"),
    [
        ("ry", "qaoa", PARITY, None, 41),  # half of 81: flipping every qubit is a symmetry
        ("rx", "qaoa", PARITY, cirq.depolarize(0.05), 41),
        ("rz", "sim14", cirq.X(A) * cirq.Y(C) - 0.5 * cirq.Z(D), None, 81),
        ("ry", "sim15", PARITY, cirq.amplitude_damp(0.2), 81),
        ("arcsin", "rot_cnot", PARITY, cirq.amplitude_damp(0.1), 256),
    ],
)
def test_the_fold(monkeypatch, encoding, ansatz, observable, noise, coefficients):
    force_method(monkeypatch, plans.Method.FOLD)
    layer, reference = convolution_case(encoding, ansatz, observable, noise)
    assert_matches(layer, reference, np.random.default_rng(0).uniform(-0.9, 0.9, (1, 2, 2, 2)))
    assert f'"native", observables folded through 4 qubits into {coefficients} coefficients' in layer.explain()


@pytest.mark.parametrize(("dtype", "tolerances"), [("float32", (1e-5, 1e-4)), ("float64", (1e-12, 1e-8))])
def test_the_fold_of_several_outputs_on_many_rows(monkeypatch, tapes, dtype, tolerances):
    case = layered_case(6, reupload=False, seed=2)
    case.circuit.append(cirq.CNOT(cirq.LineQubit(6), A))  # a qubit without data
    case.circuit.insert(0, cirq.H(cirq.LineQubit(6)))
    force_method(monkeypatch, plans.Method.FOLD)
    layer, x = case.layer(engine="native", dtype=dtype), np.random.default_rng(0).uniform(0, 3, (3, 6))
    assert_matches(layer, case.expected, x, *tolerances)
    assert_repeats_over_rows(layer, x, copies=137)


def assert_repeats_over_rows(layer, x, copies):
    few = value_and_gradients(layer, x, np.ones(layer.compute_output_shape(x.shape)))
    many = np.concatenate([x] * copies)
    values, slopes, gradient = value_and_gradients(layer, many, np.ones(layer.compute_output_shape(many.shape)))
    np.testing.assert_allclose(values, np.concatenate([few[0]] * copies), atol=1e-5)
    np.testing.assert_allclose(slopes, np.concatenate([few[1]] * copies), atol=1e-5)
    np.testing.assert_allclose(gradient / copies, few[2], atol=1e-5)


@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize("noise", [None, cirq.amplitude_damp(0.6)])
def test_any_number_of_rows_and_sets_of_weights(monkeypatch, keeps, noise):
    force_method(monkeypatch, plans.Method.ROW_BY_ROW)
    monkeypatch.setattr(tuning, "SHORTEST_TASK", 1.0)
    if not keeps:
        monkeypatch.setattr(tuning, "KEPT_BYTES", 0)
    layer, reference = convolution_case("ry", "sim14", PARITY, noise)
    images = np.random.default_rng(0).uniform(0, 3, (1, 2, 2, 2))
    assert_matches(layer, reference, images)
    for copies in (5, 75):
        assert_repeats_over_rows(layer, images, copies)
    assert layer(images[:0]).shape == (0, 1, 1, 2)


@pytest.mark.parametrize("method", EXACT_METHODS)
def test_the_number_of_threads_changes_no_digit(monkeypatch, tapes, method):
    force_method(monkeypatch, method)
    monkeypatch.setattr(tuning, "SHORTEST_TASK", 1.0)
    monkeypatch.setattr(tuning, "SHORTEST_SHARED_LEG", 0.0)
    width, rows = (WIDE + 2, 3) if method is plans.Method.ROW_BY_ROW else (6, 1000)
    layer = layered_case(width, reupload=False, seed=1).layer(engine="native", seed=0)
    x, results = np.random.default_rng(0).uniform(0, 3, (rows, width)), []
    layer.build(x.shape)
    for threads in (1, 2, 3, 7):
        monkeypatch.setattr(calls, "threads", lambda threads=threads: threads)
        results.append(value_and_gradients(layer, x, np.ones(layer.compute_output_shape(x.shape))))
    for found in results[1:]:
        assert_each_equal(found, results[0])


@pytest.mark.parametrize("method", EXACT_METHODS)
def test_a_nan_stays_in_its_row(monkeypatch, method):
    force_method(monkeypatch, method)
    layer, x = layered_case(3, reupload=False).layer(engine="native"), np.ones((5, 3))
    x[1, 0], x[3, 1] = np.nan, np.inf
    assert np.isnan(layer(x)).any(axis=1).tolist() == [False, True, False, True, False]


def test_memory_does_not_grow_with_depth():
    def bytes_of(depth):
        layer = tfqnn.layers.QENN("sim14", depth, engine="native")
        layer.build((4, 15 + LANE_BITS))  # as many vectors on every CPU, since each gate takes a few too
        return layer.simulation.plan(Workload(4, may_call_python=True)).memory

    assert bytes_of(20) < 1.2 * bytes_of(2)
