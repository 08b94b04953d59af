"""Chooses the order of a tensor's axes along a sequence of blocks.

A block is one matrix product if its axes stand side by side, and a transposition costs about as much as a product.
So each block leaves its axes where the next ones need them, and a transposition is chosen for how long it lasts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tfqnn.compiler import cost
from tfqnn.compiler.blocks import IMAGINARY, Block
from tfqnn.compiler.program import Gate, Rotation

_LOOKAHEAD = 6
# TensorFlow transposes more axes than this one element at a time. Two more hold the batch.
_MOST_RUNS = 6

Axes = dict[int, int]  # the length of each axis longer than 1, in the order of storage


@dataclass(frozen=True, eq=False)
class Product:
    """Multiplies the middle axis of a (before, inputs, after) tensor by a block's matrix."""

    block: Block
    before: int
    inputs: Axes
    outputs: Axes
    after: int
    per_row: bool

    @property
    def shape(self) -> tuple[int, int]:
        return prod(self.outputs.values()), prod(self.inputs.values())

    @property
    def has_angles(self) -> bool:
        return any(isinstance(operation, Rotation) for operation in self.block.operations)


@dataclass(frozen=True)
class Transposition:
    shape: tuple[int, ...]
    permutation: tuple[int, ...]
    has_angles = False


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
# A block and whether it differs by row; or a phase or a shuffle, whose axes are yet to be filled in.
Item = tuple[Block, bool] | Phase | Shuffle


@dataclass(frozen=True, eq=False)
class Schedule:
    """Steps for a tensor of shape (kernels, rows, *axes), or with `rows_last` (kernels, *axes, rows).

    Attributes:
        steps: What to do.
        axes: The axes at the end.
        rows: How many it was planned for.
        rows_last: With shared matrices only, this makes every product a long one.
        cost: The estimated time.
        largest: The most elements that the tensor has, per kernel and row.
        total: Its elements summed over the products: what a backward pass reads.
    """

    steps: Sequence[Step]
    axes: Axes
    rows: int
    rows_last: bool
    cost: float
    largest: int
    total: int

    @property
    def products(self) -> list[Product]:
        return [step for step in self.steps if isinstance(step, Product)]


def _runs(axes: Axes, order: Sequence[int]) -> list[list[int]]:
    """Cuts `order` where it stops following `axes`."""
    position = {axis: index for index, axis in enumerate(axes)}
    runs: list[list[int]] = []
    for axis in order:
        if runs and position[axis] == position[runs[-1][-1]] + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def transpositions(axes: Axes, order: Sequence[int]) -> Iterator[Transposition]:
    while len(runs := _runs(axes, order)) > 1:
        if len(runs) > _MOST_RUNS:
            moved = [axis for run in runs[:2] for axis in run]
            runs = _runs(axes, [*moved, *(axis for axis in axes if axis not in moved)])
        stored = sorted(runs, key=lambda run: list(axes).index(run[0]))
        shape = tuple(prod(axes[axis] for axis in run) for run in stored)
        yield Transposition(shape, tuple(map(stored.index, runs)))
        axes = {axis: axes[axis] for run in runs for axis in run}


