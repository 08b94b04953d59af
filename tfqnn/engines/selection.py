"""Weighs plans against each other, and against the machine's memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfqnn.compiler.passes import split_by_cone
from tfqnn.compiler.program import Program
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.plan import Plan, Planner, add_plans
from tfqnn.planning.cost import Workload

# No run takes much less than this many microseconds, so a plan that does ends a search.
UNBEATABLE = 250.0
# A plan that needs more bytes than this must be much faster to be chosen.
MODEST_MEMORY = 2**30


def describe_bytes(count: float) -> str:
    power = int(np.clip(np.log2(max(count, 1)) // 10, 1, 5))
    return f"{count / 1024**power:.3g} {' KMGTP'[power]}iB"


def within_memory(plan: Plan, further_remedy: str = "") -> Plan:
    """The plan, or a ValueError if the machine cannot hold it."""
    if plan.memory <= (limit := MACHINE.memory):
        return plan
    raise ValueError(
        f"The circuit is too large: it needs about {describe_bytes(plan.memory)} of memory ({plan.summary}), and "
        f"the limit on this machine is {describe_bytes(limit)}. Use fewer qubits, less depth, or observables on "
        f"fewer qubits, so that less of it is simulated.{further_remedy}"
    )


def fastest(plans: Sequence[Plan]) -> Plan:
    """The fastest that fits in memory, or else the smallest."""
    limit = MACHINE.memory
    return min(plans, key=lambda p: (max(p.memory, limit), p.cost * np.clip(p.memory / MODEST_MEMORY, 1, 1e6) ** 2))


def _plan_apart(planner: Planner, cones: list[Program], work: Workload, time_to_beat: float) -> list[Plan]:
    """The plan that adds them up, unless the first few show that it would be too slow."""
    parts: list[Plan] = []
    for cone in cones:
        parts.append(planner(cone, work))
        if sum(part.cost for part in parts) * len(cones) / max(len(parts), min(3, len(cones))) > time_to_beat:
            return []
    return [add_plans(parts)]


def in_cones(planner: Planner, program: Program, work: Workload, growths: Sequence[int]) -> Plan:
    """The program as a whole or, if that is faster, split by its observables' light cones.

    Args:
        planner: Plans the whole, and each part.
        program: What to run.
        work: The size of the call.
        growths: The factors by which a further qubit multiplies the planner's time, each of which calls for another
            split: 2 for a state vector, and 4 for Pauli expectations.
    """
    plans, counts = [planner(program, work)], {1}
    for growth in growths:
        best = fastest(plans)
        time = best.cost if best.memory < MODEST_MEMORY else np.inf
        cones = split_by_cone(program, growth) if time > 4 * UNBEATABLE else [program]
        if len(cones) not in counts and time > len(cones) * UNBEATABLE:
            counts.add(len(cones))
            plans += _plan_apart(planner, cones, work, time)
    return fastest(plans)
