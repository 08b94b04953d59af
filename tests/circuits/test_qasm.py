"""Against Qiskit, whose texts and values `tests/reference/qiskit.json` holds."""

import json
import math
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy

import tfqnn
from tests.circuits.from_qiskit import QISKIT, as_state
from tfqnn.circuits import from_qasm, to_states
from tfqnn.circuits.qasm import to_qasm
from tfqnn.circuits.symbols import substitute, symbol_names

a, b, c, d = cirq.LineQubit.range(4)


def unmeasured(circuit):
    return cirq.Circuit(op for op in circuit.all_operations() if not cirq.is_measurement(op))


@pytest.mark.parametrize("name", QISKIT["read"])
def test_what_qiskit_writes_gives_its_state(name):
    case = QISKIT["read"][name]
    circuit = from_qasm(case["text"])
    assert sorted(symbol_names(circuit)) == sorted(case["values"])
    expected = as_state(case["state"])
    qubits = cirq.LineQubit.range(int(math.log2(len(expected))))
    (state,) = to_states([substitute(unmeasured(circuit), case["values"])], qubits, "complex128")
    if case["keeps_phase"]:
        np.testing.assert_allclose(state, expected, atol=1e-9)
    else:
        cirq.testing.assert_allclose_up_to_global_phase(state, expected, atol=1e-9)


def test_a_layer_on_qiskits_text_gives_its_expectations_and_saves():
    case = QISKIT["read"]["parameters, 3"]
    names = list(case["values"])
    layer = tfqnn.layers.CircuitLayer(unmeasured(from_qasm(case["text"])), names[1:], cirq.Z(a))
    layer = type(layer).from_config(json.loads(json.dumps(layer.get_config())))
    layer.build((1, len(names) - 1))
    layer.kernel.assign([case["values"][names[0]]])
    upper, lower = np.split(abs(as_state(case["state"])) ** 2, 2)
    found = layer(np.array([[case["values"][name] for name in names[1:]]]))
    np.testing.assert_allclose(found, [[upper.sum() - lower.sum()]], atol=1e-5)


@pytest.mark.parametrize(
    ("angle", "value"),
    [("1/-2*4", -2), ("2^-1*3", 1.5), ("-2**2", -4), ("2^3^2", 512), ("1-2-3", -4), ("sqrt(4)+ln(euler)+τ/π", 5)],
)
def test_arithmetic_has_the_usual_order(angle, value):
    (operation,) = from_qasm(f"qubit q; rx({angle}) q;").all_operations()
    assert operation.gate.exponent * np.pi == pytest.approx(value)


def test_qubits_keep_the_order_of_their_declaration_and_idle_ones_stay():
    text = "\ufeffOPENQASM 2.0;\r\nqreg z[2]; /* two\nlines */ qreg a[2];\r\ncreg m[2];\r\ncx z[1], a; measure a -> m;"
    gates = [cirq.I(a), cirq.CNOT(b, c), cirq.CNOT(b, d)]
    gates.append(cirq.Moment(cirq.measure(c, key="m_0"), cirq.measure(d, key="m_1")))
    assert from_qasm(text) == cirq.Circuit(gates)


def test_definitions_bind_their_own_names_at_once_and_keep_their_phase():
    text = """input float x; input float y; qubit[2] q;
        gate inner(x, y) s, t { rx(x - 2 * y) s; barrier s, t; cx s, t; gphase(y); }
        gate outer(x, y) s, t { inner(y, x) t, s; }
        gate nothing() s { }
        outer(x, y) q[0], q[1]; nothing q;"""
    expected = cirq.Circuit(cirq.rx(0.7 - 2 * 0.2)(b), cirq.CNOT(b, a)).unitary() * np.exp(0.2j)
    np.testing.assert_allclose(substitute(from_qasm(text), {"x": 0.2, "y": 0.7}).unitary(), expected, atol=1e-12)


