import cirq
import numpy as np
import pytest
import scipy.linalg
import sympy

from tests.oracle import expectations
from tfqnn.layers import CircuitLayer
from tfqnn.noise import melbourne

A, B, C = QUBITS = cirq.LineQubit.range(3)
X = sympy.Symbol("x")
WRAPPERS = {
    "plain": lambda gate: gate.on(A, B).with_tags("tag"),
    "controlled gate": lambda gate: cirq.ControlledGate(gate).on(C, A, B),
    "controlled operation": lambda gate: gate.on(A, B).controlled_by(C),
    "subcircuit": lambda gate: cirq.CircuitOperation(cirq.FrozenCircuit(gate.on(B, C))).with_qubits(A, B),
}


@pytest.mark.parametrize(
    ("string", "wrapper"), [*(("YI", wrapper) for wrapper in WRAPPERS), ("II", "controlled operation")]
)
def test_a_phasor_leaves_its_extra_qubits_alone(string, wrapper):
    pauli, wrap = cirq.DensePauliString(string), WRAPPERS[wrapper]
    start = cirq.Circuit(cirq.ry(0.5 + i)(qubit) for i, qubit in enumerate(QUBITS)) + cirq.rz(X)(C)
    observables = [cirq.Z(A), cirq.X(B), cirq.Y(C)]
    negative = (np.eye(4) - cirq.unitary(pauli)) / 2
    matrix = scipy.linalg.expm(1j * np.pi * (0.3 * negative + 0.2 * (np.eye(4) - negative)))
    expected = expectations(cirq.resolve_parameters(start, {"x": 0.3}) + wrap(cirq.MatrixGate(matrix)), observables)
    for exponent in (X, 0.3):
        circuit = start + wrap(cirq.PauliStringPhasorGate(pauli, exponent_neg=exponent, exponent_pos=0.2))
        layer = CircuitLayer(circuit, [X], observables)
        layer.build((None, 1))
        np.testing.assert_allclose(expectations(layer.to_circuit([0.3]), observables), expected, atol=1e-6)
        np.testing.assert_allclose(layer(np.array([[0.3]]))[0], expected, atol=1e-5)


def test_a_device_leaves_them_alone_too():
    phasor = cirq.PauliStringPhasor(cirq.PauliString(cirq.X(A)), qubits=[A, B], exponent_neg=0.3)
    routed = melbourne([0, 1]).transpile(cirq.Circuit(phasor), [A, B])
    cirq.testing.assert_allclose_up_to_global_phase(cirq.unitary(routed.circuit), cirq.unitary(cirq.X**0.3), atol=1e-7)
