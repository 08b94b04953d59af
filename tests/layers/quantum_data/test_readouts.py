"""Probabilities, samples, states and projectors, against Cirq's simulators."""

import cirq
import numpy as np
import pytest
import sympy

import tfqnn
from tests.layers.quantum_data.cases import (
    CIRCUIT,
    FEATURES,
    QUBITS,
    A,
    B,
    C,
    X,
    assert_agrees,
    layer_of,
    read_by_cirq,
    reference_for,
)
from tests.oracle import GATES, random_case, resolve
from tfqnn.layers import PQC, CircuitLayer
from tfqnn.noise import global_depolarizing, melbourne

DAMPING = cirq.amplitude_damp(0.05)


@pytest.mark.parametrize(
    ("readout", "qubits", "options"),
    [
        ("probabilities", [C, A], {}),
        ("probabilities", [C, A], {"engine": "qsim"}),
        ("probabilities", [B, C], {"noise": DAMPING}),
        ("state_vector", [C, A, B], {"gradient": "parameter_shift"}),
        ("state_vector", QUBITS, {"engine": "state_vector"}),
        ("density_matrix", [C, A, B], {}),
        ("density_matrix", [C, A], {"noise": DAMPING, "gradient": "parameter_shift"}),
    ],
    ids=str,
)
def test_values_and_gradients(readout, qubits, options):
    circuit = CIRCUIT.with_noise(options["noise"]) if "noise" in options else CIRCUIT
    layer = layer_of(readout=readout, readout_qubits=qubits, **options)
    assert_agrees(layer, reference_for(circuit, readout, qubits))


def test_every_gate_keeps_its_global_phase_at_large_angles():
    case = random_case(0, gates=list(GATES), width=4)
    first = min(case.circuit.all_qubits())
    phases = [cirq.global_phase_operation(1j), cirq.global_phase_operation(sympy.exp(1j * case.weights[0]))]
    circuit = case.circuit + cirq.Circuit(phases, cirq.rz(2 * np.pi)(first), cirq.Z(first) ** case.inputs[0])
    layer = CircuitLayer(circuit, case.inputs, weight_symbols=case.weights, readout="state_vector")
    layer.build((1, 2))
    layer.kernel.assign([7.5, -3.25, 10.0])
    bound = resolve(circuit, dict(zip([*case.inputs, *case.weights], [9.0, 0.5, 7.5, -3.25, 10.0], strict=True)))
    expected = bound.final_state_vector(dtype=np.complex128)
    np.testing.assert_allclose(layer(np.array([[9.0, 0.5]]))[0], expected, atol=1e-5)


def test_a_device_misreads_probabilities_but_not_the_density_matrix():
    device, read = melbourne(layout=[0, 2, 1]), [C, A]
    layer = layer_of(readout="probabilities", readout_qubits=read, noise=device, seed=0)
    found = layer(FEATURES[:1])[0]
    ends = [cirq.LineQubit(layer.simulation.realization.placement[qubit.x][2]) for qubit in read]
    density = read_by_cirq(layer.to_circuit(FEATURES[0]), "density_matrix", ends)
    confusion = np.kron(*([[1 - u, v], [u, 1 - v]] for u, v in (device.readout_errors(end.x) for end in ends)))
    np.testing.assert_allclose(found, confusion @ density.diagonal().real, atol=1e-5)
    corrected = tfqnn.reconfigure(layer, shots=10**7, mitigation="readout")
    np.testing.assert_allclose(corrected(FEATURES[:1])[0], density.diagonal().real, atol=1e-3)
    state = layer_of(readout="density_matrix", readout_qubits=read, noise=device, seed=0)
    np.testing.assert_allclose(state(FEATURES[:1])[0], density, atol=1e-5)


@pytest.mark.parametrize("readout", ["probabilities", "density_matrix"])
def test_global_depolarization_and_its_extrapolation(readout):
    layer = layer_of(readout=readout, readout_qubits=[B], noise=global_depolarizing(0.2), mitigation="zne")
    found = layer(FEATURES)
    pure = reference_for(CIRCUIT, readout, [B])(layer.kernel.numpy().astype(float), FEATURES)
    survival = 3 * 0.8 - 3 * 0.8**2 + 0.8**3
    uniform = 0.5 if readout == "probabilities" else np.eye(2) / 2
    np.testing.assert_allclose(found, survival * pure + (1 - survival) * uniform, atol=1e-5)


def test_mitigated_frequencies_stay_a_distribution():
    circuit = cirq.Circuit(cirq.rx(X).on_each(A, B))
    layer = CircuitLayer(circuit, [X], readout="probabilities", noise=melbourne(), shots=20, mitigation="readout")
    found = layer(np.zeros((16, 1))).numpy()
    assert found.min() == 0
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-6)


