"""The arrays that the loops read. A field that names another table holds a position in it.

A *cell* is a position in a state, and holds one vector. A *walk* visits `count` cells: it starts at 0, and after the
n-th cell XORs in `strides[trailing_zeros(n)]`, so it covers every combination of some bit masks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


def _record(integers: str, reals: str = "") -> np.dtype:
    return np.dtype([(name, np.int64) for name in integers.split()] + [(name, np.float64) for name in reals.split()])


# Where the strides stand that count through the cells in order.
IN_ORDER = 0

# The kinds of instruction. Each acts on `size` cells, at `offsets` from each cell of its walk.
TURN_AMPLITUDES, TURN_PAULIS, TURN_PLANES, MULTIPLY, DIAGONAL, EXCHANGE, SAVE = range(7)
# `turn` serves the first three kinds, the matrices the next two, and `place` SAVE. An `inverse` of -1 is none.
INSTRUCTION = _record("kind count strides size offsets turn matrix inverse transpose place")
# Instructions `first` to `end` run on each of `tiles` parts of the state, which differ in the bits of `outer`. A tile
# has `size` cells, of which `loaded` exist before the stage. The two walks pair its cells with the state's afterwards.
STAGE = _record("first end tiles outer size loaded state_strides tile_strides")
# A turn is the product of the factors `first` to `end`: rotations about the axis (x, y, z) by an angle.
TURN = _record("first end scaling")
# Whether a turn of all amplitudes may leave the state at another length and phase, which `turns` explains.
KEEPS_LENGTH, MAY_SCALE, RESTORES_LENGTH = range(3)
# A turn takes this many vectors. The last two are the state's squared length after it, and 1 if it scales, or else 0.
TURN_VECTORS, SQUARED_LENGTH, SCALES = 8, 6, 7
FACTOR = _record("angle", "x y z")
# `scale` times a source. Sources count through the features, then the weights; -1 is the number 1.
ANGLE = _record("source", "scale")
# A Pauli string as a signed permutation of the cells and of their lanes, and the output that it is.
STRING = _record("flips signs lane_flips output")

# The kinds of reading: single entries of the state, Pauli strings of amplitudes, or sums of squares.
ENTRIES, STRINGS, SQUARES = range(3)
# Lengths and places are in vectors. See `Tape` and `interpreter` for their use.
SIZES = _record(
    "rows_per_bundle state first_state slices reading z_strings z_chunk summed summed_strides "
    "turns_at torques_at sums_at gradient_at tile_gradient_at scratch_at"
)

# A bundle of rows goes through these kinds of leg, in this order.
ANGLES, START, FORWARD, READ, OUTPUT, UPSTREAM, SEED, BACKWARD, SLOPES = range(9)
# `slices` parts of a leg can run side by side.
LEG = _record("kind stage slices")


class Tape(NamedTuple):
    """A whole program.

    Attributes:
        sizes: One row of `SIZES`.
        indices: The strides of all walks, and the offsets of all instructions.
        row_starts: With `columns` and `values`, all matrices in compressed sparse rows.
        starts: Where each of a row's first values goes, counted in numbers.
        entries: Where each output stands, in numbers; or, for SQUARES, the first cell of each sum.
        outcomes: For SQUARES, the output of each sum, to which each lane adds its own of `lane_outcomes`.
        strings: Those of Z alone come first.
        lane_signs: Shape (strings, lanes).
    """

    sizes: np.ndarray
    stages: np.ndarray
    instructions: np.ndarray
    indices: np.ndarray
    turns: np.ndarray
    factors: np.ndarray
    angles: np.ndarray
    row_starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    entries: np.ndarray
    outcomes: np.ndarray
    lane_outcomes: np.ndarray
    strings: np.ndarray
    lane_signs: np.ndarray


class Call(NamedTuple):
    """The arrays of one call. `sets` is groups times filters.

    Attributes:
        features: Shape (features, groups, rows).
        weights: Shape (weights, sets).
        starts: Shape (starts, groups, rows).
        outputs: Shape (sets, outputs, rows). In a backward pass, their gradient.
        feature_slopes: Shape (features, sets, rows).
        start_slopes: Shape (starts, sets, rows).
    """

    features: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    outputs: np.ndarray
    feature_slopes: np.ndarray
    start_slopes: np.ndarray


# For the fold: node `target` gains `scale` times the product of two earlier nodes.
PRODUCT = _record("target left right", "scale")
# A dense part of the coefficients, between `lefts` nodes from `left` on, and `rights` nodes from `right` on. It starts
# at `coefficients` in their array and at `slopes` in that of their slopes.
PANEL = _record("left lefts right rights coefficients slopes")
# The fold's matrix products keep this many rows by this many vectors in registers.
PRODUCT_ROWS, PRODUCT_VECTORS = 4, 3
# It evaluates this many vectors of rows at a time.
FOLD_VECTORS = 4 * PRODUCT_VECTORS
# The kinds of pass over its rows.
VALUES, COEFFICIENT_SLOPES, FEATURE_SLOPES = range(3)
