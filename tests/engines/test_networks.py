"""Contracting a circuit's network, on both engines that do, against Cirq and against a tree contracted by hand."""

from functools import partial

import cirq
import numpy as np
import pytest
import tensorflow as tf

from tests.oracle import assert_case, assert_each_close, layered_case, random_case, step_of
from tfqnn.engines.native.bridge import plans
from tfqnn.engines.tensor import choice
from tfqnn.layers import PQC, QFEConv2D
from tfqnn.planning import tuning
from tfqnn.planning.network import search


@pytest.fixture(params=["native", "pauli"])
def engine(request, monkeypatch):
    """An engine that contracts whatever it is given."""
    for module in (plans, choice):
        monkeypatch.setattr(module, "in_cones", lambda _, program, work, growths, contract: contract(program, work))
    return request.param


@pytest.mark.parametrize(("seed", "noisy"), [(1, False), (2, True)])
def test_gates_and_channels_of_any_kind(engine, seed, noisy):
    case = random_case(seed, ["fsim", "cnot", "toffoli", "crx"], width=4, noisy=noisy)
    assert "a network on 4 qubits" in assert_case(case, engine=engine).explain()


@pytest.mark.parametrize("way", search.WAYS)
@pytest.mark.parametrize("engine", ["native"], indirect=True)
def test_every_order_gives_the_same(engine, monkeypatch, way):
    monkeypatch.setattr(search, "WAYS", [way])
    assert_case(layered_case(5, noise=cirq.amplitude_damp(0.1), seed=1), rows=1, engine=engine)


@pytest.mark.parametrize("engine", ["pauli"], indirect=True)
def test_large_tensors_in_chunks_of_rows(engine, monkeypatch):
    for name in ("ELEMENTWISE_PRODUCT", "STORED_OPERAND", "CHUNK_ELEMENTS", "UNCHUNKED_ELEMENTS"):
        monkeypatch.setattr(tuning, name, 8)
    assert_case(layered_case(3, depth=1), rows=3, engine=engine)


def convolved(engine):
    images = tf.random.stateless_uniform([2, 3, 2, 2], [0, 0])
    layer = QFEConv2D(3, 2, ansatz="sim15", depth=2, engine=engine, seed=0)
    layer.build(images.shape)
    return step_of(layer, layer.kernel.value)(images)


@pytest.fixture(scope="module")
def by_state_vectors():
    return convolved("state_vector")


def test_channels_and_filters_have_their_own_weights(by_state_vectors, engine):
    assert_each_close(convolved(engine), by_state_vectors, atol=1e-4)


def tree_by_hand(x, w, p):
    """The last qubit's Z, from 2x2 density matrices. Each is depolarized by `p` after every moment."""
    paulis, cnot = [cirq.unitary(pauli) for pauli in (cirq.X, cirq.Y, cirq.Z)], cirq.unitary(cirq.CNOT).real

    def depolarized(states):
        return (1 - p) * states + p / 3 * sum(pauli @ states @ pauli for pauli in paulis)

    def turned(states, angles):
        cos, sin = np.cos(angles / 2), np.sin(angles / 2)
        turns = np.stack([cos, -sin, sin, cos], -1).reshape(*angles.shape, 2, 2)
        return depolarized(turns @ states @ turns.swapaxes(-1, -2))

    states = turned(np.diag([1.0, 0.0]), x)
    while (count := states.shape[1]) > 1:
        states, w = turned(states, w[:count]), w[count:]
        pairs = np.einsum("rnab,rncd->rnacbd", states[:, ::2], states[:, 1::2]).reshape(len(x), -1, 4, 4)
        states = depolarized(np.einsum("rnacad->rncd", (cnot @ pairs @ cnot).reshape(len(x), -1, 2, 2, 2, 2)))
    states = turned(states, w)
    return (states[..., 0, 0] - states[..., 1, 1]).real


@pytest.mark.parametrize(("name", "p"), [("pauli", 0), ("auto", 1e-4)])
def test_a_tree_of_1024_qubits(name, p):
    """With small angles, since the product of a thousand random cosines is zero."""
    options = {"noise": cirq.depolarize(p) if p else None, "engine": name, "dtype": "float64"}
    layer = PQC("tree", observables=cirq.Z(cirq.LineQubit(1023)), **options)
    rng = np.random.default_rng(0)
    x, w = rng.normal(0, 0.02, (2, 1024)), rng.normal(0, 0.02, 2047)
    layer.build(x.shape)
    layer.kernel.assign(w)
    y, for_x, for_w = step_of(layer, layer.kernel.value)(tf.constant(x))
    by_hand = partial(tree_by_hand, p=p)
    assert (abs(y.numpy()) > 0.1).all()
    np.testing.assert_allclose(y, by_hand(x, w), atol=1e-10)
    dx, dw = 1e-6 * rng.normal(size=x.shape), 1e-6 * rng.normal(size=w.shape)
    change = np.sum(by_hand(x + dx, w + dw) - by_hand(x - dx, w - dw)) / 2
    assert np.sum(for_x * dx) + np.sum(for_w * dw) == pytest.approx(change, rel=1e-5)
