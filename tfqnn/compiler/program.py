"""The compiled form of a circuit, which every engine runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Self, TypeVar
from weakref import WeakKeyDictionary

import cirq
import numpy as np

from tfqnn.circuits.expressions import Tree, symbols_of
from tfqnn.compiler.readouts import Expectations, Matrix, Readout, SparseTerms


@dataclass(frozen=True, eq=False)
class _OnQubits:
    qubits: tuple[int, ...]

    def on(self, *qubits: int) -> Self:
        moved = object.__new__(type(self))  # unlike `replace`, this is quick, and shares the `kind`
        vars(moved).update(vars(self), qubits=qubits)
        return moved


@dataclass(frozen=True, eq=False)
class Gate(_OnQubits):
    """A fixed unitary. `source` is the Cirq gate as written, where there was one."""

    matrix: np.ndarray
    source: cirq.Gate | None = None
    kind: Hashable = field(init=False, repr=False)

    @classmethod
    def of(cls, source: cirq.Gate, *qubits: int) -> Gate:
        return cls(qubits, cirq.unitary(source).astype(complex), source)

    @property
    def kraus(self) -> np.ndarray:
        return self.matrix[None]

    def __post_init__(self) -> None:
        vars(self)["kind"] = self.matrix.tobytes()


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
    kind: Hashable = field(init=False, repr=False)

    def __post_init__(self) -> None:
        vars(self)["kind"] = len(self.qubits), self.kraus.tobytes()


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


@dataclass(frozen=True)
class ZeroState:
    """Every row starts from |0...0>."""

    qubits: tuple[int, ...] = ()
    size = 0


@dataclass(frozen=True)
class GivenState:
    """Each row gives these qubits a state vector, the first being the most significant. The others start from |0>.

    A row's first `size` features are the real parts, then any imaginary parts. The rest bind the symbols.
    """

    qubits: tuple[int, ...]
    is_complex: bool = False

    @property
    def size(self) -> int:
        return 2 ** (len(self.qubits) + self.is_complex)


@dataclass(frozen=True)
class GivenPaulis:
    """Like `GivenState`, but the state is given as the expectations of all Pauli strings, in counting order."""

    qubits: tuple[int, ...]

    @property
    def size(self) -> int:
        return 4 ** len(self.qubits)


Start = ZeroState | GivenState | GivenPaulis


@dataclass(frozen=True, eq=False)
class Program:
    """A first state, operations on qubits 0, 1, ..., and what to read from the final state.

    Attributes:
        labels: The Cirq qubit behind each index.
        operations: In the order that they apply.
        features: Names of the symbols that differ from row to row.
        weights: Names of the symbols that all rows share.
        readout: What the outputs are.
        start: The first state.
    """

    labels: tuple[cirq.Qid, ...]
    operations: tuple[Operation, ...]
    features: tuple[str, ...]
    weights: tuple[str, ...]
    readout: Readout
    start: Start = ZeroState()

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def outputs(self) -> int:
        return self.readout.outputs(self.width)

    @property
    def term_count(self) -> int:
        return self.expectations.shape[0]

    @property
    def takes_state(self) -> bool:
        return not isinstance(self.start, ZeroState)

    def from_zero(self) -> Program:
        """The same operations, for features that hold no state."""
        return replace(self, start=ZeroState())

    @property
    def expectations(self) -> Expectations:
        """The readout, for code that serves only programs that read expectations."""
        if not isinstance(self.readout, Expectations):
            raise TypeError(f"The program reads {self.readout}, which has no Pauli terms.")
        return self.readout

    @property
    def terms(self) -> np.ndarray:
        return self.expectations.terms

    @property
    def combination(self) -> np.ndarray:
        return self.expectations.combination

    def reading(self, terms: np.ndarray | SparseTerms, coefficients: Matrix | None = None) -> Program:
        """The same operations, with these expectations as the readout."""
        return replace(self, readout=Expectations(terms, coefficients))

    @cached_property
    def widest_operation(self) -> int:
        """The most qubits that one operation acts on."""
        return max((len(operation.qubits) for operation in self.operations), default=0)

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

    @property
    def unused_prefix(self) -> str:
        """With anything after it, this is longer than every symbol's name, and so a new one."""
        return "_" * max(map(len, (*self.features, *self.weights)), default=1)

    def holds_data(self, operation: Operation) -> bool:
        return isinstance(operation, Rotation) and operation.angle in self.data_angles

    def position(self, rotation: Rotation) -> int:
        """Where the rotation's angle stands among the data angles, or else among the shared ones."""
        return (self.data_angles if self.holds_data(rotation) else self.shared_angles)[rotation.angle]


Result = TypeVar("Result")


def by_program(function: Callable[[Program], Result]) -> Callable[[Program], Result]:
    """Caches a function for as long as its program lives. The result must not refer to the program."""
    results: WeakKeyDictionary[Program, Result] = WeakKeyDictionary()

    @wraps(function)
    def cached(program: Program) -> Result:
        if program not in results:
            results[program] = function(program)
        return results[program]

    return cached
