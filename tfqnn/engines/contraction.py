"""Runs a schedule's steps on a tensor, with a backward pass that can undo them instead of storing every state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfqnn.compiler.blocks import IMAGINARY
from tfqnn.compiler.layout import Phase, Product, Schedule, Shuffle, Step, Transposition
from tfqnn.compiler.program import Rotation
from tfqnn.engines.tensors import multiply, transpose


class _Kernel(Protocol):
    """A step, linear in the state. States pass between steps in whatever shape the last one left."""

    def apply(self, state: tf.Tensor) -> tf.Tensor: ...

    def apply_transposed(self, state: tf.Tensor) -> tf.Tensor: ...

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor | None]:
        """For each operand, given the state before the step and the gradient after it."""


class _Multiply:
    def __init__(self, step: Product, matrix: tf.Tensor, rows_last: bool, batch: int) -> None:
        self.multiply_adds = batch * step.before * step.after * prod(step.shape)
        self.is_constant = not any(isinstance(operation, Rotation) for operation in step.block.operations)
        self.outputs, self.inputs = step.shape
        self.operand_shape = [-1, *step.shape]
        count = -1 if step.per_row else matrix.shape[0]
        self.lead = [] if count == 1 else [count]
        before, self.after = step.before, step.after
        if rows_last:
            self.after = -1
        elif not step.per_row:
            before = -1
        self.sums = self.after != 1 and before != 1
        self.front = [*self.lead, *([before] if self.sums or self.after == 1 else [])]
        self.matrix = tf.reshape(matrix, [*self.lead, *[1] * (self.sums and bool(self.lead)), *step.shape])

    def _shaped(self, state: tf.Tensor, middle: int) -> tf.Tensor:
        return tf.reshape(state, [*self.front, middle, *([] if self.after == 1 else [self.after])])

    def _multiply(self, state: tf.Tensor, transposed: bool) -> tf.Tensor:
        state = self._shaped(state, self.outputs if transposed else self.inputs)
        if self.after == 1:
            return multiply(state, self.matrix, (False, not transposed), self.multiply_adds)
        return multiply(self.matrix, state, (transposed, False), self.multiply_adds)

    def apply(self, state: tf.Tensor) -> tf.Tensor:
        return self._multiply(state, False)

    def apply_transposed(self, state: tf.Tensor) -> tf.Tensor:
        return self._multiply(state, True)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor | None]:
        if self.is_constant:
            return [None]
        before, upstream = self._shaped(before, self.inputs), self._shaped(upstream, self.outputs)
        outer = multiply(upstream, before, (self.after == 1, self.after != 1), self.multiply_adds)
        return [tf.reshape(tf.reduce_sum(outer, -3) if self.sums else outer, self.operand_shape)]


class _Transpose:
    def __init__(self, step: Transposition, kernels: int, rows_last: bool, batch: int) -> None:
        self.elements = batch * prod(step.shape)
        self.shape = [kernels, *step.shape, -1] if rows_last else [-1, *step.shape]
        self.order = [0, *(1 + axis for axis in step.permutation), *range(len(step.shape) + 1, len(self.shape))]

    def apply(self, state: tf.Tensor) -> tf.Tensor:
        return transpose(tf.reshape(state, self.shape), self.order, self.elements)

    def apply_transposed(self, state: tf.Tensor) -> tf.Tensor:
        inverse = sorted(range(len(self.order)), key=self.order.__getitem__)
        return transpose(tf.reshape(state, [self.shape[axis] for axis in self.order]), inverse, self.elements)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor | None]:
        return []


class _Gather:
    def __init__(self, step: Shuffle, kernels: int) -> None:
        self.sources = step.sources().astype(np.int32)
        self.shape = [kernels, len(self.sources), -1]

    def apply(self, state: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(state, self.shape), self.sources, axis=1)

    def apply_transposed(self, state: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(state, self.shape), np.argsort(self.sources).astype(np.int32), axis=1)

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor | None]:
        return []


def phase_shape(step: Phase) -> tuple[int, int]:
    """The lengths before and after the imaginary axis."""
    lengths, position = list(step.axes.values()), list(step.axes).index(IMAGINARY)
    return prod(lengths[:position]), prod(lengths[position + 1 :])


class _Turn:
    """Takes the cosine (groups, 1, before, 1, after * rows) and the sine, negated for the real part (..., 2, ...)."""

    def __init__(self, step: Phase, cosine: tf.Tensor, sine: tf.Tensor, kernels: int) -> None:
        self.cosine, self.sine = cosine, sine
        self.shape = [cosine.shape[0], kernels // cosine.shape[0], phase_shape(step)[0], 2, -1]

    def apply(self, state: tf.Tensor) -> tf.Tensor:
        state = tf.reshape(state, self.shape)
        return state * self.cosine + tf.gather(state, [1, 0], axis=3) * self.sine

    def apply_transposed(self, state: tf.Tensor) -> tf.Tensor:
        state = tf.reshape(state, self.shape)
        return state * self.cosine - tf.gather(state, [1, 0], axis=3) * self.sine

    def gradients(self, before: tf.Tensor, upstream: tf.Tensor) -> list[tf.Tensor | None]:
        before, upstream = tf.reshape(before, self.shape), tf.reshape(upstream, self.shape)
        return [
            tf.reduce_sum(upstream * before, [1, 3], keepdims=True),
            tf.reduce_sum(upstream * tf.gather(before, [1, 0], axis=3), 1, keepdims=True),
        ]


def _kernel(step: Step, operands: Iterator[tf.Tensor], kernels: int, plan: Schedule) -> _Kernel:
    rows_last = plan.rows_last
    if isinstance(step, Product):
        matrix = next(operands)
        if rows_last and matrix.shape[0] != kernels:
            matrix = tf.tile(matrix, [kernels, 1, 1])
        return _Multiply(step, matrix, rows_last, kernels * plan.rows)
    if isinstance(step, Transposition):
        return _Transpose(step, kernels, rows_last, kernels * plan.rows)
    if isinstance(step, Shuffle):
        return _Gather(step, kernels)
    return _Turn(step, next(operands), next(operands), kernels)


def contract(
    plan: Schedule, state: tf.Tensor, operands: Sequence[tf.Tensor], kernels: int, *, undo: bool = False
) -> tf.Tensor:
    """The tensor after the steps, as (kernels * rows, elements) or, with rows last, (kernels, elements, rows).

    Args:
        plan: The steps.
        state: The tensor before them.
        operands: A matrix for each product, and a cosine and a sine for each phase, in the order of the steps.
        kernels: How many sets of weights the tensor holds.
        undo: The steps are isometries, and the backward pass recovers each state from the next.
    """
    elements = prod(plan.axes.values())

    @tf.custom_gradient
    def run(start: tf.Tensor, *operands: tf.Tensor) -> tuple[tf.Tensor, Any]:
        supply = iter(operands)
        steps = [_kernel(step, supply, kernels, plan) for step in plan.steps]
        states = [start]
        for step in steps:
            states[-1:] = [step.apply(states[-1])] if undo else [states[-1], step.apply(states[-1])]

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            found: list[tf.Tensor | None] = []
            before = states[-1]
            for index, step in reversed(list(enumerate(steps))):
                # Left free, the undoing would run ahead of the gradients and hold every state after all.
                with tf.control_dependencies([upstream, *(g for g in found[:2] if g is not None)] if undo else []):
                    before = step.apply_transposed(before) if undo else states[index]
                found[:0] = step.gradients(before, upstream)
                upstream = step.apply_transposed(upstream)
            return [tf.reshape(upstream, tf.shape(start)), *found]

        return tf.reshape(states[-1], [kernels, elements, -1] if plan.rows_last else [-1, elements]), gradient

    return run(state, *operands)
