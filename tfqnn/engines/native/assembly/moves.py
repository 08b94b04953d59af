"""A program as moves on the bits of a real tensor: what state vectors and Pauli expectations have in common."""

from __future__ import annotations

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from tfqnn.circuits.expressions import Tree
from tfqnn.compiler.paulis import ZERO
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import X
from tfqnn.engines.native.assembly.channels import Alternatives

# The source of a fixed angle.
FIXED = -1
Axis = tuple[float, float, float]
AXES: tuple[Axis, ...] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
# A cell among those that a move mixes, as the bits that are 1 in it.
Cell = tuple[int, ...]


class Factor(NamedTuple):
    """exp(-i angle axis.(X, Y, Z)), where the angle is `scale` times a feature, a weight, or 1 for `FIXED`."""

    source: int
    scale: float
    axis: Axis


class Instruction(NamedTuple):
    """A kind from `loops.tables`, the cells that it mixes, which have no places yet, and its factors or its matrix.

    A channel in a trajectory has `alternatives` in place of one matrix.
    """

    kind: int
    cells: Sequence[Cell]
    factors: Sequence[Factor] = ()
    matrix: np.ndarray | None = None
    is_controlled: bool = False
    alternatives: Alternatives | None = None


@dataclass(eq=False)
class Move:
    """Instructions on a few bits, and then perhaps new names for the cells, which cost nothing.

    Attributes:
        qubits: The bits, under the name that `Frontier` asks for.
        instructions: In order.
        renamed: The cell that from now on stands for a bit alone. A CNOT is {control: (control, target)}.
    """

    qubits: tuple[int, ...]
    instructions: Sequence[Instruction] = ()
    renamed: Mapping[int, Cell] = field(default_factory=dict)


class Entries(NamedTuple):
    """Entries of the tensor: each combination of one row from each table of bits, the first table changing slowest."""

    tables: Sequence[np.ndarray]

    @classmethod
    def spanned_by(cls, bits: Sequence[int], count: int) -> Entries:
        """Every value of these bits, out of `count`. The first is the most significant."""
        return cls([np.outer([0, 1], np.arange(count) == bit) for bit in bits] or [np.zeros((1, count), int)])

    @property
    def bits(self) -> set[int]:
        """Those that are 1 in some entry."""
        return {bit for table in self.tables for bit in np.flatnonzero(table.any(axis=0)).tolist()}

    @property
    def size(self) -> int:
        return math.prod(map(len, self.tables))

    def places(self, weights: np.ndarray) -> np.ndarray:
        """Where each entry stands, if each bit adds its weight."""
        places = np.zeros(1, np.int64)
        for table in self.tables:
            places = np.add.outer(places, table @ weights).ravel()
        return places


class Strings(NamedTuple):
    """The expectations of Pauli strings, given with a column for each qubit."""

    terms: np.ndarray


class Squares(NamedTuple):
    """The sum of the squares for each value of these bits. The first is the most significant."""

    bits: Sequence[int]


@dataclass(frozen=True, eq=False)
class Course:
    """All that the interpreter is to do, before any bit has a place in memory.

    Attributes:
        bits: How many the tensor has.
        start: The entries that each row gives a value. All others start as 0.
        moves: In an order in which they may apply.
        reading: What the outputs are.
        imaginary: For amplitudes, the bit that tells imaginary parts from real ones. It is no move's qubit.
    """

    bits: int
    start: Entries
    moves: Sequence[Move]
    reading: Entries | Strings | Squares
    imaginary: int | None = None

    @property
    def widest(self) -> int:
        return max((len(move.qubits) for move in self.moves), default=0)


def cells_of(bits: Sequence[int]) -> list[Cell]:
    """In counting order, with the first bit the most significant."""
    cells: list[Cell] = [()]
    for bit in bits:
        cells = [cell + more for cell in cells for more in ((), (bit,))]
    return cells


def plane_cells(generator: np.ndarray) -> list[int]:
    """For a real generator of rotations in separate planes: each plane's two cells, the first turning to the second."""
    seconds, firsts = np.nonzero(generator > 0.5)
    return np.column_stack([firsts, seconds]).ravel().tolist()


def split_phase(unitary: np.ndarray) -> tuple[complex, np.ndarray]:
    """A one-qubit gate as a phase times a matrix of determinant 1."""
    phase = cmath.sqrt(unitary[0, 0] * unitary[1, 1] - unitary[0, 1] * unitary[1, 0])
    return phase, unitary / phase


@cache
def _fixed_factor(top: complex, bottom: complex) -> Factor:
    """From the first column of a matrix of determinant 1."""
    x, y, z = -bottom.imag, bottom.real, -top.imag
    if (sine := math.hypot(x, y, z)) < ZERO:
        return Factor(FIXED, math.atan2(0, top.real), AXES[0])
    return Factor(FIXED, math.atan2(sine, top.real), (x / sine, y / sine, z / sine))


@dataclass
class Chain:
    """One-qubit gates in a row, as they are collected. Neighbours that are fixed, or turn alike, become one."""

    parts: list[Factor | np.ndarray] = field(default_factory=list)

    def append(self, part: Factor | np.ndarray) -> None:
        """A matrix must have the determinant 1."""
        last = self.parts[-1] if self.parts else None
        if isinstance(part, np.ndarray) and isinstance(last, np.ndarray):
            self.parts[-1] = part @ last
        elif (
            isinstance(part, Factor)
            and isinstance(last, Factor)
            and (part.source, part.axis) == (last.source, last.axis)
        ):
            # A controlled rotation is two halves, which cancel where the control is off.
            self.parts[-1:] = [part._replace(scale=scale)] if (scale := part.scale + last.scale) else []
        else:
            self.parts.append(part)

    @property
    def factors(self) -> list[Factor]:
        factors = (
            p if isinstance(p, Factor) else _fixed_factor(complex(p[0, 0]), complex(p[1, 0])) for p in self.parts
        )
        return [factor for factor in factors if factor.scale]


def plain_angle(angle: Tree) -> tuple[str | None, float] | None:
    """The symbol and its factor, if the angle is no more than that or a number."""
    match angle:
        case float():
            return None, angle
        case str():
            return angle, 1.0
        case ("mul", float() as scale, str() as symbol):
            return symbol, scale
    return None


class Sources:
    """Numbers a program's symbols, features first. Its angles must be plain."""

    def __init__(self, program: Program) -> None:
        self._numbers = {name: number for number, name in enumerate((*program.features, *program.weights))}

    def factor(self, angle: Tree, pauli: int, scale: float) -> Factor:
        """A rotation about the Pauli, by `scale` times the angle."""
        plain = plain_angle(angle)
        assert plain is not None
        symbol, own = plain
        return Factor(FIXED if symbol is None else self._numbers[symbol], scale * own, AXES[pauli - X])