def test_a_definition_can_span_a_hundred_qubits():
    names, qubits = (", ".join(pattern.format(i) for i in range(100)) for pattern in ("t{}", "q[{}]"))
    circuit = from_qasm(f"qubit[100] q; gate wide {names} {{ x t99; }} wide {qubits};")
    assert circuit.operation_at(cirq.LineQubit(99), 0).gate == cirq.X


@pytest.mark.parametrize(
    ("statement", "bits"),
    [
        ("if (c == 1) x r;", [1, 1]),  # c[0] is the least significant, and c[2] was never measured
        ("if (c == 4) x r;", [0, 0]),
        ("if (c == 9) x r;", [0, 0]),
        ("if (c[0] && !c[1]) { x r[0]; } else { x r[1]; }", [1, 0]),
        ("if (c == 3) { x r[0]; } else { x r[1]; }", [0, 1]),
        ("if (c != 0) { if (c[1] == true) x r[0]; else { x r; reset r[1]; } }", [1, 0]),
    ],
)
def test_classical_control(statement, bits):
    start = "qubit[2] q; qubit[2] r; bit[3] c; bit[2] m; x q[0]; c[0] = measure q[0]; c[1] = measure q[1];"
    results = cirq.Simulator(seed=0).run(from_qasm(f"{start} {statement} m = measure r;")).measurements
    assert [results[key].item() for key in ("m_0", "m_1")] == bits


def doubling(levels, body):
    gates = [f"gate g{level + 1}(x) t {{ {body.format(f'g{level}')} }}" for level in range(levels)]
    return f"gate g0(x) t {{ rx(x) t; }} {' '.join(gates)} g{levels}(a) q[0];"


