"""A contraction as few batches, for an engine on which every op has a high price.

A batch's results are gathered once, into the *pieces* that later batches take. So no tensor is read more often than
it is used, and the backward pass is as short.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tfqnn.planning.network.steps import Axes, Contraction, Operand


class Use(NamedTuple):
    """A tensor, by where it starts among its batch's entries, with its axes in the order in which they are wanted."""

    start: int
    axes: Axes


@dataclass
class Batch:
    """Leaves of one size and kind, or products of one shape.

    Attributes:
        members: The tensors that it makes.
        shape: That of the products, or None for leaves.
        left_has_rows: The products' left operands depend on the data.
        operands: The numbers of the pieces that make up the left operands, transposed, and of those for the right ones.
        pieces: What its results are cut into, by number.
    """

    members: Sequence[int]
    shape: tuple[int, int, int] | None = None
    left_has_rows: bool = False
    operands: Sequence[list[int]] = ()
    pieces: dict[int, list[Use]] = field(default_factory=dict)


def batch_members(contraction: Contraction) -> list[list[int]]:
    """The tensors of each batch, in an order in which the batches may run."""
    has_rows, heights = contraction.has_rows, [0] * len(contraction.leaves)
    members: dict[Hashable, list[int]] = {}
    for tensor, leaf in enumerate(contraction.leaves):
        members.setdefault((leaf.entries.shape, has_rows[tensor]), []).append(tensor)
    for tensor, (left, right, shape) in enumerate(contraction.steps, len(heights)):
        heights.append(1 + max(heights[left.tensor], heights[right.tensor]))
        members.setdefault((heights[-1], shape, has_rows[left.tensor], has_rows[tensor]), []).append(tensor)
    return sorted(members.values(), key=lambda tensors: heights[tensors[0]])


class Rounds:
    """The batches of a contraction.

    Attributes:
        batches: In order.
        results: The pieces that hold the terms.
        places: Where each term stands among those.
    """

    def __init__(self, contraction: Contraction) -> None:
        self.batches: list[Batch] = []
        self._homes: dict[int, tuple[int, int]] = {}  # each tensor's batch, and where it starts there
        self._pieces = 0
        sizes, first_step = contraction.sizes, len(contraction.leaves)
        for members in batch_members(contraction):
            batch = Batch(members)
            if members[0] >= first_step:
                steps = {tensor: contraction.steps[tensor - first_step] for tensor in members}
                members.sort(key=lambda tensor: [self._homes[side.tensor][0] for side in steps[tensor][:2]])
                lefts, rights, shapes = zip(*map(steps.__getitem__, members), strict=True)
                transposed = [Operand(tensor, columns, rows) for tensor, rows, columns in lefts]
                operands = self._cut(transposed), self._cut(rights)
                batch = Batch(members, shapes[0], contraction.has_rows[lefts[0].tensor], operands)
            self._homes.update({tensor: (len(self.batches), i * sizes[tensor]) for i, tensor in enumerate(members)})
            self.batches.append(batch)
        order = sorted(range(len(contraction.results)), key=lambda term: self._homes[contraction.results[term]])
        self.results = self._cut([Operand(contraction.results[term], (), ()) for term in order])
        self.places = np.argsort(order)

    def _cut(self, operands: Sequence[Operand]) -> list[int]:
        """Asks the batches that make these operands for a piece each time that another one takes over."""
        first = self._pieces
        for source, run in groupby(operands, lambda operand: self._homes[operand.tensor][0]):
            uses = [Use(self._homes[tensor][1], rows + columns) for tensor, rows, columns in run]
            self.batches[source].pieces[self._pieces] = uses
            self._pieces += 1
        return list(range(first, self._pieces))
