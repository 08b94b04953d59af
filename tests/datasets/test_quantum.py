"""The quantum data, against exact solutions and against Cirq."""

from itertools import product

import cirq
import numpy as np
import pytest

from tfqnn import datasets


def ring(n):
    qubits = cirq.LineQubit.range(n)
    return list(zip(qubits, qubits[1:] + qubits[:1], strict=True))


def bonds(pauli, n):
    return sum(pauli(first) * pauli(second) for first, second in ring(n)).matrix()


def mean(matrix, states):
    return np.einsum("si,ij,sj->s", states.conj(), matrix, states).real


@pytest.mark.parametrize(("spins", "field"), [(3, 0.0), (5, 1.0), (8, 1.7), (16, 0.2)])
def test_the_ising_energy_is_that_of_free_fermions_and_the_state_is_symmetric(spins, field):
    energy, state = datasets.ising_ground_state(spins, field)
    momenta = (2 * np.arange(spins) + 1) * np.pi / spins
    assert energy == pytest.approx(-np.sqrt(1 + field**2 - 2 * field * np.cos(momenta)).sum(), abs=1e-9)
    np.testing.assert_allclose(state, state[::-1], atol=1e-12)


@pytest.mark.parametrize(
    ("spins", "anisotropy", "energy"),
    [(16, 0.0, -4 / np.sin(np.pi / 16)), (6, 1.0, -4 - 2 * 13**0.5), (4, 1.7, -3.4 - 2 * (1.7**2 + 8) ** 0.5)],
)
def test_the_xxz_energy_is_the_exact_one(spins, anisotropy, energy):
    assert datasets.xxz_ground_state(spins, anisotropy).energy == pytest.approx(energy, abs=1e-9)


@pytest.mark.parametrize("coupling", [0.3, 1.0, 4.0])
def test_the_states_are_the_lowest_eigenvectors_of_cirqs_matrices(coupling):
    field = sum(map(cirq.X, cirq.LineQubit.range(6))).matrix()
    for solve, matrix in [
        (datasets.ising_ground_state, -bonds(cirq.Z, 6) - coupling * field),
        (datasets.xxz_ground_state, bonds(cirq.X, 6) + bonds(cirq.Y, 6) + coupling * bonds(cirq.Z, 6)),
    ]:
        lowest = np.linalg.eigh(matrix)[1][:, 0]
        cirq.testing.assert_allclose_up_to_global_phase(solve(6, coupling).state, lowest, atol=1e-9)


@pytest.mark.parametrize(
    ("load", "solve"),
    [(datasets.ising_chain, datasets.ising_ground_state), (datasets.xxz_chain, datasets.xxz_ground_state)],
)
def test_a_chains_label_is_its_phase(load, solve):
    (x, y), (x_test, y_test) = load(4, samples=20)
    assert (x.shape, x.dtype, y.sum(), y_test.sum()) == ((10, 16), np.complex64, 0, 0)
    # In both chains, the ZZ correlation falls as the coupling grows.
    critical = mean(bonds(cirq.Z, 4), solve(4, 1.0).state[None])
    np.testing.assert_array_equal(np.sign(critical - mean(bonds(cirq.Z, 4), x)), y)
    np.testing.assert_allclose(load(4, samples=20)[1][0], x_test, atol=1e-7)
    assert not np.allclose(load(4, seed=1, samples=20)[1][0], x_test)


def test_a_cluster_state_has_one_rotated_qubit_and_its_label_tells_the_angle():
    (x, y), _ = datasets.excited_cluster_states(5, samples=40)
    qubits = cirq.LineQubit.range(5)
    cluster = cirq.Circuit(cirq.H.on_each(qubits), cirq.CZ.on_each(ring(5)))
    basis = [(cluster + flip).final_state_vector() for flip in [cirq.I(qubits[0]), *map(cirq.X, qubits)]]
    overlaps = x @ np.conj(basis).T
    cosines, sines = overlaps[:, 0].real, -overlaps[:, 1:].imag
    np.testing.assert_allclose(cosines**2 + (sines**2).max(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(np.where(cosines < np.cos(np.pi / 4), 1, -1), y)
    assert sines.min() < -0.5 < 0.5 < sines.max()


def test_bars_and_stripes_are_all_the_images_with_even_rows_or_columns():
    images = np.reshape(list(product([0, 1], repeat=6)), (64, 2, 3))
    is_even = (images == images[:, :1]).all(axis=(1, 2)) | (images == images[:, :, :1]).all(axis=(1, 2))
    np.testing.assert_array_equal(datasets.bars_and_stripes(2, 3), images[is_even].reshape(-1, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.ising_chain(17), "`spins` must be an integer from 3 to 16"),
        (lambda: datasets.ising_ground_state(4, np.nan), "`field` must be a number"),
        (lambda: datasets.xxz_chain(5), "`spins` must be even"),
        (lambda: datasets.xxz_ground_state(4, -1), "`anisotropy` must be above -1"),
        (lambda: datasets.excited_cluster_states(samples=10), "multiple of 4"),
        (lambda: datasets.excited_cluster_states(16, samples=10**6), "`samples` must be an integer from 4 to 2048"),
        (lambda: datasets.bars_and_stripes(40), "`rows` must be an integer from 1 to 12"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
