"""Measurements, resets and classical controls, against the exact mean over all runs of Cirq's simulator."""

import cirq
import keras
import numpy as np
import pytest

import tfqnn
from tests.layers.measuring.all_runs import mean_state, outcome_probabilities
from tests.layers.measuring.cases import (
    CONFUSION,
    FORMS,
    OBSERVABLES,
    QUBITS,
    ROW,
    START,
    A,
    B,
    C,
    V,
    W,
    X,
    bound,
    circuit_of,
    layer_of,
    mean_outputs,
    reloaded,
    turn,
)
from tests.oracle import ENGINES, assert_matches, gradient_tolerance, resolve
from tfqnn import circuits
from tfqnn.layers import PQC, CircuitLayer


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_cirqs_mean_and_is_saved(form):
    circuit = circuit_of(form)
    layer, expected = reloaded(layer_of(circuit, OBSERVABLES)), mean_outputs(bound(circuit))
    np.testing.assert_allclose(layer(ROW)[0], expected, atol=1e-5)
    np.testing.assert_allclose(mean_outputs(layer.to_circuit(ROW)), expected, atol=1e-5)
    assert layer.simulation.is_noisy == (form == "channels")


@pytest.mark.parametrize("engine", ENGINES)
def test_gradients_on_every_engine(engine):
    circuit = circuit_of("reuse")

    def reference(x, w):
        return np.array([mean_outputs(resolve(circuit, {X: x.item(), V: w[0], W: w[1]}))])

    assert_matches(
        layer_of(circuit, OBSERVABLES, engine=engine), reference, ROW, gradient_tolerance=gradient_tolerance(engine)
    )


@pytest.mark.parametrize(
    ("form", "noise"),
    [
        ("repeated key", cirq.amplitude_damp(0.1)),
        ("confusion", cirq.depolarize(0.05)),
        ("subcircuit", cirq.amplitude_damp(0.1)),
        ("reuse", tfqnn.noise.global_depolarizing(0.2)),
    ],
)
def test_cirqs_noise_models(form, noise):
    circuit = circuit_of(form)
    layer = reloaded(layer_of(circuit, OBSERVABLES, noise=noise))
    np.testing.assert_allclose(layer(ROW)[0], mean_outputs(bound(circuit), noise), atol=1e-5)


def test_a_model_with_noise_for_measurements_gives_it_to_all_of_them():
    class Misreading(cirq.NoiseModel):
        def noisy_operation(self, operation):
            return [cirq.amplitude_damp(0.2).on_each(operation.qubits)] * cirq.is_measurement(operation) + [operation]

    circuit = circuit_of("reuse") + cirq.Circuit(cirq.measure(C, A, key="out"))
    expected = outcome_probabilities(bound(circuit), ["out"], Misreading())
    layer = layer_of(circuit, readout="probabilities", noise=Misreading())
    np.testing.assert_allclose(layer(ROW)[0], expected, atol=1e-5)


@pytest.mark.parametrize("form", ["repeated key", "joint confusion", "pauli", "wide gate"])
def test_a_device_runs_the_measurements_and_controls_as_written(form):
    circuit = circuit_of(form) + cirq.Circuit(cirq.measure(C, A, key="out"))
    device = tfqnn.noise.melbourne(layout=[0, 1, 2])
    ideal = outcome_probabilities(bound(circuit), ["out"])
    noiseless = layer_of(circuit, readout="probabilities", noise=device.scaled(0))
    np.testing.assert_allclose(noiseless(ROW)[0], ideal, atol=1e-5, rtol=0)
    if form == "pauli":
        layer = reloaded(layer_of(circuit, readout="probabilities", noise=device, mitigation="readout"))
        shown = layer.to_circuit(ROW)
        assert next(op.gate for op in shown.all_operations() if cirq.is_measurement(op)).confusion_map
        np.testing.assert_allclose(layer(ROW)[0], outcome_probabilities(shown, ["out"]), atol=1e-5)
        assert abs(layer(ROW)[0] - ideal).numpy().max() > 0.005


def test_a_sampler_gets_the_measurements_and_controls():
    class Exact(cirq.Sampler):
        """Gives each outcome as often as it is due, and refuses nothing but a changed register."""

        def run_sweep(self, program, params, repetitions=1):
            assert program.all_qubits() == set(QUBITS) and any(map(cirq.control_keys, program.all_operations()))
            return [self.result(resolve(program, point.param_dict), repetitions) for point in cirq.to_resolvers(params)]

        def result(self, circuit, repetitions):
            edges = np.cumsum(outcome_probabilities(circuit, ["bits_"])) * repetitions
            bits = np.searchsorted(edges, np.arange(repetitions) + 0.5)[:, None, None]
            return cirq.ResultDict(records={"bits": np.zeros((repetitions, 2, 1), int), "bits_": bits})

    circuit = cirq.with_measurement_key_mapping(circuit_of("reuse"), {"m": "bits"})
    exact = layer_of(circuit, cirq.X(C))
    sampler = tfqnn.TargetSampler(Exact(), gateset=cirq.CZTargetGateset())
    np.testing.assert_allclose(layer_of(circuit, cirq.X(C), engine=sampler, shots=5000)(ROW), exact(ROW), atol=1e-3)


