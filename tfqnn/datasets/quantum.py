"""Quantum data: labelled states, and patterns for a circuit to generate. Qubit 0 is the most significant bit."""

import itertools
from collections.abc import Callable

import numpy as np

from tfqnn import checks
from tfqnn.datasets.sampling import Split, check_balanced_size, generator, stratified_split
from tfqnn.datasets.spin_chains import MAX_SPINS, ising_ground_state, unlike_neighbours, xxz_ground_state

_MOST_AMPLITUDES = 2**27  # 1 GiB
_LONGEST_SIDE = 12
# Both chains change phase at 1.
_COUPLINGS = (0.2, 1.0, 1.8)


def _two_classes(
    state_at: Callable[[float], np.ndarray], edges: tuple[float, ...], n: int, samples: int, rng: np.random.Generator
) -> Split:
    """Label -1 goes to values drawn between the first two `edges`, and 1 to those between the last two."""
    check_balanced_size(samples)
    checks.integer(samples, "samples", 4, _MOST_AMPLITUDES // 2**n)
    values = np.concatenate([rng.uniform(low, high, samples // 2) for low, high in itertools.pairwise(edges)])
    states = np.array([state_at(value).astype("complex64") for value in values])
    return stratified_split(states, np.repeat([-1, 1], samples // 2).astype("float32"), 0.5, rng)


def excited_cluster_states(qubits: int = 8, seed: int = 0, *, samples: int = 200) -> Split:
    """The cluster state of a ring, with RX(θ) on one random qubit. The label is 1 if |θ| > π/2, and else -1.

    The cluster state is H on every qubit, then CZ on all neighbours. θ is uniform in [-π, π].

    Args:
        qubits: From 3 to 16.
        seed: Fixes the samples.
        samples: The size of both sets together, a multiple of 4. Half are for training, and each set is balanced.

    Example:
        >>> (x_train, y_train), _ = excited_cluster_states(4, samples=40)
        >>> x_train.shape, x_train.dtype.name, float(y_train.sum())
        ((20, 16), 'complex64', 0.0)
    """
    n, rng = checks.integer(qubits, "qubits", 3, MAX_SPINS), generator(seed)
    states = np.arange(2**n)
    # Each run of ones has two unlike bonds, and one pair of ones fewer than it has ones.
    pairs_of_ones = np.bitwise_count(states) - unlike_neighbours(n) // 2
    cluster = (-1.0) ** pairs_of_ones / 2 ** (n / 2)

    def excited(size: float) -> np.ndarray:
        angle, flipped = size * rng.choice([-1, 1]), cluster[states ^ (1 << rng.integers(n))]
        return np.cos(angle / 2) * cluster - 1j * np.sin(angle / 2) * flipped

    return _two_classes(excited, (0, np.pi / 2, np.pi), n, samples, rng)


def ising_chain(spins: int = 8, seed: int = 0, *, samples: int = 80) -> Split:
    """States of `ising_ground_state` in fields from U[0.2, 1.8]. The label is -1 below 1, in the ordered phase, else 1.

    Args:
        spins: From 3 to 16.
        seed: Fixes the samples.
        samples: See `excited_cluster_states`.

    Example:
        >>> ising_chain(4, samples=8)[0][0].shape
        (4, 16)
    """
    n = checks.integer(spins, "spins", 3, MAX_SPINS)
    return _two_classes(lambda field: ising_ground_state(n, field).state, _COUPLINGS, n, samples, generator(seed))


def xxz_chain(spins: int = 8, seed: int = 0, *, samples: int = 80) -> Split:
    """States of `xxz_ground_state` at anisotropies from U[0.2, 1.8]. The label is 1 above 1, in Néel order, else -1.

    Args:
        spins: An even number from 4 to 16.
        seed: Fixes the samples.
        samples: See `excited_cluster_states`.

    Example:
        >>> xxz_chain(4, samples=8)[0][0].shape
        (4, 16)
    """
    n = checks.integer(spins, "spins", 4, MAX_SPINS)
    return _two_classes(lambda value: xxz_ground_state(n, value).state, _COUPLINGS, n, samples, generator(seed))


def bars_and_stripes(rows: int = 2, columns: int = 2) -> np.ndarray:
    """All images of 0 and 1 in which every row, or every column, has one colour. There are 2**rows + 2**columns - 2.

    Args:
        rows: From 1 to 12.
        columns: From 1 to 12.

    Returns:
        Integers of shape (images, rows * columns): each image row by row, in ascending order as binary numbers.

    Example:
        >>> ["".join(map(str, image)) for image in bars_and_stripes(2, 2)]
        ['0000', '0011', '0101', '1010', '1100', '1111']
    """
    rows, columns = checks.integer(rows, "rows", 1, _LONGEST_SIDE), checks.integer(columns, "columns", 1, _LONGEST_SIDE)
    stripes = [np.repeat(colours, columns) for colours in itertools.product([0, 1], repeat=rows)]
    bars = [np.tile(colours, rows) for colours in itertools.product([0, 1], repeat=columns)]
    return np.unique([*stripes, *bars], axis=0)