@pytest.mark.parametrize("engine", ["auto", cirq.Simulator(seed=0)], ids=["auto", "sampler"])
def test_samples_follow_the_probabilities_in_no_order(engine):
    layer = layer_of(readout="samples", readout_qubits=[C, A], shots=4000, engine=engine, seed=0)
    samples = layer(FEATURES).numpy()
    assert samples.shape == (2, 4000, 2) and set(samples.ravel()) == {0, 1}
    expected = reference_for(CIRCUIT, "probabilities", [C, A])(layer.kernel.numpy().astype(float), FEATURES)
    first_half = (samples[:, :2000] @ [2, 1]).astype(int)
    np.testing.assert_allclose([np.bincount(row, minlength=4) / 2000 for row in first_half], expected, atol=0.04)


def test_shots_estimate_a_density_matrix_by_tomography():
    layer = layer_of(readout="density_matrix", readout_qubits=[C, A], shots=10**6, seed=0)
    found = layer(FEATURES)
    expected = reference_for(CIRCUIT, "density_matrix", [C, A])(layer.kernel.numpy().astype(float), FEATURES)
    assert len(layer.simulation.parts) == 9
    assert 1e-5 < abs(found - expected).numpy().max() < 3e-3


def test_projectors():
    total = cirq.ProjectorSum.from_projector_strings(
        [cirq.ProjectorString({A: 1, C: 0}, 0.5), cirq.ProjectorString({})]
    )
    layer = layer_of(observables=[cirq.ProjectorString({B: 1}), total, cirq.X(A)])
    matrices = [np.diag([0, 0, 1, 1] * 2), np.diag([1, 1, 1, 1, 1.5, 1, 1.5, 1]), cirq.X(A).matrix(QUBITS)]
    densities = reference_for(CIRCUIT, "density_matrix", QUBITS)
    assert_agrees(layer, lambda w, x: np.einsum("rab,oba->ro", densities(w, x), matrices).real)


def test_a_wide_projector_is_read_from_the_probabilities():
    qubits = cirq.LineQubit.range(14)
    circuit = cirq.Circuit(cirq.ry(X)(qubits[0]), [cirq.CNOT(qubits[0], qubit) for qubit in qubits[1:]])
    ones = cirq.ProjectorString(dict.fromkeys(qubits, 1))
    layer = CircuitLayer(circuit, [X], [ones, 2 * cirq.Z(qubits[3]) + 1])
    np.testing.assert_allclose(layer(np.array([[1.0]])), [[np.sin(0.5) ** 2, 2 * np.cos(1) + 1]], atol=1e-6)
    with pytest.raises(ValueError, match="projectors in `observables` are too wide"):
        CircuitLayer(circuit, [X], [ones, cirq.X(qubits[0])])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"readout": "probs"}, "`readout` must be one of"),
        ({"readout": "probabilities", "observables": cirq.Z(A)}, "takes no `observables`"),
        ({"readout_qubits": [A], "observables": cirq.Z(A)}, "Give them or `readout_qubits`"),
        ({"readout_qubits": [A, A]}, "distinct Cirq qubits"),
        ({"readout_qubits": [cirq.LineQubit(5)]}, "which the circuit does not have"),
        ({"observables": cirq.ProjectorString({A: 2})}, "must map qubits to 0 or 1"),
        ({"readout": "state_vector", "readout_qubits": [A]}, "needs all 3 qubits"),
        ({"readout": "state_vector", "noise": DAMPING}, "needs a pure state"),
        ({"readout": "state_vector", "ansatz": cirq.Circuit(DAMPING.on_each(QUBITS))}, "needs a pure state"),
        ({"readout": "state_vector", "shots": 10}, "takes no `shots`"),
        ({"readout": "state_vector", "gradient": tfqnn.NaturalGradient()}, "takes no NaturalGradient"),
        ({"readout": "state_vector", "engine": "pauli"}, 'engine="pauli" cannot give .* "state_vector"'),
        ({"readout": "samples"}, "Give it as `shots`"),
        ({"readout": "samples", "shots": 5, "gradient": "parameter_shift"}, "has no gradient"),
        ({"readout": "samples", "shots": 5, "noise": DAMPING, "mitigation": "zne"}, "corrects averages"),
        ({"readout": "density_matrix", "qubits": 5, "shots": 5}, "at most 4 qubits"),
        ({"readout": "density_matrix", "qubits": 7, "noise": DAMPING}, "at most 6 qubits"),
        ({"readout": "density_matrix", "qubits": 19}, "on 19 qubits is too large.*TiB"),
        ({"readout": "probabilities", "qubits": 100}, "on 100 qubits is too large"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        PQC(**arguments).build((None, 3))


def test_terminal_measurements_choose_the_qubits_and_others_leave_no_state_vector():
    measured = CIRCUIT + cirq.Circuit(cirq.measure(C, A))
    assert_agrees(layer_of(measured, readout="density_matrix"), reference_for(CIRCUIT, "density_matrix", [C, A]))
    assert layer_of(measured, readout="state_vector")(FEATURES).shape == (2, 8)
    with pytest.raises(ValueError, match="needs a pure state"):
        layer_of(measured + cirq.Circuit(cirq.H(A)), readout="state_vector")(FEATURES)
