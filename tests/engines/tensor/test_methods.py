"""Every method that the tensor engines can choose, against Cirq's simulators."""

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import gen_math_ops

import tfqnn
from tests.engines.tensor.forcing import force_plan, read_by, starve_memory
from tests.oracle import (
    Case,
    assert_case,
    assert_each_close,
    assert_matches,
    layered_case,
    random_observables,
    step_of,
    value_and_gradients,
)
from tfqnn.engines.graph import chunks
from tfqnn.engines.tensor import contraction, steps
from tfqnn.engines.wrappers import parameter_shift
from tfqnn.planning import cost, state_schedules, tuning
from tfqnn.planning.methods import Method
from tfqnn.planning.reordering import Transposition
from tfqnn.planning.schedules import Shuffle


def count_loops(monkeypatch, module):
    """Collects how many rounds each of the module's loops has."""
    counts = []
    monkeypatch.setattr(
        module, "loop", lambda body, count, start: counts.append(count) or chunks.loop(body, count, start)
    )
    return counts


def collect_steps(monkeypatch):
    taken = []
    monkeypatch.setattr(
        contraction, "action_of", lambda step, *rest: taken.append(step) or steps.action_of(step, *rest)
    )
    return taken


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize(
    ("method", "case"),
    [
        (Method.ROWS_FIRST, layered_case(7, seed=1)),
        (Method.ROWS_FIRST, layered_case(4, seed=1)),
        (Method.ROWS_LAST, layered_case(6, seed=2)),
        (Method.ROWS_LAST, layered_case(6)),
        (Method.HALVES, layered_case(9)),
        (Method.HALVES, layered_case(8, seed=3)),
        (Method.DENSITY, layered_case(5, noise=cirq.amplitude_damp(0.1), seed=4)),
        (Method.FOLD, layered_case(5, reupload=False, noise=cirq.amplitude_damp(0.1), seed=5)),
        (Method.CLOSED_FORM, layered_case(3, depth=1, noise=cirq.amplitude_damp(0.1))),
    ],
    ids=lambda value: value.name if isinstance(value, Method) else "",
)
def test_every_plan(monkeypatch, method, case, starved):
    engine = force_plan(monkeypatch, method)
    if starved:
        starve_memory(monkeypatch)
    assert_case(case, rows=3 if starved or len(case.inputs) > 5 else 14, engine=engine)


def test_a_method_that_cannot_run_a_circuit_cannot_be_forced(monkeypatch):
    engine = force_plan(monkeypatch, Method.FOLD)
    with pytest.raises(AssertionError, match="FOLD is not among"):
        layered_case(3, reupload=True).layer(engine=engine).build((2, 3))


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize(
    ("method", "noise"),
    [(Method.ROWS_FIRST, None), (Method.ROWS_LAST, None), (Method.DENSITY, cirq.phase_damp(0.01))],
)
def test_repeating_layers_run_as_a_loop(monkeypatch, method, noise, starved):
    engine = force_plan(monkeypatch, method)
    if starved:
        starve_memory(monkeypatch)
    monkeypatch.setattr(tuning, "FEWEST_SPARED", 4)
    counts = count_loops(monkeypatch, contraction)
    assert_case(layered_case(6, depth=9, noise=noise), rows=2, engine=engine)
    assert max(counts) > 1


@pytest.mark.parametrize("encoding", ["rx", "ry"])
def test_a_run_of_cnots_is_one_gather(monkeypatch, encoding):
    """RX encodings get there through the X basis."""
    engine, taken = force_plan(monkeypatch, Method.ROWS_LAST), collect_steps(monkeypatch)
    rows_last = state_schedules._rows_last
    monkeypatch.setattr(state_schedules, "_rows_last", lambda *a, **k: rows_last(*a, **k | {"gathers": True}))
    template = tfqnn.circuits.assemble(8, ansatz="strongly_entangling", depth=3, encoding=encoding, reupload=True)
    observables = [*map(cirq.Z, template.qubits)]
    assert_case(Case(template.circuit, template.input_symbols, template.weight_symbols, observables), engine=engine)
    assert any(isinstance(step, Shuffle) for step in taken)


