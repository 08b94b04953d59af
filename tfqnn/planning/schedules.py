"""The steps that a schedule is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tfqnn.compiler.program import Gate, Rotation
from tfqnn.planning.blocks import Block
from tfqnn.planning.reordering import Axes, Transposition


@dataclass(frozen=True, eq=False)
class Product:
    """Multiplies the middle axis of a (before, inputs, after) tensor by a block's matrix.

    If it `turns`, the result is (before, after, outputs): a move that a product makes by itself.
    """

    block: Block
    before: int
    inputs: Axes
    outputs: Axes
    after: int
    per_row: bool
    turns: bool

    @property
    def shape(self) -> tuple[int, int]:
        return prod(self.outputs.values()), prod(self.inputs.values())

    @property
    def has_angles(self) -> bool:
        return any(isinstance(operation, Rotation) for operation in self.block.operations)


@dataclass(frozen=True, eq=False)
class Phase:
    """Multiplies each amplitude by the phase that diagonal rotations give it."""

    rotations: Sequence[Rotation]
    axes: Axes
    has_angles = True


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Applies gates that only permute the amplitudes, and reorders the axes in the same gather."""

    gates: Sequence[Gate]
    inputs: Axes
    outputs: Axes
    has_angles = False

    def sources(self) -> np.ndarray:
        """For each element afterwards, where it stood before."""
        order = list(self.inputs)
        positions = np.arange(2 ** len(order)).reshape([2] * len(order))
        for gate in self.gates:
            axes, front = [order.index(qubit) for qubit in gate.qubits], range(len(gate.qubits))
            moved = np.moveaxis(positions, axes, front)
            permuted = moved.reshape(len(gate.matrix), -1)[abs(gate.matrix).argmax(axis=1)]
            positions = np.moveaxis(permuted.reshape(moved.shape), front, axes)
        return positions.transpose([order.index(axis) for axis in self.outputs]).ravel()


Step = Product | Transposition | Phase | Shuffle


@dataclass(frozen=True, eq=False)
class Schedule:
    """Steps for a tensor of shape (weight_sets, rows, *axes), or with `rows_last` (weight_sets, *axes, rows).

    Attributes:
        steps: What to do.
        axes: The axes at the end.
        rows: How many it was planned for.
        rows_last: With shared matrices only, this makes every product a long one.
        cost: The estimated time.
        first: The elements that the tensor starts with, per weight set and row.
        largest: The most elements that the tensor has, per weight set and row.
        total: Its elements summed over the products: what a backward pass reads.
    """

    steps: Sequence[Step]
    axes: Axes
    rows: int
    rows_last: bool
    cost: float
    first: int
    largest: int
    total: int

    @property
    def products(self) -> list[Product]:
        return [step for step in self.steps if isinstance(step, Product)]
