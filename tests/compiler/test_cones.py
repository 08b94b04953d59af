"""The pieces into which light cones split a program must add up to it. Cirq computes both."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.programs import outputs, program_of, random_program, turn
from tfqnn.compiler.cones import cones_of
from tfqnn.compiler.passes import light_cone


def total(pieces):
    return sum(np.tile(outputs(piece.program), piece.copies) @ piece.placement for piece in pieces)


@pytest.mark.parametrize("seed", range(6))
def test_a_cone_holds_what_a_pass_over_the_whole_program_finds(seed):
    program = random_program(seed, noisy=seed % 2)
    for index, term in enumerate(program.terms):
        found = [program.operations[i] for i in sorted(cones_of(program).of(index).operations)]
        assert found == list(light_cone(program.operations, term[None]))
    program = program.reading(program.terms, np.array([[1, 0.5, 0], [0, -2, 0]]))
    np.testing.assert_allclose(total(cones_of(program).alone()), outputs(program), atol=1e-12)


def test_separate_cones_add_up_to_the_whole():
    halves = [
        op
        for a in (0, 6)
        for op in (*(turn("Y", a + i) for i in range(6)), *(turn("XY", a + i, a + i + 1) for i in range(4, -1, -1)))
    ]
    program = program_of(halves, "Z" + "I" * 11, "I" * 6 + "Z" + "I" * 5)
    pieces = cones_of(program).grouped(4)
    assert [piece.program.width for piece in pieces] == [6, 6]
    np.testing.assert_allclose(total(pieces), outputs(program), atol=1e-12)
    joined = replace(program, operations=(*halves[:6], turn("XY", 5, 6), *halves[6:], turn("XY", 6, 0)))
    assert cones_of(joined).grouped(4) == []


def test_cones_are_one_batch_only_if_their_angles_have_one_form():
    angles = ["w", "w", "x", ("mul", 2.0, "w"), ("mul", 3.0, "w"), "w"]
    operations = [turn("Y", qubit, angle=angle) for qubit, angle in enumerate(angles)]
    program = program_of(operations, "ZIIIII", "IZIIII", "IIZIII", "IIIZII", "IIIIZI", "IIIIIX")
    pieces = cones_of(program).alone()
    assert sorted(piece.copies for piece in pieces) == [1, 1, 1, 1, 2]
    np.testing.assert_allclose(total(pieces), outputs(program), atol=1e-12)
