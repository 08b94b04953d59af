"""Contracts a network for bundles of rows. Every entry of a tensor is a vector, with a row in each lane.

A bundle's memory holds the angles' cosines, their sines, and then every tensor. The backward pass has as much again.
"""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops.angles import cosines_and_sines
from tfqnn.engines.native.loops.compiling import Entry, compiled, inlined
from tfqnn.engines.native.loops.fixed import clear
from tfqnn.engines.native.loops.vectors import Pointer, filled, lanes_of, numbers, vectors

# A tensor read as a matrix: its first cell, and where each of its rows and each of its columns starts from there.
Matrix = tuple[Pointer, Pointer, Pointer]


@inlined
def _add_product(result: Matrix, left: Matrix, right: Matrix, m: int, k: int, n: int) -> None:
    """Two rows and two columns at a time, so that each load serves two sums. The last of an odd number is both."""
    (sums, sum_rows, sum_columns), (lefts, rows, left_inner), (rights, right_inner, columns) = result, left, right
    for column in range(0, n, 2):
        next_column = min(column + 1, n - 1)
        first, second = vectors(rights, columns[column]), vectors(rights, columns[next_column])
        for row in range(0, m, 2):
            next_row = min(row + 1, m - 1)
            upper, lower = vectors(lefts, rows[row]), vectors(lefts, rows[next_row])
            top, bottom = vectors(sums, sum_rows[row]), vectors(sums, sum_rows[next_row])
            here, there = sum_columns[column], sum_columns[next_column]
            a, b, c, d = top[here], top[there], bottom[here], bottom[there]
            for index in range(k):
                i, j = left_inner[index], right_inner[index]
                a, b = a + upper[i] * first[j], b + upper[i] * second[j]
                c, d = c + lower[i] * first[j], d + lower[i] * second[j]
            top[here], top[there], bottom[here], bottom[there] = a, b, c, d


@inlined
def _matrix(cells: Pointer, at: int, offsets: np.ndarray, rows: int, columns: int) -> Matrix:
    return vectors(cells, at), numbers(offsets, rows), numbers(offsets, columns)


@compiled
def _forward(leaves: np.ndarray, steps: np.ndarray, entries: np.ndarray, offsets: np.ndarray, cells: Pointer) -> None:
    for index in range(len(leaves)):
        leaf = leaves[index]
        own, size = numbers(entries, leaf.entries), leaf.length
        if leaf.cosine < 0:
            for i in range(size):
                cells[leaf.at + i] = filled(cells, own[i])
        else:
            cosine, sine = cells[leaf.cosine], cells[leaf.sine]
            for i in range(size):
                cells[leaf.at + i] = own[i] + own[size + i] * cosine + own[2 * size + i] * sine
    for index in range(len(steps)):
        step = steps[index]
        clear(vectors(cells, step.at), step.m * step.n)
        left = _matrix(cells, step.left, offsets, step.rows, step.left_inner)
        right = _matrix(cells, step.right, offsets, step.right_inner, step.columns)
        result = _matrix(cells, step.at, offsets, step.result_rows, step.result_columns)
        _add_product(result, left, right, step.m, step.k, step.n)


@compiled
def _backward(
    leaves: np.ndarray, steps: np.ndarray, entries: np.ndarray, offsets: np.ndarray, cells: Pointer, slopes: Pointer
) -> None:
    for index in range(len(steps) - 1, -1, -1):
        step = steps[index]
        upstream = _matrix(slopes, step.at, offsets, step.result_rows, step.result_columns)
        transposed = _matrix(cells, step.right, offsets, step.columns, step.right_inner)
        for_left = _matrix(slopes, step.left, offsets, step.rows, step.left_inner)
        _add_product(for_left, upstream, transposed, step.m, step.n, step.k)
        transposed = _matrix(cells, step.left, offsets, step.left_inner, step.rows)
        for_right = _matrix(slopes, step.right, offsets, step.right_inner, step.columns)
        _add_product(for_right, transposed, upstream, step.k, step.m, step.n)
    for index in range(len(leaves)):
        leaf = leaves[index]
        if leaf.cosine >= 0:  # an angle's slope takes the place of its cosine's
            own, size, cosine, sine = numbers(entries, leaf.entries), leaf.length, cells[leaf.cosine], cells[leaf.sine]
            for i in range(size):
                slopes[leaf.cosine] += slopes[leaf.at + i] * (own[2 * size + i] * cosine - own[size + i] * sine)


def contract(
    leaves: np.ndarray,
    steps: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    results: np.ndarray,
    angles: np.ndarray,
    terms: np.ndarray,
    angle_slopes: np.ndarray,
    memory: np.ndarray,
    length: int,
    span: tuple[int, int],
) -> None:
    """For the rows in the span: writes the `terms` or, if there are `angle_slopes` to write, takes them as upstream."""
    lanes, count, is_backward = lanes_of(memory), len(angles), angle_slopes.shape[1] > 0
    cells, slopes = vectors(memory, 0), vectors(memory, length)
    for first in range(span[0], span[1], lanes):
        used = min(lanes, span[1] - first)
        for angle in range(count):
            cells[angle] = filled(cells, 0)
            for row in range(used):
                numbers(cells, angle * lanes)[row] = angles[angle, first + row]
        cosines_and_sines(numbers(cells, 0), numbers(cells, count * lanes), 1.0, count * lanes)
        _forward(leaves, steps, entries, offsets, cells)
        if not is_backward:
            for term in range(len(results)):
                for row in range(used):
                    terms[term, first + row] = numbers(cells, results[term] * lanes)[row]
            continue
        clear(slopes, length)
        for term in range(len(results)):
            for row in range(used):
                numbers(slopes, results[term] * lanes)[row] += terms[term, first + row]
        _backward(leaves, steps, entries, offsets, cells, slopes)
        for angle in range(count):
            for row in range(used):
                angle_slopes[angle, first + row] = numbers(slopes, angle * lanes)[row]


CONTRACTOR = Entry("its contraction", contract)
