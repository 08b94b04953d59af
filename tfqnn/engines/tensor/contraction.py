"""Runs a schedule's steps on a tensor, with a backward pass that can undo them instead of storing every state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import Any

import tensorflow as tf

from tfqnn.engines.graph.chunks import loop
from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.tensor.steps import Action, Batch, Operands, action_of
from tfqnn.planning.repeats import stretches
from tfqnn.planning.schedules import Schedule

Gradients = list[tf.Tensor | None]


@dataclass
class _Sequence:
    """Steps, one after another.

    Attributes:
        actions: The steps.
        learns: For each, whether its operands have gradients.
        undo: The state before a step is recovered from the one after it, rather than stored.
    """

    actions: Sequence[Action]
    learns: Sequence[bool]
    undo: bool

    def _by_step(self, operands: Operands) -> list[Operands]:
        supply = iter(operands)
        return [list(islice(supply, action.operand_count)) for action in self.actions]

    def forward(self, state: tf.Tensor, operands: Operands) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The last state, and those to store."""
        stored = []
        for action, own in zip(self.actions, self._by_step(operands), strict=True):
            stored += [] if self.undo else [state]
            state = action.apply(state, own)
        return state, stored

    def backward(
        self, state: tf.Tensor, upstream: tf.Tensor, operands: Operands, stored: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor, Gradients]:
        """From the last state and its gradient: the first state, its gradient, and the operands' gradients."""
        found: Gradients = []
        latest: list[tf.Tensor] = []
        stored = list(stored)
        steps = zip(self.actions, self._by_step(operands), self.learns, strict=True)
        for action, own, learns in reversed(list(steps)):
            # Left free, the undoing would run ahead of the gradients and hold every state after all.
            with tf.control_dependencies([upstream, *latest] if self.undo else []):
                state = action.apply(state, own, transposed=True) if self.undo else stored.pop()
            gradients = action.gradients(state, upstream, own) if learns else []
            latest = gradients if len(gradients) == 1 else []  # those of a phase are often not needed at all
            found[:0] = gradients or [None] * len(own)
            upstream = action.apply(upstream, own, transposed=True)
        return state, upstream, found


@dataclass
class _Loop:
    """`count` copies of a sequence as a loop, so that the graph, and the time to trace it, do not grow with depth."""

    body: _Sequence
    count: int

    def _columns(self, operands: Operands) -> list[Operands]:
        width = len(operands) // self.count
        return [operands[position::width] for position in range(width)]

    def _supplier(self, operands: Operands) -> Any:
        """Gives one copy's operands. One that all copies share is not stacked."""
        stacks = [None if _is_shared(column) else tf.stack(column) for column in self._columns(operands)]
        return lambda index: [
            one if stack is None else stack[index] for one, stack in zip(operands, stacks, strict=False)
        ]

    def forward(self, state: tf.Tensor, operands: Operands) -> tuple[tf.Tensor, list[tf.Tensor]]:
        supply = self._supplier(operands)

        def advance(index: tf.Tensor, state: tf.Tensor, *arrays: tf.TensorArray) -> list[Any]:
            after, stored = self.body.forward(state, supply(index))
            return [_like(after, state), *(a.write(index, _flat(s)) for a, s in zip(arrays, stored, strict=True))]

        arrays = [tf.TensorArray(state.dtype, self.count) for _ in self.body.actions if not self.body.undo]
        state, *arrays = loop(advance, self.count, [_flat(state), *arrays])
        return state, [array.stack() for array in arrays]  # a SavedModel's gradient cannot capture a TensorArray

    def backward(
        self, state: tf.Tensor, upstream: tf.Tensor, operands: Operands, stored: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor, Gradients]:
        supply, columns = self._supplier(operands), self._columns(operands)
        learns = [
            flag
            for action, flag in zip(self.body.actions, self.body.learns, strict=True)
            for _ in range(action.operand_count)
        ]
        learned = [position for position, flag in enumerate(learns) if flag]

        def retreat(number: tf.Tensor, state: tf.Tensor, upstream: tf.Tensor, *totals: Any) -> list[Any]:
            index = self.count - 1 - number
            before, gradient, found = self.body.backward(
                state, upstream, supply(index), [stack[index] for stack in stored]
            )
            added = [
                total + _like(found[p], total) if _is_shared(columns[p]) else total.write(index, found[p])
                for p, total in zip(learned, totals, strict=True)
            ]
            return [_like(before, state), _like(gradient, upstream), *added]

        totals = [
            tf.zeros_like(operands[p]) if _is_shared(columns[p]) else tf.TensorArray(state.dtype, self.count)
            for p in learned
        ]
        state, upstream, *totals = loop(retreat, self.count, [_flat(state), _flat(upstream), *totals])
        found: Gradients = [None] * len(operands)
        for position, total in zip(learned, totals, strict=True):
            if _is_shared(columns[position]):
                found[position] = total
            else:
                found[position :: len(columns)] = tf.unstack(total.stack(), self.count)
        return state, upstream, found


