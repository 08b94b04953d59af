"""Every engine, and every plan that an engine can choose, against Cirq's simulators."""

from dataclasses import replace
from functools import partial
from itertools import product

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tensorflow.python.ops import gen_math_ops

import tfqnn
from tests.oracle import (
    ENGINES,
    GATES,
    TFQ,
    Case,
    assert_case,
    assert_matches,
    random_case,
    random_observables,
    value_and_gradients,
)
from tfqnn.engines import selection
from tfqnn.engines.graph import chunks
from tfqnn.engines.plan import by_batch_size
from tfqnn.engines.tensor import choice, contraction, division, fold, matrices, pauli_sums, state_vector, steps
from tfqnn.engines.wrappers import parameter_shift
from tfqnn.planning import cosets, cost, repeats, state_schedules

seeds = st.integers(0, 2**31)


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


@pytest.mark.parametrize("engine", ENGINES)
@examples(5)
@given(seed=seeds)
def test_random_circuits(engine, seed):
    assert_case(random_case(seed), engine=engine)


@examples(10)
@given(seed=seeds)
def test_random_noisy_circuits(seed):
    assert_case(random_case(seed, noisy=True), engine="pauli")


@pytest.mark.parametrize("seed", range(15))
def test_random_layers_with_random_options(seed):
    rng = np.random.default_rng(seed)
    kind, qubits = ("PQC", "QENN", "QFEConv2D")[seed % 3], cirq.LineQubit.range(int(rng.integers(2, 5)))
    recipe = {"ansatz": f"sim{rng.integers(1, 20)}", "depth": int(rng.integers(1, 3))}
    recipe["encoding"] = str(rng.choice(["rx", "ry", "rz", "ry_pi", "arcsin", "iqp"]))
    noise = [None, cirq.amplitude_damp(0.02), None, cirq.depolarize(0.02), None][seed % 5]
    options = {"noise": noise, "gradient": str(rng.choice(["auto", "parameter_shift"]))}
    options["engine"] = str(rng.choice(["auto", "pauli", *([] if noise else ["state_vector", "qsim"])]))
    observables = random_observables(rng, qubits)
    template = tfqnn.circuits.assemble(len(qubits), reupload=kind == "QENN", **recipe)
    case = Case(template.circuit, template.input_symbols, template.weight_symbols, observables)
    x = rng.uniform(-0.8, 0.8, (2, len(qubits)))
    if kind != "QFEConv2D":
        layer = getattr(tfqnn.layers, kind)(observables=observables, **recipe, **options)
        assert_matches(layer, lambda x, w: case.expected(x, w, noise), x)
        return

    def one_patch_each(images, kernel):
        values = [case.expected(images[:, 0, :, 0], weights, noise)[:, -1] for weights in kernel[0]]
        return np.transpose(values)[:, None, None]

    layer = tfqnn.layers.QFEConv2D(2, (1, len(qubits)), observable=observables[-1], **recipe, **options)
    assert_matches(layer, one_patch_each, x[:, None, :, None])


@pytest.mark.parametrize("start", range(0, len(GATES), 5))
@pytest.mark.parametrize(
    "options",
    [
        {"engine": "state_vector"},
        {"engine": "pauli"},
        {"gradient": "parameter_shift"},
        {"engine": "qsim"},
        pytest.param({"engine": "tfq"}, marks=TFQ.marks),
    ],
    ids=str,
)
def test_every_gate(options, start):
    assert_case(random_case(start, gates=list(GATES)[start : start + 5], width=4), **options)


