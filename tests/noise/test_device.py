import json

import cirq
import numpy as np
import pytest
import sympy
from matplotlib.figure import Figure

from tests.noise.devices import load, path_edges, properties
from tests.noise.from_aer import circuit_of, every_aer_case
from tfqnn import circuits, noise

A, B, C = cirq.LineQubit.range(3)


@every_aer_case
def test_melbourne_matches_qiskit_aer(case):
    circuit, qubits, symbols = circuit_of(case)
    device = noise.melbourne(case["layout"])
    routed = device.transpile(circuit, qubits)
    noisy, simulator = device.add_noise(routed.circuit), cirq.DensityMatrixSimulator(dtype=np.complex128)
    order = [cirq.LineQubit(i) for i in routed.final]
    measured_z = [np.array([1 - 2 * u, 2 * v - 1]) for u, v in map(device.readout_errors, routed.final)]
    for angles, expected in zip(case["angles"], case["expected"], strict=True):
        values = dict(zip(symbols, angles, strict=True))
        populations = simulator.simulate(noisy, values, qubit_order=order).final_density_matrix.diagonal()
        for support, value in zip(case["observables"], expected, strict=True):
            outcomes = cirq.kron(*(z if i in support else np.ones(2) for i, z in enumerate(measured_z)), shape_len=1)
            assert populations @ outcomes == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize(("factor", "error"), [(0, 0), (0.5, 0.01), (1, 0.02), (2, 0.04)])
def test_a_gate_has_its_reported_error_times_the_scale(tmp_path, factor, error):
    device = load(tmp_path, properties([(0, 1)])).scaled(factor)
    channels = cirq.Circuit(cirq.I.on_each(A, B), device.add_noise(cirq.Circuit(cirq.CNOT(A, B)))[1:])
    process_fidelity = np.trace(channels._superoperator_()).real / 16
    assert 1 - (4 * process_fidelity + 1) / 5 == pytest.approx(error, abs=1e-12)
    assert device.readout_errors(1) == pytest.approx((0.01 * factor, 0.03 * factor))


def test_scaling_multiplies_durations_and_saturates(tmp_path):
    device = load(tmp_path, properties([(0, 1)], errors={(0, 1): 0}))
    cnot = cirq.Circuit(cirq.CNOT(A, B))
    assert device.scaled(2).scaled(1.5).add_noise(cnot)[1][A].gate.gamma == pytest.approx(1 - np.exp(-0.9 / 50))
    assert device.scaled(1e6).readout_errors(0) == (0.5, 0.5)
    state = cirq.final_density_matrix(device.scaled(1e6).add_noise(cirq.Circuit(cirq.X(A))))
    np.testing.assert_allclose(state, np.diag([1, 0]), atol=1e-6)


def test_add_noise_shares_channels_and_passes_the_users_through():
    own = cirq.KrausChannel(cirq.kraus(cirq.bit_flip(0.1))).on(A)
    ops = list(noise.melbourne().add_noise(cirq.Circuit(cirq.X(A), own, cirq.X(A))).all_operations())
    middle = len(ops) // 2
    assert ops[middle] is own and middle > 1
    assert all(first.gate is second.gate for first, second in zip(ops[:middle], ops[middle + 1 :], strict=True))


@pytest.mark.parametrize(
    "op",
    [
        cirq.H(A),
        cirq.CZ(A, B),
        cirq.CNOT(A, C),
        cirq.Z(cirq.LineQubit(15)),
        cirq.X(cirq.q("a")),
        cirq.PauliMeasurementGate([cirq.X], "m").on(A),
    ],
    ids=str,
)
def test_add_noise_refuses_what_is_not_native(op):
    with pytest.raises(ValueError, match="is not a native gate of ibmq_16_melbourne"):
        noise.melbourne().add_noise(cirq.Circuit(op))


@pytest.mark.parametrize("entangler", ["cx", "ecr", "cz"])
def test_a_saved_native_circuit_gets_the_same_noise(tmp_path, entangler):
    device = load(tmp_path, properties(path_edges(3), entangler))
    source = cirq.Circuit(cirq.rx(sympy.sin(sympy.Symbol("x"))).on(A), cirq.Y(B), cirq.TOFFOLI(A, B, C))
    native = device.transpile(source, [A, B, C]).circuit
    loaded = circuits.circuit_from_config(json.loads(json.dumps(circuits.circuit_to_config(native))))
    states = [cirq.final_density_matrix(device.add_noise(c), param_resolver={"x": 1}) for c in (native, loaded)]
    np.testing.assert_allclose(*states, atol=1e-6)


@pytest.mark.parametrize(("pauli", "pulses"), [("X", 1), ("Y", 1), ("Z", 0)])
def test_basis_change_turns_a_pauli_into_z(pauli, pulses):
    ops = noise.melbourne().basis_change(2, pauli)
    unitary = cirq.Circuit(ops).unitary(qubits_that_should_be_present=[C])
    np.testing.assert_allclose(
        unitary @ cirq.unitary(getattr(cirq, pauli)) @ unitary.conj().T, np.diag([1, -1]), atol=1e-9
    )
    assert sum(op.gate == cirq.X**0.5 for op in ops) == pulses


def test_config_round_trip_keeps_everything():
    device = noise.melbourne(np.array([3, 1])).scaled(0.5)
    loaded = noise.DeviceNoise.from_config(json.loads(json.dumps(device.to_config())))
    assert loaded == device and hash(loaded) == hash(device) and loaded.layout == (3, 1)
    assert loaded not in (noise.melbourne([3, 1]), noise.melbourne().scaled(0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: noise.melbourne([1, 1]), "`layout` must be a list of distinct qubits"),
        (lambda: noise.melbourne([0, 15]), r"`layout\[1\]` must be an integer from 0 to 14. Received: 15"),
        (lambda: noise.melbourne({0: 1}), "`layout` must be a list"),
        (lambda: noise.melbourne().scaled(-1), "`factor` must be a number from 0"),
        (lambda: noise.melbourne().readout_errors(-1), "`qubit` must be an integer from 0 to 14"),
        (lambda: noise.melbourne().basis_change(0, "I"), "`pauli` must be one of"),
        (lambda: noise.DeviceNoise.from_config({"version": 99}), "version 99.*Upgrade tfqnn"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_text_and_plot_show_the_figures_and_dead_gates(tmp_path):
    device = load(tmp_path, properties(path_edges(3), errors={(1, 2): 1}))
    rows = [line.split() for line in str(device).splitlines()]
    assert ["2", "50.0", "40.0", "0.0100", "0.0300", "0.00100", "40"] in rows
    assert ["cx", "1", "2", "1.00000", "300", "dead"] in rows
    ax = device.plot(Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]
    assert ax.get_title() == "toy: 3 qubits, calibrated 2020-01-02 (grey: dead)"
