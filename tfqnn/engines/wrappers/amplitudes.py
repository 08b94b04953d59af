"""Amplitude encoding: features as a state's amplitudes, loaded directly or prepared by gates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfqnn.circuits.library.amplitudes import gray_codes
from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.graph.tensors import size_of, take, walsh_transform
from tfqnn.engines.plan import Plan, subseed
from tfqnn.engines.wrappers.parameter_shift import differences, more_rows, shifts_at_once, weigh_by_row
from tfqnn.planning.cost import Workload

# Measured copies of the whole batch's amplitudes, with their gradients: to normalize them, and to make angles of them.
_NORMALIZING_COPIES, _PREPARING_COPIES = 10, 40


def _batch_bytes(work: Workload, qubits: int) -> float:
    return 2.0**qubits * work.groups * work.rows * work.itemsize


def normalized(features: tf.Tensor, qubits: int) -> tf.Tensor:
    """Pads the first axis to 2**qubits and scales it to unit length. All zeros become |0...0>."""
    padded = tf.pad(features, [[0, 2**qubits - features.shape[0]], [0, 0], [0, 0]])
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    largest = tf.stop_gradient(tf.reduce_max(tf.abs(padded), 0, keepdims=True))
    first = tf.one_hot(0, 2**qubits, dtype=features.dtype)[:, None, None]
    is_blank = tf.reduce_all(padded == 0, 0, keepdims=True)
    scaled = tf.where(is_blank, first, padded / tf.where(is_blank, tf.ones_like(largest), largest))
    return scaled * tf.math.rsqrt(tf.reduce_sum(scaled * scaled, 0, keepdims=True))


def preparation_angles(amplitudes: tf.Tensor) -> tf.Tensor:
    """The angles of `state_preparation` for amplitudes of any length: (2**n, ...) to (2**n - 1, ...)."""
    length, groups, rows = amplitudes.shape[0], amplitudes.shape[1], size_of(amplitudes, 2)
    norms = tf.cast(tf.reshape(amplitudes, [length, groups * rows]), tf.float64)
    levels: list[tf.Tensor] = []
    while (count := norms.shape[0] // 2) > 0:
        left, right = norms[::2], norms[1::2]
        is_empty = (left == 0) & (right == 0)
        left = tf.where(is_empty, tf.ones_like(left), left)  # where the angle is arbitrary, its slope is not a NaN
        levels.insert(0, take(walsh_transform(2 * tf.atan2(right, left)) / count, gray_codes(count.bit_length() - 1)))
        norms = tf.where(is_empty, tf.zeros_like(left), tf.sqrt(left * left + right * right))
    return tf.cast(tf.reshape(tf.concat(levels, 0), [length - 1, groups, rows]), amplitudes.dtype)


def loaded(plan: Plan, work: Workload, qubits: int) -> Plan:
    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        return plan.run(normalized(features, qubits), weights, seed)

    return plan.running(run).needing(_NORMALIZING_COPIES * _batch_bytes(work, qubits))


def prepared(planner: Callable[[Workload], Plan], work: Workload, qubits: int, is_noisy: bool) -> Plan:
    """Feeds amplitudes to a plan whose features are the angles of their preparation.

    Those angles have no slope where two neighbouring amplitudes are zero, as in most images. But without noise the
    outputs are a quadratic form in the amplitudes, whose slope is exactly half the difference at +1 and -1.
    """
    plan = planner(work)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        amplitudes = normalized(features, qubits)
        if is_noisy:
            return plan.run(preparation_angles(amplitudes), weights, seed)
        outputs = plan.run(preparation_angles(tf.stop_gradient(amplitudes)), weights, subseed(seed, 0))

        @custom_gradient
        def linked(outputs: tf.Tensor, amplitudes: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                at_once = shifts_at_once(2**qubits, plan, work)
                wider = planner(more_rows(work, 2 * at_once)).run

                def evaluate(shifted: tf.Tensor, call: tf.Tensor) -> tf.Tensor:
                    own = subseed(seed, call + 1)
                    values = weigh_by_row(lambda rows: wider(preparation_angles(rows), weights, own), shifted, upstream)
                    return values * tf.reduce_sum(shifted * shifted, 0)

                return [upstream, differences(evaluate, amplitudes, 1.0, at_once)]

            return tf.identity(outputs), gradient

        return linked(outputs, amplitudes)

    return plan.running(run).needing(_PREPARING_COPIES * _batch_bytes(work, qubits))
