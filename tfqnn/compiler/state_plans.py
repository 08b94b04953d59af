"""Plans how to evolve a state vector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cirq
import numpy as np
import scipy.linalg

from tfqnn.compiler import cost
from tfqnn.compiler.blocks import IMAGINARY, Block
from tfqnn.compiler.cost import Workload
from tfqnn.compiler.fusion import Frontier, fuse, stages
from tfqnn.compiler.layout import Axes, Item, Schedule, ending_in, schedule
from tfqnn.compiler.paulis import PAULI_MATRICES, about_z, commuting_axes
from tfqnn.compiler.program import Gate, Operation, Program, Rotation, X, Z

_WHOLE, _UNTOUCHED = np.eye(2), np.eye(2, 1)
_IDENTITY, _HADAMARD = Gate.of(cirq.I, 0), Gate.of(cirq.H, 0)
# Wider states are long enough by themselves, and phases would cost a sine per amplitude.
_WIDEST_ROWS_LAST = 12
_NARROWEST_CUT = 8


@dataclass(frozen=True, eq=False)
class StatePlan:
    """A schedule, which may start from two halves of the qubits that were evolved apart.

    Attributes:
        main: The steps on the whole state.
        halves: Their axes end as (qubits, bonds, imaginary) and (bonds, imaginary, qubits), and the whole state is
            their complex product summed over the bonds, times sqrt(2) per bond.
        bonds: The number of gates between the halves.
        cost: The estimated time.
    """

    main: Schedule
    halves: tuple[Schedule, ...]
    bonds: int
    cost: float


def _blocks(operations: Sequence[Operation], started: set[int], program: Program, width: int) -> Iterator[Item]:
    for group in fuse(operations, width, program.holds_data, most_data=max(width, 4)):
        axes = [IMAGINARY, *sorted({qubit for operation in group for qubit in operation.qubits})]
        entering = {axis: _WHOLE if axis in started else _UNTOUCHED for axis in axes}
        started.update(axes)
        yield Block(group, entering, dict.fromkeys(axes, _WHOLE)), any(map(program.holds_data, group))


def _with_every_qubit(operations: Sequence[Operation], qubits: range, axes: Axes) -> list[Operation]:
    touched = {qubit for operation in operations for qubit in operation.qubits}.union(axes)
    return [*operations, *(_IDENTITY.on(qubit) for qubit in qubits if qubit not in touched)]


def _rows_first(operations: list[Operation], axes: Axes, program: Program, work: Workload) -> Schedule:
    """Data rotations are fused into blocks, which then differ from row to row."""
    widths = (3, 4, 5) if len({qubit for op in operations for qubit in op.qubits}) > 3 else (3,)
    options = (list(_blocks(operations, set(axes), program, width)) for width in widths)
    return min((schedule(items, axes, work.kernels, work.rows) for items in options), key=lambda plan: plan.cost)


def _rows_last(operations: list[Operation], axes: Axes, program: Program, work: Workload, width: int) -> Schedule:
    """Data rotations become phases, so that every block serves all rows at once."""
    diagonalized: list[Operation] = []
    for operation in operations:
        is_data = isinstance(operation, Rotation) and program.holds_data(operation)
        diagonalized += about_z(operation) if isinstance(operation, Rotation) and is_data else [operation]
    started = set(axes)
    items: list[Item] = []
    for number, stage in enumerate(stages(diagonalized, program.holds_data)):
        if number % 2 == 0:
            items += _blocks(stage, started, program, width)
        elif stage:
            items.append([operation for operation in stage if isinstance(operation, Rotation)])
    return schedule(items, axes, work.kernels, work.rows, rows_last=True)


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
    sides: list[list[Operation]] = [[copy], [_HADAMARD.on(bond), action]]
    return sides[::-1] if side else sides


def _cut(program: Program, work: Workload) -> StatePlan:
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
    left, right = range(middle), range(middle, program.width)
    orders = ([*left, *bonds, IMAGINARY], [*bonds, IMAGINARY, *right])
    schedules = tuple(
        ending_in(_rows_first(_with_every_qubit(half, qubits, {}), {}, program, work), order)
        for half, qubits, order in zip(halves, (left, right), orders, strict=True)
    )
    main = _rows_first(frontier.drain(lambda _: True), dict.fromkeys([*left, IMAGINARY, *right], 2), program, work)
    joining = cost.product(work.kernels * work.rows, 2 ** (len(bonds) + 1), 2 ** len(left), 1, 2 ** (len(right) + 1))
    return StatePlan(main, schedules, len(bonds), main.cost + joining + 1.3 * sum(half.cost for half in schedules))


def _fastest(plans: list[StatePlan]) -> StatePlan:
    return min(plans, key=lambda plan: plan.cost)


def plan_state(program: Program, work: Workload) -> StatePlan:
    """The fastest of the known ways to the final state, by estimate."""
    qubits = range(program.width)
    axes = dict.fromkeys([IMAGINARY, *(qubits if program.loads_amplitudes else ())], 2)
    schedules = [_rows_first(_with_every_qubit(program.operations, qubits, axes), axes, program, work)]
    if program.width <= _WIDEST_ROWS_LAST:
        # A phase does not give a qubit its axis, but a block does.
        shared = [operation for operation in program.operations if not program.holds_data(operation)]
        operations = [*program.operations, *_with_every_qubit(shared, qubits, axes)[len(shared) :]]
        widths = (3, 4, 5)[: max(1, program.width - 2)]
        schedules += [_rows_last(operations, axes, program, work, width) for width in widths]
    plans = [StatePlan(main, (), 0, main.cost) for main in schedules]
    if program.width >= _NARROWEST_CUT and not program.loads_amplitudes:
        plans.append(_cut(program, work))
    return _fastest(plans)
