"""Readouts that an engine lacks, made from one that it has."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from tfqnn.compiler.passes import read_z_strings
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Probabilities
from tfqnn.engines.graph.tensors import walsh_transform
from tfqnn.engines.plan import Plan, Planner
from tfqnn.planning.cost import Workload

# Probabilities take one expectation for every subset of the qubits.
MOST_QUBITS_FROM_EXPECTATIONS = 12


def from_expectations(planner: Planner, program: Program, work: Workload) -> Plan:
    """Lets a planner that reads only expectations give probabilities too."""
    if not isinstance(program.readout, Probabilities):
        return planner(program, work)
    if len(qubits := program.readout.qubits) > MOST_QUBITS_FROM_EXPECTATIONS:
        raise ValueError(
            f"With noise or on this engine, at most {MOST_QUBITS_FROM_EXPECTATIONS} qubits can be read jointly, for "
            f"probabilities, projectors or `shots`, and the layer measures {len(qubits)} together. Read fewer, or use "
            "a cirq.Sampler."
        )
    return _as_probabilities(planner(read_z_strings(program, qubits), work), program)


def also_probabilities(
    planner: Callable[[Program, Workload], Plan | None],
) -> Callable[[Program, Workload], Plan | None]:
    """Likewise, for a planner that gives None where it has no plan."""

    def plan(program: Program, work: Workload) -> Plan | None:
        if (
            not isinstance(readout := program.readout, Probabilities)
            or len(readout.qubits) > MOST_QUBITS_FROM_EXPECTATIONS
        ):
            return planner(program, work)
        found = planner(read_z_strings(program, readout.qubits), work)
        return found and _as_probabilities(found, program)

    return plan


def _as_probabilities(plan: Plan, program: Program) -> Plan:
    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        probabilities = walsh_transform(plan.run(features, weights, seed)) / program.outputs
        return probabilities + tf.stop_gradient(tf.nn.relu(-probabilities))  # rounding can take a zero below itself

    return plan.running(run)
