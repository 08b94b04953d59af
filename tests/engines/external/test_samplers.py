import cirq
import cirq_aqt
import cirq_ionq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.oracle import GATES, random_case
from tfqnn.engines.external.providers import needs_of
from tfqnn.layers import PQC, CircuitLayer

A, B, C = cirq.LineQubit.range(3)
X, W = sympy.symbols("x w")
SMALL = cirq.Circuit(cirq.ry(X)(A), cirq.rx(W)(A))
ROWS = np.array([[0.3, -1.2, 2.0], [-2.5, 0.7, -0.4]])


class Recorder(cirq.Sampler):
    """Cirq's simulator, with a list of its calls. `edit` may damage the results."""

    def __init__(self, edit=lambda results: results):
        self.simulator, self.edit, self.calls = cirq.Simulator(seed=0), edit, []

    def run_sweep(self, program, params, repetitions=1):
        self.calls.append((program, list(cirq.to_resolvers(params)), repetitions))
        return self.edit(self.simulator.run_sweep(program, params, repetitions))


def assert_ideal(sampler, x, shots=4000, **options):
    found = PQC(engine=sampler, shots=shots, seed=0, **options)(x)
    np.testing.assert_allclose(found, PQC(seed=0, **options)(x), atol=5 / np.sqrt(shots))


def test_waits_get_the_samplers_noise():
    circuit = cirq.Circuit(cirq.rx(X)(A), [cirq.wait(A, nanos=10)] * 10)
    sampler = cirq.DensityMatrixSimulator(noise=cirq.amplitude_damp(0.1), seed=0)
    direct = 1 - 2 * sampler.run(circuit + cirq.measure(A, key="a"), {"x": np.pi}, 20_000).measurements["a"].mean()
    found = CircuitLayer(circuit, [X], cirq.Z(A), engine=sampler, shots=20_000)(np.array([[np.pi]]))
    assert direct > 0.3
    assert found.numpy().item() == pytest.approx(direct, abs=0.04)


def test_moments_tags_and_unseen_gates_arrive():
    circuit = cirq.Circuit.from_moments(
        cirq.rx(2 * X)(A).with_tags("first"), [], [cirq.wait(A, nanos=5), cirq.H(C)], cirq.CZ(A, B) ** X, cirq.Z(A)
    )
    sampler = Recorder()
    CircuitLayer(circuit, [X], cirq.Z(A), engine=sampler, shots=1)(np.array([[0.25]]))
    ((sent, (point,), _),) = sampler.calls
    expected = cirq.resolve_parameters(circuit, {"x": 0.25})
    assert cirq.approx_eq(cirq.resolve_parameters(sent[:-1], point), expected, atol=1e-6)
    assert sent[0].operations[0].tags == ("first",)


@pytest.mark.parametrize("gateset", [None, cirq.CZTargetGateset()], ids=["as written", "in a gateset"])
def test_every_gate_is_sent_as_itself(gateset):
    case, x = random_case(0, gates=list(GATES), width=4), np.array([[0.4, -0.9]])
    sampler, qubits = Recorder(), sorted(case.circuit.all_qubits())
    case.observables = [cirq.Z(qubits[0])]
    layer = case.layer(engine=tfqnn.TargetSampler(sampler, gateset=gateset), shots=1, dtype="float64")
    layer(x)
    ((sent, (point,), _),) = sampler.calls
    assert gateset is None or all(op in gateset or isinstance(op.gate, cirq.WaitGate) for op in sent.all_operations())
    states = [
        circuit.final_state_vector(qubit_order=qubits)
        for circuit in (cirq.resolve_parameters(sent[:-1], point), layer.to_circuit(x[0]))
    ]
    assert abs(np.vdot(*states)) == pytest.approx(1, abs=1e-6)


def test_the_gradient_of_gates_that_are_sent_whole():
    circuit = cirq.Circuit(
        cirq.PhasedXZGate(x_exponent=X, z_exponent=W, axis_phase_exponent=0.2)(A),
        cirq.CircuitOperation(cirq.FrozenCircuit(cirq.H(B) ** W, cirq.CNOT(A, B) ** (X * W)), repetitions=2),
        cirq.rx(W)(A).controlled_by(B),
    )
    x, slopes = tf.constant([[0.4]]), []
    for options in ({}, {"engine": cirq.Simulator(seed=0), "shots": 40_000}):
        layer = CircuitLayer(
            circuit, [X], cirq.X(A) * cirq.Z(B), kernel_initializer=keras.initializers.Constant(0.7), **options
        )
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        slopes.append([slope.numpy().item() for slope in tape.gradient(y, [x, layer.kernel])])
    assert np.abs(slopes[0]).min() > 0.3
    np.testing.assert_allclose(*slopes, atol=0.1)


def test_noise_and_mitigation_reach_a_sampler():
    x = ROWS[:, :1]
    for options in (
        {"noise": tfqnn.noise.global_depolarizing(0.4)},
        {"noise": cirq.bit_flip(0.1), "mitigation": "zne"},
    ):
        exact = CircuitLayer(SMALL, [X], cirq.Z(A), seed=0, **options)
        measured = CircuitLayer(
            SMALL, [X], cirq.Z(A), seed=0, engine=cirq.DensityMatrixSimulator(seed=0), shots=200_000, **options
        )
        np.testing.assert_allclose(measured(x), exact(x), atol=0.04)


