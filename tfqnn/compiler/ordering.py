"""The orders in which a program's operations may be applied."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tfqnn.compiler.paulis import commuting_axes
from tfqnn.compiler.program import Operation


class _Stretch(NamedTuple):
    """A qubit's latest operations, which commute with each other. A set of operations is an array of booleans.

    Attributes:
        axis: The Pauli that they all commute with on this qubit. None for a single operation that has none.
        before: What must come before any of them.
        through: Those too, the stretch itself, and what it needs on other qubits.
    """

    axis: int | None
    before: np.ndarray
    through: np.ndarray


def _needed_to_finish(operations: Sequence[Operation]) -> dict[int, np.ndarray]:
    """For each qubit: the operations on it, and all that cannot be put off until after those."""
    nothing = np.zeros(len(operations), bool)
    stretches: dict[int, _Stretch] = {}
    for index, operation in enumerate(operations):
        needed = nothing.copy()
        needed[index] = True
        for qubit, axis in zip(operation.qubits, commuting_axes(operation), strict=True):
            last = stretches.get(qubit, _Stretch(None, nothing, nothing))
            continues = axis is not None and axis == last.axis
            stretches[qubit] = last if continues else _Stretch(axis, last.through, last.through)
            needed |= stretches[qubit].before
        for qubit in operation.qubits:
            stretches[qubit] = stretches[qubit]._replace(through=stretches[qubit].through | needed)
    return {qubit: stretch.through for qubit, stretch in stretches.items()}


def order_to_finish_qubits(operations: Sequence[Operation]) -> list[Operation]:
    """Reorders commuting operations so that qubits start late and finish early, which keeps a state small.

    It always finishes next the qubit that needs the fewest further entangling operations.
    """
    unfinished = _needed_to_finish(operations)
    entangles = np.array([len(operation.qubits) > 1 for operation in operations], bool)
    waiting = np.ones(len(operations), bool)
    ordered: list[Operation] = []
    while unfinished:
        qubit = min(unfinished, key=lambda qubit: np.count_nonzero(unfinished[qubit] & waiting & entangles))
        taken = np.flatnonzero(unfinished.pop(qubit) & waiting)
        waiting[taken] = False
        ordered += [operations[index] for index in taken]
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


def alternating_runs(
    operations: Sequence[Operation], is_second: Callable[[Operation], bool]
) -> Iterator[list[Operation]]:
    """Alternating runs, as long as they can be, of operations of a first and a second kind. Runs may be empty."""
    frontier = Frontier(operations)
    while frontier:
        yield frontier.drain(lambda operation: not is_second(operation))
        yield frontier.drain(is_second)
