"""The Fubini-Study metric of a circuit as written, and the natural gradient that solves against it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.compiler.generators import commuting_layers, trainable_rotations, weight_uses
from tfqnn.compiler.passes import separate_angles
from tfqnn.compiler.program import Program, Rotation
from tfqnn.engines.graph.angles import after_start, evaluate_angles
from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.graph.devices import without_tf32
from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.graph.tensors import constant, size_of, take, transpose
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.plan import Plan
from tfqnn.engines.table import AUTO
from tfqnn.planning import tuning
from tfqnn.planning.cost import Workload


def _without_tf32(plan: Plan) -> Plan:
    """The diagnostics run these plans directly, and not through a `Simulation`."""
    return plan.running(lambda x, w, seed: without_tf32(lambda x, w: plan.run(x, w, seed), x, w))


def plan_exact(program: Program, work: Workload) -> Plan:
    return _without_tf32(AUTO.planner(Options())(program, work))


def weights_as_features(program: Program) -> Program:
    return replace(program, features=(*program.features, *program.weights), weights=())


def _as_outputs(matrices: tf.Tensor) -> tf.Tensor:
    """(rows, n, n) in the shape that a `Run` gives."""
    return transpose(tf.reshape(matrices, [size_of(matrices, 0), matrices.shape[1] ** 2]))[None, None]


def as_matrices(outputs: tf.Tensor) -> tf.Tensor:
    """The outputs of a metric's plan as (rows, n, n)."""
    side = isqrt(outputs.shape[2])
    return tf.reshape(transpose(outputs[0, 0]), [size_of(outputs, 3), side, side])


def _block_diagonal(program: Program, work: Workload) -> tuple[list[Rotation], Plan]:
    """Within a layer, the metric of the angles is a quarter of the generators' covariance."""
    layers = commuting_layers(program)
    rotations = [rotation for layer, _ in layers for rotation in layer]
    plans = [plan_exact(products, work) for _, products in layers]
    # Which output each entry reads, where the one after the last is zero.
    entries = np.full((len(rotations),) * 2, sum(products.outputs for _, products in layers))
    start = read = 0
    for layer, products in layers:
        upper, lower = np.triu_indices(len(layer)) + np.array(start)
        entries[upper, lower] = entries[lower, upper] = read + np.arange(products.outputs)
        start, read = start + len(layer), read + products.outputs

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        outputs = [plan.run(features, weights, None)[0, 0] for plan in plans]
        values = transpose(tf.concat([*outputs, tf.zeros_like(outputs[0][:1])], 0))
        moments = tf.gather(values, entries, axis=1)
        means = tf.linalg.diag_part(moments)
        moments = tf.linalg.set_diag(moments, tf.ones_like(means))
        return _as_outputs((moments - means[:, :, None] * means[:, None] * constant(entries < read, means)) / 4)

    return rotations, Plan(run, "its block-diagonal metric", 0, sum(plan.memory for plan in plans))


