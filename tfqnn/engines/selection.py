"""Chooses among the exact engines' plans, by estimated time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfqnn.compiler.cost import ELEMENTWISE, Workload
from tfqnn.compiler.lowering import WIDEST_CHANNEL
from tfqnn.compiler.passes import read_z_strings, split_by_cone
from tfqnn.compiler.program import Program
from tfqnn.engines.fold import plan_folded
from tfqnn.engines.pauli import plan_density
from tfqnn.engines.plan import Plan, add_plans, by_batch_size, out_of_reach
from tfqnn.engines.polynomial import plan_polynomial
from tfqnn.engines.state_vector import plan_state_vector
from tfqnn.engines.tensors import walsh_transform

# Engines that give only expectations need one for every subset of the sampled qubits.
MOST_QUBITS_FROM_EXPECTATIONS = 12
# No tensor plan is this fast, so a polynomial that is ends the search.
_UNBEATABLE = 250.0
_WIDEST_PAULI_TENSOR = 64
_MANY_AMPLITUDES = 2**15
_ASSUMED_MEMORY = 16 * 2**30
# A plan that needs more than this must be much faster to be chosen.
_MODEST_MEMORY = 2**30

Planner = Callable[[Program, Workload], Plan]


def memory_limit() -> float:
    """The bytes that one plan may need: most of the machine's."""
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    return 0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def with_probabilities(planner: Planner, program: Program, work: Workload) -> Plan:
    """Lets an engine that reads only expectations give probabilities too."""
    if not program.measured:
        return planner(program, work)
    if len(program.measured) > MOST_QUBITS_FROM_EXPECTATIONS:
        raise ValueError(
            f"With noise or on this engine, `shots` can sample at most {MOST_QUBITS_FROM_EXPECTATIONS} qubits jointly, "
            f"and the observables measure {len(program.measured)} together. Read fewer, or use a cirq.Sampler."
        )
    plan = planner(read_z_strings(program), work)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        return walsh_transform(plan.run(features, weights, seed)) / program.outputs

    return plan.running(run)


def _fastest(plans: list[Plan]) -> Plan:
    limit = memory_limit()
    return min(plans, key=lambda p: (max(p.memory, limit), p.cost * np.clip(p.memory / _MODEST_MEMORY, 1, 1e6) ** 2))


def _pauli_plans(program: Program, work: Workload, wants_density: bool) -> Iterator[Plan | None]:
    polynomial = plan_polynomial(program, work)
    yield polynomial
    if polynomial is not None and polynomial.cost < _UNBEATABLE:
        return
    if program.width > _WIDEST_PAULI_TENSOR:
        yield out_of_reach(f"Pauli expectations of {program.width} qubits", 4.0 ** min(program.width, 450))
        return
    yield plan_folded(program, work)
    if wants_density:
        yield plan_density(program, work)


def _plan_whole(program: Program, work: Workload, engine: str) -> Plan:
    plans: list[Plan] = []
    needs_pauli = engine == "pauli" or program.is_noisy
    widest = max((len(operation.qubits) for operation in program.operations), default=0)
    if needs_pauli and widest > WIDEST_CHANNEL:
        raise ValueError(
            f'The "pauli" engine takes matrices on at most {WIDEST_CHANNEL} qubits, and the circuit has one on '
            f"{widest}. Write it as smaller gates."
        )
    suits_pauli = widest <= WIDEST_CHANNEL and not program.loads_amplitudes and not program.measured
    if needs_pauli or (engine == "auto" and suits_pauli):
        # A pure state's density matrix only wins where the state vectors are large and the circuit is shallow.
        entanglers = sum(len(operation.qubits) > 1 for operation in program.operations)
        is_large = program.width > 12 or work.rows * work.kernels * 2**program.width >= _MANY_AMPLITUDES
        wants_density = needs_pauli or (is_large and entanglers <= 3 * program.width)
        plans += [plan.on_engine("pauli") for plan in _pauli_plans(program, work, wants_density) if plan]
    # A state vector is at least written, squared and summed.
    least = max(_UNBEATABLE, work.rows * work.kernels * 2.0 ** min(program.width + 1, 900) * 3 * ELEMENTWISE)
    if not needs_pauli and not any(plan.cost < least and plan.memory < _MODEST_MEMORY for plan in plans):
        plans.append(plan_state_vector(program, work).on_engine("state_vector"))
    best = _fastest(plans)
    if work.most_rows is not None and not work.is_training and not best.suits_many_rows:
        for plan in plans:
            # About half of a small batch's time is overhead, which does not grow with the rows.
            crossover = 2 * work.rows * plan.cost / best.cost
            if plan.suits_many_rows and crossover < work.most_rows and plan.memory < _MODEST_MEMORY:
                return by_batch_size(best, plan, int(crossover))
    return best


def _plan_apart(cones: list[Program], work: Workload, engine: str, time_to_beat: float) -> list[Plan]:
    """The plan that adds them up, unless the first few show that it would be too slow."""
    parts: list[Plan] = []
    for cone in cones:
        parts.append(_plan_whole(cone, work, engine))
        if sum(part.cost for part in parts) * len(cones) / max(len(parts), min(3, len(cones))) > time_to_beat:
            return []
    return [add_plans(parts)]


def plan_exact(program: Program, work: Workload, engine: str = "auto") -> Plan:
    """The fastest plan that fits in memory, or else the smallest."""
    needs_pauli = engine == "pauli" or program.is_noisy
    if program.measured and needs_pauli:
        return with_probabilities(lambda strings, _: _plan_whole(strings, work, engine), program, work)
    plans = [_plan_whole(program, work, engine)]
    # A further qubit doubles a state vector and quadruples a Pauli tensor, so they call for different splits.
    dimensions = (4,) if needs_pauli else (2,) if engine == "state_vector" else (2, 4)
    counts = {1}
    for dimension in dimensions:
        best = _fastest(plans)
        time = best.cost if best.memory < _MODEST_MEMORY else np.inf
        cones = split_by_cone(program, dimension) if time > 4 * _UNBEATABLE else [program]
        if len(cones) not in counts and time > len(cones) * _UNBEATABLE:
            counts.add(len(cones))
            plans += _plan_apart(cones, work, engine, time)
    return _fastest(plans)
