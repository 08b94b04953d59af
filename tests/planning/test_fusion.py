from itertools import chain

import numpy as np
import pytest

from tests.compiler.programs import program_of, random_program, turn, unitary
from tfqnn.planning.fusion import fuse
from tfqnn.planning.repeats import stretches


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_blocks_keep_to_their_width_and_to_the_unitary(seed, width):
    program = random_program(seed, length=40)
    blocks = fuse(program.operations, width, program.holds_data, 2, 2)
    assert max(len({qubit for operation in block for qubit in operation.qubits}) for block in blocks) == width
    assert len(blocks) < 30
    np.testing.assert_allclose(unitary(chain(*blocks), 4), unitary(program.operations, 4), atol=1e-12)


@pytest.mark.parametrize(
    ("angles", "most_runs", "lengths"),
    [("xxxxx", 1, [2, 2, 1]), ("xxxxx", 2, [4, 1]), ("xwxwx", 2, [4, 1]), ("w" * 30, 1, [24, 6])],
)
def test_a_block_ends_after_its_runs_of_data_or_its_rotations(angles, most_runs, lengths):
    program = program_of([turn("X", 0, angle=angle) for angle in angles], "Z")
    assert [len(block) for block in fuse(program.operations, 2, program.holds_data, 2, most_runs)] == lengths


def test_only_a_long_repeat_becomes_a_loop():
    assert stretches("xy" + "abc" * 20 + "z") == [(0, 2, 1), (2, 3, 20), (62, 1, 1)]
    assert stretches("abc" * 3) == [(0, 9, 1)]
