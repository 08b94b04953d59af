"""Operations as moves on the expectations of all Pauli strings, which describe a density matrix or an observable.

Qubit q has the bits 2q and 2q + 1, which spell its Pauli's number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.linalg

from tfqnn.compiler.encodings import ZERO_STATE
from tfqnn.compiler.paulis import ZERO, all_bits, transfer, widened
from tfqnn.compiler.program import Gate, Operation, Program, Rotation
from tfqnn.compiler.readouts import X
from tfqnn.engines.native.assembly.moves import (
    Chain,
    Course,
    Entries,
    Instruction,
    Move,
    Sources,
    cells_of,
    plane_cells,
    split_phase,
)
from tfqnn.engines.native.loops.tables import DIAGONAL, MULTIPLY, TURN_PAULIS, TURN_PLANES


@dataclass(eq=False)
class _Turn:
    qubits: tuple[int, ...]
    chain: Chain


@dataclass(eq=False)
class _Fixed:
    qubits: tuple[int, ...]
    matrix: np.ndarray


def bits_of(qubits: Sequence[int]) -> tuple[int, ...]:
    return tuple(bit for qubit in qubits for bit in (2 * qubit, 2 * qubit + 1))


def as_bits(strings: np.ndarray) -> np.ndarray:
    """(strings, qubits) of Paulis to (strings, bits)."""
    return np.stack([strings >> 1, strings & 1], axis=2).reshape(len(strings), -1)


def completed(columns: np.ndarray) -> np.ndarray:
    """A square matrix that starts with these columns. The others are at right angles, so that it is easy to undo."""
    others = scipy.linalg.null_space(columns.T)[:, : len(columns) - columns.shape[1]]
    return np.column_stack([columns, others * np.linalg.norm(columns[:, 0])])


def _fixed_move(bits: tuple[int, ...], matrix: np.ndarray) -> Move:
    """A Clifford gate with Pauli noise, such as a depolarized CNOT, only scales the strings and renames them."""
    cells, present = cells_of(bits), abs(matrix) > ZERO
    sources, alone = present.argmax(axis=1), 2 ** np.arange(len(bits))[::-1]
    is_permutation = (present.sum(axis=0) == 1).all() and (present.sum(axis=1) == 1).all()
    # Renaming can follow a permutation only if the sources of single bits add up to those of all.
    if not is_permutation or (np.bitwise_xor.reduce(all_bits(len(bits)) * sources[alone], axis=1) != sources).any():
        return Move(bits, [Instruction(MULTIPLY, cells, matrix=matrix)])
    scales = matrix.sum(axis=0)
    changed = np.flatnonzero(abs(scales - 1) > ZERO)
    scaling = Instruction(DIAGONAL, [cells[index] for index in changed], matrix=np.diag(scales[changed]))
    renamed = {bit: cells[sources[index]] for bit, index in zip(bits, alone, strict=True)}
    return Move(bits, [scaling] if len(changed) else [], renamed)


class PauliMoves:
    """Takes operations in order, and merges each into the last move on its qubits where it can.

    Args:
        program: Names the symbols.
        transposed: Each operation acts as its transpose, which pulls an observable back through it.
    """

    def __init__(self, program: Program, *, transposed: bool = False) -> None:
        self._sources, self._transposed = Sources(program), transposed
        self._moves: dict[_Turn | _Fixed | Move, None] = {}  # an ordered set
        self._last: dict[int, _Turn | _Fixed | Move] = {}

    def _append(self, move: _Turn | _Fixed | Move, qubits: Sequence[int]) -> None:
        self._moves[move] = None
        self._last.update(dict.fromkeys(qubits, move))

    def _single_matrices(self, qubits: Sequence[int]) -> list[_Fixed]:
        lasts = (self._last.get(qubit) for qubit in qubits)
        return [last for last in lasts if isinstance(last, _Fixed) and len(last.qubits) == 1]

    def add_matrix(self, qubits: tuple[int, ...], matrix: np.ndarray) -> None:
        last = self._last.get(qubits[0])
        if isinstance(last, _Fixed) and all(self._last.get(qubit) is last for qubit in qubits):
            last.matrix = widened(matrix, qubits, last.qubits) @ last.matrix
            return
        earlier = self._single_matrices(qubits)
        for single in earlier:
            del self._moves[single]
        factors = [matrix, *(widened(single.matrix, single.qubits, qubits) for single in earlier)]
        self._append(_Fixed(qubits, reduce(np.matmul, factors)), qubits)

    def _add_rotation_on_two(self, rotation: Rotation) -> None:
        qubits = rotation.qubits
        if len(self._single_matrices(qubits)) == 2:
            self.add_matrix(qubits, np.eye(16))  # one pass for the noise on both
        factor = self._sources.factor(rotation.angle, X, -1.0 if self._transposed else 1.0)
        every = cells_of(bits_of(qubits))
        cells = [every[index] for index in plane_cells(transfer(rotation)[2])]
        instructions = [Instruction(TURN_PLANES, cells[start : start + 4], [factor]) for start in (0, 4)]
        self._append(Move(bits_of(qubits), instructions), qubits)

    def add(self, operation: Operation) -> None:
        qubits, last = operation.qubits, self._last.get(operation.qubits[0])
        if isinstance(operation, Rotation) and len(qubits) == 2:
            self._add_rotation_on_two(operation)
        elif isinstance(operation, Rotation):
            if not isinstance(last, _Turn):
                self._append(last := _Turn(qubits, Chain()), qubits)
            half = -0.5 if self._transposed else 0.5
            last.chain.append(self._sources.factor(operation.angle, operation.paulis[0], half))
        elif isinstance(operation, Gate) and len(qubits) == 1 and isinstance(last, _Turn):
            last.chain.append(split_phase(operation.matrix.conj().T if self._transposed else operation.matrix)[1])
        else:
            matrix = transfer(operation)[0]
            self.add_matrix(qubits, matrix.T if self._transposed else matrix)

    def moves(self) -> list[Move]:
        moves = []
        for move in self._moves:
            bits = bits_of(move.qubits)
            if isinstance(move, _Fixed):
                moves.append(_fixed_move(bits, move.matrix))
            elif isinstance(move, Move):
                moves.append(move)
            elif factors := move.chain.factors:
                moves.append(Move(bits, [Instruction(TURN_PAULIS, cells_of(bits)[X:], factors)]))
        return moves


def density_course(program: Program) -> Course:
    """For a program that reads expectations. The first values are the given ones, or else the identity's, 1."""
    moves, preparation = PauliMoves(program), completed(ZERO_STATE[:, None])
    started = set(program.start.qubits)
    for operation in program.operations:
        # As late as it can be, which keeps the tensor small.
        for qubit in sorted(set(operation.qubits) - started):
            moves.add_matrix((qubit,), preparation)
            started.add(qubit)
        moves.add(operation)
    for qubit in sorted(set(range(program.width)) - started):
        moves.add_matrix((qubit,), preparation)
    bits = 2 * program.width
    start = Entries.spanned_by(bits_of(program.start.qubits), bits)
    return Course(bits, start, moves.moves(), Entries([as_bits(program.terms)]))
