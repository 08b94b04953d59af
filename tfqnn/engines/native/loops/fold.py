"""Evaluates the fold on rows: output = sum over (a, b) of left[a] coefficient[output, a, b] right[b].

`left` and `right` are products of the sines and cosines of a row's angles. They are *nodes*: node 0 is 1, the next are
the angles' cosines and then their sines, and a table makes each further one from earlier ones. A node holds
`FOLD_VECTORS` vectors of rows.
"""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops import tables
from tfqnn.engines.native.loops.angles import cosines_and_sines
from tfqnn.engines.native.loops.compiling import Entry, compiled, divided_up, inlined, rounded_up
from tfqnn.engines.native.loops.fixed import clear
from tfqnn.engines.native.loops.tables import FOLD_VECTORS, PRODUCT_ROWS, PRODUCT_VECTORS
from tfqnn.engines.native.loops.turns import Three
from tfqnn.engines.native.loops.vectors import Pointer, filled, lanes_of, numbers, transpose, vectors


@inlined
def _three(source: Pointer, at: int) -> Three:
    return source[at], source[at + 1], source[at + 2]


@inlined
def _plus(sums: Three, number: float, row: Three) -> Three:
    return sums[0] + number * row[0], sums[1] + number * row[1], sums[2] + number * row[2]


@compiled
def _add_product(
    result: Pointer, left: Pointer, strides: tuple[int, int], right: Pointer, width: int, shape: tuple[int, int, int]
) -> None:
    """result += left @ right, for a `shape` of (rows, inner length, vectors). `left` holds numbers, with the strides.

    The other two have rows of `width` vectors. Twelve sums, three vectors and one number fill AVX2's sixteen registers.
    """
    down, across = strides
    for column in range(0, shape[2], PRODUCT_VECTORS):
        for row in range(0, shape[0], PRODUCT_ROWS):
            at = row * width + column
            a, b = _three(result, at), _three(result, at + width)
            c, d = _three(result, at + 2 * width), _three(result, at + 3 * width)
            own, others = numbers(left, row * down), vectors(right, column)
            for _ in range(shape[1]):
                loaded = _three(others, 0)
                a, b = _plus(a, own[0], loaded), _plus(b, own[down], loaded)
                c, d = _plus(c, own[2 * down], loaded), _plus(d, own[3 * down], loaded)
                own, others = numbers(own, across), vectors(others, width)
            for sums in (a, b, c, d):
                result[at], result[at + 1], result[at + 2] = sums
                at += width


@compiled
def _add_multiple(result: Pointer, scale: float, left: Pointer, right: Pointer) -> None:
    """Of one node times another."""
    for index in range(FOLD_VECTORS):
        result[index] += scale * left[index] * right[index]


@inlined
def _node(nodes: Pointer, index: int) -> Pointer:
    return vectors(nodes, index * FOLD_VECTORS)


@compiled
def _add_coefficient_slopes(
    panel: np.record, pairs: int, nodes: Pointer, weighted: Pointer, count: int, slopes: Pointer
) -> None:
    """Here the rows are what is summed over, so `weighted` is first transposed into the space after it."""
    lanes = lanes_of(nodes)
    width = rounded_up(pairs, PRODUCT_VECTORS * lanes) // lanes
    square = _node(weighted, width * lanes)
    by_row = vectors(square, lanes)
    for column in range(width):
        for part in range(divided_up(count, lanes)):
            for index in range(lanes):
                square[index] = _node(weighted, column * lanes + index)[part]
            transpose(square)
            for index in range(lanes):
                by_row[(part * lanes + index) * width + column] = square[index]
    rights, strides = numbers(_node(nodes, panel.right), 0), (FOLD_VECTORS * lanes, np.int64(1))
    _add_product(slopes, rights, strides, by_row, width, (panel.rights, count, width))


