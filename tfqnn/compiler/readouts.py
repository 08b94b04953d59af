"""What a program reads from its final state. Every readout is a row of real numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

# A Pauli is its index in this order, here and in every transfer matrix.
IDENTITY, X, Y, Z = range(4)
PAULI_NAMES = "IXYZ"


def all_strings(width: int) -> np.ndarray:
    """Every Pauli string, in counting order, shape (4**width, width)."""
    return np.indices([4] * width, np.uint8).reshape(width, -1).T


# A Pauli string without its identities: (qubit, Pauli) for each other qubit.
Factors = tuple[tuple[int, int], ...]
Matrix: TypeAlias = np.ndarray | sparse.csr_array


class SparseTerms(NamedTuple):
    """Pauli strings on `width` qubits, in a form that does not grow with the width."""

    factors: Sequence[Factors]
    width: int


@dataclass(frozen=True, eq=False)
class Expectations:
    """The expectations of sums of Pauli strings.

    Both arguments may be dense or sparse, and the other form is made on first use. A dense one grows with the square
    of the width, so code that meets wide programs reads `factors` and `sparse_combination`.

    Attributes:
        strings: The Pauli strings. If dense, of shape (terms, qubits).
        matrix: The coefficients, shape (terms, outputs). If None, each term is an output.
    """

    __match_args__ = ("terms",)  # type: ignore[misc]

    strings: np.ndarray | SparseTerms
    matrix: Matrix | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of terms and of qubits."""
        strings = self.strings
        return (len(strings.factors), strings.width) if isinstance(strings, SparseTerms) else strings.shape

    @cached_property
    def _entries(self) -> tuple[np.ndarray, ...]:
        """The term, the qubit and the Pauli of each factor."""
        if isinstance(self.strings, SparseTerms):
            entries = [(term, *factor) for term, factors in enumerate(self.strings.factors) for factor in factors]
            return tuple(np.array(entries, int).reshape(-1, 3).T)
        terms, qubits = np.nonzero(self.strings)
        return terms, qubits, self.strings[terms, qubits]

    @cached_property
    def terms(self) -> np.ndarray:
        """Shape (terms, qubits)."""
        if not isinstance(self.strings, SparseTerms):
            return self.strings
        table, (terms, qubits, paulis) = np.zeros(self.shape, np.uint8), self._entries
        table[terms, qubits] = paulis
        return table

    @cached_property
    def factors(self) -> Sequence[Factors]:
        if isinstance(self.strings, SparseTerms):
            return self.strings.factors
        factors: list[list[tuple[int, int]]] = [[] for _ in self.strings]
        for term, qubit, pauli in zip(*(column.tolist() for column in self._entries), strict=True):
            factors[term].append((qubit, pauli))
        return list(map(tuple, factors))

    @cached_property
    def coefficients(self) -> np.ndarray | None:
        """The `matrix`, dense."""
        return self.matrix.toarray() if isinstance(self.matrix, sparse.csr_array) else self.matrix

    @property
    def combination(self) -> np.ndarray:
        """The matrix that takes the terms' expectations to the outputs."""
        return np.eye(self.shape[0]) if self.coefficients is None else self.coefficients

    @cached_property
    def sparse_combination(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.identity(self.shape[0]) if self.matrix is None else self.matrix)

    def outputs(self, width: int) -> int:
        return self.shape[0] if self.matrix is None else self.matrix.shape[1]

    def visible_paulis(self, width: int) -> np.ndarray:
        """Pauli strings that between them put on each qubit every Pauli that the outputs depend on, and no other."""
        if self.shape[0] <= len(PAULI_NAMES):
            return self.terms
        counts, (_, qubits, paulis) = np.zeros((len(PAULI_NAMES), width), int), self._entries
        np.add.at(counts, (paulis, qubits), 1)
        counts[IDENTITY] = self.shape[0] - counts.sum(axis=0)
        return np.where(counts > 0, all_strings(1), counts.argmax(axis=0)).astype(np.uint8)

    def restricted(self, kept: Sequence[int]) -> Expectations:
        """The same readout once only these qubits are left, and are numbered from 0."""
        return self.moved({qubit: position for position, qubit in enumerate(kept)}, len(kept))

    def moved(self, homes: Mapping[int, int], width: int) -> Expectations:
        """The same readout among `width` qubits, of which `homes` gives one for each qubit that is read."""
        factors = [tuple((homes[qubit], pauli) for qubit, pauli in term) for term in self.factors]
        return replace(self, strings=SparseTerms(factors, width))

    def scaled(self, factor: float) -> Expectations:
        return self if factor == 1 else replace(self, matrix=factor * self.sparse_combination)

    def in_z(self, members: Sequence[int]) -> Expectations:
        """What these terms add to the outputs, once a change of basis has made each of their Paulis a Z."""
        factors = [tuple((qubit, Z) for qubit, _ in self.factors[member]) for member in members]
        return Expectations(SparseTerms(factors, self.shape[1]), self.sparse_combination[list(members)])


@dataclass(frozen=True)
class Probabilities:
    """The probability of each outcome of measuring these qubits. The first is the most significant bit."""

    qubits: tuple[int, ...]

    def outputs(self, width: int) -> int:
        return 2 ** len(self.qubits)

    def visible_paulis(self, width: int) -> np.ndarray:
        strings = np.full((2, width), IDENTITY, np.uint8)
        strings[1, self.qubits] = Z
        return strings

    def restricted(self, kept: Sequence[int]) -> Probabilities:
        return Probabilities(tuple(map(kept.index, self.qubits)))


@dataclass(frozen=True)
class StateVector:
    """The real parts of all amplitudes, then the imaginary parts, with the phase that the operations give."""

    def outputs(self, width: int) -> int:
        return 2 ** (width + 1)

    def visible_paulis(self, width: int) -> np.ndarray:
        return np.tile(np.array([[IDENTITY], [X], [Y], [Z]], np.uint8), width)

    def restricted(self, kept: Sequence[int]) -> StateVector:
        return self


@dataclass(frozen=True)
class DensityMatrix:
    """The real parts of these qubits' density matrix, row by row, then the imaginary parts.

    No engine reads it itself: it is made from a state vector, or from expectations.
    """

    qubits: tuple[int, ...]

    def outputs(self, width: int) -> int:
        return 2 * 4 ** len(self.qubits)

    def visible_paulis(self, width: int) -> np.ndarray:
        strings = np.full((4, width), IDENTITY, np.uint8)
        strings[:, self.qubits] = all_strings(1)
        return strings

    def restricted(self, kept: Sequence[int]) -> DensityMatrix:
        return DensityMatrix(tuple(map(kept.index, self.qubits)))


Readout = Expectations | Probabilities | StateVector | DensityMatrix
