"""Orders in which to contract a network, two tensors at a time. No one of them suits every network."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from itertools import zip_longest
from math import prod

from tfqnn.planning.network.leaves import Leaf

# With larger tensors a single row takes seconds, and a batch more memory than most machines have.
LARGEST_TENSOR = 2**22
# From an end, a whole chain can be taken in without any tensor growing. Whether to do that is each order's choice.
_FIRST_ROUNDS = 10


class Order:
    """The contractions so far. The leaves are numbered from 0, and each result takes the next number.

    It starts with contractions that leave no larger tensor, which no order would regret.

    Args:
        leaves: The tensors of the network.
        lengths: Each leg's.
        has_rows: For each leaf, whether it depends on the data.

    Attributes:
        pairs: The two tensors of each contraction.
        sizes: Each tensor's.
        heights: For each tensor, the longest chain of contractions that leads to it.
    """

    def __init__(self, leaves: Sequence[Leaf], lengths: Sequence[int], has_rows: Sequence[bool]) -> None:
        self.pairs: list[tuple[int, int]] = []
        self.sizes = [leaf.entries.shape[1] for leaf in leaves]
        self.heights, self.has_rows = [0] * len(leaves), list(has_rows)
        self._places = [(leaf.place, time) for time, leaf in enumerate(leaves)]
        # For each tensor that is left: its neighbours, with the combined length of the legs between them.
        self._bonds: dict[int, dict[int, int]] = {tensor: {} for tensor in range(len(leaves))}
        ends: dict[int, int] = {}
        for tensor, leaf in enumerate(leaves):
            for leg in leaf.legs:
                if (other := ends.setdefault(leg, tensor)) != tensor:
                    bond = self._bonds[tensor].get(other, 1) * lengths[leg]
                    self._bonds[tensor][other] = self._bonds[other][tensor] = bond
        self._greedily(None)

    def _join(self, first: int, second: int) -> int:
        result, bonds, further = len(self.sizes), self._bonds.pop(first), self._bonds.pop(second)
        bonds.pop(second, None)
        further.pop(first, None)
        for neighbour, bond in further.items():
            bonds[neighbour] = bonds.get(neighbour, 1) * bond
        for neighbour, bond in bonds.items():
            theirs = self._bonds[neighbour]
            theirs.pop(first, None)
            theirs.pop(second, None)
            theirs[result] = bond
        self._bonds[result] = bonds
        self.pairs.append((first, second))
        self.sizes.append(prod(bonds.values()))
        self.heights.append(1 + max(self.heights[first], self.heights[second]))
        self.has_rows.append(self.has_rows[first] or self.has_rows[second])
        self._places.append(self._places[max(first, second, key=self.sizes.__getitem__)])
        if self.sizes[-1] > LARGEST_TENSOR:
            raise OverflowError
        return result

    def _greedily(self, rank: Callable[[int, int, int], int] | None) -> None:
        """Where every contraction would grow, that of the lowest rank goes first: by both sizes and the result's."""
        choices: list[tuple[bool, int, int, int, int]] = []

        def offer(tensor: int) -> None:
            for other, bond in self._bonds[tensor].items():
                if other < tensor:
                    first, second = self.sizes[other], self.sizes[tensor]
                    result, height = first * second // bond**2, max(self.heights[other], self.heights[tensor])
                    if result <= max(first, second) and (rank is not None or height < _FIRST_ROUNDS):
                        by_row = self.has_rows[other] or self.has_rows[tensor]  # what all rows share is done first
                        heapq.heappush(choices, (False, by_row, height, other, tensor))
                    elif rank is not None:
                        heapq.heappush(choices, (True, rank(first, second, result), height, other, tensor))

        for tensor in self._bonds:
            offer(tensor)
        while choices:
            *_, first, second = heapq.heappop(choices)
            if first in self._bonds and second in self._bonds:
                offer(self._join(first, second))

    def most_shrinking(self) -> None:
        """Joins neighbours all over the network, which suits trees."""
        self._greedily(lambda first, second, result: result - first - second)

    def smallest_first(self) -> None:
        self._greedily(lambda first, second, result: result)

    def sweep(self) -> None:
        """One tensor takes in the others, qubit by qubit. On a deep chain no greedy rule keeps so straight a front."""
        front, *others = sorted(self._bonds, key=self._places.__getitem__)
        for tensor in others:
            front = self._join(front, tensor)

    def halve(self) -> None:
        """Pairs up neighbours along the qubits, again and again. That takes more arithmetic, but few rounds."""
        row = sorted(self._bonds, key=self._places.__getitem__)
        while len(row) > 1:
            row = [a if b is None else self._join(a, b) for a, b in zip_longest(row[::2], row[1::2])]

    def completed(self, way: Callable[[Order], None]) -> Order | None:
        """A copy that goes on by one of these methods until one number is left, unless a tensor gets too large."""
        order = copy(self)
        vars(order).update({name: copy(value) for name, value in vars(self).items()})
        order._bonds = {tensor: dict(bonds) for tensor, bonds in self._bonds.items()}
        try:
            way(order)
        except OverflowError:
            return None
        numbers = deque(order._bonds)  # one for each separate part of the network
        while len(numbers) > 1:
            numbers.append(order._join(numbers.popleft(), numbers.popleft()))
        return order
