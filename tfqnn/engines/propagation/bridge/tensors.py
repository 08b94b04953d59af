"""The formulas in plain TensorFlow ops, for exports, XLA and second derivatives.

The products of one depth, in all outputs, are one gather and one sum. Only the values that are still needed go on.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfqnn.engines.graph.tensors import constant, size_of
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.structure import Structure, products_in, trace
from tfqnn.engines.tensor.division import divide_rows
from tfqnn.planning.cost import Workload


class _Round(NamedTuple):
    """Makes `made` values from the live ones. They are followed by the live ones that are `carried`."""

    products: np.ndarray
    scales: np.ndarray
    made: int
    carried: np.ndarray


def _joined(structure: Structure) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All products and scales, with the waves numbered as in the route, and the outputs' numbers."""
    route, products, scales, outputs = structure.route, [], [], []
    end = route.data_waves.stop

    def followed_by_new(known: np.ndarray, count: int) -> np.ndarray:
        nonlocal end
        first, end = end, end + count - len(known)
        return np.concatenate([known, np.arange(first, end)])

    for formula in structure.formulas:
        shared = followed_by_new(np.append(0, route.shared_waves.start + formula.shared_waves), formula.shared_values)
        known = np.append(shared[formula.handed_on], route.data_waves.start + formula.data_waves)
        by_row = followed_by_new(known, formula.row_values)
        products += [shared[formula.shared.products], by_row[formula.by_row.products]]
        scales += [formula.shared.scales, formula.by_row.scales]
        outputs.append(by_row[-1])
    return np.concatenate(products).astype(np.uint32), np.concatenate(scales), np.array(outputs)


def _rounds(structure: Structure) -> Iterator[_Round]:
    """The last one makes nothing, and carries the outputs."""
    products, scales, outputs = _joined(structure)
    live = np.arange(structure.route.data_waves.stop)
    depths, last_use, places = (np.zeros(outputs[-1] + 1, np.int32) for _ in range(3))
    depths[live] = 1
    trace(products, np.ones(len(depths), bool), depths)
    product_depths = depths[products[:, 0]]
    np.maximum.at(last_use, products[:, 1:], product_depths[:, None])
    last_use[outputs] = depths.max() + 1
    order = np.argsort(product_depths, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(product_depths[order])) + 1):
        places[live] = np.arange(len(live))
        made, targets = np.unique(products[members, 0], return_inverse=True)
        carried = np.flatnonzero(last_use[live] > product_depths[members[0]])
        yield _Round(np.column_stack([targets, places[products[members, 1:]]]), scales[members], len(made), carried)
        live = np.concatenate([made, live[carried]])
    places[live] = np.arange(len(live))
    yield _Round(products[:0], scales[:0], 0, places[outputs])


def _within_a_graph(structure: Structure) -> list[_Round]:
    rounds, indices = [], 3 * sum(map(products_in, structure.formulas))
    for each in _rounds(structure) if indices <= tuning.MOST_INDICES_IN_A_GRAPH else ():
        rounds.append(each)
        if (indices := indices + len(each.carried)) > tuning.MOST_INDICES_IN_A_GRAPH:
            break
    if indices > tuning.MOST_INDICES_IN_A_GRAPH:
        raise ValueError(
            "An export, XLA or a second derivative needs PauliPropagation as TensorFlow ops, and these limits keep "
            f"too much for one graph: over {tuning.MOST_INDICES_IN_A_GRAPH:,} indices. Give a lower `max_terms`, or "
            "use model.save() and jit_compile=False."
        )
    return rounds


def _advanced(values: tf.Tensor, step: _Round) -> tf.Tensor:
    targets, lefts, rights = step.products.astype(np.int32).T
    wanted = np.concatenate([lefts, rights, step.carried.astype(np.int32)])
    gathered = tf.squeeze(tf.gather(values[None], wanted, axis=1), 0)  # along axis 0, its gradient would be sparse
    if not step.made:
        return gathered
    left, right, carried = tf.split(gathered, [len(lefts), len(rights), len(step.carried)])
    made = tf.math.unsorted_segment_sum(constant(step.scales[:, None], values) * left * right, targets, step.made)
    return tf.concat([made, carried], 0)


def on_tensors(structure: Structure, work: Workload, data: tf.Tensor, shared: tf.Tensor) -> tf.Tensor:
    """Takes and gives what a `Runner` does."""
    rounds, (_, groups, filters) = _within_a_graph(structure), shared.shape

    def evaluate(data: tf.Tensor, shared: tf.Tensor) -> tf.Tensor:
        rows = size_of(data, 2)
        ones = tf.ones([1, groups, filters, rows], data.dtype)
        values = tf.concat([ones, ones * shared[..., None], ones * data[:, :, None]], 0)
        values = tf.reshape(values, [structure.route.data_waves.stop, groups * filters * rows])
        for each in rounds:
            values = _advanced(values, each)
        return tf.transpose(tf.reshape(values, [len(structure.formulas), groups, filters, rows]), [1, 2, 0, 3])

    sizes = [groups * filters * (3 * len(each.scales) + len(each.carried)) for each in rounds]
    return divide_rows(work, max(sizes), sum(sizes)).run(evaluate, data, [shared])
