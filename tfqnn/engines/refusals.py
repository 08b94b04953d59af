"""Finds out why a plan is too large, so that its refusal names a way forward that works."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tfqnn.compiler.cones import cones_of
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.options import Options
from tfqnn.engines.plan import Plan
from tfqnn.engines.selection import SMALLER_CIRCUIT, fits
from tfqnn.planning.cost import Workload

# A trajectory's state and its gradient, of two real numbers for each amplitude, and as much again to spare.
_NUMBERS_PER_AMPLITUDE = 8


def _smaller_call(plan_for: Callable[[Workload], Plan], work: Workload) -> str | None:
    """What to shrink, if the circuit itself fits."""

    def would_fit(**sizes: int) -> bool:
        return fits(plan_for(replace(work, most_rows=None, **sizes)))  # type: ignore[arg-type]

    if not would_fit(rows=1, groups=1, filters=1):
        return None
    remedies = {
        "filters": "fewer `filters`",
        "groups": "fewer input channels",
        "rows": "a smaller batch (give keras.Input its `batch_size`)",
    }
    shrinkable = [size for size in remedies if getattr(work, size) > 1]
    enough = [size for size in shrinkable if would_fit(**{size: 1})]
    listed = (" or " if enough else " and ").join(remedies[size] for size in enough or shrinkable)
    return f"The circuit itself fits. Use {listed}."


def _widest_cone(program: Program) -> int:
    return program.width if (cones := cones_of(program)) is None else cones.largest.program.width


def way_forward(
    plan_for: Callable[[Workload], Plan], work: Workload, programs: Sequence[Program], options: Options, refused: Plan
) -> str:
    """For a workload whose plan does not fit.

    Args:
        plan_for: Plans the layer for a workload, and refuses nothing.
        work: The call that is refused.
        programs: What the layer runs.
        options: How it runs them.
        refused: The plan for that call.
    """
    calls = work.rows * work.weight_sets
    if calls > 1 and refused.memory / calls <= MACHINE.memory and (remedy := _smaller_call(plan_for, work)):
        return remedy
    return cheaper_circuit(work, programs, options)


def cheaper_circuit(work: Workload, programs: Sequence[Program], options: Options) -> str:
    """For programs that are too much even on one row."""
    if options.row.noise == "truncated":
        return "Give `PauliPropagation` lower limits."
    widest = max(map(_widest_cone, programs), default=0)
    state_fits = _NUMBERS_PER_AMPLITUDE * work.itemsize * 2 ** min(widest, 100) <= MACHINE.memory
    if options.row.noise == "exact" and state_fits and any(program.is_noisy for program in programs):
        return f'{SMALLER_CIRCUIT} Or sample the noise on state vectors: give `trajectories`, on engine="auto".'
    if all(isinstance(program.readout, Expectations) and not program.takes_state for program in programs):
        return f"{SMALLER_CIRCUIT} Or approximate it, with engine=tfqnn.PauliPropagation(...)."
    return SMALLER_CIRCUIT
