"""Schedules how to carry a state forward, or observables backward, as a tensor with one Pauli axis per qubit.

An axis stores only the Paulis that both the state and the observables can have at that point.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log2

import numpy as np

from tfqnn.compiler.encodings import ZERO_STATE, Encoding, split_encodings
from tfqnn.compiler.ordering import order_to_finish_qubits
from tfqnn.compiler.paulis import ALL_PAULIS, PauliSet, advance, carried_by
from tfqnn.compiler.program import Operation, Program, by_program, idle_gates
from tfqnn.compiler.readouts import IDENTITY, Z
from tfqnn.planning.axis_order import schedule_items
from tfqnn.planning.blocks import EXPECTATIONS, Block
from tfqnn.planning.cost import Workload
from tfqnn.planning.fusion import fuse
from tfqnn.planning.schedules import Schedule

# The axis of a folded tensor that runs over the outputs.
OUTPUT = -2


def _selection(paulis: PauliSet) -> np.ndarray:
    return np.eye(4)[list(paulis)]


def _wired_blocks(operations: Sequence[Operation], program: Program, starts: Sequence[np.ndarray]) -> list[Block]:
    """Blocks from each qubit's `starts` (4, stored) to the Paulis that the terms have there."""
    groups = fuse(operations, 2, program.holds_data, EXPECTATIONS.rotations_per_factor, 3 if program.width > 3 else 1)
    supports = [sorted({qubit for operation in group for qubit in operation.qubits}) for group in groups]
    carried = carried_by(program.terms)
    wanted = []
    for group, qubits in zip(groups[::-1], supports[::-1], strict=True):
        wanted.append({qubit: carried[qubit] for qubit in qubits})
        for operation in group[::-1]:
            advance(carried, operation, backward=True)
    last = {qubit: index for index, qubits in enumerate(supports) for qubit in qubits}
    carried = [tuple(np.flatnonzero(start.any(axis=1)).tolist()) for start in starts]
    bases, blocks = list(starts), []
    for index, (group, needed) in enumerate(zip(groups, wanted[::-1], strict=True)):
        for operation in group:
            advance(carried, operation, backward=False)
        leaving = {}
        for qubit, paulis in needed.items():
            common = tuple(pauli for pauli in paulis if pauli in carried[qubit]) or (IDENTITY,)
            leaving[qubit] = _selection(paulis if last[qubit] == index else common)
        blocks.append(Block(group, {qubit: bases[qubit] for qubit in needed}, leaving))
        for qubit, basis in leaving.items():
            bases[qubit] = basis.T
    return blocks


def _orderings(operations: Sequence[Operation], width: int) -> Iterator[list[Operation]]:
    complete = [*operations, *idle_gates(operations, range(width))]
    yield complete
    yield order_to_finish_qubits(complete)
    yield order_to_finish_qubits(complete[::-1])[::-1]


def term_positions(program: Program, qubits: Sequence[int]) -> np.ndarray:
    """Where each term stands in a flat tensor over these qubits, which stores the Paulis that the terms have."""
    carried = carried_by(program.terms)
    positions = np.zeros(len(program.terms), int)
    for qubit in qubits:
        positions = positions * len(carried[qubit]) + np.searchsorted(carried[qubit], program.terms[:, qubit])
    return positions


def _largest_bits(operations: Sequence[Operation], program: Program) -> float:
    """The logarithm of the largest tensor, if the operations are applied one by one in this order."""
    carried, wanted = carried_by(program.terms), []
    for operation in reversed(operations):
        wanted.append([carried[qubit] for qubit in operation.qubits])
        advance(carried, operation, backward=True)
    possible = [ALL_PAULIS if qubit in program.start.qubits else (IDENTITY, Z) for qubit in range(program.width)]
    bits, largest = [0.0] * program.width, 0.0
    for operation, needed in zip(operations, reversed(wanted), strict=True):
        advance(possible, operation, backward=False)
        for qubit, paulis in zip(operation.qubits, needed, strict=True):
            bits[qubit] = log2(max(1, len(set(paulis).intersection(possible[qubit]))))
        largest = max(largest, sum(bits))
    return largest


@by_program
def fewest_bits(program: Program) -> float:
    """About the logarithm of the largest tensor that `schedule_forward` would need, found much more quickly."""
    at_the_end = sum(log2(len(paulis)) for paulis in carried_by(program.terms))
    return max(at_the_end, min(_largest_bits(each, program) for each in _orderings(program.operations, program.width)))


def schedule_forward(program: Program, work: Workload) -> Schedule:
    """Carries each row's state from its start to the terms."""
    given = dict.fromkeys(program.start.qubits, 4)
    starts = [np.eye(4) if qubit in given else ZERO_STATE[:, None] for qubit in range(program.width)]
    candidates = []
    for operations in _orderings(program.operations, program.width):
        blocks = _wired_blocks(operations, program, starts)
        items = [(block, any(map(program.holds_data, block.operations))) for block in blocks]
        candidates.append(schedule_items(items, given, work.weight_sets, work.rows))
    return min(candidates, key=lambda schedule: schedule.cost)


@dataclass(frozen=True, eq=False)
class FoldSchedule:
    """Pulls the observables back to the encodings, leaving the coefficients of a multilinear function of them.

    Attributes:
        encodings: One per qubit.
        start_qubits: The axes that the tensor of observables starts with, after the outputs.
        schedule: Ends with the outputs first.
    """

    encodings: list[Encoding]
    start_qubits: list[int]
    schedule: Schedule


def schedule_fold(program: Program, work: Workload) -> FoldSchedule | None:
    """None unless the data enters before anything entangles its qubits."""
    if (split := split_encodings(program)) is None:
        return None
    encodings, rest = split
    carried = carried_by(program.terms)
    axes = {OUTPUT: program.outputs} | {qubit: len(paulis) for qubit, paulis in enumerate(carried)}
    axes = {axis: length for axis, length in axes.items() if length > 1}
    candidates = []
    for operations in _orderings(rest, program.width):
        items = []
        for block in _wired_blocks(operations, program, [encoding.basis for encoding in encodings])[::-1]:
            entering, leaving = ({q: basis.T for q, basis in side.items()} for side in (block.leaving, block.entering))
            items.append((Block(block.operations[::-1], entering, leaving), False))
        candidates.append(schedule_items(items, axes, work.weight_sets, 1, leading=[OUTPUT]))
    best = min(candidates, key=lambda schedule: schedule.cost)
    return FoldSchedule(encodings, [axis for axis in axes if axis != OUTPUT], best)
