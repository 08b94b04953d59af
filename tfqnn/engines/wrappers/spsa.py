"""Gradients from one random step of all weights at once: Spall's simultaneous perturbation.

With signs s of +1 or -1, (f(w + c s) - f(w)) / c times s has the mean f'(w) + O(c**2). The term of order c holds an
odd number of signs, so it averages to zero, and the forward pass can serve as one of the two runs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import tensorflow as tf

from tfqnn.engines.options import SPSA
from tfqnn.engines.plan import Plan, subseed
from tfqnn.engines.wrappers.parameter_shift import zeros_with_gradient
from tfqnn.planning.cost import Workload

# Of a run's (groups, filters, outputs, rows), the axes that one set of weights reaches, and those that one row does.
_REACHED_BY_WEIGHTS, _REACHED_BY_FEATURES = (2, 3), (1, 2)


def with_spsa(planner: Callable[[Workload], Plan], work: Workload, rule: SPSA, given: int = 0) -> Plan:
    """The first `given` features are a state, which a step would take far from the norm 1. Its gradient is exact."""
    plan = planner(replace(work, is_training=False))  # the gradient is made of forward runs

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        state, features = (features[:given], features[given:]) if given else (None, features)
        x, w = tf.stop_gradient(features), tf.stop_gradient(weights)

        def run_at(x: tf.Tensor, w: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
            return plan.run(tf.concat([state, x], 0) if given else x, w, seed)

        values = run_at(x, w, subseed(seed, 0))
        values = values if given else tf.stop_gradient(values)

        def term(point: tf.Tensor, run_moved: Callable[..., tf.Tensor], axes: tuple[int, int], draw: int) -> tf.Tensor:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                for_signs, for_up, for_down = (subseed(subseed(seed, draw), use) for use in range(3))
                bits = tf.random.stateless_uniform(tf.shape(point), for_signs, 0, 2, tf.int32)
                signs = tf.cast(2 * bits - 1, point.dtype)
                step = rule.perturbation * signs
                above = run_moved(step, for_up)
                rise = (above - run_moved(-step, for_down)) / 2 if rule.two_sided else above - values
                return signs * tf.reduce_sum(upstream * tf.stop_gradient(rise), axes) / rule.perturbation

            return zeros_with_gradient(values, point, gradient)

        # One term for each, so that a tape runs only the step of what it watches.
        terms = [values]
        if weights.shape[0]:
            terms.append(term(weights, lambda step, seed: run_at(x, w + step, seed), _REACHED_BY_WEIGHTS, 1))
        if features.shape[0]:
            terms.append(term(features, lambda step, seed: run_at(x + step, w, seed), _REACHED_BY_FEATURES, 2))
        return tf.add_n(terms)

    return plan.running(run)
