"""Each kind of step as tensor ops: forward, transposed, and its operands' gradients."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import ClassVar, Protocol

import numpy as np
import tensorflow as tf

from tfqnn.engines.graph.tensors import multiply
from tfqnn.planning import tuning
from tfqnn.planning.blocks import IMAGINARY
from tfqnn.planning.reordering import Transposition
from tfqnn.planning.schedules import Phase, Product, Shuffle, Step

Operands = Sequence[tf.Tensor]


@dataclass(frozen=True)
class Batch:
    """What a tensor holds besides its schedule's axes.

    Attributes:
        weight_sets: How many.
        rows: How many there are if the number `is_known`, and else how many to expect.
        is_known: The number of rows is known while tracing.
        rows_last: As in the schedule.
    """

    weight_sets: int
    rows: int
    is_known: bool
    rows_last: bool

    def times_rows(self, length: int) -> int:
        """For a reshape: known lengths allow quicker ops."""
        return length * self.rows if self.is_known else -1


class Action(Hashable, Protocol):
    """A step, linear in the state. States pass between steps in whatever shape the last one left.

    Actions are equal if they trace the same ops, so that a stretch of steps that repeats can run as a loop.
    """

    operand_count: ClassVar[int]

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor: ...

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        """For each operand, given the state before the step and the gradient after it."""


def _shaped(tensor: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """`tf.reshape`, without an op if there is nothing to do: tracing time goes by the number of ops."""
    if tensor.shape.rank == len(shape) and all(new in (-1, old) for old, new in zip(tensor.shape, shape, strict=True)):
        return tensor
    return tf.reshape(tensor, shape)


def _gather(state: tf.Tensor, shape: Sequence[int], sources: np.ndarray | tf.Tensor) -> tf.Tensor:
    """Along the middle axis of the shape."""
    if shape[0] == 1 and shape[2] > 0:  # quicker, but it refuses a batch of no rows
        column = sources[:, None] if isinstance(sources, np.ndarray) else tf.expand_dims(sources, 1)
        return tf.raw_ops.GatherNd(params=_shaped(state, shape[1:]), indices=column)
    return tf.gather(_shaped(state, shape), sources, axis=1)


@dataclass(frozen=True)
class _Multiply:
    """Takes a matrix of shape (1 or weight_sets or weight_sets * rows, outputs, inputs).

    The state is (matrices, before, inputs, after), where a length of -1 is unknown.
    """

    operand_count: ClassVar[int] = 1
    matrices: int
    before: int
    inputs: int
    outputs: int
    after: int
    is_last: tuple[bool, bool]  # whether the block's axes are the last ones, before the step and after it
    multiply_adds: int

    @classmethod
    def of(cls, step: Product, batch: Batch) -> _Multiply:
        matrices, before, after = batch.weight_sets, step.before, step.after
        if batch.rows_last:
            after = -1
        elif step.per_row:
            matrices = batch.times_rows(matrices)
        else:
            before = batch.times_rows(before)
        outputs, inputs = step.shape
        multiply_adds = batch.weight_sets * batch.rows * step.before * step.after * inputs * outputs
        return cls(matrices, before, inputs, outputs, after, (after == 1, after == 1 or step.turns), multiply_adds)

    @property
    def has_slabs(self) -> bool:
        """The same matrix serves several slabs, each of which gives it a gradient."""
        return self.after != 1 and self.before != 1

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
    operand_count: ClassVar[int] = 0

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        return []


@dataclass(frozen=True)
class _Transpose(_WithoutOperands):
    shape: tuple[int, ...]
    order: tuple[int, ...]

    @classmethod
    def of(cls, step: Transposition, batch: Batch) -> _Transpose:
        shape = (batch.weight_sets, *step.shape, -1) if batch.rows_last else (-1, *step.shape)
        return cls(shape, (0, *(1 + axis for axis in step.permutation), *range(len(step.shape) + 1, len(shape))))

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        if not transposed:
            return tf.transpose(_shaped(state, self.shape), self.order)
        return tf.transpose(_shaped(state, [self.shape[axis] for axis in self.order]), np.argsort(self.order))


@dataclass(frozen=True)
class _GatherAxes(_WithoutOperands):
    """A transposition, as a gather between the axes that stay."""

    shape: tuple[int, int, int]
    lengths: tuple[int, ...]  # of the axes that make up the middle one
    order: tuple[int, ...]

    @classmethod
    def of(cls, step: Transposition, batch: Batch) -> _GatherAxes:
        first, stop = int(step.leading > 1), len(step.shape) - (step.trailing > 1)
        lengths, leading = step.shape[first:stop], batch.weight_sets * step.leading
        if batch.rows_last:
            shape = (leading, prod(lengths), batch.times_rows(step.trailing))
        else:
            shape = (batch.times_rows(leading), prod(lengths), step.trailing)
        return cls(shape, lengths, tuple(axis - first for axis in step.permutation[first:stop]))

    def _sources(self, state: tf.Tensor, transposed: bool) -> np.ndarray | tf.Tensor:
        lengths, order = np.array(self.lengths), list(self.order)
        if transposed:
            lengths, order = lengths[order], np.argsort(order).tolist()
        strides = lengths.prod() // lengths.cumprod()
        offsets = [np.arange(lengths[axis], dtype=np.int32) * int(strides[axis]) for axis in order]
        if lengths.prod() <= tuning.STORED_INDICES:
            return reduce(np.add.outer, offsets).ravel()
        cut = int(abs(np.log(lengths[order].cumprod()[:-1] ** 2 / lengths.prod())).argmin()) + 1
        high, low = (reduce(np.add.outer, part).ravel() for part in (offsets[:cut], offsets[cut:]))
        with tf.control_dependencies([state]):  # or those of all steps would be alive at once
            return tf.reshape(tf.add(high[:, None], low), [-1])

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        return _gather(state, self.shape, self._sources(state, transposed))


@dataclass(frozen=True)
class _Gather:
    """Takes where each element comes from, and where each goes."""

    operand_count: ClassVar[int] = 2
    shape: tuple[int, int, int]

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        return _gather(state, self.shape, operands[transposed])

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        return []


def phase_shape(step: Phase) -> tuple[int, int]:
    """The lengths before and after the imaginary axis."""
    lengths, position = list(step.axes.values()), list(step.axes).index(IMAGINARY)
    return prod(lengths[:position]), prod(lengths[position + 1 :])


@dataclass(frozen=True)
class _Turn:
    """Takes the cosine (groups, 1, before, 1, after * rows) and the sine, negated for the real part (..., 2, ...)."""

    operand_count: ClassVar[int] = 2
    weight_sets: int
    before: int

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


def action_of(step: Step, batch: Batch) -> Action:
    if isinstance(step, Product):
        return _Multiply.of(step, batch)
    if isinstance(step, Transposition):
        return _GatherAxes.of(step, batch) if step.gathers else _Transpose.of(step, batch)
    if isinstance(step, Shuffle):
        return _Gather((batch.weight_sets, prod(step.inputs.values()), batch.times_rows(1)))
    return _Turn(batch.weight_sets, phase_shape(step)[0])
