"""The tables of the fold: which coefficients the observables leave, and the products of a row that these multiply.

The observables are pulled back to the encodings, where each qubit has a few *coordinates*, such as 1, cos x and sin x.
A coefficient belongs to one coordinate of each qubit. The qubits are cut into a left and a right half, which makes the
coefficients a matrix; a symmetry of the circuit leaves only some *panels* of that other than zero.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from tfqnn.arithmetic import rounded_up
from tfqnn.compiler.encodings import Encoding
from tfqnn.compiler.paulis import ZERO, as_masks, reduced
from tfqnn.compiler.program import Operation, Program
from tfqnn.compiler.readouts import X
from tfqnn.engines.native.assembly.densities import PauliMoves, as_bits, completed
from tfqnn.engines.native.assembly.moves import AXES, Cell, Course, Entries, Instruction, Move, Sources
from tfqnn.engines.native.loops import tables

_ONE = 0  # the node
# More panels than this would be too small for the products to be quick.
_MOST_SYMMETRIES = 2


@dataclass
class Nodes:
    """The table that makes a row's nodes, as `loops.fold` describes them."""

    angles: list[tuple[int, float]]
    products: list[tuple[int, int, int, float]] = field(default_factory=list)
    added: int = 0

    @property
    def count(self) -> int:
        return 1 + 2 * len(self.angles) + self.added

    def waves(self, angle: int) -> tuple[int, int, int]:
        """The nodes of 1, the cosine and the sine."""
        return _ONE, 1 + angle, 1 + len(self.angles) + angle

    def add(self, *terms: tuple[int, int, float]) -> int:
        """A new node: the sum of (a node, times a node, times a number)."""
        self.products += [(self.count, *term) for term in terms]
        self.added += 1
        return self.count - 1

    def add_products(self, choices: Sequence[tuple[int, ...]]) -> int:
        """A node for each choice of nodes to multiply, one after another. Gives the first."""
        known: dict[tuple[int, ...], int] = {(): _ONE}
        for choice in choices:
            for length in range(1, len(choice)):
                if (prefix := choice[:length]) not in known:
                    known[prefix] = self.add((known[prefix[:-1]], prefix[-1], 1.0))
        first = self.count
        for choice in choices:
            self.add((known[choice[:-1]], choice[-1] if choice else _ONE, 1.0))
        return first


class _Coordinate(NamedTuple):
    node: int
    pauli: int  # where its coefficients stand on the qubit's axis


class Panel(NamedTuple):
    """`lefts` nodes from `left` on, and `rights` from `right` on. Zero nodes follow, up to a whole number of rows."""

    left: int
    lefts: int
    right: int
    rights: int


def _coordinates(qubit: int, encoding: Encoding, nodes: Nodes, moves: PauliMoves) -> list[_Coordinate]:
    if len(encoding.positions) > 1:
        state = [nodes.add((_ONE, _ONE, value)) for value in encoding.start]
        for position, matrices in zip(encoding.positions, encoding.matrices, strict=True):
            own, rows = nodes.waves(position), matrices.swapaxes(0, 1)
            state = [nodes.add(*((own[w], state[p], row[w, p]) for w, p in np.argwhere(row))) for row in rows]
        return [_Coordinate(node, pauli) for pauli, node in enumerate(state)]
    basis, waves = encoding.basis, nodes.waves(encoding.positions[0]) if encoding.positions else (_ONE,)
    present = abs(basis) > ZERO
    if present.sum(axis=0).max() == 1 and present.sum(axis=1).max() == 1:  # such as RY: 1, cos and sin are I, Z and X
        return [_Coordinate(nodes.add((_ONE, waves[w], basis[p, w])), int(p)) for p, w in np.argwhere(present)]
    moves.add_matrix((qubit,), completed(basis).T)
    return [_Coordinate(node, index) for index, node in enumerate(waves)]


def _mask(cell: Cell, bits: int) -> int:
    return sum(2 ** (bits - 1 - bit) for bit in cell)


def _changes(instruction: Instruction, bits: int) -> Iterator[int]:
    """The masks by which the instruction can change a Pauli string."""
    masks = [_mask(cell, bits) for cell in instruction.cells]
    if instruction.matrix is not None:
        yield from {masks[row] ^ masks[column] for row, column in np.argwhere(abs(instruction.matrix) > ZERO).tolist()}
    elif instruction.kind == tables.TURN_PLANES:
        yield masks[0] ^ masks[1]
    else:
        axes = {factor.axis for factor in instruction.factors}
        yield from [masks[AXES.index(axis)] for axis in axes] if axes <= set(AXES) else masks


