"""Layers under noise, and its mitigation."""

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.layers.cases import AfterEntanglers, data, every_layer, sandwich, train
from tests.noise.from_aer import circuit_of, every_aer_case
from tests.oracle import TFQ, Case, assert_case, assert_matches, expectations, random_case
from tfqnn.layers import PQC, QENN, CircuitLayer
from tfqnn.noise import GlobalDepolarizingChannel, global_depolarizing, melbourne

A, X = cirq.LineQubit(0), sympy.Symbol("x")


@every_aer_case
def test_melbourne_matches_aer(case):
    circuit, qubits, angles = circuit_of(case)
    observables = [cirq.PauliString(cirq.Z(qubits[i]) for i in zs) for zs in case["observables"]]
    layer = CircuitLayer(circuit, angles, observables, noise=melbourne(case["layout"]))
    np.testing.assert_allclose(layer(np.array(case["angles"])), case["expected"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("layout", [None, (0, 2, 1, 3)])
def test_a_device_without_its_noise_runs_the_same_circuit(layout):
    case = random_case(5, gates=["toffoli", "fsim", "crx", "matrix_2", "matrix_3", "phasor"], width=4)
    assert_matches(case.layer(noise=melbourne(layout).scaled(0)), case.expected, data((2,), 2))


def test_a_routed_circuit_matches_cirq_with_readout_and_basis_changes():
    device, qubits = melbourne(), cirq.LineQubit.range(3)
    layer = PQC("qaoa", observables=[cirq.Z(qubits[0]) * cirq.X(qubits[2]), cirq.Y(qubits[1])], noise=device)

    x = data((3,), 1)
    outputs, circuit = layer(x), layer.to_circuit(x[0])
    ends = [last for _, _, last in layer.simulation.realization.placement]

    def measured(paulis):
        rotations = cirq.Circuit(device.basis_change(qubit, pauli) for qubit, pauli in paulis.items())
        observable = cirq.PauliSum.wrap(cirq.PauliString())
        for qubit in paulis:
            up, down = device.readout_errors(qubit)
            observable *= (1 - up - down) * cirq.Z(cirq.LineQubit(qubit)) + (down - up)
        return expectations(circuit + device.add_noise(rotations), [observable]).item()

    expected = [measured({ends[0]: "Z", ends[2]: "X"}), measured({ends[1]: "Y"})]
    np.testing.assert_allclose(outputs, [expected], atol=1e-5)
    assert "Placement:" in layer.explain()


def test_sixteen_qubits_run_on_fifteen_if_few_are_seen():
    layer = QENN(observables=cirq.Z(A), noise=melbourne(), seed=0)
    x = data((16,))
    bias = np.abs(layer(x) - tfqnn.reconfigure(layer, noise=None)(x)).max()
    assert 1e-3 < bias < 0.3
    with pytest.raises(ValueError, match="15"):
        QENN(noise=melbourne()).build((None, 16))


@pytest.mark.parametrize(
    "noise",
    [cirq.depolarize(0.02), cirq.amplitude_damp(0.03), AfterEntanglers()],
    ids=lambda noise: type(noise).__name__,
)
def test_noise_models_apply_to_the_whole_circuit(noise):
    assert_case(random_case(1, gates=["crx", "cnot", "zz"], width=3), noise=noise)


@pytest.mark.parametrize("engine", ["auto", "state_vector", "qsim"])
def test_global_depolarizing(engine):
    assert_case(random_case(2, width=3), noise=global_depolarizing(0.3), engine=engine)


def test_a_global_channel_followed_by_damping():
    case = random_case(2, gates=["crx"], width=3)
    qubits = sorted(case.circuit.all_qubits())
    case.circuit.append([GlobalDepolarizingChannel(0.2, 3).on(*qubits), cirq.amplitude_damp(0.3).on(qubits[0])])
    assert_case(case)


def test_trajectories_agree_with_exact_noise_and_follow_the_seed():
    case, x, count = random_case(1, gates=["crx", "cnot"], width=2), data((2,), 2), 4000
    exact = case.layer(noise=melbourne().scaled(3), seed=0)
    expected = exact(x).numpy()
    first, second = (tfqnn.reconfigure(exact, engine="qsim", trajectories=count) for _ in range(2))
    sampled = first(x).numpy()
    np.testing.assert_allclose(sampled, expected, atol=4 / np.sqrt(count))
    assert np.abs(expected - tfqnn.reconfigure(exact, noise=None)(x)).max() > 8 / np.sqrt(count)
    np.testing.assert_array_equal(second(x), sampled)
    assert not np.array_equal(first(x), sampled)


@every_layer
@pytest.mark.parametrize(
    "options",
    [
        {"noise": melbourne(), "mitigation": ["readout", "zne"]},
        {"noise": melbourne(), "shots": 2000, "gradient": "parameter_shift"},
    ],
    ids=["mitigated", "shots"],
)
def test_noisy_layers_train(make, shape, options):
    losses = train(sandwich(make(seed=0, **options), shape), data(shape))
    assert losses[-1] < losses[0]


@every_layer
def test_trajectories_train(make, shape):
    model = sandwich(make(seed=0, engine="qsim", noise=melbourne(), trajectories=20), shape)
    x, kernel = data(shape, 1), model.layers[1].kernel.numpy()
    losses = train(model, x, epochs=3)
    assert losses[-1] < losses[0]
    assert np.abs(model.layers[1].kernel.numpy() - kernel).max() > 1e-3


def test_mitigation_removes_bias():
    ideal, x = QENN(seed=0), data((4,), 20)
    expected = ideal(x)

    def bias(mitigation, **options):
        noisy = tfqnn.reconfigure(ideal, noise=melbourne(), mitigation=mitigation, **options)
        return float(tf.reduce_mean(abs(noisy(x) - expected)))

    unmitigated, after_readout = bias(None), bias("readout")
    assert max(after_readout, bias("zne")) < 0.9 * unmitigated
    assert bias(["readout", "zne"]) < 0.1 * unmitigated
    assert bias("readout", shots=10**8) == pytest.approx(after_readout, abs=1e-3)


def test_extrapolation_is_exact_for_noise_that_is_quadratic():
    """Repeating a channel k times scales Z by f**k, and Richardson's sum is 1 - (1 - f)**3."""
    case = Case(cirq.Circuit(cirq.ry(X)(A), cirq.depolarize(0.15)(A)), [X], [], [cirq.Z(A)])
    assert case.layer(mitigation="zne")(np.zeros((1, 1))).numpy().item() == pytest.approx(1 - 0.2**3, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "state_vector", "noise": cirq.depolarize(0.1)}, "cannot simulate noise"),
        pytest.param({"engine": "tfq", "noise": melbourne()}, "cannot simulate noise", marks=TFQ.marks),
        ({"engine": "qsim", "noise": melbourne()}, "`trajectories`"),
        ({"engine": "pauli", "noise": melbourne(), "trajectories": 5}, 'needs engine="auto" or "native" or "qsim"'),
        ({"trajectories": 5}, "needs noise"),
        ({"engine": "qsim", "trajectories": 5}, "needs noise"),
        ({"mitigation": "zne"}, "needs noise"),
        ({"mitigation": "readout", "noise": cirq.depolarize(0.1)}, "DeviceNoise"),
        ({"mitigation": "pec"}, "`mitigation` must be"),
        ({"engine": cirq.Simulator()}, "`shots`"),
        ({"shots": 0}, "`shots`"),
        ({"noise": cirq.depolarize(0.1, 2)}, "Write wider channels into the circuit"),
    ],
)
def test_an_option_is_honoured_or_refused(options, message):
    with pytest.raises(ValueError, match=message):
        PQC(**options).build((None, 2))


def test_noise_too_wide_to_be_exact_names_trajectories():
    options = {"ansatz": "sim15", "depth": 6, "noise": cirq.depolarize(0.001)}
    with pytest.raises(ValueError, match=r"too large.*`trajectories`"):
        QENN(**options).build((None, 18))
    model = keras.Sequential([keras.Input((18,)), QENN(trajectories=1, **options)])
    assert np.abs(model(data((18,), 1))).max() <= 1
