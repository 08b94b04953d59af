"""The `"pauli"` engine's plan for trees, chains and other thin circuits: contract their network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from math import prod

import numpy as np
import tensorflow as tf

from tfqnn.compiler.program import Program
from tfqnn.engines.graph.angles import program_angles
from tfqnn.engines.graph.tensors import combined, constant, gather, matmul, size_of, take
from tfqnn.engines.plan import Plan
from tfqnn.engines.tensor.division import divide_rows
from tfqnn.engines.wrappers.readouts import also_probabilities
from tfqnn.planning import cost, tuning
from tfqnn.planning.cost import Workload
from tfqnn.planning.methods import Method
from tfqnn.planning.network.leaves import NO_ANGLE, Leaf
from tfqnn.planning.network.rounds import Rounds, Use, batch_members
from tfqnn.planning.network.search import Effort, search_of
from tfqnn.planning.network.steps import Contraction, offsets

# Takes the data angles (angles, groups, rows) and the shared ones (angles, groups, filters), and gives
# (groups, filters, terms, rows).
Contract = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
# A round's ops, with their gradients. Tracing them takes as long as hundreds of steps, so a search counts them more.
_ROUND_TIME, _ROUND_WEIGHT = 15 * cost.OP, 10
_TIME_PER_ENTRY = 2 * cost.ELEMENTWISE


def _leaves(leaves: Sequence[Leaf], angles: tf.Tensor) -> tf.Tensor:
    """From each one's angle (leaves, sets, rows or 1) to (leaves * entries, sets, rows or 1)."""
    entries = np.stack([leaf.entries for leaf in leaves], axis=1)[..., None, None]
    values = constant(entries[0], angles)
    for wave, factors in zip((tf.cos, tf.sin), entries[1:], strict=True):
        values += constant(factors, angles) * wave(angles)[:, None]
    return tf.reshape(values, [entries[0].size, angles.shape[1], size_of(angles, 2)])


def _products(left: tf.Tensor, right: tf.Tensor, shape: tuple[int, int, int], left_has_rows: bool) -> tf.Tensor:
    """All three are (matrices * entries, sets, rows or 1). The left matrices come transposed."""
    (m, k, n), sets, rows = shape, left.shape[1], size_of(right, 2)
    count, is_shared = left.shape[0] // (m * k), sets == 1 and not left_has_rows
    is_small = min(shape) == 1 or prod(shape) <= tuning.ELEMENTWISE_PRODUCT
    if not is_shared:
        left = tf.broadcast_to(left, [count * k * m, sets, rows])
    if is_small:  # in four axes, since TensorFlow broadcasts over five at most, and a Jacobian adds one
        left = tf.reshape(left, [count * k, m, 1, 1 if is_shared else sets * rows])
        terms = left * tf.reshape(right, [count * k, 1, n, sets * rows])
        results = terms if k == 1 else tf.reduce_sum(tf.reshape(terms, [count, k, m * n * sets * rows]), 1)
    elif is_shared:
        results = matmul(tf.reshape(left, [count, k, m]), tf.reshape(right, [count, k, n * rows]), transpose_a=True)
    else:
        left, right = (
            tf.reshape(tf.transpose(tf.reshape(side, [count, k * length, sets * rows]), [0, 2, 1]), [-1, k, length])
            for side, length in ((left, m), (right, n))
        )
        results = matmul(left, right, transpose_a=True)
        results = tf.transpose(tf.reshape(results, [count, sets * rows, m * n]), [0, 2, 1])
    return tf.reshape(results, [count * m * n, sets, rows])


