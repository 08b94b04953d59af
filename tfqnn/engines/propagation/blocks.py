"""Groups a program's operations into blocks. Strings are dropped only between blocks."""

from __future__ import annotations

from dataclasses import dataclass

from tfqnn.compiler.program import Operation, Program, Rotation


@dataclass
class Block:
    """A run of operations on one qubit, a run on one pair, or a single wider operation.

    Attributes:
        qubits: The first is the most significant in the number of a local Pauli string.
        operations: In the order that they apply.
        is_start: It begins with its qubit in |0>, so a string that is pulled back through it no longer acts there.
    """

    qubits: tuple[int, ...]
    operations: list[Operation]
    is_start: bool = False


def _take_own_part(run: list[Operation], entangler: Operation) -> list[Operation]:
    """Takes a last rotation that commutes with the entangler: a controlled rotation is lowered to two such halves."""
    if not run or not isinstance(last := run[-1], Rotation) or not isinstance(entangler, Rotation):
        return []
    return [run.pop()] if last.paulis[0] == entangler.paulis[entangler.qubits.index(last.qubits[0])] else []


def blocks_of(program: Program) -> list[Block]:
    """A start for each qubit, and then the other blocks in the order that they apply."""
    starts = [Block((qubit,), [], is_start=True) for qubit in range(program.width)]
    blocks, latest = list(starts), list(starts)
    runs: list[list[Operation]] = [[] for _ in starts]

    def close_run(qubit: int) -> None:
        if latest[qubit].is_start:
            latest[qubit].operations += runs[qubit]
        elif runs[qubit]:
            blocks.append(Block((qubit,), runs[qubit]))
        runs[qubit] = []

    for operation in program.operations:
        qubits = operation.qubits
        if len(qubits) == 1:
            runs[qubits[0]].append(operation)
        elif len(qubits) == 2 == len(latest[qubits[0]].qubits) and latest[qubits[0]] is latest[qubits[1]]:
            latest[qubits[0]].operations += [*runs[qubits[0]], *runs[qubits[1]], operation]
            runs[qubits[0]], runs[qubits[1]] = [], []
        else:
            block = Block(qubits, [*_take_own_part(runs[qubits[-1]], operation), operation])
            for qubit in qubits:
                close_run(qubit)
                latest[qubit] = block
            blocks.append(block)
    for qubit in range(program.width):
        close_run(qubit)
    return blocks
