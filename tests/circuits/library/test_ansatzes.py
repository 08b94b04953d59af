import itertools

import cirq
import numpy as np
import pytest
import sympy

from tfqnn.circuits import assemble, random_circuit
from tfqnn.circuits.symbols import substitute

# Weights in one layer on n qubits, and its two-qubit gates on four, from Sim, Johnson and Aspuru-Guzik.
FULL = "32 31 30 23 21 20 13 12 10 03 02 01"
RINGS = "30 23 12 01 32 03 10 21"
SIM = {
    (1,): (lambda n: 2 * n, ""),
    (2,): (lambda n: 2 * n, "32 21 10"),
    (3, 4): (lambda n: 3 * n - 1, "32 21 10"),
    (5, 6): (lambda n: n * n + 3 * n, FULL),
    (7, 8): (lambda n: 5 * n - 1, "10 32 21"),
    (9,): (lambda n: n, "32 21 10"),
    (10,): (lambda n: 2 * n, "32 21 10 30"),
    (11, 12): (lambda n: 4 * n - 4, "10 32 21"),
    (13, 14): (lambda n: 4 * n, RINGS),
    (15,): (lambda n: 2 * n, RINGS),
    (16, 17): (lambda n: 3 * n - 1, "10 32 21"),
    (18, 19): (lambda n: 3 * n, "30 23 12 01"),
}
SIM_CASES = [(f"sim{number}", *facts) for numbers, facts in SIM.items() for number in numbers]
ENTANGLERS = {
    cirq.rz(1.0).controlled(): (3, 5, 7, 13, 16, 18),
    cirq.rx(1.0).controlled(): (4, 6, 8, 14, 17, 19),
    cirq.CNOT: (2, 11, 15),
    cirq.CZ: (9, 10, 12),
}


def template(ansatz, n, depth=1):
    return assemble(n, encoding="ry", ansatz=ansatz, depth=depth)


def bound(ansatz, n, depth, weights):
    built = template(ansatz, n, depth)
    values = dict(zip(built.weight_symbols, weights, strict=False))
    return substitute(built.circuit[1:], values)


def two_qubit_gates(circuit):
    return [op for op in circuit.all_operations() if len(op.qubits) == 2]


@pytest.mark.parametrize(("name", "count", "pairs"), SIM_CASES)
def test_sim_circuits_have_the_published_shape(name, count, pairs):
    assert [len(template(name, n).weight_symbols) for n in (3, 4, 7)] == [count(n) for n in (3, 4, 7)]
    gates = two_qubit_gates(bound(name, 4, 1, itertools.repeat(1.0)))
    entangler = next((gate for gate, numbers in ENTANGLERS.items() if int(name[3:]) in numbers), None)
    expected = [entangler(*(cirq.LineQubit(int(digit)) for digit in pair)) for pair in pairs.split()]
    assert cirq.Circuit(gates) == cirq.Circuit(expected)


@pytest.mark.parametrize("name", ["rot_cnot", "qaoa", "strongly_entangling", *(case[0] for case in SIM_CASES)])
@pytest.mark.parametrize("n", [1, 2])
def test_every_weight_is_used_once_on_few_qubits(name, n):
    built = template(name, n, depth=2)
    used = [symbol for op in built.circuit[1:].all_operations() for symbol in cirq.parameter_names(op)]
    assert used
    assert sorted(used) == sorted(built.weight_symbols)


def test_sim10_opens_with_ry_once():
    assert len(template("sim10", 4, depth=3).weight_symbols) == 4 + 3 * 4


@pytest.mark.parametrize("name", ["qaoa", "sim10", "sim18"])
def test_a_ring_has_one_edge_on_two_qubits(name):
    assert [len(two_qubit_gates(template(name, n).circuit)) for n in (1, 2, 3)] == [0, 1, 3]


def rot_cnot(q, w, layer):
    yield [rotation(next(w))(qubit) for rotation in (cirq.rz, cirq.ry, cirq.rz) for qubit in q]
    yield cirq.CNOT(q[0], q[1]), cirq.CNOT(q[2], q[3]), cirq.CNOT(q[1], q[2])


def qaoa(q, w, layer):
    for i, j in [(0, 1), (1, 2), (2, 3), (3, 0)]:
        yield cirq.CNOT(q[i], q[j]), cirq.rz(next(w))(q[j]), cirq.CNOT(q[i], q[j])
    yield [cirq.rx(next(w))(qubit) for qubit in q]


def strongly_entangling(q, w, layer):
    yield [rotation(next(w))(qubit) for qubit in q for rotation in (cirq.rz, cirq.ry, cirq.rz)]
    yield [cirq.CNOT(q[i], q[j]) for i, j in enumerate([(1, 2, 3, 0), (2, 3, 0, 1), (3, 0, 1, 2), (1, 2, 3, 0)][layer])]


@pytest.mark.parametrize("reference", [rot_cnot, qaoa, strongly_entangling])
def test_unitary_and_weight_order_match_an_explicit_gate_list(reference):
    weights = np.random.default_rng(0).uniform(0, 6, 48)
    supply = iter(weights)
    expected = cirq.Circuit(reference(cirq.LineQubit.range(4), supply, layer) for layer in range(4))
    np.testing.assert_allclose(bound(reference.__name__, 4, 4, weights).unitary(), expected.unitary(), atol=1e-12)


def test_sim11_rotates_only_the_inner_qubits_again():
    rotated = {
        op.qubits[0].x
        for op in template("sim11", 5).circuit.all_operations()
        if op.gate in [cirq.ry(sympy.Symbol(f"w{index}")) for index in (10, 11, 12)]
    }
    assert rotated == {1, 2, 3}


@pytest.mark.parametrize("qubits", [1, 4])
def test_random_circuit_is_fixed_by_its_seed(qubits):
    circuit = random_circuit(qubits, 40, seed=1)
    assert circuit == random_circuit(qubits, 40, seed=1) != random_circuit(qubits, 40, seed=2)
    assert len(list(circuit.all_operations())) == 40
    assert circuit.all_qubits() == set(cirq.LineQubit.range(qubits))
    assert cirq.has_unitary(circuit)
