"""Tries a few orders of contraction for a program, and keeps the one that an engine would run fastest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from tfqnn.compiler.paulis import WIDEST_ANALYSED
from tfqnn.compiler.program import Program, by_program
from tfqnn.compiler.readouts import Expectations
from tfqnn.planning import tuning
from tfqnn.planning.network.leaves import NO_ANGLE, Leaf, Network
from tfqnn.planning.network.orders import Order
from tfqnn.planning.network.steps import Contraction, Steps

# Whether gates are split in halves, and how the order goes on. They are tried from the first.
WAYS = [
    (False, Order.most_shrinking),
    (True, Order.most_shrinking),
    (True, Order.sweep),
    (True, Order.halve),
    (True, Order.smallest_first),
    (False, Order.smallest_first),
]


class Effort(NamedTuple):
    """What one contraction of the network takes.

    Attributes:
        rounds: How many different products there are, if those of one shape and height count once.
        multiply_adds: Those of the products that all rows share, and those of the products for each row.
        entries: Likewise, the entries of their results.
    """

    rounds: int
    multiply_adds: list[int]
    entries: list[int]


class _Candidate:
    def __init__(self, leaves: list[Leaf], order: Order) -> None:
        self.leaves, self.order = leaves, order
        self.contraction: Contraction | None = None
        shapes, multiply_adds, entries = set(), [0, 0], [0, 0]
        for result, (first, second) in enumerate(order.pairs, len(leaves)):
            sizes = order.sizes[first], order.sizes[second], order.sizes[result]
            shapes.add((order.heights[result], *sorted(sizes[:2]), sizes[2], order.has_rows[result]))
            multiply_adds[order.has_rows[result]] += isqrt(prod(sizes))
            entries[order.has_rows[result]] += sizes[2]
        self.effort = Effort(len(shapes), multiply_adds, entries)


class Search:
    """The orders that were tried for one program. Each engine weighs them in its own way."""

    def __init__(self, program: Program) -> None:
        self._network, self._data_angles = Network(program), len(program.data_angles)
        self._terms = program.expectations.factors
        self._candidates: list[_Candidate] = []
        self._starts: dict[bool, tuple[list[Leaf], Order]] = {}
        self._untried = list(WAYS)

    def _has_rows(self, leaves: list[Leaf]) -> list[bool]:
        return [NO_ANGLE < leaf.angle < self._data_angles for leaf in leaves]

    def _caps(self, position: int) -> dict[int, Leaf]:
        """By qubit, those that pick the Pauli at this position of the last leg."""
        picks = {length: np.eye(length)[position, None] for length in range(position + 1, 5)}
        caps = self._network.caps.items()
        return {
            qubit: Leaf((leg,), picks[len(paulis)], qubit) for qubit, (leg, paulis) in caps if len(paulis) > position
        }

    def _tried(self) -> Iterator[_Candidate]:
        yield from list(self._candidates)
        while self._untried:
            splits, way = self._untried.pop(0)
            if splits not in self._starts:
                leaves = [*self._caps(0).values(), *self._network.leaves(splits=splits)]
                self._starts[splits] = leaves, Order(leaves, self._network.lengths, self._has_rows(leaves))
            leaves, start = self._starts[splits]
            if (order := start.completed(way)) is not None:
                self._candidates.append(_Candidate(leaves, order))
                yield self._candidates[-1]

    def _contraction(self, candidate: _Candidate) -> Contraction:
        leaves, caps = list(candidate.leaves), self._network.caps
        usual = {qubit: number for number, qubit in enumerate(caps)}
        numbers = {}
        for position in (1, 2, 3):
            for qubit, cap in self._caps(position).items():
                numbers[qubit, caps[qubit][1][position]] = len(leaves)
                leaves.append(cap)
        steps = Steps(leaves, self._network.lengths, self._has_rows(leaves), candidate.order.pairs)
        return steps.contraction(
            {usual[factor[0]]: numbers[factor] for factor in term if factor in numbers} for term in self._terms
        )

    def best(self, time_of: Callable[[Effort], float]) -> Contraction | None:
        """None if every order meets too large a tensor. The search ends once it would cost more than it saves."""
        best: _Candidate | None = None
        for candidate in self._tried():
            if best is None or time_of(candidate.effort) < time_of(best.effort):
                best = candidate
                if time_of(best.effort) < tuning.TIME_PER_LEAF * len(best.leaves):
                    break
        if best is None:
            return None
        best.contraction = best.contraction or self._contraction(best)
        return best.contraction


def is_thin(program: Program) -> bool:
    """Whether a cut between its qubits may be narrower than its state. Gates in a row on one pair count once."""
    last: dict[int, frozenset[int]] = {}
    entanglers = 0
    for qubits in (frozenset(operation.qubits) for operation in program.operations if len(operation.qubits) > 1):
        entanglers += any(last.get(qubit) != qubits for qubit in qubits)
        last.update(dict.fromkeys(qubits, qubits))
    state_bits = program.width * (2 if program.is_noisy else 1)
    return (
        program.width >= tuning.NARROWEST_NETWORK
        and tuning.BITS_PER_ENTANGLER * entanglers / program.width <= state_bits
    )


@by_program
def search_of(program: Program) -> Search | None:
    """None for a program that is no such network."""
    if not isinstance(program.readout, Expectations) or program.takes_state:
        return None
    return Search(program) if program.widest_operation <= WIDEST_ANALYSED else None
