"""Replaces exact probabilities by the frequencies of a number of measurements."""

from __future__ import annotations

import tensorflow as tf

from tfqnn.compiler.frontend.measurement import Part
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.graph.tensors import constant, matmul, size_of
from tfqnn.engines.plan import Plan, subseed
from tfqnn.planning.cost import Workload

# Measured bytes for each outcome of each row: its probability, the draw's masses and counts in float64, and gradients.
_BYTES_PER_OUTCOME = 48
# TensorFlow copies a graph's constants this often while it traces and optimizes it.
_COPIES_OF_A_CONSTANT = 15


def _counts(probabilities: tf.Tensor, shots: int | tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
    """A multinomial draw along the third of four axes, one bit at a time, so its cost is the same for any `shots`."""
    *weight_sets, outcomes, _ = probabilities.shape
    rows = size_of(probabilities, 3)
    masses = tf.cast(tf.where(probabilities > 0, probabilities, tf.zeros_like(probabilities)), tf.float64)
    counts = tf.broadcast_to(tf.cast(shots, tf.float64), [*weight_sets, 1, rows])
    for bit in range(outcomes.bit_length() - 1):
        halves = tf.reduce_sum(tf.reshape(masses, [*weight_sets, 2**bit, 2, outcomes >> (bit + 1), rows]), 4)
        chance = tf.math.divide_no_nan(halves[:, :, :, 0], tf.reduce_sum(halves, 3))
        zeros = tf.random.stateless_binomial(tf.shape(counts), subseed(seed, bit), counts, chance, tf.float64)
        counts = tf.reshape(tf.stack([zeros, counts - zeros], 3), [*weight_sets, 2 ** (bit + 1), rows])
    return counts


def sampled(plan: Plan, part: Part, shots: int, work: Workload) -> Plan:
    """Turns a plan for a part's program into one for its outcomes' frequencies, with the exact values' gradient."""

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        exact = plan.run(features, weights, subseed(seed, 0))
        if isinstance(part.program.readout, Expectations):  # of one term, whose outcomes are +1 and -1
            exact = tf.concat([1 + exact, 1 - exact], 2) / 2
        exact = part.survival * exact + (1 - part.survival) / exact.shape[2]
        frequencies = tf.cast(_counts(exact, shots, subseed(seed, 1)) / shots, exact.dtype)
        return tf.stop_gradient(frequencies) + (exact - tf.stop_gradient(exact))

    return plan.running(run).needing(_BYTES_PER_OUTCOME * part.program.outputs * work.weight_sets * work.rows)


def depolarized(plan: Plan, part: Part, shots: int) -> Plan:
    """For a plan that measures by itself: replaces the shots that global depolarization strikes by random outcomes."""
    if part.survival == 1:
        return plan

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        frequencies = plan.run(features, weights, subseed(seed, 0))
        counts = tf.round(tf.cast(tf.where(frequencies > 0, frequencies, 0), tf.float64) * shots)
        survival = tf.constant(part.survival, tf.float64)
        kept = tf.random.stateless_binomial(tf.shape(counts), subseed(seed, 1), counts, survival, tf.float64)
        struck = _counts(tf.ones_like(kept), shots - tf.reduce_sum(kept, 2, keepdims=True), subseed(seed, 2))
        return frequencies + tf.cast((kept + struck - counts) / shots, frequencies.dtype)  # a NaN stays

    return plan.running(run)


def averaged(plan: Plan, part: Part, work: Workload) -> Plan:
    """Turns a plan for a part's frequencies into one for what they add to the outputs."""
    values = part.values
    assert values is not None

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        return matmul(constant(values.T, weights), plan.run(features, weights, seed))

    for_table = values.nbytes + _COPIES_OF_A_CONSTANT * values.size * work.itemsize
    return plan.running(run).needing(for_table)