def _full(program: Program, work: Workload) -> tuple[list[Rotation], Plan]:
    """The state's derivative by an angle is half the state with that angle turned by pi."""
    rotations = trainable_rotations(program)
    separated, trees, _ = separate_angles(weights_as_features(program))
    turns = np.zeros((len(trees), 1 + len(rotations)))
    turns[[program.rotations.index(rotation) for rotation in rotations], 1 + np.arange(len(rotations))] = np.pi
    turns = np.pad(turns, [(program.start.size, 0), (0, 0)])  # a given state comes first, and stays as it is
    chunk = max(1, tuning.CHUNK_ELEMENTS // (turns.shape[1] * 2 ** (program.width + 1)))
    states = plan_exact(separated, replace(work, rows=min(chunk, work.rows) * turns.shape[1], most_rows=None))

    def metric(angles: tf.Tensor) -> tf.Tensor:
        rows = size_of(angles, 1)
        turned = tf.reshape(angles[:, :, None] + constant(turns[:, None], angles), [len(turns), 1, -1])
        vectors = transpose(states.run(turned, tf.zeros([0, 1, 1], angles.dtype), None)[0, 0])
        vectors = tf.reshape(vectors, [rows, turns.shape[1], 2, 2**program.width])
        real, imaginary = tf.unstack(vectors, axis=2)
        flat = tf.concat([real, imaginary], 2)
        # The state times 1 and times i: the directions that change nothing.
        gauge = tf.concat([flat[:, :1], tf.concat([-imaginary[:, :1], real[:, :1]], 2)], 1)
        along = tf.matmul(flat[:, 1:], gauge, transpose_b=True)
        return (tf.matmul(flat[:, 1:], flat[:, 1:], transpose_b=True) - tf.matmul(along, along, transpose_b=True)) / 4

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        inputs = tf.concat([features, tf.tile(weights, [1, 1, size_of(features, 2)])], 0)
        angles = evaluate_angles(trees, weights_as_features(program), inputs, weights[:0], wrap=True)
        angles = after_start(separated, features[:, 0], angles)
        return _as_outputs(in_chunks(metric, angles, [], chunk, axis=0))

    # A row's turned states are all held at once, in three arrangements. They need no backward pass.
    vectors = 3 * min(chunk, work.rows) * turns.shape[1] * 2.0 ** (program.width + 1) * work.itemsize
    summary = f"its full metric, from state vectors of {program.width} qubits"
    return rotations, Plan(run, summary, 0, states.memory / 2 + vectors)


def plan_metric(program: Program, work: Workload, approximation: str) -> Plan:
    """For a noiseless program that reads its state, and a single weight set. The outputs are the metric's entries."""
    count = len(program.weights)
    if not trainable_rotations(program):
        return Plan(lambda x, w, _: tf.zeros([1, 1, count**2, size_of(x, 2)], w.dtype), "a metric of zero", 0, 0)
    rotations, of_angles = (_full if approximation == "full" else _block_diagonal)(program, work)
    trees, symbols, uses = weight_uses(program, rotations)
    users, used = np.array(uses).T

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        rows = size_of(features, 2)
        copies = tf.tile(take(weights, used), [1, 1, rows])
        with tf.GradientTape() as tape:
            tape.watch(copies)
            fresh = replace(program, features=(*program.features, *symbols), weights=())
            angles = evaluate_angles(trees, fresh, tf.concat([features, copies], 0), weights[:0])
        slopes = tape.gradient(angles, copies, unconnected_gradients="zero")[:, 0]
        jacobian = tf.math.unsorted_segment_sum(slopes, users * count + used, len(rotations) * count)
        jacobian = tf.reshape(transpose(jacobian), [rows, len(rotations), count])
        by_angle = as_matrices(of_angles.run(features, weights, None))
        return _as_outputs(tf.matmul(jacobian, tf.matmul(by_angle, jacobian), transpose_a=True))

    memory = of_angles.memory + 4.0 * work.rows * len(rotations) ** 2 * 8
    return _without_tf32(replace(of_angles, run=run, memory=memory))


def with_natural_gradient(
    planner: Callable[[Workload], Plan], ideal: Program, work: Workload, rule: NaturalGradient
) -> Plan:
    """Preconditions a plan that takes the weights as further features, which gives each row a gradient of its own."""
    plan, metric = planner(work), plan_metric(ideal, work, rule.approximation)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        @custom_gradient
        def per_row(weights: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                damped = tf.cast(as_matrices(metric.run(features, weights, None)), tf.float64)
                if work.frozen:  # a step of the other weights must not count on these moving too
                    trains = ~np.isin(np.arange(weights.shape[0]), work.frozen)
                    damped *= constant(trains[:, None] == trains, damped)
                damped += rule.damping * tf.eye(weights.shape[0], dtype=tf.float64)
                steps = tf.linalg.solve(damped, tf.cast(transpose(upstream, [2, 0, 1]), tf.float64))
                return tf.cast(tf.reduce_sum(steps, 0)[:, :, None], weights.dtype)

            return tf.tile(weights, [1, 1, size_of(features, 2)]), gradient

        return plan.run(tf.concat([features, per_row(weights)], 0), weights[:0], seed)

    return Plan(run, f"{plan.summary}; and {metric.summary}", plan.cost, plan.memory + metric.memory)