def _is_shared(column: Operands) -> bool:
    return all(operand is column[0] for operand in column)


def _flat(tensor: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tensor, [-1])


def _like(tensor: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(_flat(tensor) if model.shape.rank == 1 else tensor, model.shape)


def _pieces(schedule: Schedule, batch: Batch, undo: bool) -> list[tuple[_Sequence | _Loop, int]]:
    """The steps as sequences and loops, each with the number of operands that it takes."""
    actions = [action_of(step, batch) for step in schedule.steps]
    learns = [step.has_angles for step in schedule.steps]
    pieces: list[tuple[_Sequence | _Loop, int]] = []
    for start, period, count in stretches(list(zip(actions, learns, strict=True))):
        body = _Sequence(actions[start : start + period], learns[start : start + period], undo)
        pieces.append((_Loop(body, count) if count > 1 else body, count * sum(a.operand_count for a in body.actions)))
    return pieces


def contract(
    schedule: Schedule, state: tf.Tensor, operands: Operands, weight_sets: int, *, undo: bool = False
) -> tf.Tensor:
    """The tensor after the steps, as (weight_sets * rows, elements) or, with rows last, (weight_sets, elements, rows).

    Args:
        schedule: The steps.
        state: The tensor before them.
        operands: What each step takes, in the order of the steps.
        weight_sets: How many sets of weights the tensor holds.
        undo: The steps are isometries, and the backward pass recovers each state from the next.
    """
    length = state.shape.num_elements()
    rows = length // (weight_sets * schedule.first) if length else schedule.rows
    batch = Batch(weight_sets, rows, bool(length), schedule.rows_last)
    elements, pieces = prod(schedule.axes.values()), _pieces(schedule, batch, undo)
    distinct = list({id(operand): operand for operand in operands}.values())
    places = {id(operand): place for place, operand in enumerate(distinct)}

    @custom_gradient
    def run(start: tf.Tensor, *inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
        supply = (inputs[places[id(operand)]] for operand in operands)
        state, records = start, []
        for piece, count in pieces:
            own = list(islice(supply, count))
            state, stored = piece.forward(state, own)
            records.append((piece, own, stored))

        def gradient(upstream: tf.Tensor) -> Gradients:
            before = state
            found: Gradients = []
            for piece, own, stored in reversed(records):
                before, upstream, gradients = piece.backward(before, upstream, own, stored)
                found[:0] = gradients
            terms: list[list[tf.Tensor]] = [[] for _ in inputs]
            for operand, term in zip(operands, found, strict=True):
                terms[places[id(operand)]] += [] if term is None else [term]
            sums = [None if not each else each[0] if len(each) == 1 else tf.add_n(each) for each in terms]
            return [tf.reshape(upstream, tf.shape(start)), *sums]

        return tf.reshape(state, [weight_sets, elements, -1] if schedule.rows_last else [-1, elements]), gradient

    return run(state, *distinct)
