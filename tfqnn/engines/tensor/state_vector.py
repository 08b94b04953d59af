"""The `"state_vector"` engine: batches of state vectors as real tensors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import prod

import numpy as np
import tensorflow as tf

from tfqnn.arithmetic import entries_of
from tfqnn.compiler.passes import rotate_terms_to_z
from tfqnn.compiler.paulis import parity_signs
from tfqnn.compiler.program import GivenState, Program
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.graph.angles import after_start, program_angles, split_start
from tfqnn.engines.graph.tensors import constant, matmul, size_of, take, transpose
from tfqnn.engines.plan import Plan, out_of_reach
from tfqnn.engines.tensor.contraction import contract
from tfqnn.engines.tensor.division import divide_evolution
from tfqnn.engines.tensor.matrices import BlockMatrices
from tfqnn.engines.tensor.readout import by_group, by_weight_set, is_diagonal, leading_axes, read_columns, read_states
from tfqnn.engines.tensor.steps import phase_shape
from tfqnn.planning import cost, tuning
from tfqnn.planning.blocks import AMPLITUDES, IMAGINARY
from tfqnn.planning.cosets import STRINGS_PER_GROUP
from tfqnn.planning.cost import Workload
from tfqnn.planning.schedules import Phase, Product, Schedule, Shuffle
from tfqnn.planning.state_schedules import StateSchedule, schedule_state

# An index into the state must fit in 32 bits.
WIDEST = 29
# States alive at once in the backward pass: the state, its gradient, and each of them one step further.
_LIVE_STATES = 6
# Reading X and Y holds signed, rotated and gathered copies too, and more for each window of terms.
_READING_STATES, _STATES_PER_WINDOW = 8, 3
# Multiplication by a complex number, as a real matrix: (part in, part out) by the number's own part.
_COMPLEX_PRODUCT = np.array([[1, 0], [0, 1], [0, -1], [1, 0]])


def _phase_operands(step: Phase, program: Program, angles: tf.Tensor) -> list[tf.Tensor]:
    qubits = [axis for axis in step.axes if axis != IMAGINARY]
    signs = parity_signs(np.array([[qubit in turn.qubits for qubit in qubits] for turn in step.rotations], bool))
    groups, rows = angles.shape[1], size_of(angles, 2)
    flat = tf.reshape(angles, [angles.shape[0], groups * rows])
    phases = matmul(constant(-signs.T / 2, angles), take(flat, [program.position(turn) for turn in step.rotations]))
    before, after = phase_shape(step)
    phases = transpose(tf.reshape(phases, [before * after, groups, rows]), [1, 0, 2])
    phases = tf.reshape(phases, [groups, 1, before, 1, after * rows])
    sine = tf.sin(phases)
    return [tf.cos(phases), tf.concat([-sine, sine], 3)]


def _operands(
    schedule: Schedule, matrices: Iterator[tf.Tensor], program: Program, angles: tf.Tensor
) -> list[tf.Tensor]:
    operands: list[tf.Tensor] = []
    phases: dict[object, list[tf.Tensor]] = {}  # re-uploading repeats the same phase
    for step in schedule.steps:
        if isinstance(step, Product):
            operands.append(next(matrices))
        elif isinstance(step, Phase):
            key = (*step.axes, frozenset(Counter((turn.qubits, turn.angle) for turn in step.rotations).items()))
            if key not in phases:
                phases[key] = _phase_operands(step, program, angles)
            operands += phases[key]
        elif isinstance(step, Shuffle):
            sources = step.sources()
            operands += [tf.constant(order, tf.int32) for order in (sources, np.argsort(sources))]
    return operands


def _join(left: tf.Tensor, right: tf.Tensor, bonds: int) -> tf.Tensor:
    width = right.shape[1] // 2 ** (bonds + 1)
    product = matmul(constant(_COMPLEX_PRODUCT * 2 ** (bonds / 2), right), tf.reshape(right, [-1, 2, width]))
    left = tf.reshape(left, [-1, 2 ** (bonds + 1), left.shape[1] // 2 ** (bonds + 1)])
    return matmul(left, tf.reshape(product, [-1, 2 ** (bonds + 1), 2 * width]), transpose_a=True)


def _first_state(given: tf.Tensor, program: Program, schedule: Schedule, work: Workload) -> tf.Tensor:
    """Shape (groups, filters, 2 * amplitudes, rows), or with the last two axes swapped."""
    rows, state = size_of(given, 2), transpose(given, [1, 0, 2])[:, None]
    if not (isinstance(program.start, GivenState) and program.start.is_complex):
        state = tf.concat([state, tf.zeros_like(state)], 2)
    state = tf.broadcast_to(state, [work.groups, work.filters, state.shape[2], rows])
    return state if schedule.rows_last else transpose(state, [0, 1, 3, 2])


class _Evolution:
    """Runs a schedule. Its tables are made on first use, since most plans are only weighed."""

    def __init__(self, program: Program, schedule: StateSchedule, work: Workload) -> None:
        self.program, self.schedule, self.work = program, schedule, work

    @cached_property
    def _matrices(self) -> list[BlockMatrices]:
        """Apart, as the halves' blocks tend to be smaller and would be padded."""
        in_halves = [step for half in self.schedule.halves for step in half.products]
        return [
            BlockMatrices(products, self.program, AMPLITUDES, self.work)
            for products in (in_halves, self.schedule.main.products)
        ]

    def prepare(self, shared: tf.Tensor) -> list[tf.Tensor]:
        return [tensor for matrices in self._matrices for tensor in matrices.prepare(shared)]

    def final_states(self, data: tf.Tensor, prepared: Sequence[tf.Tensor], *, undo: bool) -> tf.Tensor:
        """From what `after_start` gives, in the shape that `contract` gives."""
        program, schedule, weight_sets = self.program, self.schedule, self.work.weight_sets
        given, data = split_start(program, data)
        in_halves, in_main = self._matrices
        middle = len(prepared) // 2
        supply = iter(in_halves.finish(prepared[:middle], data) + in_main.finish(prepared[middle:], data))

        def evolve(part: Schedule, state: tf.Tensor) -> tf.Tensor:
            return contract(part, state, _operands(part, supply, program, data), weight_sets, undo=undo)

        if schedule.halves:
            one = tf.ones([weight_sets * size_of(data, 2), 1], data.dtype)
            left, right = (evolve(half, one) for half in schedule.halves)
            return evolve(schedule.main, _join(left, right, schedule.bonds))
        given = tf.ones([1, 1, size_of(data, 2)], data.dtype) if given is None else given
        return evolve(schedule.main, _first_state(given, program, schedule.main, self.work))


