"""A program's operations as small tensors, whose legs hold only the Paulis that can matter there."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
import scipy.linalg

from tfqnn.compiler.encodings import ZERO_STATE
from tfqnn.compiler.paulis import ZERO, PauliSet, carried_by, spread_by, transfer, widened
from tfqnn.compiler.program import Program, Rotation, idle_gates
from tfqnn.compiler.readouts import IDENTITY, Z

NO_ANGLE = -1
# Stands for the Paulis of a qubit that is still in |0>.
_FRESH: PauliSet = ()
# Between the halves of a gate. A wider bond would spare little against the two wires that it replaces.
_WIDEST_BOND = 8


class Leaf(NamedTuple):
    """A tensor of the network.

    Attributes:
        legs: Numbers that it shares with one other tensor each.
        entries: Shape (1, size), or (3, size) for those that multiply 1, cos and sin of the angle.
        place: The middle of its qubits' numbers.
        angle: Its position among the data angles followed by the shared ones, or `NO_ANGLE`.
    """

    legs: tuple[int, ...]
    entries: np.ndarray
    place: float
    angle: int = NO_ANGLE


@dataclass(eq=False)
class _Stack:
    """The transfer matrices of fused operations. Blocks that act alike share one, so each result is worked out once."""

    matrices: np.ndarray
    _followed: dict[Hashable, _Stack] = field(default_factory=dict)
    _spread: dict[Hashable, tuple[PauliSet, ...]] = field(default_factory=dict)
    _restricted: dict[Hashable, np.ndarray] = field(default_factory=dict)
    _halves: dict[Hashable, tuple[np.ndarray, np.ndarray] | None] = field(default_factory=dict)

    def followed_by(self, later: _Stack, positions: tuple[int, ...], width: int) -> _Stack:
        if (key := (later, positions)) not in self._followed:
            self._followed[key] = _Stack(widened(later.matrices[0], positions, range(width)) @ self.matrices)
        return self._followed[key]

    def spread(self, carried: tuple[PauliSet, ...], backward: bool) -> tuple[PauliSet, ...]:
        if (key := (carried, backward)) not in self._spread:
            self._spread[key] = spread_by(self.matrices, carried, backward)[0]
        return self._spread[key]

    def restricted(self, sides: tuple[PauliSet, ...]) -> np.ndarray:
        """With the stack's axis, then one for each qubit's Paulis after it, then one for each qubit's before it."""
        if sides not in self._restricted:
            bases = [ZERO_STATE[:, None] if paulis == _FRESH else np.eye(4)[:, paulis] for paulis in sides]
            after, before = (reduce(np.kron, half) for half in (bases[: len(sides) // 2], bases[len(sides) // 2 :]))
            self._restricted[sides] = (after.T @ self.matrices @ before).reshape(len(self.matrices), -1)
        return self._restricted[sides]

    def halves(self, sides: tuple[PauliSet, ...]) -> tuple[np.ndarray, np.ndarray] | None:
        """For two qubits: a fixed tensor (after, before, bond) on the first, and (bond, after, before) on the other."""
        if sides not in self._halves:
            tensor = self.restricted(sides).reshape(-1, *(len(paulis) or 1 for paulis in sides))
            self._halves[sides] = _factored(tensor.transpose(1, 3, 0, 2, 4))
        return self._halves[sides]


def _factored(tensor: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """By a choice of independent rows, which unlike singular vectors keeps a CNOT's entries exact."""
    matrix, stacked = tensor.reshape(prod(tensor.shape[:2]), -1), tensor.shape[2]
    triangle, pivots = scipy.linalg.qr(matrix.T, mode="r", pivoting=True)
    rank = np.count_nonzero(abs(triangle.diagonal()) > ZERO)
    if not 0 < rank < min(len(matrix), prod(tensor.shape[3:]), _WIDEST_BOND + 1):
        return None
    mixing = np.zeros((len(matrix), rank))
    mixing[pivots] = scipy.linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank]).T
    rows = matrix[pivots[:rank]].reshape(rank, stacked, -1).swapaxes(0, 1)
    return mixing.reshape(1, -1), rows.reshape(stacked, -1)


@dataclass
class _Block:
    """An operation, and the fixed ones that follow it on its qubits."""

    qubits: tuple[int, ...]
    stack: _Stack
    angle: int


def _blocks(program: Program) -> list[_Block]:
    stacks: dict[Hashable, _Stack] = {}
    last: dict[int, _Block] = {}
    blocks = []
    for operation in (*program.operations, *idle_gates(program.operations, range(program.width))):
        if (stack := stacks.get(operation.kind)) is None:
            stack = stacks[operation.kind] = _Stack(transfer(operation))
        qubits, angle, host = operation.qubits, NO_ANGLE, last.get(operation.qubits[0])
        if isinstance(operation, Rotation):
            angle = program.position(operation) + len(program.data_angles) * (not program.holds_data(operation))
        elif host is not None and all(last.get(qubit) is host for qubit in qubits[1:]):
            host.stack = host.stack.followed_by(stack, tuple(map(host.qubits.index, qubits)), len(host.qubits))
            continue
        blocks.append(_Block(qubits, stack, angle))
        last.update(dict.fromkeys(qubits, blocks[-1]))
    return blocks


def _met(blocks: Sequence[_Block], carried: list[PauliSet], backward: bool) -> Iterator[tuple[PauliSet, ...]]:
    """The Paulis that reach each block's qubits."""
    for block in blocks:
        yield (met := tuple(carried[qubit] for qubit in block.qubits))
        for qubit, paulis in zip(block.qubits, block.stack.spread(met, backward), strict=True):
            carried[qubit] = paulis


class Network:
    """The leaves of a program that reads expectations. A term's is their contraction, with a cap on each qubit.

    Attributes:
        lengths: Each leg's.
        caps: For each qubit on which the terms differ: its last leg, and that leg's Paulis.
    """

    def __init__(self, program: Program) -> None:
        blocks, read = _blocks(program), carried_by(program.readout.visible_paulis(program.width))
        wanted = list(_met(blocks[::-1], list(read), backward=True))[::-1]
        possible = _met(blocks, [(IDENTITY, Z)] * program.width, backward=False)
        last = {qubit: block for block in blocks for qubit in block.qubits}
        self.lengths: list[int] = []
        self._wired: list[tuple[_Block, tuple[PauliSet, ...], tuple[int, ...]]] = []
        wires = [(_FRESH, self._new_leg(1))] * program.width
        for block, needed, before in zip(blocks, wanted, possible, strict=True):
            entering = [wires[qubit] for qubit in block.qubits]
            for qubit, paulis, present in zip(block.qubits, needed, block.stack.spread(before, False), strict=True):
                if last[qubit] is not block:
                    paulis = tuple(pauli for pauli in paulis if pauli in present) or paulis[:1]
                wires[qubit] = paulis, self._new_leg(len(paulis))
            sides, legs = zip(*(wires[qubit] for qubit in block.qubits), *entering, strict=True)
            self._wired.append((block, sides, legs))
        self.caps = {qubit: (leg, paulis) for qubit, (paulis, leg) in enumerate(wires) if len(paulis) > 1}

    def _new_leg(self, length: int) -> int:
        self.lengths.append(length)
        return len(self.lengths) - 1

    def _leaf(self, legs: Sequence[int], entries: np.ndarray, qubits: Sequence[int], angle: int) -> Leaf:
        return Leaf(tuple(leg for leg in legs if self.lengths[leg] > 1), entries, sum(qubits) / len(qubits), angle)

    def leaves(self, *, splits: bool) -> list[Leaf]:
        """Without the caps. If it `splits`, a gate on two qubits becomes a half on each, where a narrow bond allows."""
        leaves = []
        for block, sides, legs in self._wired:
            if splits and len(block.qubits) == 2 and (halves := block.stack.halves(sides)) is not None:
                bond = self._new_leg(halves[0].size // prod(self.lengths[leg] for leg in legs[::2]))
                leaves.append(self._leaf([*legs[::2], bond], halves[0], block.qubits[:1], NO_ANGLE))
                leaves.append(self._leaf([bond, *legs[1::2]], halves[1], block.qubits[1:], block.angle))
            else:
                leaves.append(self._leaf(legs, block.stack.restricted(sides), block.qubits, block.angle))
        return leaves
