"""What becomes of the probabilities of outcomes: their corrections, and the samples that are drawn from them."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfqnn.compiler.frontend.measurement import Part
from tfqnn.compiler.readouts import DensityMatrix
from tfqnn.engines.graph.tensors import constant, shape_of, size_of
from tfqnn.engines.plan import Plan


def mixed(plan: Plan, part: Part) -> Plan:
    """Mixes a part's probabilities or density matrix with the I/d that global depolarization leaves."""
    if part.survival == 1:
        return plan
    readout, outputs = part.program.readout, part.program.outputs

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        pure = plan.run(features, weights, seed)
        if not isinstance(readout, DensityMatrix):
            return part.survival * pure + (1 - part.survival) / outputs
        side = 2 ** len(readout.qubits)
        identity = tf.reshape(tf.eye(2 * side, side, dtype=pure.dtype), [outputs, 1])  # with imaginary parts of zero
        return part.survival * pure + (1 - part.survival) / side * identity

    return plan.running(run)


def mitigated(plan: Plan, part: Part) -> Plan:
    """Undoes each qubit's readout error in the plan's frequencies, and weighs them for the extrapolation."""

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        outputs = plan.run(features, weights, seed)
        shape, (groups, filters, outcomes) = shape_of(outputs), outputs.shape[:3]
        for bit, (up, down) in enumerate(part.misreadings):
            inverse = constant(np.linalg.inv([[1 - up, down], [up, 1 - down]]), outputs)
            halves = tf.reshape(outputs, [groups * filters * 2**bit, 2, (outcomes >> (bit + 1)) * shape[3]])
            outputs = tf.reshape(tf.einsum("ab,sbk->sak", inverse, halves), shape)
        return outputs if part.weight == 1 else part.weight * outputs

    return plan.running(run)


def as_distribution(estimates: tf.Tensor) -> tf.Tensor:
    """Mitigation can leave an outcome a negative share. It gets none, and the others are scaled to add up to 1."""
    clipped = tf.where(estimates < 0, tf.zeros_like(estimates), estimates)
    return clipped / tf.reduce_sum(clipped, 2, keepdims=True)


def drawn(shares: tf.Tensor, shots: int, seed: tf.Tensor | None, *, are_counted: bool) -> tf.Tensor:
    """Bit strings, (groups, filters, shots * bits, rows), from the outcomes' shares (groups, filters, outcomes, rows).

    Args:
        shares: Probabilities to draw from, or frequencies.
        shots: How many strings each row gets.
        seed: For the draws.
        are_counted: The shares are the frequencies of that many shots, which are then only put in a random order.
    """
    (groups, filters, outcomes), rows = shares.shape[:3], size_of(shares, 3)
    bits, batch = outcomes.bit_length() - 1, groups * filters * rows
    by_row = tf.reshape(tf.transpose(tf.stop_gradient(shares), [0, 1, 3, 2]), [batch, outcomes])
    bounds = tf.cumsum(tf.cast(by_row, tf.float64), 1)
    points = tf.random.stateless_uniform([batch, shots], seed, dtype=tf.float64)
    if are_counted:
        points = (tf.cast(tf.argsort(points), tf.float64) + 0.5) / shots
    chosen = tf.searchsorted(bounds, points * bounds[:, -1:], side="right")
    strings = tf.cast(chosen[:, :, None] // 2 ** np.arange(bits, dtype=np.int32)[::-1] % 2, shares.dtype)
    strings += 0 * tf.cast(bounds[:, -1:, None], shares.dtype)  # a NaN stays in its row
    return tf.transpose(tf.reshape(strings, [groups, filters, rows, shots * bits]), [0, 1, 3, 2])
