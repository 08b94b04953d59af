"""Ground states of rings of spins, by SciPy's Lanczos method. Spin 0 is the most significant bit."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tfqnn import checks

MAX_SPINS = 16
_MOST_COUPLING = 1e3


class GroundState(NamedTuple):
    """The lowest energy, and its state as 2**n amplitudes in complex128."""

    energy: float
    state: np.ndarray


def ising_ground_state(spins: int, field: float) -> GroundState:
    """Solves H = -Σ Z(i) Z(i+1) - field Σ X(i) on a ring.

    In a weak field two states have nearly the same energy. This is the lower, which flipping all spins leaves alone.

    Args:
        spins: From 3 to 16.
        field: The transverse field, from 0 to 1,000. Below 1 the spins are ordered.

    Example:
        >>> round(ising_ground_state(4, 0.0).energy, 6)
        -4.0
    """
    spins = checks.integer(spins, "spins", 3, MAX_SPINS)
    field = checks.number(field, "field", 0, _MOST_COUPLING)
    states = np.arange(2**spins)
    flips = sum(_moving(states, states ^ (1 << spin), spins) for spin in range(spins))
    # One column for each state and its opposite together.
    symmetric = _moving(np.minimum(states, states[::-1]), states, spins)[:, : len(states) // 2] / np.sqrt(2)
    return _lowest(-_zz_bonds(spins) - field * flips, symmetric, start=np.ones(len(states)))


def xxz_ground_state(spins: int, anisotropy: float) -> GroundState:
    """Solves H = Σ X(i) X(i+1) + Y(i) Y(i+1) + anisotropy Z(i) Z(i+1) on a ring.

    Args:
        spins: An even number from 4 to 16. An odd ring has several ground states.
        anisotropy: Above -1, and at most 1,000. Above 1 the spins have Néel order.

    Example:
        >>> round(xxz_ground_state(4, 1.0).energy, 6)
        -8.0
    """
    spins = checks.integer(spins, "spins", 4, MAX_SPINS)
    if spins % 2:
        raise checks.invalid("spins", "even, since an odd ring has several ground states", spins)
    if checks.number(anisotropy, "anisotropy", -1, _MOST_COUPLING) == -1:
        raise checks.invalid("anisotropy", "above -1, where the ground state is unique", anisotropy)
    states = np.arange(2**spins)
    # XX + YY exchanges two unlike neighbours, with amplitude 2.
    unlike = [(states[np.bitwise_count(states & bond) == 1], bond) for bond in _bonds(spins)]
    exchanges = sum(2 * _moving(sources, sources ^ bond, spins) for sources, bond in unlike)
    # The ground state has half of its spins up. Moving each spin to the next one's place only multiplies it by
    # (-1)**(spins / 2), and starting from such a state keeps out the one whose energy is nearly the same.
    half_up = scipy.sparse.identity(len(states), format="csc")[:, np.bitwise_count(states) == spins // 2]
    start, alternating = np.zeros(len(states)), int("01" * (spins // 2), 2)
    start[[alternating, 2 * alternating]] = 1, (-1) ** (spins // 2)
    return _lowest(exchanges + float(anisotropy) * _zz_bonds(spins), half_up, start)


def _bonds(spins: int) -> list[int]:
    """For each pair of neighbours, the mask of their two bits."""
    return [1 << spin | 1 << (spin + 1) % spins for spin in range(spins)]


def unlike_neighbours(spins: int) -> np.ndarray:
    """For each basis state, the number of bonds between a 0 and a 1."""
    return np.sum([np.bitwise_count(np.arange(2**spins) & bond) == 1 for bond in _bonds(spins)], axis=0)


def _zz_bonds(spins: int) -> scipy.sparse.csc_matrix:
    return scipy.sparse.diags(spins - 2.0 * unlike_neighbours(spins), format="csc")


def _moving(sources: np.ndarray, targets: np.ndarray, spins: int) -> scipy.sparse.csc_matrix:
    """The matrix that takes each of these basis states to its target."""
    return scipy.sparse.csc_matrix((np.ones(len(sources)), (targets, sources)), shape=(2**spins, 2**spins))


def _lowest(hamiltonian: scipy.sparse.csc_matrix, basis: scipy.sparse.csc_matrix, start: np.ndarray) -> GroundState:
    """Searches the span of the columns of `basis`. The sign makes the overlap with `start` positive."""
    energies, vectors = scipy.sparse.linalg.eigsh(basis.T @ hamiltonian @ basis, 1, which="SA", v0=basis.T @ start)
    state = basis @ vectors[:, 0]
    return GroundState(float(energies[0]), (state * np.sign(state @ start)).astype("complex128"))
