import cirq
import keras
import numpy as np
import pytest
import sympy
from cirq.contrib import noise_models

from tests.oracle import expectations
from tfqnn.layers import PQC, CircuitLayer
from tfqnn.noise import GlobalDepolarizingChannel

A, B = cirq.LineQubit.range(2)
X = sympy.Symbol("x")
CIRCUIT = cirq.Circuit(cirq.ry(X)(A), cirq.rx(0.6)(B), cirq.CNOT(A, B), cirq.ry(0.9)(A))
OBSERVABLES = [cirq.Z(A), cirq.X(A) * cirq.Y(B), cirq.Z(B)]
DAMPED = noise_models.DepolarizingWithDampedReadoutNoiseModel(0.05, 0.1, 0.2)
ROW = np.array([[0.8]])


def measured_by_cirq(circuit, noise, observable):
    """The state on which Cirq's measurement acts, read in Z."""
    turns = cirq.Circuit({cirq.X: cirq.H, cirq.Y: cirq.X**0.5}[p](q) for q, p in observable.items() if p != cirq.Z)
    noisy = (circuit + turns + cirq.Circuit(cirq.measure(*observable.qubits))).with_noise(noise)
    end = next(index for index, moment in enumerate(noisy) if cirq.is_measurement(moment))
    return expectations(noisy[:end], [cirq.PauliString(cirq.Z.on_each(observable.qubits))])[0]


def expected(noise, circuit=CIRCUIT):
    return [[measured_by_cirq(cirq.resolve_parameters(circuit, {"x": 0.8}), noise, one) for one in OBSERVABLES]]


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-5),
        ({"shots": 10**8}, 1e-3),
        ({"engine": "qsim", "trajectories": 4000}, 0.06),
        ({"engine": cirq.DensityMatrixSimulator(seed=0), "shots": 40_000}, 0.02),
    ],
    ids=["exact", "shots", "trajectories", "sampler"],
)
def test_readout_error_in_any_basis(options, tolerance):
    found = CircuitLayer(CIRCUIT, [X], OBSERVABLES, noise=DAMPED, seed=0, **options)(ROW)
    np.testing.assert_allclose(found, expected(DAMPED), atol=tolerance)


def confused(operation):
    if not cirq.is_measurement(operation):
        return operation
    confusion = {(0,): np.array([[0.9, 0.1], [0.3, 0.7]])}
    return cirq.measure(*operation.qubits, key=operation.gate.key, confusion_map=confusion, invert_mask=(True,))


class BadStart(cirq.NoiseModel):
    def noisy_moments(self, moments, system_qubits):
        return [cirq.bit_flip(0.1).on_each(system_qubits), *moments]


@pytest.mark.parametrize(
    ("noise", "value"),
    [
        (noise_models.DepolarizingWithReadoutNoiseModel(0, 0.2), -0.6),
        (cirq.ConstantQubitNoiseModel(cirq.bit_flip(0.1), prepend=True), -0.64),
        (cirq.devices.noise_model.GateSubstitutionNoiseModel(confused), 0.4),
        (BadStart(), -0.8),
    ],
    ids=["flip", "prepended", "confusion", "no readout error"],
)
def test_a_flipped_qubit(noise, value):
    layer = CircuitLayer(cirq.Circuit(cirq.rx(X)(A)), [X], cirq.Z(A), noise=noise)
    assert layer(np.array([[np.pi]])).numpy().item() == pytest.approx(value, abs=1e-6)


def test_damped_readout_after_global_depolarization():
    circuit, noise = CIRCUIT + GlobalDepolarizingChannel(0.5, 2)(A, B), noise_models.DampedReadoutNoiseModel(0.3)
    found = CircuitLayer(circuit, [X], OBSERVABLES, noise=noise)(ROW)
    np.testing.assert_allclose(found, expected(noise, circuit), atol=1e-5)


def test_an_engine_without_noise_refuses_readout_error():
    layer = CircuitLayer(CIRCUIT, [X], OBSERVABLES, noise=noise_models.ReadoutNoiseModel(0.1), engine="state_vector")
    with pytest.raises(ValueError, match="cannot simulate noise"):
        layer.build((None, 1))


def test_readout_error_is_saved(tmp_path):
    keras.Sequential([keras.Input((1,)), CircuitLayer(CIRCUIT, [X], OBSERVABLES, noise=DAMPED)]).save(
        tmp_path / "model.keras"
    )
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(ROW), expected(DAMPED), atol=1e-5)
    # An earlier file has no readouts, and keeps the outputs that it had.
    config = loaded.layers[0].get_config()
    del config["built"]["realization"]["readouts"]
    unmeasured = expectations(cirq.resolve_parameters(CIRCUIT, {"x": 0.8}).with_noise(DAMPED), OBSERVABLES)
    np.testing.assert_allclose(CircuitLayer.from_config(config)(ROW)[0], unmeasured, atol=1e-5)


@pytest.fixture(scope="module")
def rainbow():
    google = pytest.importorskip("cirq_google")
    models = []

    def simulator(noise):
        models.append(noise)
        return cirq.Simulator()

    google.engine.create_default_noisy_quantum_virtual_machine("rainbow", simulator_class=simulator)
    return models[0]


def test_googles_model_gets_its_own_gates(rainbow):
    a, b = cirq.GridQubit(4, 1), cirq.GridQubit(4, 2)
    pulse = cirq.PhasedXZGate(x_exponent=X / np.pi, z_exponent=0, axis_phase_exponent=0)
    native = cirq.Circuit(pulse(a), cirq.SQRT_ISWAP(a, b))
    by_cirq = measured_by_cirq(cirq.resolve_parameters(native, {"x": 0.8}), rainbow, cirq.Z(b))
    layer = CircuitLayer(cirq.Circuit(cirq.rx(X)(a), cirq.SQRT_ISWAP(a, b)), [X], cirq.Z(b), noise=rainbow)
    assert layer(ROW).numpy().item() == pytest.approx(by_cirq, abs=1e-5)

    noisy, ideal = (PQC(qubits=[a, b], noise=noise, seed=0) for noise in (rainbow, None))
    x, zs = np.array([[0.4, 1.1]]), [cirq.Z(a), cirq.Z(b)]
    noisy.build(x.shape)
    before_readout = expectations(noisy.to_circuit(x[0]), zs)
    assert 1e-3 < np.abs(before_readout - ideal(x)).max() < 0.15


@pytest.mark.parametrize(
    ("qubits", "message"),
    [(None, "lacks the qubits"), ([cirq.GridQubit(4, 1), cirq.GridQubit(4, 3)], "would leave it without noise")],
)
def test_googles_model_refuses_what_it_has_no_figures_for(rainbow, qubits, message):
    with pytest.raises(ValueError, match=message):
        PQC(qubits=qubits, noise=rainbow).build((None, 2))
