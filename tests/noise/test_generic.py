import json

import cirq
import numpy as np
import pytest
import sympy

import tfqnn
from tfqnn import noise


@pytest.mark.parametrize(
    ("qubits", "coupling", "pairs"),
    [
        (1, "ring", ""),
        (2, "ring", "01"),
        (4, "line", "01 12 23"),
        (4, "ring", "01 03 12 23"),
        (5, "grid", "01 03 12 14 34"),
        (3, "full", "01 02 12"),
        (3, [(2, 0), (0, 2), (1, 0)], "01 02"),
    ],
)
def test_couplings(qubits, coupling, pairs):
    device = noise.generic(qubits, coupling)
    assert " ".join(f"{first}{second}" for first, second in device.calibration.couplings) == pairs
    assert noise.DeviceNoise.from_config(json.loads(json.dumps(device.to_config()))) == device


def test_the_defaults_are_melbournes_medians():
    ours, theirs = noise.generic(2).calibration, noise.melbourne().calibration
    np.testing.assert_allclose(ours.qubits[1], np.median(theirs.qubits, axis=0))
    for name, qubits in [("sx", (0,)), ("x", (1,)), ("cx", (1, 0))]:
        figures = [(gate.error, gate.duration) for gate in theirs.gates if gate.name == name]
        np.testing.assert_allclose(ours.gate(name, qubits)[2:], np.median(figures, axis=0))


@pytest.mark.filterwarnings("ignore:.*no feature reaches")
def test_a_layer_sees_the_given_figures_on_a_device_wider_than_melbourne():
    figures = {"one_qubit_error": 0.01, "two_qubit_error": 0.03, "one_qubit_duration": 0, "two_qubit_duration": 0}
    device = noise.generic(40, readout_error=(0.1, 0.2), layout=[38, 39], **figures)
    a, b = cirq.LineQubit.range(2)
    circuit = cirq.Circuit(cirq.rz(sympy.Symbol("x"))(a), cirq.X(a), cirq.CNOT(a, b))
    layer = tfqnn.layers.CircuitLayer(circuit, ["x"], cirq.Z(b), noise=device)
    # Depolarizing with an average error e on d levels shrinks by 1 - e d / (d - 1).
    z = -(1 - 2 * 0.01) * (1 - 4 / 3 * 0.03)
    np.testing.assert_allclose(layer(np.zeros((1, 1))), [[z * (1 - 0.1 - 0.2) + 0.2 - 0.1]], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"qubits": 5000}, "`qubits` must be an integer from 1 to 2048"),
        ({"qubits": 2000, "coupling": "full"}, "`coupling` must be one that joins at most"),
        ({"coupling": "star"}, "`coupling` must be one of"),
        ({"coupling": [(0, 3)]}, r"`coupling\[0\]\[1\]` must be an integer from 0 to 2"),
        ({"two_qubit_error": 1.5}, "`two_qubit_error` must be a number from 0 to 1"),
        ({"t1": 10, "t2": 30}, "`t2` must be at most twice `t1`"),
        ({"readout_error": [0.1]}, "`readout_error` must be a list of length 2"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        noise.generic(**{"qubits": 3} | arguments)