def with_bits(change):
    return lambda results: [cirq.ResultDict(params=r.params, measurements=change(r.measurements)) for r in results]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda results: results[:-1], "each of the sweep's 2 points. It returned 1"),
        (lambda results: results * 2, "It returned 4"),
        (with_bits(lambda found: {"m": found["bits"]}), r"the keys \['m'\]"),
        (with_bits(lambda found: {"bits": found["bits"][:3]}), r"the shape \(3, 1\)"),
        (with_bits(lambda found: {"bits": found["bits"] + 2}), "other than 0 and 1"),
    ],
)
def test_malformed_results_are_refused(edit, message):
    with pytest.raises(RuntimeError, match=message):
        CircuitLayer(SMALL, [X], cirq.Z(A), engine=Recorder(edit), shots=5)(ROWS[:, :1])


def test_the_providers_exception_comes_through():
    class QuotaError(Exception):
        pass

    def refuse(results):
        raise QuotaError("out of credit")

    layer = CircuitLayer(SMALL, [X], cirq.Z(A), engine=Recorder(refuse), shots=5)
    with pytest.raises(QuotaError, match="out of credit"):
        layer(ROWS[:, :1])
    with pytest.raises(tf.errors.OpError, match="QuotaError: out of credit"):
        tf.function(layer)(ROWS[:, :1])


@pytest.mark.parametrize(("cap", "calls"), [(250, [(2, 100), (1, 100)]), (60, [(1, 60), (1, 40)] * 3)])
def test_a_sweep_is_split_at_the_cap(cap, calls):
    sampler = Recorder()
    engine = tfqnn.TargetSampler(sampler, max_repetitions=cap)
    layer = CircuitLayer(SMALL[:1], [X], cirq.Z(A), engine=engine, shots=100)
    np.testing.assert_array_equal(layer(np.array([[0], [np.pi], [np.pi]])), [[1], [-1], [-1]])
    assert [(len(points), repetitions) for _, points, repetitions in sampler.calls] == calls


@pytest.mark.parametrize("trains_before", [False, True])
def test_a_fit_calls_in_a_fixed_order_and_shifts_only_what_it_needs(trains_before):
    sampler = Recorder()
    circuit = SMALL + cirq.rz(W)(A)
    layer = CircuitLayer(circuit, [X], [cirq.Z(A), cirq.X(A), cirq.Y(A)], engine=sampler, shots=10)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, trainable=trains_before), layer])
    model.compile("sgd", "mse")
    model.fit(ROWS[:, :1], np.zeros((2, 3)), epochs=12, verbose=0)
    calls = [(str(circuit), len(points)) for circuit, points, _ in sampler.calls]
    step = calls[: len(calls) // 12]
    assert calls == step * 12
    # For each of three bases: two rows, shifted both ways for two weights' angles, and for one input's.
    assert sorted(points for _, points in step) == sorted([2, 8, *[4] * trains_before] * 3)


def test_a_tape_shifts_only_what_it_watches():
    sampler = Recorder()
    layer = CircuitLayer(SMALL + cirq.rz(W)(A), [X], cirq.Z(A), engine=sampler, shots=10)
    with tf.GradientTape() as tape:
        y = layer(ROWS[:, :1])
    tape.gradient(y, layer.kernel)
    assert [len(points) for _, points, _ in sampler.calls] == [2, 8]


def test_googles_virtual_machine():
    google = pytest.importorskip("cirq_google")
    engine = google.engine.create_default_noisy_quantum_virtual_machine(
        "rainbow", simulator_class=lambda noise: cirq.Simulator(seed=0)
    )
    sampler, line = engine.get_sampler("rainbow"), [cirq.GridQubit(4, column) for column in (1, 2, 3)]
    assert_ideal(sampler, ROWS[:1], ansatz="sim14", qubits=line)  # a ring, so it needs swaps
    assert needs_of(sampler).max_repetitions == google.engine.engine_validator.MAX_TOTAL_REPETITIONS
    with pytest.raises(ValueError, match="not on device"):
        CircuitLayer(SMALL, [X], cirq.Z(A), engine=sampler, shots=5)(ROWS[:, :1])


class OfflineIonQ:
    """Stands for the service behind IonQ's sampler: IonQ's serializer must take each circuit, and Cirq runs it."""

    def create_job(self, circuit, repetitions, **_):
        cirq_ionq.Serializer().serialize_single_circuit(circuit)
        qubits = sorted(circuit.all_qubits())
        state = circuit.final_state_vector(qubit_order=qubits, ignore_terminal_measurements=True)
        measured = {"bits": [qubit.x for qubit in circuit[-1].operations[0].qubits]}
        result = cirq_ionq.SimulatorResult(dict(enumerate(abs(state) ** 2)), len(qubits), measured, repetitions)
        return type("Job", (), {"results": lambda self, **_: [result]})()


@pytest.mark.parametrize("ansatz", ["qaoa", "sim9"])
def test_ionqs_serializer(ansatz):
    assert_ideal(cirq_ionq.Sampler(OfflineIonQ(), "simulator", seed=0), ROWS, ansatz=ansatz)


@pytest.mark.filterwarnings("ignore:.*are constant")
def test_aqts_simulator():
    sampler = cirq_aqt.AQTSamplerLocalSimulator(simulate_ideal=True)
    assert_ideal(sampler, ROWS[:1], ansatz="sim14", observables=[cirq.Z(C), cirq.X(A) * cirq.Y(B)])
    layer = CircuitLayer(cirq.Circuit(cirq.rx(X)(C)), [X], [cirq.Z(C), cirq.Z(A)], engine=sampler, shots=5)
    np.testing.assert_array_equal(layer(np.array([[np.pi]])), [[-1, 1]])


@pytest.mark.parametrize("arguments", [{"gateset": cirq.Gateset(cirq.X)}, {"max_repetitions": 0}])
def test_a_bad_target_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=f"`{next(iter(arguments))}` must be"):
        tfqnn.TargetSampler(cirq.Simulator(), **arguments)
