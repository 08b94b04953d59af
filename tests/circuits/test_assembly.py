import re

import cirq
import pytest
import sympy

from tfqnn.circuits import ansatz_names, assemble, register_ansatz, register_encoding
from tfqnn.circuits.assembly import check_choices

a, b, x2, x10 = sympy.symbols("a b x2 x10")
p, q, r = cirq.LineQubit.range(3)
GRID = cirq.GridQubit.rect(1, 2)
ANSATZ = cirq.Circuit.from_moments(cirq.rx(b)(p), [], cirq.ry(a)(q))
ENCODING = cirq.Circuit(cirq.rx(x10)(p), cirq.ry(x2)(q))


def build(features=2, **options):
    return assemble(features, **({"encoding": "ry", "ansatz": "qaoa", "depth": 1} | options))


def gates_on(template, qubit):
    operations = (op for op in template.circuit.all_operations() if op.qubits == (qubit,))
    return " ".join(cirq.circuit_diagram_info(op).wire_symbols[0] for op in operations)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "Ry(x0) Rx(w0) Ry(x1) Rx(w1) Rx(w2)"),
        ({"reupload": True}, "Ry(x0) Rx(w0) Ry(x1) Rx(w1) Ry(x0) Rx(w2) Ry(x1) Rx(w3)"),
        (
            {"reupload": True, "input_scaling": True},
            "Ry(s0*x0) Rx(w0) Ry(s1*x1) Rx(w1) Ry(s2*x0) Rx(w2) Ry(s3*x1) Rx(w3)",
        ),
    ],
)
def test_a_block_separates_the_turns(options, expected):
    assert gates_on(build(qubits=1, depth=2, **options), p) == expected


def test_the_last_turn_is_padded_and_the_padding_has_no_scale():
    template = build(3, qubits=2, ansatz=cirq.Circuit(cirq.rz(a)(p)), input_scaling=True)
    assert gates_on(template, q) == "Ry(s1*x1) Ry(0)"
    assert template.input_symbols == ("x0", "x1", "x2")
    assert template.weight_symbols == ("w0", "w1", "s0", "s1", "s2")
    assert template.scale_symbols == ("s0", "s1", "s2")


def test_user_circuits_keep_their_moments_and_get_fresh_weights():
    x0, x1, w0, w1, w2, w3 = sympy.symbols("x0 x1 w0:4")
    assert build(encoding=ENCODING, ansatz=ANSATZ, depth=2).circuit == cirq.Circuit.from_moments(
        [cirq.rx(x1)(p), cirq.ry(x0)(q)], cirq.rx(w0)(p), [], cirq.ry(w1)(q), cirq.rx(w2)(p), [], cirq.ry(w3)(q)
    )


def test_weight_symbols_orders_each_repeat():
    assert gates_on(build(ansatz=ANSATZ, depth=2, weight_symbols=["a", b]), p) == "Ry(x0) Rx(w1) Rx(w3)"


def test_a_users_names_cannot_clash_with_ours():
    x0, w0, w1 = sympy.symbols("x0 w0 w1")
    ansatz = cirq.Circuit(cirq.rx(w1)(p), cirq.ry(x0)(p), cirq.rz(w0)(p))
    template = build(1, encoding=cirq.Circuit(cirq.rx(w0)(p)), ansatz=ansatz)
    assert gates_on(template, p) == "Rx(x0) Rx(w0) Ry(w1) Rz(w2)"


@pytest.mark.parametrize(
    ("options", "qubits", "first_weight_on"),
    [
        ({}, [p, q], p),
        ({"qubits": 3}, [p, q, r], p),
        ({"qubits": [r, q]}, [q, r], q),
        ({"qubits": GRID[::-1]}, GRID, GRID[0]),
        ({"encoding": cirq.Circuit(cirq.rx(a).on_each(q, r))}, [p, q, r], p),
        ({"encoding": cirq.Circuit(cirq.rx(a).on_each(GRID))}, [p, q], p),
    ],
)
def test_qubits(options, qubits, first_weight_on):
    template = build(5, ansatz=ANSATZ, **options)
    assert template.qubits == tuple(qubits)
    assert template.circuit.all_qubits() <= set(qubits)
    assert "Rx(w0)" in gates_on(template, first_weight_on)


def test_untouched_qubits_are_listed():
    assert build(encoding=ENCODING, ansatz=ANSATZ, qubits=3).qubits == (p, q, r)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ansatz": ANSATZ, "qubits": 1}, "`ansatz` circuit acts on 2 qubit(s), but the layer has 1"),
        ({"qubits": [p, p]}, "distinct Cirq qubits"),
        ({"qubits": [0, 1]}, "distinct Cirq qubits"),
        ({"qubits": 2.0}, "distinct Cirq qubits"),
        ({"qubits": 0}, "`qubits` must be an integer of at least 1"),
        ({"depth": 1.5}, "Received: depth=1.5"),
        ({"features": 0}, "Received: features=0"),
        ({"weight_symbols": ["w0"]}, "ansatz='qaoa' is a name"),
        ({"ansatz": ANSATZ, "weight_symbols": ["a", "a", "c"]}, "ansatz: ['c']. Missing: ['b']. Repeated: ['a']."),
        ({"ansatz": ANSATZ, "weight_symbols": "ab"}, "must be a sequence of names"),
        ({"encoding": cirq.Circuit(cirq.H(p))}, "no symbols"),
    ],
)
def test_assemble_explains_bad_arguments(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        build(**options)


@pytest.mark.parametrize(
    ("encoding", "ansatz", "message"),
    [
        ("ry", "qoaa", "Unknown ansatz 'qoaa'.*qaoa, real_amplitudes, rot_cnot, sim1, sim2, "),
        ("angle", "qaoa", "Unknown encoding 'angle'.*amplitude, arcsin, iqp"),
        ("ry", len, "`ansatz` must be a name or a Cirq circuit.*register_ansatz"),
        (cirq.Circuit(cirq.H(p)), "qaoa", "`encoding` circuit has no symbols"),
    ],
)
def test_check_choices_explains(encoding, ansatz, message):
    with pytest.raises(ValueError, match=message):
        check_choices(encoding, ansatz)


def test_a_builder_orders_weights_as_it_yields_them():
    @register_ansatz("mine")
    def mine(qubits):
        for qubit in qubits:
            yield cirq.rx(sympy.Symbol(f"b{qubit}"))(qubit), cirq.rz(sympy.Symbol(f"a{qubit}"))(qubit)

    assert callable(mine)
    assert gates_on(build(ansatz="mine", depth=2), q) == "Ry(x1) Rx(w2) Rz(w3) Rx(w6) Rz(w7)"


def test_a_registered_circuit_is_copied_and_can_be_replaced():
    register_encoding("mine", lambda qubits: cirq.rz(a).on_each(qubits))
    circuit = ENCODING.copy()
    register_encoding("mine", circuit)
    circuit.append(cirq.H(r))
    assert build(5, encoding="mine") == build(5, encoding=ENCODING)
    assert "mine" not in ansatz_names()


def test_registration_errors():
    with pytest.raises(ValueError, match="'amplitude' is built in"):
        register_encoding("amplitude", ENCODING)
    with pytest.raises(ValueError, match="Received: builder=3"):
        register_ansatz("mine", 3)
    with pytest.raises(ValueError, match="non-empty string"):
        register_ansatz(len)
    register_ansatz("forgot_to_return", lambda qubits: None)
    with pytest.raises(ValueError, match="builder of `ansatz` must return"):
        build(ansatz="forgot_to_return")
