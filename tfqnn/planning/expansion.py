"""Expands a program's outputs as polynomials in the sines and cosines of its angles, where these are short."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfqnn.compiler.paulis import WIDEST_ANALYSED, ZERO, PauliSet, advance, transfer
from tfqnn.compiler.program import Program, Rotation
from tfqnn.compiler.readouts import IDENTITY, Z
from tfqnn.planning import tuning


@dataclass(frozen=True, eq=False)
class Polynomial:
    """output[o] = sum over entries (o, d, s) of coefficient * data monomial d * shared monomial s.

    A monomial is a row of indices into [1, *cos(angles), *sin(angles)], whose values are multiplied.
    """

    data_monomials: np.ndarray
    shared_monomials: np.ndarray
    outputs: np.ndarray
    data: np.ndarray
    shared: np.ndarray
    coefficients: np.ndarray


def _reachable(program: Program) -> list[list[PauliSet]]:
    """For each operation, the Paulis on its qubits whose expectation before it can be other than zero."""
    carried: list[PauliSet] = [(IDENTITY, Z)] * program.width
    before = []
    for operation in program.operations:
        before.append([carried[qubit] for qubit in operation.qubits])
        advance(carried, operation, backward=False)
    return before


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of one of each distinct row, and which of these each row is."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse


def _monomials(choices: np.ndarray, positions: list[int], angles: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct products of the chosen 1, cos or sin of each rotation, and which of these each row is."""
    indices = np.where(choices == 0, 0, 1 + np.array(positions, int) + angles * (choices.astype(int) - 1))
    indices = -np.sort(-np.pad(indices, [(0, 0), (0, 1)]), axis=1)
    indices = indices[:, : max(1, np.count_nonzero(indices, axis=1).max(initial=0))]
    first, inverse = _distinct(indices)
    return indices[first], inverse


def expand(program: Program) -> Polynomial | None:
    """Pulls each term back through the circuit, branching at rotations. None if the branches grow too many."""
    if program.takes_state or any(len(op.qubits) > WIDEST_ANALYSED for op in program.operations):
        return None
    if program.term_count * program.width * len(program.operations) > tuning.MOST_EXPANDED_ENTRIES:
        return None
    width, count = program.width, len(program.rotations)
    # A path is a Pauli string, then its choice of 1, cos or sin at each rotation passed.
    paths, origins = program.terms, np.arange(len(program.terms))
    amplitudes, work = np.ones(len(paths)), 0
    for operation, possible in zip(program.operations[::-1], _reachable(program)[::-1], strict=True):
        qubits, shape = list(operation.qubits), [4] * len(operation.qubits)
        images = transfer(operation)[:, np.ravel_multi_index(tuple(paths[:, qubits].T), shape)]
        allowed = np.zeros(shape, bool)
        allowed[np.ix_(*possible)] = True
        choices, parents, strings = np.nonzero(images * allowed.ravel())
        has_branched = len(np.unique(parents)) < len(parents)
        paths, origins = paths[parents], origins[parents]
        amplitudes = amplitudes[parents] * images[choices, parents, strings]
        paths[:, qubits] = np.stack(np.unravel_index(strings, shape), axis=1)
        if isinstance(operation, Rotation):
            paths = np.column_stack([paths, choices.astype(paths.dtype)])
        elif has_branched:
            first, inverse = _distinct(np.column_stack([paths, origins[:, None].view(np.uint8)]))
            amplitudes = np.bincount(inverse, amplitudes).astype(float)
            kept = abs(amplitudes) > ZERO
            paths, origins, amplitudes = paths[first[kept]], origins[first[kept]], amplitudes[kept]
        work += paths.size
        if len(paths) > tuning.MOST_MONOMIALS or work > tuning.MOST_EXPANDED_ENTRIES:
            return None
    survives = np.isin(paths[:, :width], (IDENTITY, Z)).all(axis=1)
    choices = paths[survives, width:][:, ::-1].reshape(np.count_nonzero(survives), count)
    is_data = np.array([program.holds_data(rotation) for rotation in program.rotations], bool)
    positions = np.array([program.position(rotation) for rotation in program.rotations], int)
    data_monomials, data = _monomials(choices[:, is_data], list(positions[is_data]), len(program.data_angles))
    shared_monomials, shared = _monomials(choices[:, ~is_data], list(positions[~is_data]), len(program.shared_angles))
    contributions = amplitudes[survives, None] * program.combination[origins[survives]]
    path, outputs = np.nonzero(contributions)
    return Polynomial(data_monomials, shared_monomials, outputs, data[path], shared[path], contributions[path, outputs])
