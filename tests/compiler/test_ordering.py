import numpy as np
import pytest

from tests.compiler.programs import CNOT, CZ, program_of, random_program, turn, unitary
from tfqnn.compiler.generators import commuting_layers
from tfqnn.compiler.ordering import alternating_runs, order_to_finish_qubits


@pytest.mark.parametrize("seed", range(5))
def test_reordering_keeps_the_unitary(seed):
    operations = random_program(seed).operations
    staged = [op for run in alternating_runs(operations, lambda op: len(op.qubits) > 1) for op in run]
    for reordered in (order_to_finish_qubits(operations), staged):
        np.testing.assert_allclose(unitary(reordered, 4), unitary(operations, 4), atol=1e-12)


def test_a_chain_of_commuting_gates_is_swept_from_one_end():
    operations = [*(turn("Y", q) for q in range(4)), CZ.on(1, 2), CZ.on(2, 3), CZ.on(0, 1)]
    ordered = [operation.qubits for operation in order_to_finish_qubits(operations)]
    assert ordered == [(0,), (1,), (0, 1), (2,), (1, 2), (3,), (2, 3)]


def test_the_rotations_of_one_trainable_gate_share_a_layer():
    first, data = turn("X", 0), turn("Y", 1, angle="x")
    controlled = [turn("Y", 1), turn("ZY", 0, 1)]  # only the second has to wait for `first`
    layers = commuting_layers(program_of([first, data, *controlled, CNOT, last := turn("Z", 0)], "ZZ"))
    assert [layer for layer, _ in layers] == [[first], controlled, [last]]