def _sources(uses: Sequence[Use]) -> np.ndarray | tf.Tensor:
    """Where the entries come from, one use after another. Those of large ones are computed, to keep the graph small."""
    parts: list[list[np.ndarray] | tf.Tensor] = []
    for start, axes in uses:
        if prod(length for length, _ in axes) > tuning.STORED_OPERAND:
            high, low = offsets(axes[: len(axes) // 2]), offsets(axes[len(axes) // 2 :])
            parts.append(tf.reshape(tf.add(start + high[:, None], low), [-1]))
        elif parts and isinstance(parts[-1], list):
            parts[-1].append(start + offsets(axes))
        else:
            parts.append([start + offsets(axes)])
    joined = [np.concatenate(part) if isinstance(part, list) else part for part in parts]
    return joined[0] if len(joined) == 1 else tf.concat(joined, 0)


def contract_in_rounds(contraction: Contraction) -> Contract:
    """Products of one shape run as one batch, as soon as their operands are there."""
    planned = cache(lambda: Rounds(contraction))

    def contract(data: tf.Tensor, shared: tf.Tensor) -> tf.Tensor:
        (groups, filters), rows, rounds = shared.shape[1:], size_of(data, 2), planned()
        by_row = tf.repeat(data, filters, axis=1) if filters > 1 else data
        by_set = tf.reshape(shared, [shared.shape[0], groups * filters, 1])
        pieces: dict[int, tf.Tensor] = {}

        def operand(numbers: Sequence[int]) -> tf.Tensor:
            return tf.concat([pieces[number] for number in numbers], 0) if len(numbers) > 1 else pieces[numbers[0]]

        for batch in rounds.batches:
            if batch.shape is not None:
                left, right = map(operand, batch.operands)
                values = _products(left, right, batch.shape, batch.left_has_rows)
            elif (leaves := [contraction.leaves[tensor] for tensor in batch.members])[0].angle == NO_ANGLE:
                entries = constant(np.concatenate([leaf.entries[0] for leaf in leaves])[:, None, None], shared)
                values = tf.tile(entries, [1, groups * filters, 1])
            else:
                positions = np.array([leaf.angle for leaf in leaves])
                is_data = positions[0] < data.shape[0]
                values = _leaves(
                    leaves, take(by_row, positions) if is_data else take(by_set, positions - data.shape[0])
                )
            taken = gather(values, _sources([use for uses in batch.pieces.values() for use in uses]))
            lengths = [sum(prod(length for length, _ in use.axes) for use in uses) for uses in batch.pieces.values()]
            pieces.update(zip(batch.pieces, tf.split(taken, lengths) if len(lengths) > 1 else [taken], strict=True))
        found = [tf.broadcast_to(pieces[n], [pieces[n].shape[0], groups * filters, rows]) for n in rounds.results]
        terms = take(tf.concat(found, 0), rounds.places)
        return tf.transpose(tf.reshape(terms, [len(rounds.places), groups, filters, rows]), [1, 2, 0, 3])

    return contract


def network_plan(
    program: Program, contraction: Contraction, contract: Contract, time: float, memory: float, method: Enum
) -> Plan:
    """What every engine's plan for a contraction has in common."""

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=False)
        terms = contract(data, tf.reshape(shared, [shared.shape[0], *weights.shape[1:]]))
        return (
            terms if program.expectations.matrix is None else combined(terms, program.expectations.sparse_combination)
        )

    sizes = contraction.sizes
    summary = f"a network on {program.width} qubits, contracted in tensors of up to {max(sizes):,} numbers"
    return Plan(run, summary, time, memory, min(program.width, sum(sizes).bit_length() - 1), method=method)


@also_probabilities
def plan_network(program: Program, work: Workload) -> Plan | None:
    def arithmetic(multiply_adds: Sequence[int], entries: Sequence[int]) -> float:
        shared, per_row = (
            count * cost.MULTIPLY_ADD + size * _TIME_PER_ENTRY
            for count, size in zip(multiply_adds, entries, strict=True)
        )
        return work.weight_sets * (shared + work.rows * per_row)

    def time_of(effort: Effort) -> float:
        # An entry is written once and gathered once.
        moved = [2 * count for count in effort.entries]
        return effort.rounds * _ROUND_WEIGHT * _ROUND_TIME + arithmetic(effort.multiply_adds, moved)

    if (search := search_of(program)) is None or (contraction := search.best(time_of)) is None:
        return None
    # The backward pass keeps both operands of each product. An elementwise one briefly holds all of its terms.
    kept, largest, multiply_adds = [0, 0], [1, 1], [0, 0]
    for result, (_, _, (m, k, n)) in enumerate(contraction.steps, len(contraction.leaves)):
        side, entries = contraction.has_rows[result], m * k + k * n + m * n
        kept[side] += entries + (m * k * n if m * k * n <= tuning.ELEMENTWISE_PRODUCT else 0)
        largest[side], multiply_adds[side] = max(largest[side], entries), multiply_adds[side] + m * k * n
    per_row, shared = (work.weight_sets * (2 * kept[side] + 3 * largest[side]) for side in (True, False))
    division, contract = divide_rows(work, work.weight_sets * largest[True], per_row), contract_in_rounds(contraction)
    time = len(batch_members(contraction)) * _ROUND_TIME + arithmetic(multiply_adds, kept)
    memory = (division.live_rows * per_row + shared) * work.itemsize + 4 * sum(kept)
    return network_plan(
        program, contraction, lambda data, shared: division.run(contract, data, [shared]), time, memory, Method.NETWORK
    ).on_engine("pauli")