def _reachable_changes(moves: Sequence[Move], starts: Sequence[int], bits: int) -> list[int]:
    """A basis of all that can tell a string with a coefficient from the first term."""
    masks = {mask for move in moves for instruction in move.instructions for mask in _changes(instruction, bits)}
    masks |= {_mask((bit,), bits) ^ _mask(cell, bits) for move in moves for bit, cell in move.renamed.items()}
    basis: list[int] = []
    for mask in sorted(masks.union(start ^ starts[0] for start in starts)):
        if rest := reduced(mask, basis):
            basis.append(rest)
    return basis


class _Choice(NamedTuple):
    """One coordinate for each qubit of a half. A left and a right one have a coefficient if their residues agree."""

    nodes: tuple[int, ...]
    paulis: tuple[int, ...]
    residue: int


def _choices(coordinates: Sequence[list[_Coordinate]], half: range, basis: list[int], offset: int) -> list[_Choice]:
    choices = []
    for chosen in itertools.product(*(coordinates[qubit] for qubit in half)):
        mask = sum(own.pauli * 4 ** (len(coordinates) - 1 - qubit) for qubit, own in zip(half, chosen, strict=True))
        choices.append(
            _Choice(tuple(c.node for c in chosen), tuple(c.pauli for c in chosen), reduced(mask ^ offset, basis))
        )
    return choices


def _cut(lengths: list[int], results: int, lanes: int) -> int:
    """How many qubits make the left half, so that the least is spent on nodes and on padding."""

    def cycles(cut: int) -> float:
        pairs, rights, multiple = results * prod(lengths[:cut]), prod(lengths[cut:]), tables.PRODUCT_VECTORS * lanes
        return 12 * pairs + 8 * rights + rounded_up(pairs, multiple) * rights / 2

    return min(range(len(lengths) + 1), key=cycles)


def _matching(lefts: list[_Choice], rights: list[_Choice]) -> Iterator[tuple[list[_Choice], list[_Choice]]]:
    """The panels' choices. They are told apart by a few bits of the residues."""
    common = sorted({choice.residue for choice in lefts} & {choice.residue for choice in rights})
    varying = [2**bit for bit in range(max(common, default=0).bit_length()) if len({r & 2**bit for r in common}) > 1]
    mask = sum(varying[:_MOST_SYMMETRIES])
    for key in sorted({residue & mask for residue in common}):
        own = {residue for residue in common if residue & mask == key}
        yield [c for c in lefts if c.residue in own], [c for c in rights if c.residue in own]


class Folding(NamedTuple):
    """The course takes a row of the terms' coefficients for each output, and reads the panels one after another."""

    course: Course
    nodes: Nodes
    panels: list[Panel]


def fold(
    program: Program, encodings: list[Encoding], rest: list[Operation], filters: int, lanes: int
) -> Folding | None:
    """For a program with plain angles, as `split_encodings` splits it. None if no coefficient is left."""
    sources, bits = Sources(program), 2 * program.width
    nodes = Nodes([sources.factor(angle, X, 1.0)[:2] for angle in program.data_angles])
    builder = PauliMoves(program, transposed=True)
    for operation in reversed(rest):
        builder.add(operation)
    coordinates = [_coordinates(qubit, encoding, nodes, builder) for qubit, encoding in enumerate(encodings)]
    moves, terms = builder.moves(), as_bits(program.terms)
    starts = as_masks(terms).tolist()
    basis = _reachable_changes(moves, starts, bits)
    cut = _cut(list(map(len, coordinates)), filters * program.outputs, lanes)
    halves = (
        _choices(coordinates, range(cut), basis, starts[0]),
        _choices(coordinates, range(cut, program.width), basis, 0),
    )
    panels, entries = [], []
    for lefts, rights in _matching(*halves):
        left, right = (nodes.add_products([choice.nodes for choice in half]) for half in (lefts, rights))
        nodes.added += -len(rights) % tables.PRODUCT_ROWS
        panels.append(Panel(left, len(lefts), right, len(rights)))
        first, second = (np.array([choice.paulis for choice in half], np.uint8) for half in (lefts, rights))
        entries.append(np.hstack([first.repeat(len(rights), axis=0), np.tile(second, (len(lefts), 1))]))
    if not panels:
        return None
    course = Course(bits, Entries([terms]), moves, Entries([as_bits(np.concatenate(entries))]))
    return Folding(course, nodes, panels)
