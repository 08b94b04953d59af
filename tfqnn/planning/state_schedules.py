"""Schedules how to evolve a state vector."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg

from tfqnn.compiler.ordering import Frontier, alternating_runs
from tfqnn.compiler.paulis import PAULI_MATRICES, ZERO, about_z, by_kind, commuting_axes
from tfqnn.compiler.program import CNOT, HADAMARD, Gate, Operation, Program, Rotation, idle_gates
from tfqnn.compiler.readouts import X, Z
from tfqnn.planning import cost, tuning
from tfqnn.planning.axis_order import Item, schedule_items
from tfqnn.planning.blocks import AMPLITUDES, IMAGINARY, Block
from tfqnn.planning.cost import Workload
from tfqnn.planning.fusion import fuse
from tfqnn.planning.methods import Method
from tfqnn.planning.reordering import Axes
from tfqnn.planning.schedules import Phase, Schedule, Shuffle

_WHOLE, _UNTOUCHED = np.eye(2), np.eye(2, 1)

_Scheduler = Callable[[list[Operation], Axes], Schedule]


@dataclass(frozen=True, eq=False)
class StateSchedule:
    """A schedule, which may start from two halves of the qubits that were evolved apart.

    Attributes:
        main: The steps on the whole state.
        halves: The axes of each end as (bonds, imaginary, qubits), and the whole state is their
            complex product summed over the bonds, times sqrt(2) per bond.
        bonds: The number of gates between the halves.
        cost: The estimated time.
    """

    main: Schedule
    halves: tuple[Schedule, ...]
    bonds: int
    cost: float

    @property
    def method(self) -> Method:
        if self.halves:
            return Method.HALVES
        return Method.ROWS_LAST if self.main.rows_last else Method.ROWS_FIRST


def _blocks(operations: Sequence[Operation], started: set[int], program: Program, width: int) -> Iterator[Item]:
    # Multiplying two per-row matrices pays only if it spares a pass over a state that is larger than they are.
    qubits = len(started.union(*(operation.qubits for operation in operations)))
    most_runs = 3 if qubits > 2 * width else 1
    for group in fuse(operations, width, program.holds_data, AMPLITUDES.rotations_per_factor, most_runs):
        axes = [IMAGINARY, *sorted({qubit for operation in group for qubit in operation.qubits})]
        entering = {axis: _WHOLE if axis in started else _UNTOUCHED for axis in axes}
        started.update(axes)
        yield Block(group, entering, dict.fromkeys(axes, _WHOLE)), any(map(program.holds_data, group))


def _rows_first(
    operations: list[Operation], axes: Axes, program: Program, work: Workload, width: int, leading: Sequence[int]
) -> Schedule:
    """Data rotations are fused into blocks, which then differ from row to row."""
    return schedule_items(
        list(_blocks(operations, set(axes), program, width)), axes, work.weight_sets, work.rows, leading=leading
    )


@by_kind
def _permutes(operation: Operation) -> bool:
    return isinstance(operation, Gate) and bool(abs(operation.matrix - (abs(operation.matrix) > 0.5)).max() < ZERO)


def _in_x_basis(operations: list[Operation], program: Program) -> Iterator[Operation]:
    """The same circuit between Hadamards, where RX is diagonal and CNOT still only permutes."""
    everywhere = [HADAMARD.on(qubit) for qubit in range(program.width)]
    yield from everywhere
    for operation in operations:
        if isinstance(operation, Rotation) and program.holds_data(operation):
            yield replace(operation, paulis=(Z,) * len(operation.qubits))
        elif operation.kind == CNOT.kind:
            yield CNOT.on(*operation.qubits[::-1])
        else:
            around = [everywhere[qubit] for qubit in operation.qubits]
            yield from (*around, operation, *around)
    yield from everywhere


def _shared_run(operations: list[Operation], started: set[int], program: Program, width: int) -> Iterator[Item]:
    """Blocks, except that a run of gates that only permute the amplitudes is one gather."""
    pending: list[Operation] = []
    for number, run in enumerate(alternating_runs(operations, lambda op: len(op.qubits) > 1 and _permutes(op))):
        known = started.union(*(operation.qubits for operation in pending))
        if number % 2 and len(run) >= width and all(known.issuperset(operation.qubits) for operation in run):
            yield from _blocks(pending, started, program, width)
            yield Shuffle([operation for operation in run if isinstance(operation, Gate)], {}, {})
            pending = []
        else:
            pending += run
    yield from _blocks(pending, started, program, width)


def _rows_last(
    operations: list[Operation],
    axes: Axes,
    program: Program,
    work: Workload,
    width: int,
    leading: Sequence[int],
    *,
    gathers: bool,
) -> Schedule:
    """Data rotations become phases, so that every block serves all rows at once."""
    if gathers and {pauli for turn in program.rotations if program.holds_data(turn) for pauli in turn.paulis} == {X}:
        operations = list(_in_x_basis(operations, program))
    diagonalized: list[Operation] = []
    for operation in operations:
        is_data = isinstance(operation, Rotation) and program.holds_data(operation)
        diagonalized += about_z(operation) if isinstance(operation, Rotation) and is_data else [operation]
    diagonalized += idle_gates([op for op in diagonalized if not program.holds_data(op)], range(program.width), axes)
    started = set(axes)
    items: list[Item] = []
    for number, run in enumerate(alternating_runs(diagonalized, program.holds_data)):
        if number % 2 == 0:
            items += (_shared_run if gathers else _blocks)(run, started, program, width)
        elif run:
            items.append(Phase([operation for operation in run if isinstance(operation, Rotation)], {}))
    return schedule_items(items, axes, work.weight_sets, work.rows, rows_last=True, leading=leading)


def _best(schedulers: Sequence[_Scheduler], operations: list[Operation], axes: Axes) -> Schedule:
    """The cheapest of their schedules. A long circuit is judged by its middle, so that planning stays quick."""
    if len(operations) > tuning.LONGEST_SAMPLE and len(schedulers) > 1:
        sample = operations[(len(operations) - tuning.LONGEST_SAMPLE) // 2 :][: tuning.LONGEST_SAMPLE]
        whole = dict.fromkeys([IMAGINARY, *sorted({qubit for op in operations for qubit in op.qubits})], 2)
        schedulers = [min(schedulers, key=lambda scheduler: scheduler(sample, whole).cost)]
    return min((scheduler(operations, axes) for scheduler in schedulers), key=lambda schedule: schedule.cost)


def _widths(qubits: int, program: Program, work: Workload) -> tuple[int, ...]:
    """Those worth trying for the blocks. A wider one takes longer to build, and spares passes over the state."""
    elements = work.weight_sets * work.rows * 2 ** (qubits + 1)
    # The widest blocks' tables must not outweigh the states, or memory would grow with depth.
    suits_widest = elements > tuning.LARGE_STATES and len(program.rotations) * tuning.WIDEST_TABLE <= max(
        tuning.MOST_TABLES, 4 * elements
    )
    widths = (2, 3, 4) if elements <= tuning.SMALL_STATES else (3, 4, 5) if suits_widest else (3, 4)
    return tuple(width for width in widths if width <= qubits) or widths[:1]


def _best_rows_first(
    operations: list[Operation], qubits: range, axes: Axes, program: Program, work: Workload, leading: Sequence[int]
) -> Schedule:
    schedulers = [
        partial(_rows_first, program=program, work=work, width=width, leading=leading)
        for width in _widths(len(qubits), program, work)
    ]
    return _best(schedulers, operations + idle_gates(operations, qubits, axes), axes)


def _through_bond(operation: Operation, bond: int) -> list[list[Operation]] | None:
    """Splits a two-qubit operation that one of its qubits controls: what happens on each qubit's side.

    The control's side copies its value into the bond; the other side acts for both values of the bond.
    """
    axes = commuting_axes(operation)
    side = next((side for side, axis in enumerate(axes) if axis is not None), None)
    if len(axes) != 2 or side is None:
        return None
    control, target = operation.qubits[side], operation.qubits[1 - side]
    up, down = ((np.eye(2) + sign * PAULI_MATRICES[axes[side]]) / 2 for sign in (1, -1))
    copy = Gate((control, bond), np.kron(up, np.eye(2)) + np.kron(down, PAULI_MATRICES[X]))
    action: Operation
    if isinstance(operation, Rotation):
        action = Rotation((bond, target), (Z, operation.paulis[1 - side]), operation.angle)
    else:
        matrix = operation.kraus.reshape(2, 2, 2, 2).transpose((0, 1, 2, 3) if side == 0 else (1, 0, 3, 2))
        branches = (np.einsum("ca,abcd->bd", projector, matrix) for projector in (up, down))
        action = Gate((bond, target), scipy.linalg.block_diag(*branches))
    sides: list[list[Operation]] = [[copy], [HADAMARD.on(bond), action]]
    return sides[::-1] if side else sides


def _cut(program: Program, work: Workload, leading: Sequence[int]) -> StateSchedule:
    """Evolves two halves apart for as long as few gates have joined them, which keeps both far below full size."""
    middle = program.width // 2
    frontier = Frontier(program.operations)
    halves: tuple[list[Operation], ...] = ([], [])
    bonds: list[int] = []
    while True:
        for operation in frontier.drain(lambda op: min(op.qubits) >= middle or max(op.qubits) < middle):
            halves[operation.qubits[0] >= middle].append(operation)
        bond = program.width + len(bonds)
        splits = ((index, _through_bond(program.operations[index], bond)) for index in frontier.ready())
        index, sides = next(((index, sides) for index, sides in splits if sides), (0, None))
        if sides is None or len(bonds) == middle - 2:
            break
        bonds.append(bond)
        for qubit, side in zip(frontier.take(index).qubits, sides, strict=True):
            halves[qubit >= middle].extend(side)
    rest = frontier.drain(lambda _: True)
    # A qubit's last one-qubit gates cost a block in its half, and nothing in the block that takes the qubit up next.
    open_ends = {qubit for operation in rest for qubit in operation.qubits}
    for half in halves:
        for index in reversed(range(len(half))):
            if len(half[index].qubits) == 1 and half[index].qubits[0] in open_ends:
                rest.insert(0, half.pop(index))
            else:
                open_ends.difference_update(half[index].qubits)
    left, right = (
        _best_rows_first(half, qubits, {}, program, work, [*bonds, IMAGINARY])
        for half, qubits in zip(halves, (range(middle), range(middle, program.width)), strict=True)
    )
    joined = dict.fromkeys([*list(left.axes)[len(bonds) + 1 :], *list(right.axes)[len(bonds) :]], 2)
    main = _best_rows_first(rest, range(program.width), joined, program, work, leading)
    joining = cost.product(
        work.weight_sets * work.rows, 2 ** (len(bonds) + 1), 2**middle, 1, 2 ** (len(joined) - middle)
    )
    return StateSchedule(main, (left, right), len(bonds), main.cost + joining + 1.3 * (left.cost + right.cost))


def _fastest(candidates: list[StateSchedule]) -> StateSchedule:
    return min(candidates, key=lambda schedule: schedule.cost)


def schedule_state(program: Program, work: Workload, leading: Sequence[int] = ()) -> StateSchedule:
    """The fastest of the known ways to the final state, by estimate. The `leading` axes end up first."""
    qubits, operations = range(program.width), list(program.operations)
    axes = dict.fromkeys([IMAGINARY, *program.start.qubits], 2)
    schedules = [_best_rows_first(operations, qubits, axes, program, work, leading)]
    if program.width <= tuning.WIDEST_ROWS_LAST:
        ways = (False, True) if program.width > 4 and any(map(_permutes, operations)) else (False,)
        rows_last = partial(_rows_last, program=program, work=work, leading=leading)
        schedulers = [
            partial(rows_last, width=w, gathers=way) for w in _widths(program.width, program, work)[-2:] for way in ways
        ]
        schedules.append(_best(schedulers, operations, axes))
    candidates = [StateSchedule(main, (), 0, main.cost) for main in schedules]
    if program.width >= tuning.NARROWEST_CUT and not program.takes_state:
        candidates.append(_cut(program, work, leading))
    return _fastest(candidates)
