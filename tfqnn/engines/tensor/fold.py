"""The `"pauli"` engine's plan for many rows: fold the observables through the weights once, then evaluate."""

from __future__ import annotations

from functools import cache
from math import prod

import numpy as np
import tensorflow as tf

from tfqnn.compiler.paulis import carried_by
from tfqnn.compiler.program import Program
from tfqnn.engines.graph.angles import program_angles
from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.graph.tensors import constant, multiply, plain_product, size_of
from tfqnn.engines.graph.threads import threads
from tfqnn.engines.plan import Plan
from tfqnn.engines.tensor.contraction import contract
from tfqnn.engines.tensor.division import divide_rows
from tfqnn.engines.tensor.encodings import coordinates, outer, waves_of
from tfqnn.engines.tensor.matrices import BlockMatrices
from tfqnn.engines.tensor.readout import by_group
from tfqnn.planning import cost, tuning
from tfqnn.planning.blocks import OBSERVABLES
from tfqnn.planning.cost import Workload
from tfqnn.planning.methods import Method
from tfqnn.planning.pauli_schedules import OUTPUT, schedule_fold, term_positions


def _split_point(lengths: list[int], results: int) -> int:
    """How many leading qubits to contract after the matrix product, so that the least is written to memory."""
    return min(range(len(lengths)), key=lambda cut: 2 * results * prod(lengths[:cut]) + prod(lengths[cut:]))


def plan_folded(program: Program, work: Workload) -> Plan | None:
    encoded = {qubit for turn in program.rotations if program.holds_data(turn) for qubit in turn.qubits}
    if not 0 < len(encoded) <= tuning.MOST_ENCODED_QUBITS or (fold := schedule_fold(program, work)) is None:
        return None
    schedule = fold.schedule
    qubits = [axis for axis in schedule.axes if axis != OUTPUT]
    lengths, results = [schedule.axes[qubit] for qubit in qubits], work.filters * program.outputs
    cut = _split_point(lengths, results)
    leading, trailing = prod(lengths[:cut]), prod(lengths[cut:])
    per_row = work.groups * (2 * results * leading + trailing)
    division = divide_rows(work, per_row, 2 * per_row)
    kept = schedule.total + 3 * schedule.largest
    weight_sets = work.weight_sets
    if weight_sets * kept > 2 * tuning.UNCHUNKED_ELEMENTS:
        weight_sets = max(
            1, min(tuning.UNCHUNKED_ELEMENTS // kept, threads() * tuning.CACHED_ELEMENTS // schedule.largest)
        )

    @cache
    def matrices() -> BlockMatrices:
        return BlockMatrices(schedule.products, program, OBSERVABLES, work)

    def pull_back(shared: tf.Tensor) -> tf.Tensor:
        carried = carried_by(program.terms)
        start = np.zeros((prod(len(carried[qubit]) for qubit in fold.start_qubits), program.outputs))
        np.add.at(start, term_positions(program, fold.start_qubits), program.combination)
        observables = tf.tile(constant(start.T.reshape(1, -1), shared), [shared.shape[1], 1])
        operands = matrices().finish(matrices().prepare(shared), shared)
        return contract(schedule, observables, operands, shared.shape[1])

    def evaluate(data: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
        waves = waves_of(data)
        states = [coordinates(fold.encodings[qubit], waves) for qubit in qubits]
        partial = plain_product(coefficients, outer(states[cut:]), lambda a, b: multiply(a, b, (False, False), np.inf))
        if not cut:
            return partial
        partial = tf.reshape(partial, [work.groups, results, leading, size_of(data, 2)])
        return tf.reduce_sum(partial * outer(states[:cut])[:, None], 2)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=False)
        coefficients = tf.reshape(in_chunks(pull_back, shared, [], weight_sets, axis=0), [work.groups, -1, trailing])
        return by_group(division.run(evaluate, data, [coefficients]), weights, program.outputs)

    coefficients = work.groups * results * leading * trailing
    time = (
        schedule.cost + 60 * cost.OP + work.rows * (per_row * cost.ELEMENTWISE + coefficients * cost.MULTIPLY_ADD / 2)
    )
    folding = weight_sets * kept
    memory = (folding + 4 * coefficients + 3 * per_row * division.rows) * work.itemsize
    summary = f"observables folded through {program.width} qubits into {leading * trailing:,} coefficients"
    return Plan(run, summary, time, memory, suits_many_rows=True, method=Method.FOLD)
