"""The matrix products that give every term from one order of contraction.

The order contracts the network once, with the same cap on each qubit for all terms. A term then needs only the
contractions that its own caps change, up to the one where they meet, and the *outside* of that: all the rest of the
network. Terms share their outsides, so local terms together cost about three contractions of the network.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from tfqnn.planning.network.leaves import Leaf

# Some axes of a flat tensor, slowest first, each as its length and its stride.
Axes = tuple[tuple[int, int], ...]


@lru_cache(maxsize=4096)
def offsets(axes: Axes) -> np.ndarray:
    """Where each combination of the axes' indices stands in the tensor."""
    places = np.zeros(1, np.int32)
    for length, stride in axes:
        places = np.add.outer(places, stride * np.arange(length, dtype=np.int32)).ravel()
    return places


class Operand(NamedTuple):
    """A tensor, by its number, read as a matrix."""

    tensor: int
    rows: Axes
    columns: Axes


class Step(NamedTuple):
    """A product of shapes (m, k) and (k, n). If only one of the two differs from row to row, that is the right one."""

    left: Operand
    right: Operand
    shape: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Contraction:
    """Tensors are numbered: the leaves, then each step's result.

    Attributes:
        leaves: The tensors that are given.
        steps: In an order in which they may run.
        has_rows: For each tensor, whether it depends on the data.
        results: For each term, the tensor that is its expectation.
    """

    leaves: Sequence[Leaf]
    steps: Sequence[Step]
    has_rows: Sequence[bool]
    results: Sequence[int]

    @property
    def sizes(self) -> list[int]:
        return [leaf.entries.shape[1] for leaf in self.leaves] + [m * n for _, _, (m, _, n) in self.steps]


@lru_cache(maxsize=4096)
def _as_matrix(lengths: tuple[int, ...], summed: tuple[int, ...]) -> tuple[Axes, Axes]:
    """The other axes, and the summed ones in the given order."""
    axes = [(length, prod(lengths[position + 1 :])) for position, length in enumerate(lengths)]
    return tuple(axis for i, axis in enumerate(axes) if i not in summed), tuple(axes[i] for i in summed)


class Steps:
    """Collects the products that some terms need.

    Args:
        leaves: Those of the order, then the other caps.
        lengths: Each leg's.
        has_rows: For each leaf, whether it depends on the data.
        pairs: The order.
    """

    def __init__(
        self, leaves: Sequence[Leaf], lengths: Sequence[int], has_rows: Sequence[bool], pairs: Sequence[tuple[int, int]]
    ) -> None:
        self._leaves, self._lengths, self._has_rows = leaves, lengths, list(has_rows)
        self._legs = [leaf.legs for leaf in leaves]
        self._products: dict[tuple[int, int], int] = {}
        # The next three are by the order's own numbers.
        self._insides = list(range(len(pairs) + 1))
        self._joins: dict[int, tuple[int, int]] = {}  # the tensor that each is joined with, and the result
        for first, second in pairs:
            self._joins[first], self._joins[second] = (second, len(self._insides)), (first, len(self._insides))
            self._insides.append(self._product(self._insides[first], self._insides[second]))
        self._outsides: dict[int, int | None] = {len(self._insides) - 1: None}

    def _size(self, tensor: int) -> int:
        return prod(map(self._lengths.__getitem__, self._legs[tensor]))

    def _product(self, left: int, right: int | None) -> int:
        if right is None:
            return left
        if (self._has_rows[left], self._size(left)) > (self._has_rows[right], self._size(right)):
            left, right = right, left
        if (left, right) not in self._products:
            self._products[left, right] = len(self._legs)
            both = self._legs[left] + self._legs[right]
            self._legs.append(tuple(leg for leg in both if both.count(leg) == 1))
            self._has_rows.append(self._has_rows[right])
        return self._products[left, right]

    def _outside(self, node: int) -> int | None:
        trail = [node]
        while trail[-1] not in self._outsides:
            trail.append(self._joins[trail[-1]][1])
        for below in reversed(trail[:-1]):
            sibling, parent = self._joins[below]
            self._outsides[below] = self._product(self._insides[sibling], self._outsides[parent])
        return self._outsides[node]

    def _term(self, caps: Mapping[int, int]) -> int:
        """The whole network, with each of these leaves replaced by another."""
        changed = dict(caps) or {len(self._insides) - 1: self._insides[-1]}
        waiting = sorted((self._joins[node][1], node) for node in caps)
        while len(changed) > 1:
            parent, node = heapq.heappop(waiting)
            if node in changed:
                sibling = self._joins[node][0]
                changed[parent] = self._product(changed.pop(node), changed.pop(sibling, self._insides[sibling]))
                if parent in self._joins:
                    heapq.heappush(waiting, (self._joins[parent][1], parent))
        ((node, tensor),) = changed.items()
        return self._product(tensor, self._outside(node))

    def _step(self, left: int, right: int, numbers: Mapping[int, int]) -> Step:
        summed = [leg for leg in self._legs[right] if leg in self._legs[left]]
        (rows, inner), (columns, other_inner) = (
            _as_matrix(tuple(map(self._lengths.__getitem__, legs)), tuple(map(legs.index, summed)))
            for legs in (self._legs[left], self._legs[right])
        )
        k = prod(map(self._lengths.__getitem__, summed))
        shape = (self._size(left) // k, k, self._size(right) // k)
        return Step(Operand(numbers[left], rows, inner), Operand(numbers[right], other_inner, columns), shape)

    def contraction(self, terms: Iterable[Mapping[int, int]]) -> Contraction:
        """For terms that each replace some leaves by others."""
        results = list(map(self._term, terms))
        needed = set(results)
        for pair, product in reversed(self._products.items()):
            if product in needed:
                needed.update(pair)
        numbers = {tensor: number for number, tensor in enumerate(sorted(needed))}
        return Contraction(
            [leaf for tensor, leaf in enumerate(self._leaves) if tensor in needed],
            [self._step(*pair, numbers) for pair, product in self._products.items() if product in needed],
            [self._has_rows[tensor] for tensor in numbers],
            [numbers[result] for result in results],
        )
