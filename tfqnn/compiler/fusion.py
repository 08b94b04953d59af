"""Orders operations, and fuses them into blocks that each cost one matrix product."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from tfqnn.compiler.paulis import commuting_axes
from tfqnn.compiler.program import Operation, Rotation

# A longer block would lengthen the chain of products that builds every block.
MOST_ROTATIONS = 24
_CHOICES = 8


def order_to_finish_qubits(operations: Sequence[Operation]) -> list[Operation]:
    """Reorders commuting operations so that qubits start late and finish early, which keeps a state small."""
    runs: dict[int, tuple[int | None, int, int]] = {}  # qubit: axis of its last commuting run, needs before and after
    needs: dict[int, int] = {}  # sets of operations are bit masks
    entangling = 0
    for index, operation in enumerate(operations):
        axes = dict(zip(operation.qubits, commuting_axes(operation), strict=True))
        required = 1 << index
        for qubit, axis in axes.items():
            run_axis, before, after = runs.get(qubit, (None, 0, 0))
            runs[qubit] = (axis, before if axis is not None and axis == run_axis else after, after)
            required |= runs[qubit][1]
        for qubit, axis in axes.items():
            needs[qubit] = runs[qubit][2] | required
            runs[qubit] = (axis, runs[qubit][1], needs[qubit])
        entangling |= (len(axes) > 1) << index
    ordered: list[Operation] = []
    done = 0
    while needs:
        qubit = min(needs, key=lambda q: (needs[q] & entangling & ~done).bit_count())
        fresh = needs.pop(qubit) & ~done
        done |= fresh
        ordered += [operations[index] for index, bit in enumerate(bin(fresh)[:1:-1]) if bit == "1"]
    return ordered


class _OnQubits(Protocol):
    @property
    def qubits(self) -> tuple[int, ...]: ...


Item = TypeVar("Item", bound=_OnQubits)


class Frontier(Generic[Item]):
    """Hands out operations in any order that keeps each qubit's own sequence."""

    def __init__(self, operations: Sequence[Item]) -> None:
        self.operations = operations
        self.queues: dict[int, deque[int]] = {}
        for index, operation in enumerate(operations):
            for qubit in operation.qubits:
                self.queues.setdefault(qubit, deque()).append(index)

    def __bool__(self) -> bool:
        return any(self.queues.values())

    def _next(self, qubit: int, passed: dict[int, int]) -> int | None:
        """The qubit's next operation, if that is ready once so many have been taken from each qubit."""
        queue, depth = self.queues[qubit], passed.get(qubit, 0)
        if depth == len(queue):
            return None
        for other in self.operations[index := queue[depth]].qubits:
            if self.queues[other][passed.get(other, 0)] != index:
                return None
        return index

    def ready(self, passed: dict[int, int] | None = None) -> list[int]:
        return sorted({index for qubit in self.queues if (index := self._next(qubit, passed or {})) is not None})

    def within(self, qubits: frozenset[int]) -> tuple[list[int], dict[int, int]]:
        """All that could be taken without touching another qubit, and how many of those each qubit has."""
        taken, pending, passed = [], list(qubits), dict.fromkeys(qubits, 0)
        while pending:
            index = self._next(pending.pop(), passed)
            if index is not None and qubits.issuperset(touched := self.operations[index].qubits):
                taken.append(index)
                pending += touched
                for qubit in touched:
                    passed[qubit] += 1
        return sorted(taken), passed

    def take(self, index: int) -> Item:
        for qubit in self.operations[index].qubits:
            self.queues[qubit].popleft()
        return self.operations[index]

    def drain(self, accepts: Callable[[Item], bool]) -> list[Item]:
        """Takes all that it can without passing an operation that is not accepted."""
        taken: list[int] = []
        pending = list(self.queues)
        while pending:
            index = self._next(pending.pop(), {})
            if index is not None and accepts(self.operations[index]):
                taken.append(index)
                pending += self.take(index).qubits
        return [self.operations[index] for index in sorted(taken)]


def stages(operations: Sequence[Operation], is_second: Callable[[Operation], bool]) -> Iterator[list[Operation]]:
    """Alternating runs, as long as they can be, of operations of a first and a second kind. Runs may be empty."""
    frontier = Frontier(operations)
    while frontier:
        yield frontier.drain(lambda operation: not is_second(operation))
        yield frontier.drain(is_second)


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


def _best_group(frontier: Frontier[Operation], width: int) -> list[int]:
    """The operations on `width` qubits that get furthest, found by adding one ready operation's qubits at a time."""
    first, operations = frontier.ready()[0], frontier.operations
    if len(operations[first].qubits) > width:
        return [first]

    def progress(taken: list[int]) -> float:
        # Early operations count for more, as one that is left behind holds up others.
        return sum(1 / (1 + (index - first) / (2 * len(frontier.queues))) for index in taken)

    found: dict[frozenset[int], tuple[float, list[int], dict[int, int]]] = {frozenset(): (0.0, [], {})}
    beam = list(found)
    while beam:
        new = []
        for qubits in beam:
            for index in frontier.ready(found[qubits][2])[:_CHOICES]:
                if len(larger := qubits.union(operations[index].qubits)) <= width and larger not in found:
                    taken, passed = frontier.within(larger)
                    found[larger] = progress(taken), taken, passed
                    new += [larger] if len(larger) < width else []
        beam = sorted(new, key=lambda qubits: -found[qubits][0])[:_CHOICES]
    return max(found.values(), key=lambda entry: entry[0])[1]


def _groups(operations: Sequence[Operation], width: int) -> Iterator[list[Operation]]:
    units = _units(operations)
    frontier = Frontier([max(unit, key=lambda operation: len(operation.qubits)) for unit in units])
    while frontier:
        group = _best_group(frontier, width)
        for index in group:
            frontier.take(index)
        yield [operation for index in group for operation in units[index]]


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
    blocks: list[list[Operation]] = []
    for group in _groups(operations, width):
        block: list[Operation] = []
        span: set[int] = set()
        rotations = runs = room = 0
        for operation in (op for stage in stages(group, holds_data) for op in stage):
            is_data, is_rotation = holds_data(operation), isinstance(operation, Rotation)
            is_full = rotations == MOST_ROTATIONS or (is_data and not room and runs == most_runs)
            span.update(operation.qubits)
            if block and ((is_rotation and is_full) or (len(span) > width and (is_rotation or rotations))):
                blocks.append(block)
                block, span, rotations, runs, room = [], set(operation.qubits), 0, 0, 0
            block.append(operation)
            rotations += is_rotation
            if is_data:
                runs, room = (runs, room - 1) if room else (runs + 1, run_length - 1)
            elif is_rotation:
                room = 0
        blocks.append(block)
    return blocks
