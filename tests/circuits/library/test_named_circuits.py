"""Qiskit's circuits against its own states, and the ansätze that funnel into one qubit."""

from itertools import product

import cirq
import numpy as np
import pytest

import tfqnn
from tests.circuits.from_qiskit import QISKIT, as_state
from tfqnn.circuits import assemble, to_states
from tfqnn.circuits.symbols import substitute


@pytest.mark.parametrize("case", QISKIT["named"], ids=lambda case: f"{case['ansatz']}-{len(case['x'])}")
def test_qiskits_circuits_give_its_state_for_the_same_features_and_weights(case):
    built = assemble(len(case["x"]), encoding="zz_feature_map", ansatz=case["ansatz"], depth=case["depth"])
    values = dict(zip(built.input_symbols + built.weight_symbols, case["x"] + case["weights"], strict=True))
    np.testing.assert_allclose(to_states([substitute(built.circuit, values)])[0], as_state(case["state"]), atol=1e-6)


def test_a_layer_on_qiskits_circuits_gives_its_expectations():
    case = QISKIT["named"][0]
    layer = tfqnn.layers.PQC(case["ansatz"], case["depth"], encoding="zz_feature_map")
    layer.build((1, 4))
    layer.kernel.assign(case["weights"])
    signs = np.array(list(product([1, -1], repeat=4)))
    np.testing.assert_allclose(layer(np.array([case["x"]]))[0], abs(as_state(case["state"])) ** 2 @ signs, atol=1e-5)


def operations(ansatz, n):
    built = assemble(n, encoding="ry", ansatz=ansatz, depth=1)
    return built, list(built.circuit[1:].all_operations())


def pairs(gates, kind):
    return {(op.qubits[0].x, op.qubits[1].x) for op in gates if isinstance(op.gate, kind)}


def test_the_tree_and_the_pooling_halve_the_qubits_level_by_level():
    halvings = {(1, 2), (3, 4), (2, 4), (0, 4)}
    assert pairs(operations("tree", 5)[1], cirq.CXPowGate) == halvings
    gates = operations("conv_pool", 5)[1]
    assert pairs(gates, cirq.ControlledGate) == halvings
    assert pairs(gates, cirq.XXPowGate) == {(0, 1), (1, 2), (2, 3), (3, 4), (0, 2), (2, 4), (0, 4)}


@pytest.mark.parametrize(("n", "levels"), [(1, 0), (2, 1), (7, 3), (1024, 10)])
@pytest.mark.parametrize("ansatz", ["tree", "conv_pool"])
def test_every_gate_reaches_the_last_qubit_and_their_number_grows_linearly(ansatz, n, levels):
    built, gates = operations(ansatz, n)
    assert len(built.weight_symbols) == (2 * n - 1 if ansatz == "tree" else 18 * levels + 2)
    assert len(gates) <= (3 if ansatz == "tree" else 33) * n
    reached = {built.qubits[-1]}
    for op in reversed(gates):
        assert reached & set(op.qubits)
        reached |= set(op.qubits)
    assert reached == set(built.qubits)
