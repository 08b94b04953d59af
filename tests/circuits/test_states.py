import cirq
import numpy as np
import pytest
import sympy

from tfqnn.circuits import to_states

a, b, c = cirq.LineQubit.range(3)


def test_circuits_on_different_qubits_share_one_register_and_keep_their_phase():
    circuits = [
        cirq.Circuit(cirq.rx(sympy.pi)(c)),
        cirq.Circuit(cirq.H(a), cirq.global_phase_operation(1j)),
        cirq.Circuit(),
    ]
    states = to_states(iter(circuits))
    assert states.dtype == np.complex64
    np.testing.assert_allclose(states, [[0, -1j, 0, 0], [1j / 2**0.5, 0, 1j / 2**0.5, 0], [1, 0, 0, 0]], atol=1e-7)


def test_qubits_give_the_order_and_dtype_the_precision():
    circuit = cirq.testing.random_circuit([a, c], 6, 1.0, random_state=0) + cirq.rz(0.3)(a)
    expected = circuit.unitary(qubit_order=[c, b, a], qubits_that_should_be_present=[b])[:, 0]
    np.testing.assert_allclose(to_states([circuit], [c, b, a], "complex128"), [expected], atol=1e-14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((cirq.Circuit(cirq.X(a)),), r"such as \[circuit\]"),
        (([],), "list of Cirq circuits"),
        (([cirq.Circuit(), cirq.Circuit(cirq.X(a) ** sympy.Symbol("t"))],), r"circuits\[1\]` has the symbols \['t'\]"),
        (([cirq.Circuit(cirq.measure(a))],), "not unitary"),
        (([cirq.Circuit(cirq.bit_flip(0.1)(a))],), "not unitary"),
        (([cirq.Circuit(cirq.X(a))], [b]), "all those of the circuits"),
        (([cirq.Circuit(cirq.X(a))], None, "float32"), "`dtype` must be"),
        (([cirq.Circuit(cirq.X.on_each(cirq.LineQubit.range(40)))],), "1 of 40 qubits"),
    ],
)
def test_what_is_no_state_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        to_states(*arguments)
