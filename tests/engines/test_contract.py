"""What every engine must do, checked against Cirq's simulators. A new row of the table of engines is checked too."""

import sys
from dataclasses import replace
from itertools import product

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tfqnn
from tests.oracle import (
    GATES,
    Case,
    assert_case,
    assert_matches,
    gradient_tolerance,
    layered_case,
    random_case,
    random_observables,
    resolve,
    step_of,
    value_and_gradients,
)
from tfqnn.compiler.program import GivenState
from tfqnn.compiler.readouts import Expectations, Probabilities, StateVector, X, Y, Z
from tfqnn.engines.options import Options
from tfqnn.engines.table import AUTO, ENGINES, engine_for
from tfqnn.planning.cost import Workload

seeds = st.integers(0, 2**31)
# With no limit it drops nothing, so it is held to the same contract.
CHOICES = [*ENGINES, tfqnn.PauliPropagation()]


def engines_that(can):
    return pytest.mark.parametrize("engine", [choice for choice in CHOICES if can(engine_for(choice))], ids=str)


every_engine = engines_that(lambda row: True)


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


@every_engine
@examples(5)
@given(seed=seeds)
def test_random_circuits(engine, seed):
    assert_case(random_case(seed), engine=engine)


@engines_that(lambda row: row.noise in ("exact", "truncated"))
@examples(6)
@given(seed=seeds)
def test_random_noisy_circuits(engine, seed):
    assert_case(random_case(seed, noisy=True), engine=engine)


@engines_that(lambda row: row.takes_trajectories)
def test_sampled_noise_tends_to_the_exact(engine):
    case, x, count = layered_case(2, depth=1, noise=cirq.amplitude_damp(0.4)), np.array([[2.0, 2.5]]), 2000
    layer = case.layer(engine=engine, trajectories=count, seed=0)
    np.testing.assert_allclose(layer(x), case.expected(x, layer.kernel.numpy()), atol=4 / np.sqrt(count))


@engines_that(lambda row: row.noise == "refused")
def test_noise_is_refused_where_it_cannot_be_simulated(engine):
    with pytest.raises(ValueError, match="cannot simulate noise"):
        layered_case(2, noise=cirq.amplitude_damp(0.1)).layer(engine=engine).build((1, 2))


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
    [{"gradient": "parameter_shift"} if choice == AUTO.name else {"engine": choice} for choice in CHOICES],
    ids=str,
)
def test_every_gate(options, start):
    assert_case(random_case(start, gates=list(GATES)[start : start + 5], width=4), **options)


@every_engine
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


@every_engine
def test_degenerate_circuits(engine):
    a, b = cirq.LineQubit.range(2)
    x = sympy.Symbol("x")
    observables = [cirq.Z(b), cirq.X(b), cirq.PauliString() * 2, cirq.Z(a) * cirq.Z(b)]
    assert_case(Case(cirq.Circuit(cirq.rx(x)(a)), [x], [], observables), engine=engine)
    assert_case(Case(cirq.Circuit(cirq.rx(x)(a)), [x], [], observables[:1]), engine=engine)
    assert_case(Case(cirq.Circuit(cirq.rx(x)(a)), [x], [], observables[2:3]), engine=engine)


@every_engine
def test_large_angles_keep_their_precision(engine):
    case = random_case(0, gates=["crx", "zz", "rx"], width=2)
    case = replace(case, circuit=cirq.Circuit(cirq.rx(1.7 * case.inputs[0])(q) for q in case.circuit.all_qubits()))
    case = replace(case, inputs=case.inputs[:1], weights=[])
    tolerance = gradient_tolerance(engine)
    assert_matches(case.layer(engine=engine), case.expected, np.array([[1e4], [-3333.3]]), 1e-5, tolerance)


@engines_that(lambda row: row.name not in ("pauli", "propagation"))  # they would need 4**14 numbers
def test_wide_entangled_circuits(engine):
    case, qubits = layered_case(14, seed=1), cirq.LineQubit.range(14)
    observables = [cirq.Z(qubits[0]) * cirq.Z(qubits[9]), sum(map(cirq.X, qubits[::3])) + cirq.Y(qubits[3])]
    layer = assert_case(replace(case, observables=observables), rows=1, engine=engine)
    assert layer.simulation.parts[0].program.width == 14


def _read_by_cirq(readout, state):
    """From a state of three qubits. A state is compared as its density matrix, which has no global phase."""
    if isinstance(readout, Expectations):
        matrices = [cirq.unitary(cirq.DensePauliString(term.tolist())) for term in readout.terms]
        return np.real([state.conj() @ matrix @ state for matrix in matrices]) @ readout.coefficients
    if isinstance(readout, Probabilities):
        return cirq.density_matrix_from_state_vector(state, readout.qubits).diagonal().real
    return np.outer(state, state.conj()).view(float).ravel()


def _as_density_matrices(outputs):
    real, imaginary = tf.split(outputs, 2, axis=1)
    states = tf.complex(real, imaginary)
    matrices = states[:, :, None] * tf.math.conj(states[:, None])
    return tf.reshape(tf.stack([tf.math.real(matrices), tf.math.imag(matrices)], -1), [len(outputs), -1])


READOUTS = {
    Expectations: Expectations(np.array([[X, 0, Y], [0, Z, Z]], np.uint8), np.array([[1, 0.5, 0], [0, -2, 1]])),
    Probabilities: Probabilities((2, 0)),
    StateVector: StateVector(),
}


