"""Fuses operations into blocks that each cost one matrix product."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tfqnn.compiler.ordering import Frontier, stages
from tfqnn.compiler.program import Operation, Rotation

# A longer block would lengthen the chain of products that builds every block.
MOST_ROTATIONS = 24
_CHOICES = 8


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
