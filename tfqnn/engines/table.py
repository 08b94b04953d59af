"""The engines, and what each can do. Option checks, refusals, the contract test and the manual all read this table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import cirq

from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Expectations, Probabilities, StateVector
from tfqnn.engines.auto import plan_automatically
from tfqnn.engines.external.qsim import import_qsim, plan_qsim
from tfqnn.engines.external.sampler import plan_sampler
from tfqnn.engines.external.tfq import import_tfq, plan_tfq
from tfqnn.engines.native.bridge.plans import plan_natively, plan_trajectories
from tfqnn.engines.plan import Plan, Planner
from tfqnn.engines.propagation.limits import PauliPropagation
from tfqnn.engines.tensor.choice import plan_by_paulis, plan_by_state_vectors
from tfqnn.engines.wrappers.readouts import from_expectations
from tfqnn.planning.cost import Workload

if TYPE_CHECKING:
    from tfqnn.engines.options import Options

EngineChoice = str | PauliPropagation | cirq.Sampler


@dataclass(frozen=True)
class Engine:
    """One row of the table.

    Attributes:
        name: What users pass as `engine`.
        planner: Takes a layer's options, and gives the function that plans its programs.
        noise: What becomes of channels.
        gradient: What `gradient="auto"` is.
        readouts: The types of readout that it gives.
        takes_states: It runs programs that start from a `GivenState`.
        float64: It computes in float64 if asked to.
        exports: Its graphs can be exported, and compiled by XLA.
        draws_shots: It gives measured frequencies, where the others give probabilities.
        native: In which graphs it may call the native engine. In the others it runs on the tensor engines.
        with_trajectories: The row that takes its place if `trajectories` are given.
        load: Imports what it needs, or says how to install that.
    """

    name: str
    planner: Callable[[Options], Planner]
    noise: Literal["exact", "truncated", "trajectories", "sent", "refused"]
    gradient: Literal["exact", "adjoint", "parameter shift"] = "exact"
    readouts: tuple[type, ...] = (Expectations, Probabilities)
    takes_states: bool = False
    float64: bool = True
    exports: bool = True
    draws_shots: bool = False
    native: Literal["never", "where it is safe", "wherever it can"] = "never"
    with_trajectories: Engine | None = None
    load: Callable[[], object] = lambda: None

    @property
    def takes_trajectories(self) -> bool:
        return self.noise == "trajectories" or self.with_trajectories is not None


def _on_sampler(options: Options) -> Planner:
    def plan(program: Program, work: Workload) -> Plan:
        assert isinstance(options.engine, cirq.Sampler) and options.shots is not None
        return plan_sampler(program, options.engine, options.shots)

    return plan


def _propagating(options: Options) -> Planner:
    from tfqnn.engines.propagation.bridge.plans import plan_propagation  # Numba loads on first use

    assert isinstance(options.engine, PauliPropagation)
    return partial(plan_propagation, options.engine)


_EVERY_READOUT = (Expectations, Probabilities, StateVector)
_NATIVE_TRAJECTORIES = Engine(
    "native",
    lambda options: partial(plan_trajectories, count=options.trajectories or 1),
    noise="trajectories",
    gradient="adjoint",
    takes_states=True,
    exports=False,
    native="wherever it can",
)
AUTO = Engine(
    "auto",
    lambda _: plan_automatically,
    noise="exact",
    readouts=_EVERY_READOUT,
    takes_states=True,
    native="where it is safe",
    with_trajectories=_NATIVE_TRAJECTORIES,
)
_ROWS = (
    AUTO,
    replace(AUTO, name="native", planner=lambda _: plan_natively, native="wherever it can"),
    Engine("state_vector", lambda _: plan_by_state_vectors, "refused", readouts=_EVERY_READOUT, takes_states=True),
    Engine("pauli", lambda _: plan_by_paulis, "exact", takes_states=True),
    Engine(
        "tfq",
        lambda _: partial(from_expectations, plan_tfq),
        noise="refused",
        gradient="adjoint",
        float64=False,
        exports=False,
        load=import_tfq,
    ),
    Engine(
        "qsim",
        lambda options: partial(from_expectations, partial(plan_qsim, trajectories=options.trajectories)),
        noise="trajectories",
        gradient="parameter shift",
        float64=False,
        exports=False,
        load=import_qsim,
    ),
)
ENGINES = {engine.name: engine for engine in _ROWS}
# Users name these two by passing an object.
PROPAGATION = Engine("propagation", _propagating, "truncated", native="wherever it can")
SAMPLER = Engine("sampler", _on_sampler, "sent", "parameter shift", (Probabilities,), exports=False, draws_shots=True)


def engine_for(choice: EngineChoice) -> Engine:
    """The row for a layer's `engine` argument."""
    if isinstance(choice, PauliPropagation):
        return PROPAGATION
    if isinstance(choice, cirq.Sampler):
        return SAMPLER
    if not isinstance(choice, str) or choice not in ENGINES:
        raise ValueError(
            f"`engine` must be one of {tuple(ENGINES)}, a tfqnn.PauliPropagation(...) or a cirq.Sampler. "
            f"Received: {choice!r}"
        )
    return ENGINES[choice]


def engines_that(can: Callable[[Engine], bool]) -> str:
    """Their names, for a message: `engine="auto" or "pauli"`."""
    return "engine=" + " or ".join(f'"{engine.name}"' for engine in _ROWS if can(engine))
