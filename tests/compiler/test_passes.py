"""Each pass must do what it is named for, and leave the outputs as they were. Cirq computes those."""

from dataclasses import replace

import cirq
import numpy as np
import pytest

from tests.compiler.programs import CNOT, CZ, outputs, program_of, random_program, turn, unitary
from tfqnn.compiler import passes
from tfqnn.compiler.program import Channel, GivenState
from tfqnn.compiler.readouts import Probabilities, X, Y, Z


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "rewrite",
    [
        passes.drop_unseen_operations,
        passes.drop_idle_qubits,
        passes.absorb_final_operations,
        passes.rotate_terms_to_z,
        passes.simplify,
    ],
)
def test_a_pass_keeps_the_outputs(rewrite, seed):
    program = random_program(seed, noisy=seed % 2)
    np.testing.assert_allclose(outputs(rewrite(program)), outputs(program), atol=1e-12)


def test_unseen_operations_are_those_that_change_no_pauli_they_meet():
    seen = [turn("X", 0), turn("Y", 1), CNOT.on(1, 0)]
    program = program_of([*seen, turn("X", 2), turn("Z", 0), CZ.on(0, 2), turn("X", 1)], "ZII")
    assert passes.drop_unseen_operations(program).operations == tuple(seen)


def test_idle_qubits_go_unless_they_are_read_or_given_a_state():
    program = program_of([turn("XY", 3, 1)], "IZIIZ")
    smaller = passes.drop_idle_qubits(program)
    assert [label.x for label in smaller.labels] == [1, 3, 4]
    assert smaller.operations[0].qubits == (1, 0)
    assert smaller.terms.tolist() == [[Z, 0, Z]]
    assert passes.drop_idle_qubits(replace(program, readout=Probabilities((4, 1)))).readout == Probabilities((2, 0))
    assert passes.drop_idle_qubits(replace(program, start=GivenState(tuple(range(5))))).width == 5


def test_final_cnots_and_depolarization_move_into_the_terms():
    first, noise = turn("XX", 0, 1), Channel((1,), np.array(cirq.kraus(cirq.depolarize(0.3)), complex))
    absorbed = passes.absorb_final_operations(program_of([first, CNOT.on(0, 1), noise], "IZ"))
    assert absorbed.terms.tolist() == [[Z, Z]]
    np.testing.assert_allclose(absorbed.combination, [[0.6]])
    assert absorbed.operations == ()  # XX commutes with ZZ


def test_terms_turn_to_z_only_if_one_basis_serves_all():
    operations = [turn("Y", 0), turn("X", 1)]
    assert passes.rotate_terms_to_z(program_of(operations, "XI", "XY")).terms.tolist() == [[Z, 0], [Z, Z]]
    assert passes.rotate_terms_to_z(program_of(operations, "XI", "YI")).terms.tolist() == [[X, 0], [Y, 0]]


def test_z_strings_count_up_with_the_first_qubit_highest():
    assert passes.read_z_strings(program_of([], "III"), [2, 0]).terms.tolist() == [
        [0, 0, 0],
        [Z, 0, 0],
        [0, 0, Z],
        [Z, 0, Z],
    ]


def test_separated_angles_are_one_symbol_for_each_rotation():
    mixed = ("mul", "x", "w")
    program = program_of([turn("X", 0), turn("Y", 0, angle=mixed), CZ, turn("Z", 1), turn("X", 1, angle="x")], "ZZ")
    separated, data, shared = passes.separate_angles(program)
    assert (data, shared) == ([mixed, "x"], ["w", "w"])
    values = dict(zip((*separated.features, *separated.weights), [0.3 * 0.8, 0.3, 0.8, 0.8], strict=True))
    assert sorted(rotation.angle for rotation in separated.rotations) == sorted(values)
    np.testing.assert_allclose(unitary(separated.operations, 2, values), unitary(program.operations, 2), atol=1e-12)