def evaluate(
    kind: int,
    angles: np.ndarray,
    products: np.ndarray,
    panels: np.ndarray,
    node_count: int,
    features: np.ndarray,
    coefficients: np.ndarray,
    outputs: np.ndarray,
    coefficient_slopes: np.ndarray,
    feature_slopes: np.ndarray,
    memory: np.ndarray,
    group: int,
    rows: tuple[int, int],
) -> None:
    """One kind of pass over some of a group's rows. In those for slopes, `outputs` is the outputs' gradient."""
    nodes, lanes, results = vectors(memory, 0), lanes_of(memory), outputs.shape[1]
    node_slopes, sums = _node(nodes, node_count), _node(nodes, 2 * node_count)
    partial, one, node_width = _node(sums, results), np.int64(1), np.int64(FOLD_VECTORS)
    for first in range(rows[0], rows[1], FOLD_VECTORS * lanes):
        count = min(FOLD_VECTORS * lanes, rows[1] - first)
        used = divided_up(count, lanes)
        clear(nodes, FOLD_VECTORS * node_count * (2 if kind == tables.FEATURE_SLOPES else 1))
        clear(sums, FOLD_VECTORS * results)
        for index in range(FOLD_VECTORS):
            nodes[index] = filled(nodes, 1)
        for index in range(len(angles)):
            cosines, sines = numbers(_node(nodes, 1 + index), 0), numbers(_node(nodes, 1 + len(angles) + index), 0)
            for row in range(count):
                cosines[row] = features[angles[index].source, group, first + row]
            cosines_and_sines(cosines, sines, angles[index].scale, count)
        for index in range(len(products)):
            step = products[index]
            _add_multiple(_node(nodes, step.target), step.scale, _node(nodes, step.left), _node(nodes, step.right))
        if kind != tables.VALUES:
            for result in range(results):
                for row in range(count):
                    numbers(_node(sums, result), 0)[row] = outputs[group, result, first + row]

        for number in range(len(panels)):
            panel = panels[number]
            matrix, pairs = numbers(coefficients, panel.coefficients), results * panel.lefts
            if kind != tables.COEFFICIENT_SLOPES:
                clear(partial, FOLD_VECTORS * rounded_up(pairs, PRODUCT_ROWS))
                shape = (pairs, panel.rights, used)
                _add_product(partial, matrix, (panel.rights, one), _node(nodes, panel.right), node_width, shape)
                for pair in range(pairs):
                    own, left = _node(sums, pair // panel.lefts), panel.left + pair % panel.lefts
                    if kind == tables.VALUES:
                        _add_multiple(own, np.float64(1), _node(nodes, left), _node(partial, pair))
                    else:
                        _add_multiple(_node(node_slopes, left), np.float64(1), own, _node(partial, pair))
            if kind == tables.VALUES:
                continue
            clear(partial, FOLD_VECTORS * rounded_up(pairs, PRODUCT_VECTORS * lanes))
            for pair in range(pairs):
                own, left = _node(sums, pair // panel.lefts), panel.left + pair % panel.lefts
                _add_multiple(_node(partial, pair), np.float64(1), own, _node(nodes, left))
            if kind == tables.COEFFICIENT_SLOPES:
                slopes = vectors(numbers(coefficient_slopes, panel.slopes), 0)
                _add_coefficient_slopes(panel, pairs, nodes, partial, count, slopes)
            else:
                shape = (panel.rights, pairs, used)
                _add_product(_node(node_slopes, panel.right), matrix, (one, panel.rights), partial, node_width, shape)

        if kind == tables.VALUES:
            for result in range(results):
                for row in range(count):
                    outputs[group, result, first + row] = numbers(_node(sums, result), 0)[row]
        elif kind == tables.FEATURE_SLOPES:
            for index in range(len(products) - 1, -1, -1):
                step = products[index]
                slope = _node(node_slopes, step.target)
                _add_multiple(_node(node_slopes, step.left), step.scale, slope, _node(nodes, step.right))
                _add_multiple(_node(node_slopes, step.right), step.scale, slope, _node(nodes, step.left))
            for index in range(len(angles)):
                cosine, sine, scale = 1 + index, 1 + len(angles) + index, angles[index].scale
                clear(partial, FOLD_VECTORS)
                _add_multiple(partial, scale, _node(node_slopes, sine), _node(nodes, cosine))
                _add_multiple(partial, -scale, _node(node_slopes, cosine), _node(nodes, sine))
                for row in range(count):
                    feature_slopes[angles[index].source, group, first + row] += numbers(partial, 0)[row]


EVALUATOR = Entry("its fold", evaluate)