@pytest.mark.parametrize(
    ("engine", "kind", "takes_state"),
    [
        (choice, kind, start)
        for choice in CHOICES
        for kind in engine_for(choice).readouts
        for start in {False, engine_for(choice).takes_states}
    ],
    ids=str,
)
def test_every_readout_from_every_start(engine, kind, takes_state):
    case, readout, rng = layered_case(3, depth=1), READOUTS[kind], np.random.default_rng(0)
    x, w = rng.uniform(-1, 1, (2, 3)), rng.uniform(-1, 1, len(case.weights))
    if takes_state:
        case = replace(case, circuit=resolve(case.circuit, dict.fromkeys(case.inputs, 0.7)), inputs=[])
        x = np.linalg.qr(rng.normal(size=(8, 2)))[0].T
    layer = case.layer()
    layer.build((2, len(case.inputs)))
    program = replace(
        layer.simulation.ideal, readout=readout, **({"start": GivenState((0, 1, 2))} if takes_state else {})
    )
    plan = engine_for(engine).planner(Options(engine))(program, Workload(rows=2, may_call_python=True))

    def expected(w):
        values = [dict(zip([*case.weights, *case.inputs], [*w, *row], strict=False)) for row in x]
        unitaries = [cirq.unitary(resolve(case.circuit, row)) for row in values]
        states = [u @ row if takes_state else u[:, 0] for u, row in zip(unitaries, x, strict=True)]
        return np.array([_read_by_cirq(readout, state) for state in states])

    weights = tf.constant(w, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(weights)
        outputs = tf.transpose(plan.run(tf.constant(x.T[:, None], tf.float32), weights[:, None, None], None)[0, 0])
        outputs = _as_density_matrices(outputs) if kind is StateVector else outputs
    np.testing.assert_allclose(outputs, expected(w), atol=1e-5)
    if engine_for(engine).gradient != "parameter shift":  # which wraps a plan that has no gradient
        upstream, step = rng.uniform(-1, 1, outputs.shape), 1e-6 * np.eye(len(w))
        slopes = [np.sum((expected(w + dw) - expected(w - dw)) * upstream) / 2e-6 for dw in step]
        found = tape.gradient(outputs, weights, tf.constant(upstream, tf.float32))
        np.testing.assert_allclose(found, slopes, atol=gradient_tolerance(engine))


@every_engine
def test_float64_is_computed_in_float64_or_refused(engine):
    case, x = layered_case(4), np.random.default_rng(0).uniform(0, 3, (2, 4))
    if engine_for(engine).float64:
        assert_matches(case.layer(engine=engine, dtype="float64"), case.expected, x, 1e-12, 1e-8)
        return
    with pytest.raises(ValueError, match="float32 only"):
        case.layer(engine=engine, dtype="float64")


@every_engine
def test_exports_and_xla_give_the_same_or_are_refused(engine, tmp_path):
    case, x = layered_case(2, depth=1), tf.constant([[0.3, 1.1], [-0.7, 2.0]])
    layer = case.layer(engine=engine)
    model = keras.Sequential([keras.Input((2,)), layer])
    if not engine_for(engine).exports:
        assert not layer.supports_jit
        with pytest.raises(ValueError, match="reconfigure"):
            model.export(tmp_path, verbose=False)
        return
    assert_matches(layer, case.expected, x.numpy())
    expected = value_and_gradients(layer, x, np.ones((2, 2)))
    model.export(tmp_path, verbose=False)
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()
    served = tf.saved_model.load(tmp_path)
    for found in (step_of(served.serve)(x), tf.function(step_of(layer, layer.kernel), jit_compile=True)(x)):
        for ours, theirs in zip(found, expected, strict=False):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


@every_engine
def test_a_persistent_tape_gives_a_jacobian(engine):
    case, x = layered_case(2, depth=1), np.array([[0.3, 1.1]], "float32")
    layer = case.layer(engine=engine, seed=0)
    with tf.GradientTape(persistent=True) as tape:
        y = layer(x)[0]
    w = layer.kernel.numpy().astype(float)
    slopes = [(case.expected(x, w + dw) - case.expected(x, w - dw))[0] / 2e-6 for dw in 1e-6 * np.eye(len(w))]
    np.testing.assert_allclose(tape.gradient(y, layer.kernel), np.sum(slopes, 1), atol=gradient_tolerance(engine))
    jacobian = tape.jacobian(y, layer.kernel.value)
    np.testing.assert_allclose(jacobian, np.transpose(slopes), atol=gradient_tolerance(engine))


@pytest.mark.parametrize(
    "options",
    [
        {"gradient": "parameter_shift"},
        # An adjoint gradient has no derivative of its own.
        *(
            {"engine": choice, "gradient": "parameter_shift" if engine_for(choice).gradient == "adjoint" else "auto"}
            for choice in CHOICES
        ),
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


@every_engine
def test_amplitude_encoding_has_exact_slopes_at_zeros(engine):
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

    layer = tfqnn.layers.PQC(ansatz, encoding="amplitude", observables=observables, engine=engine)
    x = np.array([[0.3, -1, 0.5, 2, -0.7, 0.1, 1], [0, 0, 0, 0, -1, 2, 0]])
    assert_matches(layer, reference, x, gradient_tolerance=gradient_tolerance(engine))
    np.testing.assert_allclose(layer(0 * x[:1]), layer(np.eye(1, 7)), atol=1e-6)
    np.testing.assert_allclose(layer(1e30 * x), layer(x), atol=1e-5)


@pytest.mark.parametrize(("engine", "module"), [("qsim", "qsimcirq"), ("tfq", "tensorflow_quantum")])
def test_a_missing_library_is_named_at_construction(monkeypatch, engine, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f'engine="{engine}" needs .*pip install'):
        tfqnn.layers.PQC(engine=engine)