@pytest.mark.parametrize("moving", ["gathering", "transposition"])
@pytest.mark.parametrize(
    ("method", "noise"),
    [(Method.ROWS_FIRST, None), (Method.ROWS_LAST, None), (Method.DENSITY, cirq.amplitude_damp(0.1))],
)
def test_axes_move_either_way(monkeypatch, method, noise, moving):
    engine, taken = force_plan(monkeypatch, method), collect_steps(monkeypatch)
    monkeypatch.setattr(cost, moving, lambda *_: 0.1)
    assert_case(layered_case(5 if noise else 8, noise=noise, seed=6), rows=1, engine=engine)
    assert (moving == "gathering") in {step.gathers for step in taken if isinstance(step, Transposition)}


def test_parameter_shift_in_several_calls(monkeypatch):
    starve_memory(monkeypatch)
    counts = count_loops(monkeypatch, parameter_shift)
    assert_case(layered_case(3), gradient="parameter_shift", engine="state_vector")
    assert max(counts) > 1


@pytest.mark.parametrize(
    ("engine", "depth", "shape"), [("pauli", 1, (2**15, 12)), ("state_vector", 2, (256, 9))], ids=str
)
def test_vectorized_jacobians(monkeypatch, engine, depth, shape):
    """Their products gain an axis. For batches of (n, 1) times (1, 1), oneDNN is wrong only now and then."""
    original, ranks = gen_math_ops.batch_mat_mul_v2, set()

    def checked(left, right, **options):
        assert left.shape.rank != 4 or left.shape[0] == 1 or left.shape[1] != 1 or set(right.shape[:-2]) - {1}
        ranks.add(left.shape.rank)
        return original(left, right, **options)

    monkeypatch.setattr(gen_math_ops, "batch_mat_mul_v2", checked)
    layer = tfqnn.layers.QENN("sim19" if depth > 1 else "rot_cnot", depth, seed=0, engine=engine)
    x = tf.constant(np.random.default_rng(0).uniform(0, 3, shape), "float32")
    with tf.GradientTape(persistent=True) as tape:
        y = tf.reduce_mean(layer(x), 0)[:4]
    expected = tape.jacobian(y, layer.kernel.value, experimental_use_pfor=False)
    np.testing.assert_allclose(tape.jacobian(y, layer.kernel.value), expected, atol=1e-5)
    assert ranks  # or TensorFlow has taken another way to the op


@pytest.mark.parametrize("engine", ["state_vector", "pauli"])
def test_a_wide_shallow_circuit_runs_in_separate_cones(engine):
    centres, x = (0, 30, 59), np.random.default_rng(0).uniform(0, 3, (1, 60))
    layer = tfqnn.layers.PQC(depth=2, observables=[cirq.Z(cirq.LineQubit(i)) for i in centres], engine=engine)
    layer.build(x.shape)
    template = layer.simulation.source.template

    def around(centre):
        near = [op for op in template.circuit.all_operations() if all(abs(q.x - centre) < 6 for q in op.qubits)]
        return Case(
            cirq.Circuit(near), template.input_symbols, template.weight_symbols, [cirq.Z(cirq.LineQubit(centre))]
        )

    assert_matches(layer, lambda x, w: np.hstack([around(centre).expected(x, w) for centre in centres]), x)


@pytest.mark.parametrize("starved", [False, True])
def test_loops_give_the_same_eagerly_under_xla_and_exported(monkeypatch, tmp_path, starved):
    monkeypatch.setattr(tuning, "FEWEST_SPARED", 4)
    if starved:
        starve_memory(monkeypatch)
    read_by(monkeypatch, "cosets")
    terms = random_observables(np.random.default_rng(0), cirq.LineQubit.range(4), count=9)
    layer = tfqnn.layers.QENN("sim2", 8, engine="state_vector", observables=[sum(terms[:7]), *terms[7:]])
    model, x = keras.Sequential([keras.Input((4,)), layer]), tf.constant(np.linspace(0, 3, 20, dtype="f").reshape(5, 4))

    step = step_of(lambda x: model(x, training=True), layer.kernel)
    expected = value_and_gradients(tfqnn.reconfigure(layer, engine="qsim"), x, np.ones((5, 4)))
    compiled = tf.function(step, input_signature=[tf.TensorSpec([None, 4])], jit_compile=True, autograph=False)
    for found in (step(x), compiled(x)):
        assert_each_close(found, expected, atol=1e-4)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(served.serve(x), expected[0], atol=1e-5)
