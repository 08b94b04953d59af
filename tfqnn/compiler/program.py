"""The compiled form of a circuit, which every engine runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cirq
import numpy as np

from tfqnn.circuits.expressions import Tree, symbols_of

# A Pauli is its index in this order, here and in every transfer matrix.
IDENTITY, X, Y, Z = range(4)
PAULI_NAMES = "IXYZ"


@dataclass(frozen=True, eq=False)
class _OnQubits:
    qubits: tuple[int, ...]

    def on(self, *qubits: int) -> Self:
        return replace(self, qubits=qubits)


@dataclass(frozen=True, eq=False)
class Gate(_OnQubits):
    """A fixed unitary. `source` is the Cirq gate as written, where there was one."""

    matrix: np.ndarray
    source: cirq.Gate | None = None

    @classmethod
    def of(cls, source: cirq.Gate, *qubits: int) -> Gate:
        return cls(qubits, cirq.unitary(source).astype(complex), source)

    @property
    def kraus(self) -> np.ndarray:
        return self.matrix[None]

    @cached_property
    def kind(self) -> Hashable:
        return self.matrix.tobytes()


@dataclass(frozen=True, eq=False)
class Rotation(_OnQubits):
    """exp(-i angle P / 2) for the Pauli string P: the only operation that holds symbols."""

    paulis: tuple[int, ...]
    angle: Tree

    @property
    def kind(self) -> Hashable:
        return self.paulis


@dataclass(frozen=True, eq=False)
class Channel(_OnQubits):
    """A noise channel, as a stack of Kraus operators."""

    kraus: np.ndarray
    source: cirq.Gate | None = None

    @cached_property
    def kind(self) -> Hashable:
        return len(self.qubits), self.kraus.tobytes()


@dataclass(frozen=True, eq=False)
class GlobalDepolarization(_OnQubits):
    """rho -> (1 - p) rho + p I / d, possibly too wide for Kraus operators. It never reaches an engine."""

    p: float


# `kind` is equal for operations that act alike, on whichever qubits: it keys the caches.
Operation = Gate | Rotation | Channel
HADAMARD, CNOT, _IDLE = Gate.of(cirq.H, 0), Gate.of(cirq.CNOT, 0, 1), Gate.of(cirq.I, 0)


def idle_gates(operations: Iterable[Operation], qubits: Iterable[int], present: Iterable[int] = ()) -> list[Operation]:
    """An identity on each qubit that no operation touches and that is not `present`, so that it gets an axis."""
    touched = {qubit for operation in operations for qubit in operation.qubits}.union(present)
    return [_IDLE.on(qubit) for qubit in qubits if qubit not in touched]


@dataclass(frozen=True, eq=False)
class Program:
    """Operations on qubits 0, 1, ..., and what to read from the final state.

    Attributes:
        labels: The Cirq qubit behind each index.
        operations: In the order that they apply.
        features: Names of the symbols that differ from row to row.
        weights: Names of the symbols that all rows share.
        terms: The Pauli strings to read, shape (terms, qubits).
        coefficients: Shape (terms, outputs). If None, each term is an output.
        measured: If not empty, the outputs are these qubits' probabilities, and `terms` holds Z on each.
        loads_amplitudes: The features are the initial state's amplitudes, and bind no symbol.
    """

    labels: tuple[cirq.Qid, ...]
    operations: tuple[Operation, ...]
    features: tuple[str, ...]
    weights: tuple[str, ...]
    terms: np.ndarray
    coefficients: np.ndarray | None = None
    measured: tuple[int, ...] = ()
    loads_amplitudes: bool = False

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def outputs(self) -> int:
        if self.measured:
            return 2 ** len(self.measured)
        return len(self.terms) if self.coefficients is None else self.coefficients.shape[1]

    @property
    def combination(self) -> np.ndarray:
        """The matrix that takes the terms' expectations to the outputs."""
        return np.eye(len(self.terms)) if self.coefficients is None else self.coefficients

    @cached_property
    def is_noisy(self) -> bool:
        return any(isinstance(operation, Channel) for operation in self.operations)

    @cached_property
    def rotations(self) -> tuple[Rotation, ...]:
        return tuple(operation for operation in self.operations if isinstance(operation, Rotation))

    @cached_property
    def data_angles(self) -> dict[Tree, int]:
        """The distinct angles that depend on a feature, each with its position."""
        features = set(self.features)
        angles = dict.fromkeys(rotation.angle for rotation in self.rotations)
        return {angle: i for i, angle in enumerate(a for a in angles if not features.isdisjoint(symbols_of(a)))}

    @cached_property
    def shared_angles(self) -> dict[Tree, int]:
        """The distinct angles that depend on weights alone, each with its position."""
        angles = dict.fromkeys(rotation.angle for rotation in self.rotations)
        return {angle: i for i, angle in enumerate(a for a in angles if a not in self.data_angles)}

    def holds_data(self, operation: Operation) -> bool:
        return isinstance(operation, Rotation) and operation.angle in self.data_angles

    def position(self, rotation: Rotation) -> int:
        """Where the rotation's angle stands among the data angles, or else among the shared ones."""
        return (self.data_angles if self.holds_data(rotation) else self.shared_angles)[rotation.angle]
