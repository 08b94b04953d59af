import functools
import itertools

import cirq
import numpy as np
import pytest
import scipy.linalg

from tfqnn.circuits import assemble
from tfqnn.circuits.library.amplitudes import state_preparation
from tfqnn.circuits.symbols import substitute

X = np.array([0.3, -0.8, 0.5])


def encoded_state(encoding, features, values):
    built = assemble(features, encoding=encoding, ansatz=cirq.Circuit(), depth=1)
    circuit = substitute(built.circuit, dict(zip(built.input_symbols, values, strict=True)))
    return circuit.final_state_vector(qubit_order=built.qubits, dtype=np.complex128)


def ry_state(angle):
    return np.array([np.cos(angle / 2), np.sin(angle / 2)])


def phases(angle):
    return np.exp(0.5j * angle * np.array([-1, 1]))


@pytest.mark.parametrize(
    ("encoding", "state"),
    [
        ("rx", lambda x: ry_state(x) * [1, -1j]),
        ("ry", ry_state),
        ("rz", lambda x: phases(x) / np.sqrt(2)),
        ("rx_pi", lambda x: ry_state(np.pi * x) * [1, -1j]),
        ("ry_pi", lambda x: ry_state(np.pi * x)),
        ("arcsin", lambda x: phases(np.arccos(x**2)) * ry_state(np.arcsin(x))),
    ],
)
def test_product_encodings_give_the_textbook_state(encoding, state):
    np.testing.assert_allclose(encoded_state(encoding, 3, X), functools.reduce(np.kron, map(state, X)), atol=1e-12)


def test_iqp_gives_the_textbook_state():
    u, v, w = (np.array(list(itertools.product([1, -1], repeat=3))) * X).T
    expected = np.exp(-0.5j * (u + v + w + u * v + u * w + v * w)) / np.sqrt(8)
    np.testing.assert_allclose(encoded_state("iqp", 3, X), expected, atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5])
def test_amplitude_encoding_prepares_any_real_vector(n):
    vector = np.random.default_rng(n).normal(size=2**n)
    vector[2:4] = 0
    angles = []
    for level in range(n):
        halves = vector.reshape(2**level, 2, -1)
        left, right = (halves[..., 0] if level == n - 1 else np.linalg.norm(halves, axis=-1)).T
        # With the controls in state j, the CNOTs before gate i negate its angle popcount(j & gray(i)) times.
        signs = scipy.linalg.hadamard(2**level)[:, [i ^ i >> 1 for i in range(2**level)]]
        angles.extend(2 * np.arctan2(right, left) @ signs / 2**level)
    np.testing.assert_allclose(encoded_state("amplitude", 2**n, angles), vector / np.linalg.norm(vector), atol=1e-12)


@pytest.mark.parametrize(("features", "n"), [(1, 1), (2, 1), (3, 2), (8, 3), (9, 4)])
def test_the_preparation_fills_exactly_the_first_moments(features, n):
    built = assemble(features, encoding="amplitude", ansatz="qaoa", depth=2)
    assert len(built.qubits) == n
    assert built.circuit[: built.preparation_moments] == state_preparation(built.qubits, built.input_symbols)
    assert cirq.parameter_names(built.circuit[built.preparation_moments :]) == set(built.weight_symbols)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reupload": True}, "cannot be used with `reupload`"),
        ({"input_scaling": True}, "or `input_scaling`"),
        ({"qubits": 2}, "fits 4 features on 2 qubit.*got 5. Use at least qubits=3"),
        ({"qubits": 40}, "at most 16 qubits"),
    ],
)
def test_amplitude_encoding_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        assemble(5, encoding="amplitude", ansatz="qaoa", depth=1, **options)
