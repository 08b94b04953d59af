"""Gradients from shifted runs alone, as on hardware.

Every symbol sits in a Pauli rotation by now, so (f(angle + pi/2) - f(angle - pi/2)) / 2 is exact for each.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.arithmetic import divided_up
from tfqnn.compiler.passes import separate_angles
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import StateVector
from tfqnn.engines.graph.angles import after_start, angles_of, split_start
from tfqnn.engines.graph.chunks import loop
from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.graph.tensors import size_of
from tfqnn.engines.plan import Plan, Planner, subseed
from tfqnn.planning import tuning
from tfqnn.planning.cost import Workload


def shifts_at_once(count: int, plan: Plan, work: Workload) -> int:
    """How many of `count` pairs of shifted runs to put in one call."""
    by_memory = tuning.UNCHUNKED_ELEMENTS * work.itemsize / plan.memory
    by_inputs = tuning.CHUNK_ELEMENTS / (work.rows * work.weight_sets * max(count, 1))
    calls = divided_up(count, max(1, int(min(by_memory, by_inputs))))
    return divided_up(count, max(calls, 1))


def differences(
    evaluate: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], point: tf.Tensor, step: float, at_once: int
) -> tf.Tensor:
    """Half the difference between a step up and a step down in each entry of the point's first axis.

    Args:
        evaluate: Takes the shifted points (entries, groups, shifts, batch) and the number of the call, and gives
            (groups, shifts, batch).
        point: Shape (entries, groups, batch).
        step: The shift.
        at_once: How many entries to shift in one call.
    """
    entries, groups, batch = point.shape[0], point.shape[1], size_of(point, 2)
    calls = divided_up(entries, at_once)

    def one_call(index: tf.Tensor) -> tf.Tensor:
        shifts = tf.one_hot(index * at_once + tf.range(at_once), entries, axis=0, dtype=point.dtype) * step
        values = evaluate(point[:, :, None] + tf.concat([shifts, -shifts], 1)[:, None, :, None], index)
        return tf.transpose(values[:, :at_once] - values[:, at_once:], [1, 0, 2]) / 2

    if calls == 1:
        return one_call(tf.constant(0))
    found = loop(lambda i, array: [array.write(i, one_call(i))], calls, [tf.TensorArray(point.dtype, calls)])[0]
    return tf.reshape(found.stack(), [calls * at_once, groups, batch])[:entries]


def more_rows(work: Workload, factor: int) -> Workload:
    return replace(work, rows=work.rows * factor, most_rows=work.most_rows and work.most_rows * factor)


def weigh_by_row(run: Callable[[tf.Tensor], tf.Tensor], shifted: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """Runs shifted features (features, groups, shifts, rows) as more rows, and weighs the outputs by `upstream`."""
    (entries, groups, shifts), rows = shifted.shape[:3], size_of(shifted, 3)
    values = run(tf.reshape(shifted, [entries, groups, shifts * rows]))
    return tf.reduce_sum(tf.reshape(values, [*values.shape[:3], shifts, rows]) * upstream[:, :, :, None], [1, 2])


def zeros_with_gradient(like: tf.Tensor, angles: tf.Tensor, gradient: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Zeros in the shape of `like`, whose gradient for the angles is what the function makes of the upstream one."""

    @custom_gradient
    def zeros(_: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return tf.zeros_like(like), lambda upstream: gradient(upstream)

    return zeros(angles)


def with_parameter_shift(planner: Planner, program: Program, work: Workload, *, is_external: bool = False) -> Plan:
    """An external engine's runs have no gradient of their own, so for second derivatives they are shifted in turn."""
    separated, data_trees, shared_trees = separate_angles(program)
    work = replace(work, is_training=False)  # the gradient is made of forward runs
    plan = planner(separated, work)
    shifted_planner = partial(with_parameter_shift, planner, is_external=True) if is_external else planner

    # An amplitude turns with half the angle, so the same shifts change it by this much more.
    scale = np.sqrt(0.5) if isinstance(program.readout, StateVector) else 1.0

    def data_gradient(by_row: tf.Tensor, shared: tf.Tensor, upstream: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        given, data = split_start(program, by_row)
        at_once = shifts_at_once(len(data_trees), plan, work)
        run = shifted_planner(separated, more_rows(work, 2 * at_once)).run

        def evaluate(shifted: tf.Tensor, call: tf.Tensor) -> tf.Tensor:
            if given is not None:
                shifted = tf.concat([tf.tile(given[:, :, None], [1, 1, 2 * at_once, 1]), shifted], 0)
            return weigh_by_row(lambda rows: run(rows, shared, subseed(seed, call)), shifted, upstream)

        return scale * differences(evaluate, data, np.pi / 2, at_once)

    def shared_gradient(data: tf.Tensor, shared: tf.Tensor, upstream: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        at_once = shifts_at_once(len(shared_trees), plan, work)
        run = shifted_planner(separated, replace(work, filters=2 * at_once * work.filters)).run

        def evaluate(shifted: tf.Tensor, call: tf.Tensor) -> tf.Tensor:
            values = run(data, tf.reshape(shifted, [len(shared_trees), work.groups, -1]), subseed(seed, call))
            values = tf.reshape(values, [work.groups, 2 * at_once, work.filters, values.shape[2], size_of(data, 2)])
            return tf.reduce_sum(values * upstream[:, None], [3, 4])

        return scale * differences(evaluate, shared, np.pi / 2, at_once)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = angles_of(data_trees, shared_trees, program, features, weights, wrap=True)
        shared = tf.reshape(shared, [len(shared_trees), work.groups, work.filters])
        by_row = after_start(program, features, data)
        values = plan.run(
            after_start(program, features, tf.stop_gradient(data)), tf.stop_gradient(shared), subseed(seed, 0)
        )
        if not program.takes_state:  # no shift gives the gradient of a state, so that is the engine's own
            values = tf.stop_gradient(values)
        # One term for each kind of angle, so that a tape runs only the shifts of those that it watches.
        terms = [values]
        if data_trees:
            terms.append(
                zeros_with_gradient(values, data, partial(data_gradient, by_row, shared, seed=subseed(seed, 1)))
            )
        if shared_trees:
            terms.append(
                zeros_with_gradient(values, shared, partial(shared_gradient, by_row, shared, seed=subseed(seed, 2)))
            )
        return tf.add_n(terms)

    # The shifted runs of one call are what takes the memory.
    at_once = max(shifts_at_once(len(trees), plan, work) for trees in (data_trees, shared_trees))
    return replace(
        plan, run=run, memory=max(plan.memory, planner(separated, more_rows(work, 2 * max(at_once, 1))).memory)
    )
