"""What every engine makes of a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any

import tensorflow as tf

from tfqnn.compiler.program import Program
from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
from tfqnn.engines.machine import MACHINE
from tfqnn.planning.cost import Workload

# Takes features (features, groups, rows), weights (weights, groups, filters) and a seed of two integers, which only
# a random run reads. Gives (groups, filters, outputs, rows).
Run = Callable[[tf.Tensor, tf.Tensor, tf.Tensor | None], tf.Tensor]
# A plan that needs more bytes than this must be much faster to be chosen.
MODEST_MEMORY = 2**30


@dataclass(frozen=True)
class Plan:
    """One way to run a program. Making a plan allocates nothing large, so that it can be weighed and refused.

    Attributes:
        run: Computes the outputs.
        summary: The method, in words.
        cost: Estimated microseconds per call, with its backward pass.
        memory: Estimated peak bytes of such a call.
        state_qubits: The width of the widest state vector that it evolves for each row, or of one as large as the
            network that it contracts.
        suits_many_rows: Its time hardly grows with them.
        method: Which of its engine's methods it is, if there are several.
    """

    run: Run
    summary: str
    cost: float
    memory: float
    state_qubits: int = 0
    suits_many_rows: bool = False
    method: Enum | None = None

    def running(self, run: Run) -> Plan:
        return replace(self, run=run)

    def needing(self, further_memory: float) -> Plan:
        return replace(self, memory=self.memory + further_memory)

    def on_engine(self, engine: str) -> Plan:
        name = f'"{engine}", '
        return replace(self, summary=name + self.summary.removeprefix(name))


Planner = Callable[[Program, Workload], Plan]


def out_of_reach(summary: str, memory: float) -> Plan:
    """A plan that no machine could run, kept for its estimate."""

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        raise MemoryError(summary)

    return Plan(run, summary, float("inf"), memory)


def subseed(seed: tf.Tensor | None, number: int | tf.Tensor) -> tf.Tensor | None:
    """A seed independent of those for other numbers."""
    return None if seed is None else tf.random.experimental.stateless_fold_in(seed, tf.cast(number, seed.dtype))


def by_batch_size(few: Plan, many: Plan, most: int) -> Plan:
    """Runs the first plan on up to `most` rows, and the second on more. A backward pass computes it again."""

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        def choose(action: Callable[[Plan], Any]) -> Any:
            return tf.cond(tf.shape(features)[2] <= most, lambda: action(few), lambda: action(many))

        # TensorFlow's own gradient of a branch cannot be compiled by XLA for an unknown batch.
        @custom_gradient
        def chosen(*inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def slopes(plan: Plan, upstream: tf.Tensor) -> list[tf.Tensor]:
                return recomputed_gradients(lambda x, w: plan.run(x, w, seed), inputs, upstream)

            values = choose(lambda plan: plan.run(inputs[0], inputs[1], seed))
            return values, lambda upstream: choose(lambda plan: slopes(plan, upstream))

        return chosen(features, weights)

    return replace(few, run=run, memory=max(few.memory, many.memory))


def modest_memory() -> float:
    """The bytes past which runs take turns, though that costs time."""
    return min(MODEST_MEMORY, MACHINE.memory / 2)


def _in_turn(plans: Sequence[Plan], features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> list[tf.Tensor]:
    """Each plan's outputs. Only one plan is under way at a time, and the backward pass computes each again."""

    def after(earlier: Sequence[tf.Tensor], inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        with tf.control_dependencies(earlier):
            return list(map(tf.identity, inputs))

    runs = [partial(_seeded, plan, subseed(seed, number)) for number, plan in enumerate(plans)]

    @custom_gradient
    def all_outputs(*inputs: tf.Tensor) -> tuple[list[tf.Tensor], Any]:
        def gradient(*upstream: tf.Tensor) -> list[tf.Tensor]:
            totals = list(map(tf.zeros_like, inputs))
            for run, own in zip(runs, map(tf.convert_to_tensor, upstream), strict=True):
                slopes = recomputed_gradients(run, after([own, *totals], inputs), own)
                totals = list(map(tf.add, totals, slopes))
            return totals

        outputs: list[tf.Tensor] = []
        for run in runs:
            outputs.append(run(*after(outputs[-1:], inputs)))
        return outputs, gradient

    return all_outputs(features, weights)


def _seeded(plan: Plan, seed: tf.Tensor | None, features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return plan.run(features, weights, seed)


def run_together(plans: Sequence[Plan], join: Callable[[list[tf.Tensor]], tf.Tensor]) -> Plan:
    """Runs them all on the same inputs, and joins their outputs. If each of them fits in memory, so does this."""
    cost, memory = sum(plan.cost for plan in plans), sum(plan.memory for plan in plans)
    largest = max(plans, key=lambda plan: plan.memory)
    takes_turns = memory > max(modest_memory(), min(2 * largest.memory, MACHINE.memory / 2)) and len(plans) > 1

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        if takes_turns:
            return join(_in_turn(plans, features, weights, seed))
        return join([plan.run(features, weights, subseed(seed, number)) for number, plan in enumerate(plans)])

    summaries = list(dict.fromkeys(plan.summary for plan in (largest, *plans)))
    summary = "; ".join(summaries[:3]) + ("; ..." if len(summaries) > 3 else "")
    if len(plans) > 1:
        summary = f"the sum of {len(plans)} runs{', in turn' * takes_turns}: {summary}"
    state_qubits = max(plan.state_qubits for plan in plans)
    return Plan(run, summary, cost, largest.memory if takes_turns else memory, state_qubits)


def add_plans(plans: Sequence[Plan]) -> Plan:
    return plans[0] if len(plans) == 1 else run_together(plans, tf.add_n)
