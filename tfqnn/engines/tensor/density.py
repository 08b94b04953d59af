"""The `"pauli"` engine's general plan: each row's density matrix, as a real tensor of Pauli expectations."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from math import prod

import tensorflow as tf

from tfqnn.compiler.program import Program
from tfqnn.engines.graph.angles import after_start, program_angles, split_start
from tfqnn.engines.graph.tensors import size_of, take, transpose
from tfqnn.engines.plan import Plan
from tfqnn.engines.tensor.contraction import contract
from tfqnn.engines.tensor.division import divide_evolution
from tfqnn.engines.tensor.matrices import BlockMatrices
from tfqnn.engines.tensor.readout import by_group, by_weight_set, combine
from tfqnn.planning import cost
from tfqnn.planning.blocks import EXPECTATIONS
from tfqnn.planning.cost import Workload
from tfqnn.planning.methods import Method
from tfqnn.planning.pauli_schedules import schedule_forward, term_positions


def plan_density(program: Program, work: Workload) -> Plan:
    schedule = schedule_forward(program, work)
    row_matrices = sum(2 * prod(step.shape) for step in schedule.products if step.per_row)
    kept = work.weight_sets * (schedule.total + row_matrices)
    per_row = work.weight_sets * schedule.largest
    division = divide_evolution(work, per_row, kept, of_state_vectors=False)
    part = replace(work, rows=division.rows)
    schedule = schedule if part.rows == work.rows else schedule_forward(program, part)

    @cache
    def matrices() -> BlockMatrices:
        return BlockMatrices(schedule.products, program, EXPECTATIONS, part)

    def simulate(data: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        given, data = split_start(program, data)
        start = tf.ones([work.weight_sets * size_of(data, 2), 1], data.dtype)
        if given is not None:
            by_row = tf.tile(transpose(given, [1, 2, 0]), [1, work.filters, 1])
            start = tf.reshape(by_row, [work.weight_sets * size_of(data, 2), program.start.size])
        state = contract(schedule, start, matrices().finish(prepared, data), work.weight_sets)
        expectations = transpose(take(transpose(state), term_positions(program, list(schedule.axes))))
        return by_weight_set(combine(program, expectations), work.weight_sets)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=True)
        outputs = division.run(simulate, after_start(program, features, data), matrices().prepare(shared))
        return by_group(outputs, weights, program.outputs)

    memory = division.live_rows * (kept + 3 * per_row) * work.itemsize
    summary = f"Pauli expectations of {program.width} qubits, in {len(schedule.products)} blocks"
    return Plan(run, summary, schedule.cost * work.rows / part.rows + 40 * cost.OP, memory, method=Method.DENSITY)
