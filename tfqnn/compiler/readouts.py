"""What a program reads from its final state. Every readout is a row of real numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

# A Pauli is its index in this order, here and in every transfer matrix.
IDENTITY, X, Y, Z = range(4)
PAULI_NAMES = "IXYZ"


def all_strings(width: int) -> np.ndarray:
    """Every Pauli string, in counting order, shape (4**width, width)."""
    return np.indices([4] * width, np.uint8).reshape(width, -1).T


@dataclass(frozen=True, eq=False)
class Expectations:
    """The expectations of sums of Pauli strings.

    Attributes:
        terms: The Pauli strings, shape (terms, qubits).
        coefficients: Shape (terms, outputs). If None, each term is an output.
    """

    terms: np.ndarray
    coefficients: np.ndarray | None = None

    @property
    def combination(self) -> np.ndarray:
        """The matrix that takes the terms' expectations to the outputs."""
        return np.eye(len(self.terms)) if self.coefficients is None else self.coefficients

    def outputs(self, width: int) -> int:
        return len(self.terms) if self.coefficients is None else self.coefficients.shape[1]

    def visible_paulis(self, width: int) -> np.ndarray:
        """Pauli strings that between them put on each qubit every Pauli that the outputs depend on."""
        return self.terms

    def restricted(self, kept: Sequence[int]) -> Expectations:
        """The same readout once only these qubits are left, and are numbered from 0."""
        return replace(self, terms=self.terms[:, kept])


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