REFUSED = [
    ("h q[2];", "Out of bounds"),
    ("h r;", "Undefined quantum register"),
    ("hadamard q;", "Unknown gate"),
    ("barrier q h q;", "Syntax error"),
    ("h q", "ends in the middle"),
    ("/* h q;", "ends in the middle"),
    ("cx q[0];", r"takes 0 angle\(s\) and 2 qubit"),
    ("cx q[0], q;", "same qubit twice"),
    ("qubit[3] r; cx q, r;", "differ in length"),
    ("rx(b) q;", "'b' is no known function"),
    ("rx(__import__('os')) q;", "'__import__' is no known function"),
    ("rx(1/0) q;", "finite real number"),
    ("rx(1e999) q;", "finite real number"),
    ("rx(9^9^9^9) q;", "finite real number"),
    ('include "other.inc";', "supported files"),
    ("ctrl @ x q[0], q[1];", "`ctrl` is not supported"),
    ("for int i in [0:3] { x q; }", "`for` is not supported"),
    ("input int n;", "must be a `float`"),
    ("x $0;", "cannot be mixed"),
    ("bit c; c = measure q[0]; if (c) c = measure q[1];", "measurement inside"),
    ("gate g t { g t; }", "Unknown gate"),
    ("gate g t { rx(a) t; }", "'a' is no known function"),
    ("gate g t, t { }", "same parameter or qubit twice"),
    ("qubit[99999999999] r;", "at most 10,000 qubits"),
    ("qubit[9000] r;" + "h r;" * 30, "more than 200,000 operations"),
    ("qubit[9000] r;" + "barrier r;" * 30, "more than 200,000 operations"),
    ("opaque secret t; secret q;", "Unknown gate"),
    ("rx(" + "(" * 100_000, "nested more than 32"),
    ("rx(" + "-" * 100_000, "nested more than 32"),
    ("{" * 100_000, "nested more than 32"),
    (doubling(40, "{0}(x) t;"), "more than 32 levels"),
    (doubling(30, "{0}(x) t; {0}(x) t;"), "more than 200,000 operations"),
    (doubling(30, "{0}(x + x) t;"), "more than 1,000,000 terms"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_bad_text_is_refused_with_its_line(text, message):
    with pytest.raises(ValueError, match=f"line 3 of the QASM text.*{message}"):
        from_qasm(f"OPENQASM 3;\ninput float a; qubit[2] q; // a comment\n{text}")


@pytest.mark.parametrize(
    ("text", "message"),
    [(Path("a.qasm"), "Read a file first"), (" " * 2_000_001, "2,000,000 characters"), ("OPENQASM 4.0;", "versions")],
    ids=["path", "long", "version"],
)
def test_what_is_no_program_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        from_qasm(text)


def test_text_in_place_of_a_circuit_points_to_from_qasm():
    with pytest.raises(ValueError, match="from_qasm"):
        tfqnn.layers.PQC("OPENQASM 2.0; qreg q[1];")


def circuit_to_write():
    unitary = cirq.testing.random_unitary
    return cirq.Circuit(
        (cirq.ry(0.4 + qubit.x)(qubit) for qubit in (a, b, c, d)),
        [cirq.X(a) ** -0.5, cirq.X(b) ** 0.5, cirq.H(c) ** 0.3, cirq.rx(sympy.pi / 7)(d), cirq.T(a), cirq.S(b) ** -1],
        [cirq.CNOT(d, a), cirq.ISWAP(c, a) ** 0.3, cirq.rx(-1.1).controlled()(b, a), cirq.ZZ(b, d) ** 0.2],
        [cirq.CCX(c, a, b), cirq.CSWAP(d, c, a), cirq.ry(0.7).controlled(2, control_values=[0, 1])(d, a, c)],
        [cirq.MatrixGate(unitary(4, random_state=0))(d, b), cirq.MatrixGate(unitary(8, random_state=0))(c, a, b)],
        cirq.CircuitOperation(cirq.FrozenCircuit(cirq.Y(a) ** 0.1, cirq.CZ(a, d) ** 0.4), repetitions=2),
        [cirq.global_phase_operation(1j), cirq.rz(1e-5)(a).with_tags("tag"), cirq.Y(c), cirq.Z(d)],
    )


def test_what_we_write_gives_the_state_that_qiskit_found_in_it():
    expected = as_state(QISKIT["written"]["state"])
    for circuit in (circuit_to_write(), from_qasm(to_qasm(circuit_to_write()))):
        cirq.testing.assert_allclose_up_to_global_phase(to_states([circuit])[0], expected, atol=1e-6)


def controlled_circuit_to_write():
    return cirq.Circuit(
        [cirq.X(a), cirq.measure(a, b, key="two"), cirq.measure(b, key="one", invert_mask=(True,))],
        cirq.X(c).with_classical_controls(sympy.Eq(sympy.Symbol("two"), 2)),
        cirq.SWAP(c, d).with_classical_controls("one"),
        cirq.SWAP(a, b).with_classical_controls(sympy.Eq(sympy.Symbol("one"), 0)),
        cirq.measure(a, b, c, d, key="end"),
    )


def test_measurements_and_their_controls_are_written():
    results = cirq.Simulator(seed=0).run(from_qasm(to_qasm(controlled_circuit_to_write()))).measurements
    assert [results[f"m_end_{index}"].item() for index in range(4)] == QISKIT["written"]["bits"] == [1, 0, 0, 1]


def test_qubits_give_the_places_in_the_register():
    assert to_qasm(cirq.Circuit(cirq.X(c) ** 0.5), [a, b, c, d]).endswith("qreg q[4];\n\n\nsx q[2];\n")


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        (cirq.rx(sympy.Symbol("t"))(a), "symbols first: t"),
        (cirq.depolarize(0.1)(a), "has no noise"),
        (cirq.measure(a, confusion_map={(0,): np.eye(2)[::-1]}), "has no noise"),
        ([cirq.measure(a, b, key="m"), cirq.X(c).with_classical_controls("m")], "cannot express the condition"),
        (cirq.X(cirq.LineQubit(9)), "hold each of the circuit's"),
    ],
)
def test_what_qasm_cannot_hold_is_refused(operations, message):
    with pytest.raises(ValueError, match=message):
        to_qasm(cirq.Circuit(operations), [a, b, c])
