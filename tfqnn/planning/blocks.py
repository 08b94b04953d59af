"""Blocks of operations as small real matrices, tabulated so that a few tensor ops build them all.

A product of k rotations and any fixed gates is linear in 2**k (state vector) or 3**k (Pauli) sinusoids of sums of
their angles. A `Factor` holds that linear map, and a block is a short product of factors.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from tfqnn.compiler.paulis import as_real, by_kind, pauli_matrix, transfer
from tfqnn.compiler.program import Operation, Program, Rotation

# The axis of a state vector that tells real parts from imaginary ones. Every other axis is a qubit.
IMAGINARY = -1


@dataclass(frozen=True)
class Representation:
    """How operations act on a real tensor that has one axis per qubit.

    Attributes:
        dimension: The length of an axis.
        common_axes: Axes that every operation acts on, ahead of its qubits.
        matrices: An operation's matrix, or a rotation's matrices for [1,] cos(frequency angle), sin(frequency angle).
        frequency: See `matrices`.
        rotations_per_factor: Trades the size of the tables against the number of products.
    """

    dimension: int
    common_axes: tuple[int, ...]
    matrices: Callable[[Operation], np.ndarray]
    frequency: float
    rotations_per_factor: int


@by_kind
def _real_matrices(operation: Operation) -> np.ndarray:
    if isinstance(operation, Rotation):
        generator = pauli_matrix(operation.paulis)
        stack = np.array([np.eye(len(generator)), -1j * generator])
    else:
        stack = operation.kraus
    return as_real(stack)


AMPLITUDES = Representation(2, (IMAGINARY,), _real_matrices, 0.5, 4)
EXPECTATIONS = Representation(4, (), transfer, 1.0, 3)
OBSERVABLES = Representation(4, (), lambda operation: transfer(operation).swapaxes(1, 2), 1.0, 3)


@dataclass(frozen=True, eq=False)
class Block:
    """Operations that apply as one matrix.

    An axis need not hold all of its dimension: a qubit that no gate has touched takes up one entry.

    Attributes:
        operations: In the order that they apply to the tensor.
        entering: For each axis, the matrix from its stored entries to its full dimension.
        leaving: For each axis, the matrix from its full dimension to the entries stored afterwards.
    """

    operations: Sequence[Operation]
    entering: dict[int, np.ndarray]
    leaving: dict[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class Factor:
    """The matrix sum_t sin(angles[positions] @ frequencies[:, t] + pi/4) table[t]."""

    positions: tuple[int, ...]
    frequencies: np.ndarray
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Factorization:
    """A matrix: the factors `before`, then `data`, then `after`; or `constant`, if it has no rotation."""

    constant: np.ndarray | None = None
    before: Sequence[Factor] = ()
    data: Factor | None = None
    after: Sequence[Factor] = ()


@cache
def _sinusoids(parts: int, rotations: int) -> tuple[np.ndarray, np.ndarray]:
    """Rewrites products of [1,] cos and sin as Hartley's cos + sin: the frequencies, and the change of basis."""
    exponentials = np.array([[1, 0, 0], [0, 0.5, -0.5j], [0, 0.5, 0.5j]])[-parts:, -parts:]
    change = reduce(np.kron, [exponentials] * rotations)
    frequencies = np.array([0.0, 1.0, -1.0])[-parts:][np.indices([parts] * rotations).reshape(rotations, -1)]
    return frequencies, np.sqrt(2) * (change.real - change.imag)


def _kron_in_order(bases: dict[int, np.ndarray], stored: Sequence[int]) -> np.ndarray:
    """The product of (full, stored) matrices, its rows in the order of `bases` and its columns in that of `stored`."""
    axes = list(bases)
    matrix = reduce(np.kron, bases.values())
    order = [*stored, *(axis for axis in axes if axis not in stored)]
    columns = matrix.reshape(-1, *(basis.shape[1] for basis in bases.values()))
    return columns.transpose(0, *(1 + axes.index(axis) for axis in order)).reshape(matrix.shape)


class Tabulator:
    """Makes the factorizations of one program's blocks."""

    def __init__(self, program: Program, representation: Representation) -> None:
        self._program, self._representation = program, representation
        self._embedded: dict[Hashable, np.ndarray] = {}
        self._tables: dict[Hashable, np.ndarray] = {}

    def _embed(self, operation: Operation, axes: list[int]) -> np.ndarray:
        positions = [axes.index(axis) for axis in (*self._representation.common_axes, *operation.qubits)]
        key = (operation.kind, len(axes), *positions)
        if key not in self._embedded:
            dimension, count = self._representation.dimension, len(axes)
            stack = np.kron(self._representation.matrices(operation), np.eye(dimension ** (count - len(positions))))
            order = np.argsort([*positions, *(i for i in range(count) if i not in positions)])
            split = stack.reshape(-1, *[dimension] * (2 * count))
            self._embedded[key] = split.transpose(0, *(1 + order), *(1 + count + order)).reshape(stack.shape)
        return self._embedded[key]

    def _factor(self, rotations: list[Rotation], table: np.ndarray) -> Factor:
        frequencies, change = _sinusoids(len(self._representation.matrices(rotations[0])), len(rotations))
        positions = tuple(map(self._program.position, rotations))
        table = np.tensordot(change, table, 1)
        # Layers repeat, and so do their tables: equal ones are kept once.
        table = self._tables.setdefault((table.shape, table.tobytes()), table)
        return Factor(positions, self._representation.frequency * frequencies, table)

    def factorizations(self, block: Block, inputs: Sequence[int], outputs: Sequence[int]) -> list[Factorization]:
        """The matrices whose product is the block's, for axes that stand in the given orders before and after it."""
        axes, holds_data = list(block.entering), self._program.holds_data
        table = _kron_in_order(block.entering, inputs)[None]
        rotations: list[Rotation] = []
        factors: list[Factor] = []
        with_data: set[int] = set()
        for operation in block.operations:
            if isinstance(operation, Rotation):
                is_full = len(rotations) == self._representation.rotations_per_factor
                if rotations and (is_full or holds_data(operation) != holds_data(rotations[0])):
                    factors.append(self._factor(rotations, table))
                    rotations, table = [], np.eye(table.shape[1])[None]
                rotations.append(operation)
                if holds_data(operation):
                    with_data.add(len(factors))
            table = (self._embed(operation, axes) @ table[:, None]).reshape(-1, *table.shape[1:])
        table = _kron_in_order({axis: block.leaving[axis].T for axis in axes}, outputs).T @ table
        if not rotations:
            return [Factorization(constant=table[0])]
        factors.append(self._factor(rotations, table))
        if not with_data:
            return [Factorization(before=factors)]
        starts = sorted(with_data)
        return [
            Factorization(
                before=factors[:start] if start == starts[0] else (),
                data=factors[start],
                after=factors[start + 1 : end],
            )
            for start, end in zip(starts, [*starts[1:], len(factors)], strict=True)
        ]
