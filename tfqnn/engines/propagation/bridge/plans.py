"""The plan of Pauli propagation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from math import prod

import numpy as np
import tensorflow as tf

from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Probabilities
from tfqnn.engines.graph.angles import program_angles
from tfqnn.engines.graph.threads import threads
from tfqnn.engines.native.bridge import calls
from tfqnn.engines.plan import Plan
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.bridge.tensors import on_tensors
from tfqnn.engines.propagation.budget import TooLargeError
from tfqnn.engines.propagation.limits import PauliPropagation, Trial
from tfqnn.engines.propagation.reference import reference_outputs
from tfqnn.engines.propagation.runner import Runner
from tfqnn.engines.propagation.structure import Structure, products_in, structure_of
from tfqnn.engines.propagation.watch import Watch
from tfqnn.engines.selection import describe_bytes
from tfqnn.engines.wrappers.readouts import from_expectations
from tfqnn.planning.cost import Workload

# Each row's waves and outputs have a value and a gradient, of which TensorFlow and the runner hold a copy each.
_COPIES_AT_THE_ENDS = 6


def _too_large(limits: PauliPropagation, refusal: TooLargeError) -> ValueError:
    return ValueError(
        f"The limits are too high for this circuit: {limits} would need {describe_bytes(refusal.args[0])} of memory or "
        "more for its Pauli strings, which this machine cannot spare. Give a lower `max_terms`, such as 1000, and "
        "raise it while `layer.truncation_error(x)` is too large."
    )


def _reference(structure: Structure, runner: Runner, data: np.ndarray, shared: np.ndarray, count: int) -> np.ndarray:
    outputs, truncated = runner.forward(data, shared, threads=count), np.flatnonzero(~structure.is_whole)
    share = tuning.SPARE_STRINGS // max(len(truncated) * prod(shared.shape[1:]), 1)
    spare = min(max(share, tuning.FEWEST_SPARE_STRINGS), tuning.MOST_SPARE_STRINGS)
    strings = max(tuning.REFERENCE_FACTOR * int(structure.most_alive.max()), spare)
    for group, filter in product(*map(range, shared.shape[1:])):
        waves = data[:, group], shared[:, group, filter]
        outputs[group, filter, truncated] = reference_outputs(structure, truncated.tolist(), strings, waves, count)
    return outputs


def _forward(
    structure: Structure, runner: Runner, limits: PauliPropagation, work: Workload
) -> Callable[..., np.ndarray]:
    watch = Watch(structure, limits, work.is_training)

    def forward(data: np.ndarray, shared: np.ndarray, *, threads: int) -> np.ndarray:
        if isinstance(limits, Trial) and limits.is_reference:
            try:
                return _reference(structure, runner, data, shared, threads)
            except TooLargeError as refusal:
                raise _too_large(PauliPropagation(limits.max_weight, limits.max_terms), refusal) from None
        outputs = runner.forward(data, shared, threads=threads)
        if not isinstance(limits, Trial):
            watch.see(data, shared, outputs, threads)
        return outputs

    return forward


def _summary(structure: Structure, program: Program) -> str:
    products = sum(map(products_in, structure.formulas))
    return (
        f"Pauli propagation through {program.width} qubits, with up to {structure.most_alive.max():,} strings per "
        f"observable and {products:,} products in all; {'exact' if structure.is_whole.all() else 'truncated'}"
    )


def _plan_expectations(limits: PauliPropagation, program: Program, work: Workload) -> Plan:
    if program.widest_operation > WIDEST_CHANNEL:
        raise ValueError(
            f"In Pauli propagation a matrix may act on at most {WIDEST_CHANNEL} qubits, and the circuit has one on "
            f"{program.widest_operation}. Write it as smaller gates, as cirq.quantum_shannon_decomposition does."
        )
    try:
        structure = structure_of(program, limits, threads())
    except TooLargeError as refusal:
        raise _too_large(limits, refusal) from None
    runner, in_ops = Runner(structure, work.dtype), partial(on_tensors, structure, work)
    forward = _forward(structure, runner, limits, work)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=False)
        shared = tf.reshape(shared, [shared.shape[0], *weights.shape[1:]])
        waves = [tf.concat([tf.cos(angles), tf.sin(angles)], 0) for angles in (data, shared)]
        if not work.may_call_python:
            return in_ops(*waves)
        runner.prepare()
        return calls.on_arrays(forward, runner.backward, program.outputs, in_ops)(*waves)

    time, memory = runner.estimate(work.weight_sets, work.rows)
    per_row = work.groups * (len(structure.route.data_waves) + work.filters * program.outputs)
    memory += structure.bytes + _COPIES_AT_THE_ENDS * per_row * work.rows * work.itemsize
    return Plan(
        run, _summary(structure, program) + ("" if work.may_call_python else "; in TensorFlow ops"), time, memory
    )


def plan_propagation(limits: PauliPropagation, program: Program, work: Workload) -> Plan:
    plan = from_expectations(partial(_plan_expectations, limits), program, work)
    if not isinstance(program.readout, Probabilities):
        return plan

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        # Truncation can leave an outcome a negative share. It has got none, so the others add up to more than 1.
        shares = plan.run(features, weights, seed)
        return shares / tf.reduce_sum(shares, 2, keepdims=True)

    return plan.running(run)
