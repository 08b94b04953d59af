"""Splits a program by the light cones of its terms, in a time that grows with the cones and not with the program."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfqnn.circuits.expressions import Tree, symbols_of
from tfqnn.compiler.passes import simplify
from tfqnn.compiler.paulis import PauliSet, advance
from tfqnn.compiler.program import Program, Rotation, by_program
from tfqnn.compiler.readouts import IDENTITY, Expectations, SparseTerms

# Below this size a separate run costs more in overhead than its smaller state saves.
_CONE_OVERHEAD = 2**10
# Fewer equal cones are better merged with their neighbours than run as a batch.
_FEWEST_IN_BATCH = 8
# Wider cones tend to nest, as on a staircase, so that together they hold the circuit many times over.
_WIDEST_LOCAL_CONE = 64
# A piece of a program with more symbols takes only its own.
_MOST_IDLE_SYMBOLS = 512
_UNREAD: PauliSet = (IDENTITY,)


class Cone(NamedTuple):
    """Some terms, and the qubits and the operations that they can see. All are given by their numbers."""

    terms: list[int]
    qubits: set[int]
    operations: set[int]


@dataclass(frozen=True, eq=False)
class Piece:
    """A small program that stands for one or more cones.

    Attributes:
        program: What to run.
        copies: How many cones it stands for.
        symbols: For each of its features and for each of its weights, that symbol's position in the whole program
            for each cone: two tables of shape (symbols, copies). None if it takes all of them as they are.
        placement: What each copy's outputs add to those of the whole, shape (copies * outputs, outputs of the whole).
    """

    program: Program
    copies: int
    symbols: tuple[np.ndarray, np.ndarray] | None
    placement: sparse.csr_array


class LightCones:
    """The cones of a program that reads expectations and starts from zero."""

    def __init__(self, program: Program) -> None:
        self._program = replace(program)  # a copy, as the original keeps this object alive
        self._last, depths = [-1] * program.width, [0] * program.width
        self._before: list[list[int]] = []
        for index, operation in enumerate(program.operations):
            self._before.append([self._last[qubit] for qubit in operation.qubits])
            depth = 1 + max(map(depths.__getitem__, operation.qubits))
            for qubit in operation.qubits:
                self._last[qubit], depths[qubit] = index, depth
        self._factors = program.expectations.factors
        # A guess at which cones are largest. Those come first, so that a search that must fail does so at once.
        self.terms = sorted(range(len(self._factors)), key=lambda t: -sum(depths[q] for q, _ in self._factors[t]))
        self._positions = [{name: i for i, name in enumerate(names)} for names in (program.features, program.weights)]
        self._cones: dict[int, Cone] = {}
        self._splits: dict[int | None, list[Piece]] = {}

    def of(self, term: int) -> Cone:
        if term not in self._cones:
            self._cones[term] = self._find(term)
        return self._cones[term]

    def _find(self, term: int) -> Cone:
        carried: dict[int, PauliSet] = defaultdict(lambda: _UNREAD, {q: (pauli,) for q, pauli in self._factors[term]})
        cone, visited = Cone([term], set(carried), set()), -1
        waiting = sorted(-self._last[qubit] for qubit in carried)  # the latest operation first
        while waiting and (index := -heapq.heappop(waiting)) >= 0:
            if index != visited:
                operation, visited = self._program.operations[index], index
                if advance(carried, operation, backward=True):
                    cone.operations.add(index)
                    cone.qubits.update(operation.qubits)
                for qubit, earlier in zip(operation.qubits, self._before[index], strict=True):
                    if carried[qubit] != _UNREAD:
                        heapq.heappush(waiting, -earlier)
        return cone

    def _shape(self, cone: Cone) -> tuple[Hashable, list[str]]:
        """What is the same for cones that differ only in their qubits and symbols, and its symbols in order."""
        qubits = {qubit: position for position, qubit in enumerate(sorted(cone.qubits))}
        symbols: dict[str, int] = {}

        def form(angle: Tree) -> Hashable:
            if isinstance(angle, str):
                return angle in self._positions[0], symbols.setdefault(angle, len(symbols))
            return (angle[0], *map(form, angle[1:])) if isinstance(angle, tuple) else angle

        operations = tuple(
            (op.kind, *map(qubits.__getitem__, op.qubits), form(op.angle) if isinstance(op, Rotation) else None)
            for op in map(self._program.operations.__getitem__, sorted(cone.operations))
        )
        term = frozenset((qubits[qubit], pauli) for qubit, pauli in self._factors[cone.terms[0]])
        return (operations, term), list(symbols)

    def _cut_out(self, cone: Cone, coefficients: sparse.csr_array | None) -> Program:
        program, kept = self._program, sorted(cone.qubits) or [0]
        moved = {qubit: position for position, qubit in enumerate(kept)}
        operations = map(program.operations.__getitem__, sorted(cone.operations))
        terms = SparseTerms([self._factors[term] for term in cone.terms], program.width)
        return simplify(
            replace(
                program,
                labels=tuple(program.labels[qubit] for qubit in kept),
                operations=tuple(op.on(*map(moved.__getitem__, op.qubits)) for op in operations),
                readout=Expectations(terms, coefficients).moved(moved, len(kept)),
            )
        )

    def _piece(self, program: Program, symbols: Sequence[Sequence[str]], placement: sparse.csr_array) -> Piece:
        """For copies that each have these symbols. The program is the first."""
        if len(symbols) == 1 and len(program.features) + len(program.weights) <= _MOST_IDLE_SYMBOLS:
            return Piece(program, 1, None, placement)
        features, weights = (tuple(name for name in symbols[0] if name in known) for known in self._positions)
        for_features, for_weights = (
            np.array([[known[name] for name in own if name in known] for own in symbols], np.int32).T
            for known in self._positions
        )
        own = replace(program, features=features, weights=weights)
        return Piece(own, len(symbols), (for_features, for_weights), placement)

    def _together(self, cone: Cone) -> Piece:
        """Its outputs are those of the whole to which its terms add."""
        rows = self._program.expectations.sparse_combination[cone.terms]
        outputs, columns = np.unique(rows.indices if rows.nnz else [0], return_inverse=True)
        own = sparse.csr_array((rows.data, columns[: rows.nnz], rows.indptr), (len(cone.terms), len(outputs)))
        program = self._cut_out(cone, own)
        symbols = list(dict.fromkeys(name for turn in program.rotations for name in symbols_of(turn.angle)))
        places = (np.ones(len(outputs)), outputs, np.arange(len(outputs) + 1))
        return self._piece(program, [symbols], sparse.csr_array(places, (len(outputs), rows.shape[1])))

    def _batch(self, symbols: dict[int, list[str]]) -> Piece:
        """For terms whose cones have one shape, with the symbols of each."""
        program = self._cut_out(self.of(next(iter(symbols))), None)
        return self._piece(
            program, list(symbols.values()), self._program.expectations.sparse_combination[list(symbols)]
        )

    def _by_shape(self) -> Iterable[dict[int, list[str]]]:
        shapes: dict[Hashable, dict[int, list[str]]] = {}
        for term in self.terms:
            shape, symbols = self._shape(self.of(term))
            shapes.setdefault(shape, {})[term] = symbols
        return shapes.values()

    @cached_property
    def largest(self) -> Piece:
        """One term alone, whose cone is likely to be the largest."""
        return self._batch({self.terms[0]: self._shape(self.of(self.terms[0]))[1]})

    def alone(self) -> list[Piece]:
        """No two terms share a state."""
        if None not in self._splits:
            self._splits[None] = list(map(self._batch, self._by_shape()))
        return self._splits[None]

    def grouped(self, growth: int) -> list[Piece]:
        """Equal cones as batches, and nearly equal ones merged. Empty if that would leave the program as it is.

        Args:
            growth: The factor by which one more qubit multiplies the cost.
        """
        if growth not in self._splits:
            self._splits[growth] = self._grouped(growth)
        return self._splits[growth]

    def _grouped(self, growth: int) -> list[Piece]:
        widest = min(self._program.width - 1, _WIDEST_LOCAL_CONE)
        if growth**self._program.width <= 2 * _CONE_OVERHEAD or any(
            len(self.of(t).qubits) > widest for t in self.terms
        ):
            return []
        shapes = self._by_shape()
        batches = [self._batch(shape) for shape in shapes if len(shape) >= _FEWEST_IN_BATCH]
        others = sorted(term for shape in shapes if len(shape) < _FEWEST_IN_BATCH for term in shape)
        merged = _merged(map(self.of, others), growth)
        return [*map(self._together, merged), *batches] if batches or len(merged) > 1 else []


def _merged(cones: Iterable[Cone], growth: int) -> list[Cone]:
    """Each cone joins the group that it makes the least more costly, if that costs less than running it alone."""
    groups: list[Cone] = []
    holders: dict[int, set[int]] = defaultdict(set)
    for cone in cones:
        nearby = {*range(len(groups))[-1:]}.union(*(holders[qubit] for qubit in cone.qubits))
        added = [(growth ** len(groups[i].qubits | cone.qubits) - growth ** len(groups[i].qubits), i) for i in nearby]
        least, number = min(added, default=(np.inf, 0))
        if least > growth ** len(cone.qubits) + _CONE_OVERHEAD:
            number = len(groups)
            groups.append(Cone([], set(), set()))
        groups[number].terms.extend(cone.terms)
        groups[number].qubits.update(cone.qubits)
        groups[number].operations.update(cone.operations)
        for qubit in cone.qubits:
            holders[qubit].add(number)
    return groups


@by_program
def cones_of(program: Program) -> LightCones | None:
    """None if the program has no terms that could run apart."""
    can_split = isinstance(program.readout, Expectations) and not program.takes_state and program.term_count > 1
    return LightCones(program) if can_split else None
