"""Each kind of step as tensor ops: forward, transposed, and its operands' gradients."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfqnn.engines.graph.tensors import multiply
from tfqnn.planning.blocks import IMAGINARY
from tfqnn.planning.moves import Transposition
from tfqnn.planning.schedules import Phase, Product, Schedule, Shuffle, Step

Operands = Sequence[tf.Tensor]
# More indices than this are computed when they are needed, so that a graph does not grow with the state.
_STORED_INDICES = 2**13


class Action(Protocol):
    """A step, linear in the state. States pass between steps in whatever shape the last one left."""

    operand_count: int

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor: ...

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        """For each operand, given the state before the step and the gradient after it."""


def _shaped(tensor: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """`tf.reshape`, without an op if there is nothing to do: tracing time goes by the number of ops."""
    if tensor.shape.rank == len(shape) and all(new in (-1, old) for old, new in zip(tensor.shape, shape, strict=True)):
        return tensor
    return tf.reshape(tensor, shape)


def _times_rows(length: int, schedule: Schedule) -> int:
    """For a reshape: known lengths allow quicker ops."""
    return length * schedule.rows if schedule.has_fixed_rows else -1


def _gather(state: tf.Tensor, shape: Sequence[int], sources: np.ndarray | tf.Tensor) -> tf.Tensor:
    """Along the middle axis of the shape."""
    if shape[0] == 1 and shape[2] > 0:  # quicker, but it refuses a batch of no rows
        column = sources[:, None] if isinstance(sources, np.ndarray) else tf.expand_dims(sources, 1)
        return tf.raw_ops.GatherNd(params=_shaped(state, shape[1:]), indices=column)
    return tf.gather(_shaped(state, shape), sources, axis=1)


class _Multiply:
    """Takes a matrix of shape (1 or weight_sets or weight_sets * rows, outputs, inputs)."""

    operand_count = 1

    def __init__(self, step: Product, weight_sets: int, schedule: Schedule) -> None:
        self.outputs, self.inputs = step.shape
        self.multiply_adds = weight_sets * schedule.rows * step.before * step.after * prod(step.shape)
        self.matrices, self.before, self.after = weight_sets, step.before, step.after
        if schedule.rows_last:
            self.after = -1
        elif step.per_row:
            self.matrices = _times_rows(weight_sets, schedule)
        else:
            self.before = _times_rows(step.before, schedule)
        # Whether the block's axes are the last ones, before the step and after it.
        self.is_last = (self.after == 1, self.after == 1 or step.turns)
        # The same matrix serves several slabs, each of which gives it a gradient.
        self.has_slabs = self.after != 1 and self.before != 1

    def _split(self, state: tf.Tensor, *, after_step: bool) -> tf.Tensor:
        batch = [self.matrices] * (self.matrices != 1) + [self.before] * self.has_slabs
        own, others = self.outputs if after_step else self.inputs, self.before if self.after == 1 else self.after
        return _shaped(state, [*batch, others, own] if self.is_last[after_step] else [*batch, own, others])

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        state, matrix, is_last = self._split(state, after_step=transposed), operands[0], self.is_last[transposed]
        if self.matrices == 1:
            matrix = tf.squeeze(matrix, 0)
        elif self.has_slabs:
            matrix = tf.expand_dims(matrix, 1)
        if self.is_last[not transposed]:
            return multiply(state, matrix, (not is_last, not transposed), self.multiply_adds)
        return multiply(matrix, state, (transposed, is_last), self.multiply_adds)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        before, upstream = self._split(before, after_step=False), self._split(upstream, after_step=True)
        outer = multiply(upstream, before, (self.is_last[1], not self.is_last[0]), self.multiply_adds)
        outer = tf.reduce_sum(outer, -3) if self.has_slabs else outer
        return [tf.expand_dims(outer, 0) if self.matrices == 1 else outer]


class _WithoutOperands:
    operand_count = 0

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        return []


class _Transpose(_WithoutOperands):
    def __init__(self, step: Transposition, weight_sets: int, schedule: Schedule) -> None:
        self.shape = [weight_sets, *step.shape, -1] if schedule.rows_last else [-1, *step.shape]
        self.order = [0, *(1 + axis for axis in step.permutation), *range(len(step.shape) + 1, len(self.shape))]

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        if not transposed:
            return tf.transpose(_shaped(state, self.shape), self.order)
        return tf.transpose(_shaped(state, [self.shape[axis] for axis in self.order]), np.argsort(self.order))


class _GatherAxes(_WithoutOperands):
    """A transposition, as a gather between the axes that stay."""

    def __init__(self, step: Transposition, weight_sets: int, schedule: Schedule) -> None:
        first, stop = int(step.leading > 1), len(step.shape) - (step.trailing > 1)
        self.lengths, self.order = step.shape[first:stop], [axis - first for axis in step.permutation[first:stop]]
        if schedule.rows_last:
            self.shape = [weight_sets * step.leading, prod(self.lengths), _times_rows(step.trailing, schedule)]
        else:
            self.shape = [_times_rows(weight_sets * step.leading, schedule), prod(self.lengths), step.trailing]

    def _sources(self, state: tf.Tensor, transposed: bool) -> np.ndarray | tf.Tensor:
        lengths, order = np.array(self.lengths), self.order
        if transposed:
            lengths, order = lengths[order], np.argsort(order).tolist()
        strides = lengths.prod() // lengths.cumprod()
        offsets = [np.arange(lengths[axis], dtype=np.int32) * int(strides[axis]) for axis in order]
        if lengths.prod() <= _STORED_INDICES:
            return reduce(np.add.outer, offsets).ravel()
        cut = int(abs(np.log(lengths[order].cumprod()[:-1] ** 2 / lengths.prod())).argmin()) + 1
        high, low = (reduce(np.add.outer, part).ravel() for part in (offsets[:cut], offsets[cut:]))
        with tf.control_dependencies([state]):  # or those of all steps would be alive at once
            return tf.reshape(tf.add(high[:, None], low), [-1])

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        return _gather(state, self.shape, self._sources(state, transposed))


class _Gather:
    """Takes where each element comes from, and where each goes."""

    operand_count = 2

    def __init__(self, step: Shuffle, weight_sets: int, schedule: Schedule) -> None:
        self.shape = [weight_sets, prod(step.inputs.values()), _times_rows(1, schedule)]

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        return _gather(state, self.shape, operands[transposed])

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        return []


def phase_shape(step: Phase) -> tuple[int, int]:
    """The lengths before and after the imaginary axis."""
    lengths, position = list(step.axes.values()), list(step.axes).index(IMAGINARY)
    return prod(lengths[:position]), prod(lengths[position + 1 :])


class _Turn:
    """Takes the cosine (groups, 1, before, 1, after * rows) and the sine, negated for the real part (..., 2, ...)."""

    operand_count = 2

    def __init__(self, step: Phase, weight_sets: int, schedule: Schedule) -> None:
        self.weight_sets, self.before = weight_sets, phase_shape(step)[0]

    def _split(self, state: tf.Tensor, operands: Operands) -> tf.Tensor:
        groups = operands[0].shape[0]
        return _shaped(state, [groups, self.weight_sets // groups, self.before, 2, -1])

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        state, (cosine, sine) = self._split(state, operands), operands
        return (tf.subtract if transposed else tf.add)(state * cosine, tf.gather(state, [1, 0], axis=3) * sine)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        before, upstream = self._split(before, operands), self._split(upstream, operands)
        return [
            tf.reduce_sum(upstream * before, [1, 3], keepdims=True),
            tf.reduce_sum(upstream * tf.gather(before, [1, 0], axis=3), 1, keepdims=True),
        ]


def action_of(step: Step, weight_sets: int, schedule: Schedule) -> Action:
    if isinstance(step, Product):
        return _Multiply(step, weight_sets, schedule)
    if isinstance(step, Transposition):
        return (_GatherAxes if step.gathers else _Transpose)(step, weight_sets, schedule)
    return _Gather(step, weight_sets, schedule) if isinstance(step, Shuffle) else _Turn(step, weight_sets, schedule)
