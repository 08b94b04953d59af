"""Fuses operations into blocks that each cost one matrix product."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from tfqnn.compiler.ordering import Frontier, alternating_runs
from tfqnn.compiler.program import Operation, Rotation
from tfqnn.planning import tuning


def _units(operations: Sequence[Operation]) -> list[list[Operation]]:
    """Joins each one-qubit operation to the next wider one on its qubit, or else to the previous."""
    units: list[list[Operation]] = []
    waiting: dict[int, list[Operation]] = {}
    last: dict[int, list[Operation]] = {}
    for operation in operations:
        if len(operation.qubits) == 1:
            waiting.setdefault(operation.qubits[0], []).append(operation)
        else:
            units.append([op for qubit in operation.qubits for op in waiting.pop(qubit, [])] + [operation])
            last.update(dict.fromkeys(operation.qubits, units[-1]))
    for qubit, trailing in sorted(waiting.items()):
        if qubit in last:
            last[qubit] += trailing
        else:
            units.append(trailing)
    return units


class _Candidate(NamedTuple):
    """What a block on some set of qubits could take.

    Attributes:
        progress: How far that gets.
        taken: The operations' indices.
        passed: How many of them each qubit has.
    """

    progress: float
    taken: list[int]
    passed: dict[int, int]


def _best_group(frontier: Frontier[Operation], width: int) -> list[int]:
    """The operations on `width` qubits that get furthest, found by adding one ready operation's qubits at a time."""
    first, operations = frontier.ready()[0], frontier.operations
    if len(operations[first].qubits) > width:
        return [first]

    def candidate_on(qubits: frozenset[int]) -> _Candidate:
        taken, passed = frontier.within(qubits)
        # Early operations count for more, as one that is left behind holds up others.
        worths = (1 / (1 + (index - first) / (2 * len(frontier.queues))) for index in taken)
        return _Candidate(sum(worths), taken, passed)

    candidates: dict[frozenset[int], _Candidate] = {frozenset(): _Candidate(0.0, [], {})}
    beam = list(candidates)
    while beam:
        with_room = []
        for qubits in beam:
            for index in frontier.ready(candidates[qubits].passed)[: tuning.FUSION_CHOICES]:
                larger = qubits.union(operations[index].qubits)
                if len(larger) > width or larger in candidates:
                    continue
                candidates[larger] = candidate_on(larger)
                if len(larger) < width:
                    with_room.append(larger)
        beam = sorted(with_room, key=lambda qubits: -candidates[qubits].progress)[: tuning.FUSION_CHOICES]
    return max(candidates.values(), key=lambda candidate: candidate.progress).taken


def _groups(operations: Sequence[Operation], width: int) -> Iterator[list[Operation]]:
    units = _units(operations)
    frontier = Frontier([max(unit, key=lambda operation: len(operation.qubits)) for unit in units])
    while frontier:
        group = _best_group(frontier, width)
        for index in group:
            frontier.take(index)
        yield [operation for index in group for operation in units[index]]


@dataclass
class _OpenBlock:
    """A block that is being filled, within the limits that `fuse` describes."""

    width: int
    run_length: int
    most_runs: int
    operations: list[Operation] = field(default_factory=list)
    qubits: set[int] = field(default_factory=set)
    rotations: int = 0
    runs: int = 0
    room_in_run: int = 0

    def accepts(self, operation: Operation, holds_data: bool) -> bool:
        if not self.operations:
            return True
        is_too_wide = len(self.qubits.union(operation.qubits)) > self.width
        if not isinstance(operation, Rotation):
            # Fixed operations multiply into one constant matrix, which may be as wide as the widest of them.
            return not (is_too_wide and self.rotations)
        needs_new_run = holds_data and not self.room_in_run
        is_full = self.rotations == tuning.MOST_ROTATIONS or (needs_new_run and self.runs == self.most_runs)
        return not (is_too_wide or is_full)

    def add(self, operation: Operation, holds_data: bool) -> None:
        self.operations.append(operation)
        self.qubits.update(operation.qubits)
        if not isinstance(operation, Rotation):
            return
        self.rotations += 1
        if not holds_data:
            self.room_in_run = 0
        elif self.room_in_run:
            self.room_in_run -= 1
        else:
            self.runs += 1
            self.room_in_run = self.run_length - 1


def fuse(
    operations: Sequence[Operation],
    width: int,
    holds_data: Callable[[Operation], bool] = lambda _: False,
    run_length: int = 1,
    most_runs: int = 1,
) -> list[list[Operation]]:
    """Blocks on at most `width` qubits, except that a wider operation stands alone.

    Each run of rotations that hold data costs a matrix per row, so a block has at most `most_runs` of them. A run ends
    after `run_length` rotations, or at a shared one.
    """
    blocks: list[_OpenBlock] = []
    for group in _groups(operations, width):
        blocks.append(_OpenBlock(width, run_length, most_runs))
        for operation in chain.from_iterable(alternating_runs(group, holds_data)):
            if not blocks[-1].accepts(operation, holds_data(operation)):
                blocks.append(_OpenBlock(width, run_length, most_runs))
            blocks[-1].add(operation, holds_data(operation))
    return [block.operations for block in blocks]
