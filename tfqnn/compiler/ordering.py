"""The orders in which a program's operations may be applied."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from tfqnn.compiler.paulis import commuting_axes
from tfqnn.compiler.program import Operation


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
