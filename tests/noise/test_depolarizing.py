import json

import cirq
import numpy as np
import pytest

from tfqnn import circuits, noise

QUBITS = cirq.LineQubit.range(3)


def test_the_mixture_and_the_shortcut_equal_cirqs_channel():
    state = cirq.testing.random_density_matrix(8, random_state=0).astype(np.complex64)
    channel = noise.GlobalDepolarizingChannel(0.32, 2)
    expected, *others = (
        cirq.DensityMatrixSimulator()
        .simulate(cirq.Circuit(gate.on(QUBITS[2], QUBITS[0])), None, QUBITS, state)
        .final_density_matrix
        for gate in (cirq.depolarize(0.3, n_qubits=2), channel, cirq.MixedUnitaryChannel(cirq.mixture(channel)))
    )
    np.testing.assert_allclose(others, [expected, expected], atol=1e-6)


def test_one_final_channel_equals_one_per_layer():
    layer = cirq.Circuit(cirq.rx(0.4).on_each(QUBITS), cirq.CNOT(*QUBITS[:2]))
    per_layer = cirq.final_density_matrix(layer.with_noise(noise.global_depolarizing(0.1)) * 3)
    once = cirq.final_density_matrix((layer * 3).with_noise(noise.global_depolarizing(1 - 0.9**3)))
    np.testing.assert_allclose(
        [per_layer, once], [0.729 * cirq.final_density_matrix(layer * 3) + 0.271 * np.eye(8) / 8] * 2, atol=1e-6
    )


def test_a_wide_channel_is_cheap_and_can_be_saved():
    circuit = cirq.Circuit(cirq.X.on_each(cirq.LineQubit.range(60))).with_noise(noise.global_depolarizing(0.25))
    assert cirq.has_kraus(circuit[-1].operations[0]) and not cirq.has_unitary(circuit)
    assert circuits.circuit_from_config(json.loads(json.dumps(circuits.circuit_to_config(circuit)))) == circuit


def test_models_compare_by_value():
    assert noise.global_depolarizing(0.1) == noise.global_depolarizing(0.1) != noise.global_depolarizing(0.2)


@pytest.mark.parametrize("p", [-0.1, 1.1, float("nan"), "0.1"])
def test_p_must_be_a_probability(p):
    with pytest.raises(ValueError, match="`p` must be a number from 0 to 1"):
        noise.global_depolarizing(p)
