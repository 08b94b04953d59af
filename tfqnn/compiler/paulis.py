"""How operations act on Pauli strings."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, reduce, wraps
from typing import Any, NamedTuple, TypeVar

import cirq
import numpy as np

from tfqnn.circuits.decomposition import TO_Z
from tfqnn.compiler.program import Channel, Gate, Operation, Rotation
from tfqnn.compiler.readouts import IDENTITY, PAULI_NAMES, Expectations, SparseTerms, X, Y, Z

PAULI_GATES = (cirq.I, cirq.X, cirq.Y, cirq.Z)
PAULI_MATRICES = np.array([cirq.unitary(gate) for gate in PAULI_GATES], dtype=complex)
# Entries below this are the rounding error of float64, not structure.
ZERO = 1e-13
# Wider operations are assumed to mix every Pauli: their transfer matrices cost more than they tell.
WIDEST_ANALYSED = 3
_CACHE_ENTRIES = 20_000

PauliSet = tuple[int, ...]
ALL_PAULIS: PauliSet = (IDENTITY, X, Y, Z)
_PAULI_SETS = [tuple(pauli for pauli in ALL_PAULIS if mask >> pauli & 1) for mask in range(16)]
Result = TypeVar("Result")


def by_kind(function: Callable[..., Result]) -> Callable[..., Result]:
    """Caches a function of an operation by what the operation does, since circuits repeat few kinds many times."""
    results: dict[Hashable, Result] = {}

    @wraps(function)
    def cached(operation: Operation, *arguments: Any) -> Result:
        if len(operation.qubits) > WIDEST_ANALYSED:
            return function(operation, *arguments)
        key = (operation.kind, *arguments)
        result = results.get(key)
        if result is None:
            if len(results) > _CACHE_ENTRIES:
                results.clear()
            result = results[key] = function(operation, *arguments)
        return result

    return cached


def pauli_matrix(paulis: Sequence[int]) -> np.ndarray:
    return reduce(np.kron, PAULI_MATRICES[list(paulis)], np.eye(1))


@cache
def pauli_basis(width: int) -> np.ndarray:
    """All Pauli strings on `width` qubits, shape (4**width, 2**width, 2**width)."""
    return np.array([pauli_matrix(paulis) for paulis in np.ndindex(*[4] * width)])


def _kraus_transfer(kraus: np.ndarray) -> np.ndarray:
    dimension = kraus.shape[-1]
    basis = pauli_basis(dimension.bit_length() - 1).reshape(dimension**2, -1)
    superoperator = np.einsum("kab,kcd->acbd", kraus, kraus.conj(), optimize=True).reshape(basis.shape)
    matrix = (basis.conj() @ superoperator @ basis.T).real / dimension
    matrix[0] = np.eye(1, len(matrix))  # the trace is kept exactly, even by a matrix given in single precision
    return np.where(abs(matrix) < ZERO, 0.0, matrix)


@by_kind
def transfer(operation: Operation) -> np.ndarray:
    """The Pauli transfer matrix T, with <P_i> after = sum_j T[i, j] <P_j> before.

    Returns:
        A stack of one matrix, or for a rotation of the three that multiply 1, cos(angle) and sin(angle).
    """
    if not isinstance(operation, Rotation):
        return _kraus_transfer(operation.kraus)[None]
    generator = pauli_matrix(operation.paulis)
    half_turn = _kraus_transfer(generator[None])
    quarter_turn = _kraus_transfer((np.eye(len(generator)) - 1j * generator)[None] / np.sqrt(2))
    constant = (np.eye(len(half_turn)) + half_turn) / 2
    return np.round([constant, constant - half_turn, quarter_turn - constant])


def widened(matrix: np.ndarray, own: Sequence[int], qubits: Sequence[int]) -> np.ndarray:
    """A transfer matrix on some of the qubits, as one on all of them."""
    present = [*own, *(qubit for qubit in qubits if qubit not in own)]
    order = [present.index(qubit) for qubit in qubits]
    whole = np.kron(matrix, np.eye(4 ** (len(qubits) - len(own))))
    axes = [*order, *(len(qubits) + axis for axis in order)]
    return whole.reshape([4] * len(axes)).transpose(axes).reshape(whole.shape)


@by_kind
def spread(operation: Operation, carried: tuple[PauliSet, ...], backward: bool) -> tuple[tuple[PauliSet, ...], bool]:
    """The Paulis that each qubit can carry beyond the operation, and whether it changes any that it meets."""
    width = len(operation.qubits)
    if width > WIDEST_ANALYSED:
        idle = backward and all(paulis == (IDENTITY,) for paulis in carried)
        return (carried, False) if idle else ((ALL_PAULIS,) * width, True)
    return spread_by(transfer(operation), carried, backward)


def spread_by(stack: np.ndarray, carried: tuple[PauliSet, ...], backward: bool) -> tuple[tuple[PauliSet, ...], bool]:
    """Likewise, for a stack of transfer matrices."""
    width = len(carried)
    met = np.ravel_multi_index(np.ix_(*carried), [4] * width).ravel()
    images = (stack if backward else stack.swapaxes(1, 2))[:, met]
    changes = bool(abs(images[0] - np.eye(4**width)[met]).max() > ZERO)
    reached = np.unravel_index(np.flatnonzero(images.any(axis=(0, 1))), [4] * width)
    # A channel can erase every Pauli that it meets; any one then stands in for the empty set.
    return tuple(tuple(np.unique(paulis).tolist()) or (IDENTITY,) for paulis in reached), changes


def carried_by(terms: np.ndarray) -> list[PauliSet]:
    """The Paulis that the terms put on each qubit."""
    masks = np.bitwise_or.reduce(1 << terms.astype(np.uint8), axis=0)
    return [_PAULI_SETS[mask] for mask in masks.tolist()]


def advance(carried: list[PauliSet] | dict[int, PauliSet], operation: Operation, *, backward: bool) -> bool:
    """Moves the qubits' Pauli sets past the operation, in place, and tells whether it changed any Pauli."""
    beyond, changes = spread(operation, tuple(map(carried.__getitem__, operation.qubits)), backward)
    for qubit, paulis in zip(operation.qubits, beyond, strict=True):
        carried[qubit] = paulis
    return changes


