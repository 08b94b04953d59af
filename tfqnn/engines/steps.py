"""Each kind of step as tensor ops: forward, transposed, and its operands' gradients."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfqnn.compiler.blocks import IMAGINARY
from tfqnn.compiler.layout import Phase, Product, Schedule, Shuffle, Step, Transposition
from tfqnn.engines.tensors import multiply, transpose

Operands = Sequence[tf.Tensor]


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


class _Multiply:
    """Takes a matrix of shape (1 or kernels or kernels * rows, outputs, inputs)."""

    operand_count = 1

    def __init__(self, step: Product, kernels: int, plan: Schedule) -> None:
        self.outputs, self.inputs = step.shape
        self.multiply_adds = kernels * plan.rows * step.before * step.after * prod(step.shape)
        self.matrices = -1 if step.per_row else kernels
        self.before = step.before if step.per_row or plan.rows_last else -1
        self.after = -1 if plan.rows_last else step.after
        # The same matrix serves several slabs, each of which gives it a gradient.
        self.has_slabs = self.after != 1 and self.before != 1

    def _split(self, state: tf.Tensor, middle: int) -> tf.Tensor:
        before = [self.before] if self.has_slabs or self.after == 1 else []
        return _shaped(state, [self.matrices, *before, middle, *([] if self.after == 1 else [self.after])])

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        state, matrix = self._split(state, self.outputs if transposed else self.inputs), operands[0]
        if self.after == 1:
            return multiply(state, matrix, (False, not transposed), self.multiply_adds)
        if self.has_slabs and matrix.shape[0] != 1:
            matrix = tf.expand_dims(matrix, 1)
        return multiply(matrix, state, (transposed, False), self.multiply_adds)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        before, upstream = self._split(before, self.inputs), self._split(upstream, self.outputs)
        outer = multiply(upstream, before, (self.after == 1, self.after != 1), self.multiply_adds)
        return [tf.reduce_sum(outer, 1) if self.has_slabs else outer]


class _WithoutOperands:
    operand_count = 0

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        return []


class _Transpose(_WithoutOperands):
    def __init__(self, step: Transposition, kernels: int, plan: Schedule) -> None:
        self.elements = kernels * plan.rows * prod(step.shape)
        self.shape = [kernels, *step.shape, -1] if plan.rows_last else [-1, *step.shape]
        self.order = [0, *(1 + axis for axis in step.permutation), *range(len(step.shape) + 1, len(self.shape))]

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        if not transposed:
            return transpose(_shaped(state, self.shape), self.order, self.elements)
        moved = _shaped(state, [self.shape[axis] for axis in self.order])
        return transpose(moved, np.argsort(self.order).tolist(), self.elements)


class _Gather:
    """Takes where each element comes from, and where each goes."""

    operand_count = 2

    def __init__(self, step: Shuffle, kernels: int, plan: Schedule) -> None:
        self.shape = [kernels, prod(step.inputs.values()), -1]

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        return tf.gather(_shaped(state, self.shape), operands[transposed], axis=1)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        return []


def phase_shape(step: Phase) -> tuple[int, int]:
    """The lengths before and after the imaginary axis."""
    lengths, position = list(step.axes.values()), list(step.axes).index(IMAGINARY)
    return prod(lengths[:position]), prod(lengths[position + 1 :])


class _Turn:
    """Takes the cosine (groups, 1, before, 1, after * rows) and the sine, negated for the real part (..., 2, ...)."""

    operand_count = 2

    def __init__(self, step: Phase, kernels: int, plan: Schedule) -> None:
        self.kernels, self.before = kernels, phase_shape(step)[0]

    def _split(self, state: tf.Tensor, operands: Operands) -> tf.Tensor:
        groups = operands[0].shape[0]
        return _shaped(state, [groups, self.kernels // groups, self.before, 2, -1])

    def apply(self, state: tf.Tensor, operands: Operands, *, transposed: bool = False) -> tf.Tensor:
        state, (cosine, sine) = self._split(state, operands), operands
        return (tf.subtract if transposed else tf.add)(state * cosine, tf.gather(state, [1, 0], axis=3) * sine)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor, operands: Operands) -> list[tf.Tensor]:
        before, upstream = self._split(before, operands), self._split(upstream, operands)
        return [
            tf.reduce_sum(upstream * before, [1, 3], keepdims=True),
            tf.reduce_sum(upstream * tf.gather(before, [1, 0], axis=3), 1, keepdims=True),
        ]


def action_of(step: Step, kernels: int, plan: Schedule) -> Action:
    if isinstance(step, Product):
        return _Multiply(step, kernels, plan)
    if isinstance(step, Transposition):
        return _Transpose(step, kernels, plan)
    return _Gather(step, kernels, plan) if isinstance(step, Shuffle) else _Turn(step, kernels, plan)