def test_input_states_and_density_matrices():
    state = cirq.testing.random_superposition(8, random_state=0).astype("complex64")
    circuit = cirq.Circuit(cirq.reset(B), cirq.H(B), cirq.measure(A, key="m"), cirq.H(C).with_classical_controls("m"))
    layer = CircuitLayer(circuit, input_state=True, readout="density_matrix")
    np.testing.assert_allclose(layer(state[None])[0], mean_state(circuit, initial_state=state), atol=1e-5)

    amplitudes = abs(state)
    layer = PQC(circuit, encoding="amplitude", observables=OBSERVABLES)
    prepared = cirq.Circuit(cirq.StatePreparationChannel(amplitudes).on(*QUBITS)) + circuit
    np.testing.assert_allclose(layer(amplitudes[None])[0], mean_outputs(prepared), atol=1e-5)


@pytest.mark.parametrize("noise", [None, cirq.amplitude_damp(0.1)])
def test_terminal_measurements_choose_the_bits_and_their_errors(noise):
    first = cirq.measure(B, key="first", invert_mask=(True,), confusion_map={(0,): CONFUSION})
    last = cirq.CircuitOperation(cirq.FrozenCircuit(cirq.measure(C, A, key="last", invert_mask=(False, True))))
    circuit = START + cirq.Circuit(first, cirq.H(C), cirq.CNOT(C, A), last)
    layer = reloaded(layer_of(circuit, readout="probabilities", noise=noise))
    expected = outcome_probabilities(bound(circuit), ["first", "last"], noise)
    np.testing.assert_allclose(layer(ROW)[0], expected, atol=1e-5)
    np.testing.assert_allclose(outcome_probabilities(layer.to_circuit(ROW), ["first", "last"]), expected, atol=1e-5)


def test_ancillas_are_few_and_a_long_run_of_them_becomes_a_density_matrix():
    def simulated(circuit, **options):
        (part,) = layer_of(circuit, cirq.Z(C) * cirq.Z(A), **options).simulation.parts
        return part.program.width, part.program.is_noisy

    rounds = [cirq.measure(A, key="m"), cirq.reset(A), cirq.CNOT(C, A), turn("m")]
    assert simulated(circuit_of("key")) == (3, False)
    assert simulated(START + cirq.Circuit(rounds * 2)) == (5, False)
    assert simulated(START + cirq.Circuit(rounds * 30)) == (4, True)


def test_an_ansatz_is_read_once_and_measures_midway_in_every_repeat():
    body = cirq.Circuit(cirq.rx(V)(A), cirq.measure(A, key="m"), cirq.ry(W)(B).with_classical_controls("m"))
    layer = PQC(body + cirq.Circuit(cirq.measure(B, key="out")), depth=2, readout="probabilities", seed=0)
    outputs, values = layer(np.array([[0.3, 0.8]])), layer.get_values()
    whole = cirq.Circuit(cirq.ry(0.3)(A), cirq.ry(0.8)(B))
    for repeat in range(2):
        whole += resolve(body, {name: values[f"{name}_{repeat}"] for name in "vw"})
    np.testing.assert_allclose(outputs[0], outcome_probabilities(whole + cirq.measure(B, key="b"), ["b"]), atol=1e-5)


def test_teleportation_from_qasm_trains_saves_and_goes_back_to_qasm(tmp_path):
    text = """OPENQASM 3.0; include "stdgates.inc"; input float[64] x; input float[64] w; qubit[3] q; bit[3] c;
        reset q; ry(x + w) q[0]; h q[1]; cx q[1], q[2]; cx q[0], q[1]; h q[0];
        c[0] = measure q[0]; c[1] = measure q[1]; if (c[1]) x q[2]; if (c[0]) z q[2]; c[2] = measure q[2];"""
    with pytest.raises(TypeError, match=r"circuits\.from_qasm"):
        CircuitLayer(text, ["x"])
    layer = CircuitLayer(circuits.from_qasm(text), ["x"], kernel_initializer="zeros")
    model, x = keras.Sequential([keras.Input((1,)), layer]), np.linspace(-2, 2, 8)[:, None]
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.fit(x, np.cos(x + 0.5), epochs=8, verbose=0)
    assert layer.get_values() == pytest.approx({"w": 0.5}, abs=1e-3)
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(x), np.cos(x + 0.5), atol=1e-3)
    again = circuits.from_qasm(layer.to_qasm([0.2]))
    assert outcome_probabilities(again, ["m_c_2_0"])[0] == pytest.approx(np.cos(0.35) ** 2, abs=1e-3)


def test_qasm_gives_its_bits_in_the_order_of_the_text_whichever_qubit_ends_first():
    circuit = circuits.from_qasm("qreg q[2]; creg c[2]; x q[0]; z q[0]; measure q -> c;")
    np.testing.assert_allclose(CircuitLayer(circuit, readout="probabilities")(), [[0, 0, 1, 0]], atol=1e-6)


@pytest.mark.parametrize("noise", [None, tfqnn.noise.melbourne(layout=[3, 5, 4])])
def test_qasm_measures_the_qubits_that_are_read(noise):
    layer = layer_of(START, readout="probabilities", readout_qubits=[C, A], noise=noise)
    text = layer.to_qasm(ROW)
    assert f"qreg q[{3 if noise is None else 15}]" in text
    read_back = cirq.Circuit(op for op in circuits.from_qasm(text).all_operations() if op.gate != cirq.I)
    expected = outcome_probabilities(bound(START) + cirq.measure(C, A, key="out"), ["out"])
    np.testing.assert_allclose(outcome_probabilities(read_back, ["m_result_0", "m_result_1"]), expected, atol=1e-5)
    assert "measure" not in layer_of(START, cirq.Y(B), noise=noise).to_qasm(ROW)