def _summary(program: Program, schedule: StateSchedule, products: int) -> str:
    summary = f"state vectors of {program.width} qubits, in {products} blocks"
    if schedule.halves:
        return f"{summary}, starting from two halves joined by {schedule.bonds} gates"
    return f"{summary} shared by all rows" if schedule.main.rows_last else summary


def plan_state_vector(program: Program, work: Workload) -> Plan:
    state_bytes = entries_of(program.width + 1) * work.weight_sets * work.itemsize
    if program.width > WIDEST:
        return out_of_reach(f"state vectors of {program.width} qubits", _LIVE_STATES * state_bytes)
    program = rotate_terms_to_z(program)
    elements = work.weight_sets * 2 ** (program.width + 1)
    divide = partial(divide_evolution, work, elements, of_state_vectors=True)
    part = replace(work, rows=divide(_LIVE_STATES * elements).rows)
    schedule = schedule_state(program, part, leading_axes(program))
    schedules, axes = (*schedule.halves, schedule.main), list(schedule.main.axes)
    products = [step for each in schedules for step in each.products]
    row_matrices = work.weight_sets * sum(2 * prod(step.shape) for step in products if step.per_row)
    stored = work.weight_sets * sum(each.total for each in schedules)
    division = divide(_LIVE_STATES * elements + row_matrices)
    if not (undo := stored * division.live_rows > tuning.STORED_ELEMENTS):
        division = divide(stored + row_matrices)
    evolution = _Evolution(program, schedule, part)

    def simulate(data: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        states, batch = evolution.final_states(data, prepared, undo=undo), work.weight_sets * division.rows
        if schedule.main.rows_last:
            return read_columns(program, states, axes, batch)
        return by_weight_set(read_states(program, states, axes, batch), work.weight_sets)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=True)
        outputs = division.run(simulate, after_start(program, features, data), evolution.prepare(shared))
        return by_group(outputs, weights, program.outputs)

    live, reading = _LIVE_STATES, 2.0
    if isinstance(program.readout, Expectations) and not is_diagonal(program):
        windows = min(len(program.terms) // STRINGS_PER_GROUP, program.width // 2)
        live, reading = live + _READING_STATES + _STATES_PER_WINDOW * windows, 4 + len(program.terms) / 2
    time = schedule.cost * work.rows / part.rows + work.rows * elements * reading * cost.ELEMENTWISE + 40 * cost.OP
    memory = division.live_rows * (live * elements + row_matrices + (0 if undo else stored)) * work.itemsize
    return Plan(run, _summary(program, schedule, len(products)), time, memory, program.width, method=schedule.method)