@pytest.mark.parametrize("engine", ENGINES)
def test_subcircuits_and_wide_gates(engine):
    a, b, c, d = qubits = cirq.LineQubit.range(4)
    x, w, t = sympy.symbols("x w t")
    body = cirq.FrozenCircuit(cirq.ry(t)(a), cirq.CNOT(a, b), cirq.rz(w)(b))
    circuit = cirq.Circuit(
        cirq.H.on_each(qubits),
        cirq.CircuitOperation(body, repetitions=2, param_resolver={t: x}),
        cirq.CircuitOperation(body, repetitions=-1, qubit_map={a: d, b: c}, param_resolver={t: w}),
        cirq.CircuitOperation(body, param_resolver={t: x}).controlled_by(c),
        cirq.global_phase_operation(1j),
        cirq.X(d).controlled_by(a, b, c),
        cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=2)).on(b, a).controlled_by(d, c),
        cirq.MatrixGate(cirq.testing.random_unitary(16, random_state=1)).on(c, a, d, b).with_tags("mixer"),
    )
    assert_case(Case(circuit, [x], [w], random_observables(np.random.default_rng(0), qubits)), engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_degenerate_circuits(engine):
    a, b = cirq.LineQubit.range(2)
    x = sympy.Symbol("x")
    observables = [cirq.Z(b), cirq.X(b), cirq.PauliString() * 2, cirq.Z(a) * cirq.Z(b)]
    assert_case(Case(cirq.Circuit(cirq.rx(x)(a)), [x], [], observables), engine=engine)
    assert_case(Case(cirq.Circuit(cirq.rx(x)(a)), [x], [], observables[:1]), engine=engine)
    assert_case(Case(cirq.Circuit(cirq.rx(x)(a)), [x], [], observables[2:3]), engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_large_angles_keep_their_precision(engine):
    case = random_case(0, gates=["crx", "zz", "rx"], width=2)
    case = replace(case, circuit=cirq.Circuit(cirq.rx(1.7 * case.inputs[0])(q) for q in case.circuit.all_qubits()))
    case = replace(case, inputs=case.inputs[:1], weights=[])
    tolerance = 1e-3 if engine == "tfq" else 1e-4
    assert_matches(case.layer(engine=engine), case.expected, np.array([[1e4], [-3333.3]]), 1e-5, tolerance)


def layered_case(width, depth=2, reupload=True, noise=None, seed=0):
    """Entanglers of several kinds between random qubits."""
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(width)
    x, weights, circuit = sympy.symbols(f"x:{width}"), [], cirq.Circuit()

    def weight():
        weights.append(sympy.Symbol(f"w{len(weights)}"))
        return weights[-1]

    for layer in range(depth):
        if reupload or layer == 0:
            circuit.append((cirq.rx, cirq.ry)[i % 2](x[i])(q) for i, q in enumerate(qubits))
        circuit.append(cirq.ry(weight())(q) for q in qubits)
        order = rng.permutation(width) if seed else np.arange(width)
        for i in range(width):
            gate = [lambda: cirq.CNOT, lambda: cirq.rx(weight()).controlled(), lambda: cirq.YY ** weight()][i % 3]()
            circuit.append(gate.on(qubits[order[i]], qubits[order[(i + 1) % width]]))
            circuit.append([] if noise is None else noise(qubits[order[i]]))
    return Case(circuit, list(x), weights, [*map(cirq.Z, qubits[::2]), cirq.Z(qubits[1]) * cirq.Z(qubits[-1])])


def force_plan(monkeypatch, phrase):
    """Makes the planners pick the plan whose summary has the phrase."""

    def pick(plans):
        return next((plan for plan in plans if phrase in plan.summary), plans[0])

    def pick_state(plans):
        wanted = [p for p in plans if (bool(p.halves), p.main.rows_last) == ("halves" in phrase, "shared" in phrase)]
        return wanted[0]

    for module in (selection, choice):
        monkeypatch.setattr(module, "UNBEATABLE", 0)
        monkeypatch.setattr(module, "fastest", pick)
    monkeypatch.setattr(state_schedules, "_fastest", pick_state)


def starve_memory(monkeypatch):
    """Makes small inputs take the paths of large ones: chunks, and states that are recomputed."""
    for module in (division, parameter_shift, pauli_sums):
        monkeypatch.setattr(module, "CHUNK_ELEMENTS", 8)
    monkeypatch.setattr(fold, "UNCHUNKED_ELEMENTS", 8)
    monkeypatch.setattr(state_vector, "_STORED_ELEMENTS", 0)
    monkeypatch.setattr(division, "_FEWEST_CHUNKS", 1)
    monkeypatch.setattr(division, "_LANE_ELEMENTS", 1)
    monkeypatch.setattr(steps, "_STORED_INDICES", 1)
    monkeypatch.setattr(matrices, "_USES_PER_TABLE", 1)


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize(
    ("phrase", "case"),
    [
        ("state vectors", layered_case(7, seed=1)),
        ("state vectors", layered_case(4, seed=1)),
        ("shared by all rows", layered_case(6, seed=2)),
        ("shared by all rows", layered_case(6)),
        ("two halves", layered_case(9)),
        ("two halves", layered_case(8, seed=3)),
        ("Pauli expectations", layered_case(5, noise=cirq.amplitude_damp(0.1), seed=4)),
        ("folded", layered_case(5, reupload=False, noise=cirq.amplitude_damp(0.1), seed=5)),
        ("closed form", layered_case(3, depth=1, noise=cirq.amplitude_damp(0.1))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_plan(monkeypatch, phrase, case, starved):
    force_plan(monkeypatch, phrase)
    if starved:
        starve_memory(monkeypatch)
    assert phrase in assert_case(case, rows=3 if starved or len(case.inputs) > 5 else 14).explain()


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize(
    ("phrase", "noise"),
    [("state vectors", None), ("shared by all rows", None), ("Pauli expectations", cirq.phase_damp(0.01))],
)
def test_repeating_layers_run_as_a_loop(monkeypatch, phrase, noise, starved):
    force_plan(monkeypatch, phrase)
    if starved:
        starve_memory(monkeypatch)
    monkeypatch.setattr(repeats, "_FEWEST_SPARED", 4)
    counts = []
    monkeypatch.setattr(
        contraction, "loop", lambda body, count, start: counts.append(count) or chunks.loop(body, count, start)
    )
    assert_case(layered_case(6, depth=9, noise=noise), rows=2)
    assert max(counts) > 1


@pytest.mark.parametrize("encoding", ["rx", "ry"])
def test_gathers_and_lanes(monkeypatch, encoding):
    force_plan(monkeypatch, "shared by all rows")
    layer, x = (
        tfqnn.layers.QENN("strongly_entangling", 3, encoding=encoding),
        np.random.default_rng(0).normal(size=(250, 8)),
    )
    upstream = np.zeros((250, 8))
    upstream[[0, 100, 249]] = 1
    layer.build(x.shape)
    found = value_and_gradients(layer, x, upstream)
    expected = value_and_gradients(tfqnn.reconfigure(layer, engine="qsim"), x[[0, 100, 249]], np.ones((3, 8)))
    for ours, theirs in zip([found[0][[0, 100, 249]], found[1][[0, 100, 249]], found[2]], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("phrase", ["shared by all rows", "state vectors", "two halves"])
def test_a_last_batch_may_leave_lanes_empty(monkeypatch, phrase):
    force_plan(monkeypatch, phrase)
    layer = tfqnn.layers.QENN("strongly_entangling", 2, engine="state_vector", seed=0)
    x = np.random.default_rng(0).uniform(0, 3, (2, 11)).astype("float32")
    layer.build(x.shape)
    values, _, expected = value_and_gradients(tfqnn.reconfigure(layer, engine="qsim"), x, np.ones((2, 11)))

    @tf.function(input_signature=[tf.TensorSpec([None, 11])], autograph=False)
    def step(x):
        with tf.GradientTape() as tape:
            y = layer(x, training=True)
        return y, tape.gradient(y, layer.kernel)

    for ours, theirs in zip((*step(x), *step(x[:0])), (values, expected, values[:0], 0 * expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_parameter_shift_in_several_calls(monkeypatch):
    starve_memory(monkeypatch)
    assert_case(layered_case(3), gradient="parameter_shift")


def read_by(monkeypatch, method):
    monkeypatch.setattr(pauli_sums, "_dense_time", lambda *_: 0 if method == "matrices" else np.inf)


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize("method", ["matrices", "cosets"])
def test_hamiltonians_of_many_terms(monkeypatch, method, starved):
    read_by(monkeypatch, method)
    if starved:
        starve_memory(monkeypatch)
        monkeypatch.setattr(cosets, "_SUMMED_AXES", 5)
    case = layered_case(6)
    qubits = sorted(case.circuit.all_qubits())
    terms = random_observables(np.random.default_rng(0), qubits, count=24)
    # Strings with the same flips, some of which anticommute, and strings that leave no qubit alone.
    alike = [
        cirq.DensePauliString(paulis).on(*qubits)
        for paulis in ("XXIIII", "XYIIII", "YYIIIZ", "YXZIII", "XYZXYZ", "YYYYYY")
    ]
    uneven = [sum(terms[:15]), *terms[15:20], cirq.PauliString() * 2, sum(terms[20:]), *alike]
    layer = assert_case(replace(case, observables=uneven), engine="state_vector")
    assert layer(np.zeros((0, 6))).shape == (0, len(uneven))


@pytest.mark.parametrize("method", ["matrices", "cosets"])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_every_pauli_string(monkeypatch, width, method):
    read_by(monkeypatch, method)
    case = random_case(0, gates=["rx", "ry", "rz", "rx"] + ["crx"] * (width > 1), width=width)
    qubits = sorted(case.circuit.all_qubits())
    strings = [cirq.DensePauliString(paulis).on(*qubits) for paulis in product("IXYZ", repeat=len(qubits))]
    assert_case(replace(case, observables=strings), engine="state_vector")


@pytest.mark.parametrize("moving", ["gathering", "transposition"])
@pytest.mark.parametrize(
    ("phrase", "noise"),
    [("state vectors", None), ("shared by all rows", None), ("Pauli expectations", cirq.amplitude_damp(0.1))],
)
def test_axes_move_either_way(monkeypatch, phrase, noise, moving):
    force_plan(monkeypatch, phrase)
    monkeypatch.setattr(cost, moving, lambda *_: 0.1)
    assert phrase in assert_case(layered_case(5 if noise else 8, noise=noise, seed=6), rows=1).explain()


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("phrase", "noise", "last"),
    [
        ("state vectors", None, cirq.X),
        ("shared by all rows", None, cirq.Z),
        ("Pauli expectations", cirq.bit_flip(0.1), cirq.X),
    ],
)
def test_an_unknown_batch_may_have_any_size(monkeypatch, phrase, noise, last, training):
    """Training keeps its first chunk, in lanes, out of the loop. Otherwise all chunks are small, and overlap."""
    force_plan(monkeypatch, phrase)
    per_row = 64 if noise else 16
    monkeypatch.setattr(division, "_LANE_ELEMENTS", 11 * per_row)
    monkeypatch.setattr(division, "CHUNK_ELEMENTS", 8 * per_row)
    case = layered_case(3, noise=noise)
    case = replace(case, observables=[*case.observables, last(cirq.LineQubit(0))])
    layer, x = case.layer(), np.random.default_rng(0).uniform(0, 3, (5, 3)).astype("float32")
    assert_matches(layer, case.expected, x)
    expected = value_and_gradients(layer, x, np.ones((5, 4)))

    @tf.function(input_signature=[tf.TensorSpec([None, 3])], autograph=False)
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=training)
        return y, *tape.gradient(y, [x, layer.kernel])

    assert "While" in str(step.get_concrete_function().graph.as_graph_def())
    for copies in (0, 1, 7, 19):
        values, slopes, gradient = step(np.tile(x, (copies, 1)))
        np.testing.assert_allclose(values, np.tile(expected[0], (copies, 1)), atol=1e-5)
        np.testing.assert_allclose(slopes, np.tile(expected[1], (copies, 1)), atol=1e-5)
        np.testing.assert_allclose(gradient, copies * expected[2], atol=1e-4)


def test_an_export_folds_a_large_batch_and_evolves_a_small_one(monkeypatch, tmp_path):
    limits = []
    monkeypatch.setattr(choice, "by_batch_size", lambda *plans: limits.append(plans[2]) or by_batch_size(*plans))
    monkeypatch.setattr(choice, "plan_polynomial", lambda *_: None)
    case = layered_case(6, reupload=False, seed=1)
    layer, x = case.layer(), np.random.default_rng(0).uniform(0, 3, (2, 6)).astype("float32")
    assert_matches(layer, case.expected, x)
    expected = value_and_gradients(layer, x, np.ones((2, 4)))
    keras.Sequential([keras.Input((6,)), layer]).export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)

    def step(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    compiled = tf.function(partial(step, layer), input_signature=[tf.TensorSpec([None, 6])], jit_compile=True)
    for copies in (1, limits[0]):
        rows = tf.tile(x, [copies, 1])
        for found in (step(served.serve, rows), compiled(rows)):
            for ours, theirs in zip(found, expected, strict=False):
                np.testing.assert_allclose(ours, np.tile(theirs, (copies, 1)), atol=1e-5)


def test_hamiltonians_that_share_their_terms():
    case, rng = layered_case(5), np.random.default_rng(0)
    terms = random_observables(rng, sorted(case.circuit.all_qubits()), count=6)
    sums = [sum(rng.normal() * term for term in terms) for _ in range(4)]
    assert_case(replace(case, observables=sums), engine="state_vector")


@pytest.mark.parametrize(("depth", "shape"), [(1, (2**15, 12)), (2, (256, 9))], ids=str)
def test_vectorized_jacobians(monkeypatch, depth, shape):
    """Their products gain an axis. For batches of (n, 1) times (1, 1), oneDNN is wrong only now and then."""
    original = gen_math_ops.batch_mat_mul_v2

    def checked(left, right, **options):
        assert left.shape.rank != 4 or left.shape[0] == 1 or left.shape[1] != 1 or set(right.shape[:-2]) - {1}
        return original(left, right, **options)

    monkeypatch.setattr(gen_math_ops, "batch_mat_mul_v2", checked)
    layer = tfqnn.layers.QENN("sim19" if depth > 1 else "rot_cnot", depth, seed=0)
    x = tf.constant(np.random.default_rng(0).uniform(0, 3, shape), "float32")
    with tf.GradientTape(persistent=True) as tape:
        y = tf.reduce_mean(layer(x), 0)[:4]
    expected = tape.jacobian(y, layer.kernel.value, experimental_use_pfor=False)
    np.testing.assert_allclose(tape.jacobian(y, layer.kernel.value), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gradient": "parameter_shift"},
        {"engine": "qsim"},
        pytest.param({"engine": "tfq", "gradient": "parameter_shift"}, marks=TFQ.marks),
    ],
    ids=str,
)
def test_second_derivatives(options):
    case, x = layered_case(3), tf.constant([[0.3, 1.1, -0.7]])
    layer = case.layer(seed=0, **options)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = layer(x)[0, 0]
        slope = inner.gradient(y, x)[0, 0]
    found = tf.concat([tf.reshape(part, [-1]) for part in outer.gradient(slope, [x, layer.kernel.value])], 0)
    point, step = np.concatenate([x[0], layer.kernel.numpy()]).astype(float), 1e-3

    def value(*shifts):
        moved = point + step * sum(shifts)
        return case.expected([moved[:3]], moved[3:])[0, 0]

    first, *_ = directions = np.eye(len(point))[:6]
    expected = [sum(a * b * value(a * first, b * other) for a, b in product((1, -1), repeat=2)) for other in directions]
    np.testing.assert_allclose(found[:6], np.divide(expected, 4 * step**2), atol=1e-4)


def test_wide_states_agree_with_qsim():
    case, x = layered_case(15, depth=3, seed=1), np.random.default_rng(0).uniform(0, 3, (2, 15))
    layer = case.layer(seed=0)
    np.testing.assert_allclose(layer(x), tfqnn.reconfigure(layer, engine="qsim")(x), atol=1e-5)


def test_a_wide_shallow_circuit_runs_in_separate_cones():
    x = np.random.default_rng(0).uniform(0, 3, (2, 60))
    layer = tfqnn.layers.PQC(depth=2, observables=[cirq.Z(cirq.LineQubit(i)) for i in (0, 30, 59)], seed=0)
    outputs = layer(x).numpy()
    for column, centre in enumerate((0, 30, 59)):
        near = [op for op in layer.to_circuit(x[0]).all_operations() if all(abs(q.x - centre) < 6 for q in op.qubits)]
        expected = Case(cirq.Circuit(near), [], [], [cirq.Z(cirq.LineQubit(centre))]).expected([[]], [])
        assert outputs[0, column] == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("engine", ["state_vector", "pauli"])
def test_float64_is_computed_in_float64(engine):
    case = layered_case(4)
    x = np.random.default_rng(0).uniform(0, 3, (2, 4))
    assert_matches(case.layer(engine=engine, dtype="float64"), case.expected, x, 1e-12, 1e-8)


@pytest.mark.parametrize("options", [{"engine": engine} for engine in ("auto", "pauli", "qsim")], ids=str)
def test_amplitude_encoding_has_exact_slopes_at_zeros(options):
    qubits = cirq.LineQubit.range(3)
    w = sympy.symbols("w:3")
    ansatz = cirq.Circuit(
        [cirq.rx(s)(q) for s, q in zip(w, qubits, strict=True)], cirq.H(qubits[1]), cirq.CNOT(*qubits[:2])
    )
    observables = random_observables(np.random.default_rng(1), qubits)

    def reference(x, kernel):
        unitary = cirq.unitary(cirq.resolve_parameters(ansatz, dict(zip(w, kernel, strict=True))))
        states = np.pad(x, [(0, 0), (0, 1)]) @ unitary.T / np.linalg.norm(x, axis=1, keepdims=True)
        matrices = [cirq.PauliSum.wrap(observable).matrix(qubits) for observable in observables]
        return np.einsum("ra,oab,rb->ro", states.conj(), matrices, states).real

    layer = tfqnn.layers.PQC(ansatz, encoding="amplitude", observables=observables, **options)
    x = np.array([[0.3, -1, 0.5, 2, -0.7, 0.1, 1], [0, 0, 0, 0, -1, 2, 0]])
    assert_matches(layer, reference, x)
    np.testing.assert_allclose(layer(0 * x[:1]), layer(np.eye(1, 7)), atol=1e-6)
    np.testing.assert_allclose(layer(1e30 * x), layer(x), atol=1e-5)


@pytest.mark.parametrize("starved", [False, True])
def test_loops_give_the_same_eagerly_under_xla_and_exported(monkeypatch, tmp_path, starved):
    monkeypatch.setattr(repeats, "_FEWEST_SPARED", 4)
    if starved:
        starve_memory(monkeypatch)
    read_by(monkeypatch, "cosets")
    terms = random_observables(np.random.default_rng(0), cirq.LineQubit.range(4), count=9)
    layer = tfqnn.layers.QENN("sim2", 8, engine="state_vector", observables=[sum(terms[:7]), *terms[7:]])
    model, x = keras.Sequential([keras.Input((4,)), layer]), tf.constant(np.linspace(0, 3, 20, dtype="f").reshape(5, 4))

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x, training=True)
        return y, *tape.gradient(y, [x, layer.kernel])

    expected = value_and_gradients(tfqnn.reconfigure(layer, engine="qsim"), x, np.ones((5, 4)))
    compiled = tf.function(step, input_signature=[tf.TensorSpec([None, 4])], jit_compile=True, autograph=False)
    for found in (step(x), compiled(x)):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(served.serve(x), expected[0], atol=1e-5)
