"""Evaluates and differentiates arithmetic, and finds what of it is needed."""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops.compiling import Entry, compiled, inlined
from tfqnn.engines.native.loops.vectors import Pointer, filled, lanes_of, numbers, total, vectors
from tfqnn.engines.propagation.loops.tables import Arithmetic, Formula


@compiled
def _compute(arithmetic: Arithmetic, values: Pointer, first: int, end: int) -> None:
    """The values from `first` on. They are numbers, or vectors with a row in each lane."""
    products, scales, zero = arithmetic.products, arithmetic.scales, values[0] * 0
    for index in range(first, end):
        values[index] = zero
    for index in range(len(scales)):
        values[products[index, 0]] += scales[index] * values[products[index, 1]] * values[products[index, 2]]


@compiled
def _carry_back(arithmetic: Arithmetic, values: Pointer, slopes: Pointer) -> None:
    products, scales = arithmetic.products, arithmetic.scales
    for done in range(len(scales)):
        index = np.uint64(len(scales) - 1 - done)
        left, right, slope = products[index, 1], products[index, 2], scales[index] * slopes[products[index, 0]]
        slopes[left] += slope * values[right]
        slopes[right] += slope * values[left]


@inlined
def _load(cell: Pointer, source: np.ndarray, first: int, count: int) -> None:
    cell[0] = filled(cell, 0)
    for lane in range(count):
        numbers(cell, 0)[lane] = source[first + lane]


def _run(
    formula: Formula,
    waves: tuple[np.ndarray, np.ndarray],
    rows: tuple[int, int],
    outputs: np.ndarray,
    slopes: tuple[np.ndarray, np.ndarray],
    room: tuple[np.ndarray, np.ndarray],
    is_backward: bool,
) -> None:
    """One output on some rows of one group, with one set of weights.

    Args:
        formula: The output's.
        waves: The cosines and sines: (data waves, all rows) and (shared waves,).
        rows: The first and the end.
        outputs: For all rows. The backward pass reads their gradient here.
        slopes: For the formula's own waves: (data waves, these rows) and (shared waves,).
        room: For twice the values of each stage: aligned vectors, and numbers in float64.
        is_backward: Gives the slopes, in place of the outputs.
    """
    cells, shared, lanes = vectors(room[0], 0), numbers(room[1], 0), lanes_of(room[0])
    cell_slopes, shared_slopes = vectors(cells, formula.row_values), numbers(shared, formula.shared_values)
    handed, last = len(formula.handed_on), formula.row_values - 1
    shared[0] = 1.0
    for index, wave in enumerate(formula.shared_waves):
        shared[1 + index] = waves[1][wave]
    _compute(formula.shared, shared, 1 + len(formula.shared_waves), formula.shared_values)
    for index, value in enumerate(formula.handed_on):
        cells[index] = filled(cells, shared[value])
    for index in range(handed if is_backward else 0):
        cell_slopes[index] = filled(cells, 0)
    for first in range(rows[0], rows[1], lanes):
        count = min(lanes, rows[1] - first)
        for index, wave in enumerate(formula.data_waves):
            _load(vectors(cells, handed + index), waves[0][wave], first, count)
        _compute(formula.by_row, cells, handed + len(formula.data_waves), formula.row_values)
        if not is_backward:
            for lane in range(count):
                outputs[first + lane] = numbers(cells, last * lanes)[lane]
            continue
        for index in range(handed, last):
            cell_slopes[index] = filled(cells, 0)
        _load(vectors(cell_slopes, last), outputs, first, count)
        _carry_back(formula.by_row, cells, cell_slopes)
        for index in range(len(formula.data_waves)):
            for lane in range(count):
                slopes[0][index, first - rows[0] + lane] = numbers(cell_slopes, (handed + index) * lanes)[lane]
    if is_backward:
        for index in range(formula.shared_values):
            shared_slopes[index] = 0.0
        for index, value in enumerate(formula.handed_on):
            shared_slopes[value] = total(cell_slopes[index])
        _carry_back(formula.shared, shared, shared_slopes)
        for index in range(len(formula.shared_waves)):
            slopes[1][index] = shared_slopes[1 + index]


def _evaluate(arithmetic: Arithmetic, values: np.ndarray, first: int) -> None:
    """Completes each row of the values."""
    for row in range(len(values)):
        _compute(arithmetic, numbers(values[row], 0), first, values.shape[1])


def _trace(products: np.ndarray, is_needed: np.ndarray, depths: np.ndarray, kept: np.ndarray) -> int:
    """Marks the values that the marked ones need, and counts the products of those, which it lists in `kept`.

    A marked value that rests on one with a depth gets a greater depth. The others stay at 0.
    """
    count = 0
    for index in range(len(products) - 1, -1, -1):
        if is_needed[products[index, 0]]:
            is_needed[products[index, 1]] = is_needed[products[index, 2]] = True
            kept[len(kept) - 1 - count] = index
            count += 1
    for index in kept[len(kept) - count :]:
        deeper = max(depths[products[index, 1]], depths[products[index, 2]])
        if deeper:
            depths[products[index, 0]] = max(depths[products[index, 0]], deeper + 1)
    return count


RUN = Entry("the formulas of Pauli propagation", _run)
EVALUATE = Entry("the error estimate of Pauli propagation", _evaluate)
TRACE = Entry("the pruning of Pauli propagation", _trace)