class _Planner:
    def __init__(self, items: Sequence[Item], kernels: int, rows: int, rows_last: bool) -> None:
        self.blocks = [item for item in items if isinstance(item, tuple)]
        self.kernels, self.rows, self.rows_last = kernels, rows, rows_last

    def _leaving_order(self, index: int, left: list[int], right: list[int]) -> Axes:
        """Puts each axis of the block on the side of the axes that it meets next, the soonest outermost."""
        leaving = {axis: len(basis) for axis, basis in self.blocks[index][0].leaving.items() if len(basis) > 1}
        urgency: dict[int, int] = {}
        for distance, (later, _) in enumerate(self.blocks[index + 1 : index + 1 + 2 * _LOOKAHEAD]):
            near_left = next((i for i, axis in enumerate(reversed(left)) if axis in later.entering), 1000)
            near_right = next((i for i, axis in enumerate(right) if axis in later.entering), 999)
            for axis in later.entering:
                urgency.setdefault(axis, (2 * _LOOKAHEAD - distance) * (-1 if near_left < near_right else 1))
        return {axis: leaving[axis] for axis in sorted(leaving, key=lambda axis: urgency.get(axis, 0))}

    def in_place(self, index: int, axes: Axes) -> tuple[Product, Axes] | None:
        block, per_row = self.blocks[index]
        order = list(axes)
        found = [position for position, axis in enumerate(order) if axis in block.entering]
        start, stop = (found[0], found[-1] + 1) if found else (len(order), len(order))
        if stop - start > len(found):
            return None
        left, inputs, right = ({a: axes[a] for a in part} for part in (order[:start], order[start:stop], order[stop:]))
        outputs = self._leaving_order(index, list(left), list(right))
        return Product(
            block, prod(left.values()), inputs, outputs, prod(right.values()), per_row
        ), left | outputs | right

    def time(self, step: Product | Transposition) -> float:
        if isinstance(step, Transposition):
            stays = step.permutation[-1] == len(step.shape) - 1
            innermost = (step.shape[-1] if stays else 1) * (self.rows if self.rows_last else 1)
            return cost.transposition(self.kernels * self.rows * prod(step.shape), len(step.shape), innermost)
        outputs, inputs = step.shape
        if self.rows_last:
            return cost.product(self.kernels, inputs, outputs, step.before, step.after * self.rows)
        if step.per_row:
            return cost.product(self.kernels * self.rows, inputs, outputs, step.before, step.after)
        return cost.product(self.kernels, inputs, outputs, self.rows * step.before, step.after)

    def building_time(self, step: Product) -> float:
        rotations = sum(isinstance(operation, Rotation) for operation in step.block.operations)
        dimension = prod(map(len, step.block.entering.values()))
        per_row = cost.building(self.kernels * (self.rows + 16), dimension, 1) if step.per_row else 0
        return cost.building(self.kernels, dimension, rotations) + per_row

    def _waste(self, step: Product) -> float:
        """The time beyond that of the same product with nothing after its axes."""
        outputs, inputs = step.shape
        matrices = self.kernels * (self.rows if step.per_row else 1)
        vectors = step.before * step.after * (1 if step.per_row else self.rows)
        return self.time(step) - cost.product(matrices, inputs, outputs, vectors, 1)

    def _waste_per_block(self, index: int, axes: Axes, order: list[int]) -> float:
        """What an order wastes per block, over as many blocks as suits it best."""
        waste, best = sum(map(self.time, transpositions(axes, order))), float("inf")
        axes = {axis: axes[axis] for axis in order}
        for count, later in enumerate(range(index, min(index + _LOOKAHEAD, len(self.blocks))), start=1):
            if (placed := self.in_place(later, axes)) is None:
                break
            waste, axes = waste + self._waste(placed[0]), placed[1]
            best = min(best, waste / count)
        return best

    def order_of_use(self, index: int, axes: Axes) -> Axes:
        """The axes as the blocks from this one on take them up. The imaginary axis travels along from the first."""
        used = [axis for block, _ in self.blocks[index : index + len(axes)] for axis in block.entering]
        first = [axis for block, _ in self.blocks[index : index + 1] for axis in block.entering if axis != IMAGINARY]
        return {axis: axes[axis] for axis in (*first, *used, *axes) if axis in axes}

    def best_order(self, index: int, axes: Axes) -> list[int]:
        order, block = list(axes), self.blocks[index][0]
        placed = self.in_place(index, axes)
        cheapest_move = cost.transposition(self.kernels * self.rows * prod(axes.values()), 2, 16)
        if placed and self._waste(placed[0]) < cheapest_move / 2:
            return order
        own, others = [a for a in order if a in block.entering], [a for a in order if a not in block.entering]
        upcoming = dict.fromkeys(a for b, _ in self.blocks[index + 1 : index + _LOOKAHEAD] for a in b.entering)
        by_use = [a for a in upcoming if a in others] + [a for a in others if a not in upcoming]
        candidates = [order[cut:] + order[:cut] for cut in range(len(order))]
        gaps = {0, len(others), *(order.index(axis) - count for count, axis in enumerate(own))}
        candidates += [others[:gap] + own + others[gap:] for gap in sorted(gaps)]
        candidates += [own + by_use, by_use[::-1] + own]
        adjacent = (c for c in candidates if not own or max(map(c.index, own)) - min(map(c.index, own)) < len(own))
        return min(adjacent, key=lambda candidate: self._waste_per_block(index, axes, candidate))


def schedule(items: Sequence[Item], axes: Axes, kernels: int, rows: int, *, rows_last: bool = False) -> Schedule:
    """Lays out blocks and phases, for a tensor that starts with `axes`."""
    planner = _Planner(items, kernels, rows, rows_last)
    steps: list[Step] = []
    sizes, time, index = [prod(axes.values())], 0.0, 0
    for item in items:
        if isinstance(item, tuple):
            order = planner.best_order(index, axes)
            placed = planner.in_place(index, {axis: axes[axis] for axis in order})
            assert placed is not None
            added: list[Product | Transposition] = [*transpositions(axes, order), placed[0]]
            steps += added
            time += sum(map(planner.time, added)) + planner.building_time(placed[0])
            axes, index = placed[1], index + 1
        elif isinstance(item, Shuffle):
            steps.append(replace(item, inputs=axes, outputs=(axes := planner.order_of_use(index, axes))))
            time += cost.gathering(kernels * sizes[-1], rows)
        else:
            steps.append(replace(item, axes=axes))
            time += 12 * cost.OP + kernels * rows * sizes[-1] * (3 * cost.ELEMENTWISE + cost.SINE / 2)
        sizes.append(prod(axes.values()))
    return Schedule(steps, axes, rows, rows_last, time, max(sizes), sum(sizes))


def ending_in(plan: Schedule, order: Sequence[int]) -> Schedule:
    """The schedule, followed by what brings its axes into the given order. Absent axes are passed over."""
    order = [axis for axis in order if axis in plan.axes]
    steps = [*plan.steps, *transpositions(plan.axes, order)]
    return replace(plan, steps=steps, axes={axis: plan.axes[axis] for axis in order})
