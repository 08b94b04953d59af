"""Weighs plans against each other, and against the machine's memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tfqnn.compiler.cones import Piece, cones_of
from tfqnn.compiler.program import Program
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.pieces import join_pieces, plan_piece
from tfqnn.engines.plan import MODEST_MEMORY, Plan, Planner, modest_memory
from tfqnn.planning import tuning
from tfqnn.planning.cost import Workload
from tfqnn.planning.network.search import is_thin

# No run takes much less than this many microseconds, so a plan that does ends a search.
UNBEATABLE = 250.0
# So many pieces are quicker to plan than a network is, so they are tried first.
_FEW_PIECES = 8
# Planning and tracing each term alone takes long. It pays if a step of so many microseconds gets so many times faster.
_LONG_STEP, _GAIN = 1e6, 3
SMALLER_CIRCUIT = "Use fewer qubits, less depth, or observables on fewer qubits, so that less of it is simulated."

# Gives None for a program that it cannot take.
Contractor = Callable[[Program, Workload], Plan | None]


def describe_bytes(count: float) -> str:
    power = int(np.clip(np.log2(max(count, 1)) // 10, 1, 5))
    return f"{count / 1024**power:.3g} {' KMGTP'[power]}iB"


def within_memory(plan: Plan, remedy: Callable[[Plan], str] = lambda _: SMALLER_CIRCUIT) -> Plan:
    """The plan, or a ValueError if the machine cannot hold it."""
    if plan.memory <= (limit := MACHINE.memory):
        return plan
    needs = (
        f"about {describe_bytes(plan.memory)} of memory" if plan.memory < 2**60 else "more memory than any machine has"
    )
    raise ValueError(
        f"The circuit is too large: it needs {needs} ({plan.summary}), and the limit on this machine is "
        f"{describe_bytes(limit)}. {remedy(plan)}"
    )


def _weighed_time(plan: Plan) -> float:
    return plan.cost * min(max(plan.memory / MODEST_MEMORY, 1), 1e6) ** 2


def fits(plan: Plan) -> bool:
    return plan.memory <= MACHINE.memory


def fastest(plans: Sequence[Plan]) -> Plan:
    """The fastest that fits in memory, or else the smallest."""
    limit = MACHINE.memory
    return min(plans, key=lambda plan: (max(plan.memory, limit), _weighed_time(plan)))


def _time_to_beat(plans: Sequence[Plan]) -> float:
    return _weighed_time(best) if plans and fits(best := fastest(plans)) else np.inf


def _networks(contract: Contractor | None, program: Program, work: Workload, rivals: Sequence[Plan]) -> list[Plan]:
    """The plan that contracts the program, if it could beat the rivals by enough to be worth the search."""
    time = _time_to_beat(rivals)
    is_slow = time > max(tuning.SLOW_STEP, tuning.SLOW_OPERATION * len(program.operations))
    if contract is None or not (time == np.inf or (is_slow and is_thin(program))):
        return []
    return [] if (plan := contract(program, work)) is None else [plan]


def _pieces(program: Program, growth: int) -> list[Piece]:
    return [] if (cones := cones_of(program)) is None else cones.grouped(growth)


def _plan_apart(planner: Planner, pieces: Sequence[Piece], work: Workload, time_to_beat: float) -> list[Plan]:
    """The plan that runs them all, unless one does not fit, or the first few show that it would be too slow."""
    if not pieces or time_to_beat <= len(pieces) * UNBEATABLE:
        return []
    plans: list[Plan] = []
    time = 0.0
    for piece in pieces:
        plans.append(plan := plan_piece(planner, piece, work))
        time += plan.cost
        if not fits(plan) or time * len(pieces) / max(len(plans), min(3, len(pieces))) > time_to_beat:
            return []
    return [join_pieces(pieces, plans, work)]


def term_by_term(planner: Planner, program: Program, work: Workload, rivals: Sequence[Plan]) -> Plan:
    """The best of the rivals or, if that is slow or large, perhaps a plan that fits whenever every term fits alone."""
    best = fastest(rivals)
    if (best.memory <= modest_memory() and best.cost < _LONG_STEP) or (cones := cones_of(program)) is None:
        return best
    # If one term is too large, this is likely to be it, and the other cones need not even be found.
    if not fits(largest := plan_piece(planner, cones.largest, work)):
        return fastest([best, replace(largest, summary=f"for one term alone: {largest.summary}")])
    return fastest([best, *_plan_apart(planner, cones.alone(), work, _time_to_beat([best]) / _GAIN)])


def in_cones(
    planner: Planner, program: Program, work: Workload, growths: Sequence[int], contract: Contractor | None = None
) -> Plan:
    """The program as a whole or, if that is faster, split by its observables' light cones.

    Args:
        planner: Plans the whole, and each piece.
        program: What to run.
        work: The size of the call.
        growths: The factors by which a further qubit multiplies the planner's time, each of which calls for another
            split: 2 for a state vector, and 4 for Pauli expectations.
        contract: A second planner, which takes longer, for the programs on which the first is slow.
    """

    def either(piece: Program, work: Workload) -> Plan:
        plans = [planner(piece, work)]
        return fastest(plans + _networks(contract, piece, work, plans))

    def split(is_wanted: Callable[[int], bool]) -> None:
        counts = set()
        for growth in growths:
            pieces = _pieces(program, growth) if (time := _time_to_beat(plans)) > 4 * UNBEATABLE else []
            if is_wanted(len(pieces)) and len(pieces) not in counts:
                counts.add(len(pieces))
                plans.extend(_plan_apart(either, pieces, work, time))

    plans = [planner(program, work)]
    split(lambda count: count <= _FEW_PIECES)
    plans += _networks(contract, program, work, plans)
    split(lambda count: count > _FEW_PIECES)
    return term_by_term(either, program, work, plans)
