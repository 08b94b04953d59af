"""The native engine's plans: each row's state vector, each row's Pauli expectations, the fold, or trajectories."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from math import prod

import tensorflow as tf

from tfqnn.arithmetic import entries_of
from tfqnn.circuits.expressions import Tree
from tfqnn.compiler.encodings import split_encodings
from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL
from tfqnn.compiler.passes import rotate_terms_to_z
from tfqnn.compiler.program import GivenState, Program, Rotation, by_program
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.graph.angles import angles_of
from tfqnn.engines.graph.tensors import combined
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.amplitudes import amplitude_course
from tfqnn.engines.native.assembly.channels import with_gentle_readout
from tfqnn.engines.native.assembly.densities import density_course
from tfqnn.engines.native.assembly.folding import fold
from tfqnn.engines.native.assembly.moves import plain_angle
from tfqnn.engines.native.assembly.tape import lanes_for
from tfqnn.engines.native.averaging import TrajectoryRunner
from tfqnn.engines.native.bridge import calls
from tfqnn.engines.native.bridge.network import plan_native_network
from tfqnn.engines.native.fold import FoldRunner
from tfqnn.engines.native.runner import Runner
from tfqnn.engines.plan import Plan, out_of_reach
from tfqnn.engines.selection import fastest, in_cones
from tfqnn.engines.tensor.choice import plan_by_tensors
from tfqnn.engines.wrappers.parameter_shift import with_parameter_shift
from tfqnn.engines.wrappers.readouts import from_expectations
from tfqnn.engines.wrappers.states import from_given_paulis
from tfqnn.planning.cost import Workload

# No machine holds a tensor of more bits, so it is not worth laying one out.
_MOST_BITS = 40
_MOST_FOLDED_QUBITS = 12


class Method(Enum):
    ROW_BY_ROW = auto()
    FOLD = auto()
    TRAJECTORIES = auto()


class _Prepared:
    """What does not depend on the size of a call.

    Attributes:
        program: With plain angles. Each other expression is a further feature or weight, which TensorFlow computes.
        data: The expressions behind the further features.
        shared: Those behind the further weights.
        runners: By dtype.
        trajectory_runners: By dtype and the number of trajectories.
    """

    def __init__(self, original: Program) -> None:
        self.data: list[Tree] = [angle for angle in original.data_angles if plain_angle(angle) is None]
        self.shared: list[Tree] = [angle for angle in original.shared_angles if plain_angle(angle) is None]
        prefix = original.unused_prefix
        names = {angle: f"{prefix}{number}" for number, angle in enumerate((*self.data, *self.shared))}
        operations = [
            replace(op, angle=names[op.angle]) if isinstance(op, Rotation) and op.angle in names else op
            for op in original.operations
        ]
        features = (*original.features, *map(names.__getitem__, self.data))
        weights = (*original.weights, *map(names.__getitem__, self.shared))
        self.program = replace(original, operations=tuple(operations), features=features, weights=weights)
        self.runners: dict[str, Runner] = {}
        self.trajectory_runners: dict[tuple[str, int], TrajectoryRunner] = {}


@by_program
def _prepared(program: Program) -> _Prepared:
    return _Prepared(program)


def _with_plain_angles(planner: Callable[[_Prepared], Plan], program: Program) -> Plan:
    prepared = _prepared(program)
    plan = planner(prepared)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        if prepared.data or prepared.shared:
            data, shared = angles_of(prepared.data, prepared.shared, program, features, weights, wrap=True)
            features = tf.concat([features, data], 0)
            weights = tf.concat([weights, tf.reshape(shared, [len(prepared.shared), *weights.shape[1:]])], 0)
        return plan.run(features, weights, seed)

    return plan.running(run).on_engine("native")


def _with_sums(planner: Callable[[Program], Plan], program: Program) -> Plan:
    """Lets a planner that reads each Pauli term apart give sums of them."""
    if not isinstance(program.readout, Expectations):
        return planner(program)
    readout = program.readout
    plan = planner(program.reading(readout.strings))
    if readout.matrix is None:
        return plan
    return plan.running(lambda x, w, seed: combined(plan.run(x, w, seed), readout.sparse_combination))


def _beyond_any_machine(summary: str, bits: int, work: Workload) -> Plan | None:
    return out_of_reach(summary, 2 * entries_of(bits) * work.itemsize) if bits > _MOST_BITS else None


def _on_tensors(program: Program, work: Workload) -> calls.Function:
    work = replace(work, may_call_python=False, is_training=True)
    return lambda features, weights: plan_by_tensors(program, work).run(features, weights, None)


def _row_by_row(prepared: _Prepared, program: Program, work: Workload) -> Plan:
    summary = f"{'Pauli expectations' if program.is_noisy else 'state vectors'} of {program.width} qubits"
    if refused := _beyond_any_machine(summary, 2 * program.width if program.is_noisy else program.width + 1, work):
        return refused
    if work.dtype not in prepared.runners:
        course = density_course(program) if program.is_noisy else amplitude_course(rotate_terms_to_z(program))
        prepared.runners[work.dtype] = Runner(course, work.dtype)
    runner = prepared.runners[work.dtype]
    function = calls.row_by_row(runner, program, work, _on_tensors(program, work))
    time, memory = runner.estimate(work.weight_sets, work.rows)
    return Plan(
        lambda features, weights, _: function(features, weights),
        summary,
        tuning.CALL_TIME + time,
        memory,
        0 if program.is_noisy else program.width,
        method=Method.ROW_BY_ROW,
    )


def _averaged(prepared: _Prepared, program: Program, work: Workload, count: int) -> Plan:
    summary = f"{count:,} trajectories of {program.width} qubits"
    if refused := _beyond_any_machine(summary, program.width + 1, work):
        return refused
    if (key := (work.dtype, count)) not in prepared.trajectory_runners:
        course = amplitude_course(rotate_terms_to_z(with_gentle_readout(program)))
        prepared.trajectory_runners[key] = TrajectoryRunner(course, *key)
    runner = prepared.trajectory_runners[key]

    def by_shifts(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return with_parameter_shift(partial(plan_trajectories, count=count), program, work).run(features, weights, seed)

    run = calls.averaged(runner, program, by_shifts)
    time, memory = runner.estimate(work.weight_sets, work.rows)
    return Plan(run, summary, tuning.CALL_TIME + time, memory, program.width, method=Method.TRAJECTORIES)


def _folded(program: Program, work: Workload, time_to_beat: float) -> Plan | None:
    if not isinstance(program.readout, Expectations) or not program.data_angles or program.width > _MOST_FOLDED_QUBITS:
        return None
    if program.takes_state or program.widest_operation > WIDEST_CHANNEL or (split := split_encodings(program)) is None:
        return None
    # Roughly the least that it could take, in cycles for one set of weights and one output.
    cycles = 4**program.width * len(split[1]) / 4 + work.rows * prod(each.basis.shape[1] for each in split[0]) / 4
    least = work.weight_sets * program.outputs * cycles / lanes_for(work.dtype) / tuning.CYCLES_PER_MICROSECOND
    if 2 * tuning.CALL_TIME + least > time_to_beat:
        return None
    if (folding := fold(program, *split, work.filters, lanes_for(work.dtype))) is None:
        return None
    runner = FoldRunner(folding, program.combination, work.filters, work.dtype)
    function = calls.folded(runner, program, work, _on_tensors(program, work))
    time, memory = runner.estimate(work.groups, work.rows)
    summary = f"observables folded through {program.width} qubits into {runner.coefficients:,} coefficients"
    return Plan(
        lambda features, weights, _: function(features, weights),
        summary,
        2 * tuning.CALL_TIME + time,
        memory,
        method=Method.FOLD,
    )


def _plan_whole(program: Program, work: Workload) -> Plan:
    if program.is_noisy and program.widest_operation > WIDEST_CHANNEL:
        raise ValueError(
            f"Under noise, a matrix may act on at most {WIDEST_CHANNEL} qubits, and the circuit has one on "
            f"{program.widest_operation}. Write it as smaller gates."
        )
    if program.is_noisy and isinstance(program.start, GivenState):
        return from_given_paulis(_plan_whole, program, work)

    def quickest(prepared: _Prepared) -> Plan:
        by_row = _with_sums(partial(_row_by_row, prepared, work=work), prepared.program)
        return fastest([by_row, *filter(None, [_folded(prepared.program, work, by_row.cost)])])

    return _with_plain_angles(quickest, program)


def plan_natively(program: Program, work: Workload) -> Plan:
    """The `"native"` engine, or the tensor engines where a graph may not call Python."""
    if not work.may_call_python:
        return plan_by_tensors(program, work)
    planner = partial(from_expectations, _plan_whole) if program.is_noisy else _plan_whole
    return in_cones(planner, program, work, growths=(4,) if program.is_noisy else (2,), contract=plan_native_network)


def plan_trajectories(program: Program, work: Workload, count: int) -> Plan:
    """Noise as the mean of `count` runs of a state vector."""

    def plan_whole(whole: Program, work: Workload) -> Plan:
        def averaged(prepared: _Prepared) -> Plan:
            return _with_sums(partial(_averaged, prepared, work=work, count=count), prepared.program)

        return _with_plain_angles(averaged, whole) if whole.is_noisy else _plan_whole(whole, work)

    return in_cones(plan_whole, program, replace(work, may_call_python=True), growths=(2,))