@by_kind
def commuting_axes(operation: Operation) -> tuple[int | None, ...]:
    """For each qubit, a Pauli that commutes with the operation. Operations that agree on these commute."""
    width = len(operation.qubits)
    if isinstance(operation, Rotation):
        return operation.paulis
    if isinstance(operation, Channel) or width > WIDEST_ANALYSED:
        return (None,) * width

    def commutes(position: int, pauli: int) -> bool:
        matrix = pauli_matrix([pauli * (i == position) for i in range(width)])
        return bool(abs(matrix @ operation.matrix - operation.matrix @ matrix).max() < ZERO)

    return tuple(next((pauli for pauli in (Z, X, Y) if commutes(i, pauli)), None) for i in range(width))


@cache
def _basis_change(pauli: int, inverse: bool) -> Gate:
    gate = TO_Z[PAULI_NAMES[pauli]]
    return Gate.of(cirq.inverse(gate) if inverse else gate, 0)


def basis_changes(qubits: Sequence[int], paulis: Sequence[int], *, inverse: bool = False) -> list[Operation]:
    """Gates that turn the Pauli on each qubit into Z, or back."""
    return [_basis_change(int(p), inverse).on(q) for q, p in zip(qubits, paulis, strict=True) if p in (X, Y)]


def about_z(rotation: Rotation) -> list[Operation]:
    """The same rotation as a diagonal one between changes of basis."""
    qubits, paulis = rotation.qubits, rotation.paulis
    diagonal = Rotation(qubits, (Z,) * len(qubits), rotation.angle)
    return [*basis_changes(qubits, paulis), diagonal, *basis_changes(qubits, paulis, inverse=True)]


def qubitwise_groups(readout: Expectations) -> list[tuple[np.ndarray, list[int]]]:
    """Groups the terms that one measurement can read: (the Pauli to measure on each qubit, the terms' indices)."""
    groups: list[tuple[dict[int, int], list[int]]] = []
    for index, term in enumerate(readout.factors):
        for setting, members in groups:
            if all(setting.get(qubit, pauli) == pauli for qubit, pauli in term):
                setting.update(term)
                members.append(index)
                break
        else:
            groups.append((dict(term), [index]))
    settings = SparseTerms([tuple(setting.items()) for setting, _ in groups], readout.shape[1])
    return list(zip(Expectations(settings).terms, (members for _, members in groups), strict=True))


def parity_signs(masks: np.ndarray) -> np.ndarray:
    """The diagonals of Z strings: (strings, bits) of booleans to (strings, 2**bits) of ±1, first bit highest."""
    signs = np.ones((len(masks), 1))
    for column in masks.T[::-1]:
        signs = np.concatenate([signs, signs * np.where(column, -1.0, 1.0)[:, None]], axis=1)
    return signs


def as_masks(bits: np.ndarray) -> np.ndarray:
    """The number that each bit string spells, first bit highest."""
    return bits @ 2 ** np.arange(bits.shape[-1])[::-1]


def reduced(mask: int, basis: Sequence[int]) -> int:
    """What Gaussian elimination leaves of a bit mask. Each vector of the basis must be reduced by those before it."""
    for vector in basis:
        mask = min(mask, mask ^ vector)
    return mask


def as_real(matrices: np.ndarray) -> np.ndarray:
    """What complex matrices do to the real parts of a vector followed by its imaginary parts."""
    return np.block([[matrices.real, -matrices.imag], [matrices.imag, matrices.real]])


class SignedPermutations(NamedTuple):
    """Each takes |i> to `factor` |i ^ flips>, negated if `i` has an odd number of the bits of `signs`."""

    flips: np.ndarray
    signs: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, terms: np.ndarray, imaginary: int | None = None) -> SignedPermutations:
        """Pauli strings as real matrices.

        Y is iXZ, so a string with an odd number of them lacks a factor i. If a column of the terms stands for the
        `imaginary` axis of the amplitudes, that factor acts there, as XZ.
        """
        flips, signs, count_of_y = np.isin(terms, (X, Y)), np.isin(terms, (Y, Z)), (terms == Y).sum(axis=1)
        if imaginary is not None:
            flips[:, imaginary] = signs[:, imaginary] = count_of_y % 2 == 1
        return cls(flips, signs, (-1.0) ** (count_of_y // 2))


def all_bits(width: int) -> np.ndarray:
    """Every bit string, in counting order, shape (2**width, width)."""
    return (np.arange(2**width)[:, None] >> np.arange(width)[::-1]) & 1
