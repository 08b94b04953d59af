"""Circuits, and what Cirq's simulators read from them."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

from tests.oracle import resolve
from tfqnn.layers import CircuitLayer

A, B, C = QUBITS = cirq.LineQubit.range(3)
X, V, W = sympy.symbols("x v w")
CIRCUIT = cirq.Circuit(
    [cirq.ry(X + 1)(A), cirq.X(B) ** V, cirq.H(C)],
    [cirq.CNOT(A, B), cirq.Z(C) ** (X * W), cirq.rx(W)(C).controlled_by(B), cirq.CNOT(C, A), cirq.ry(V)(A)],
)
FEATURES = np.array([[0.3], [-0.8]])


def layer_of(circuit=CIRCUIT, **arguments):
    return CircuitLayer(circuit, [X], weight_symbols=[V, W], **arguments)


def random_states(rows, qubits, seed=0):
    return np.array([cirq.testing.random_superposition(2**qubits, random_state=seed + row) for row in range(rows)])


def reduced(density, qubits, order):
    tensor = density.reshape([2] * 2 * len(order))
    return cirq.partial_trace(tensor, [order.index(qubit) for qubit in qubits]).reshape(2 ** len(qubits), -1)


def read_by_cirq(circuit, readout, qubits, state=0):
    order = sorted(circuit.all_qubits())
    if readout == "state_vector":
        final = circuit.final_state_vector(initial_state=state, qubit_order=order, dtype=np.complex128)
        return final.reshape([2] * len(order)).transpose([order.index(qubit) for qubit in qubits]).ravel()
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128)
    density = reduced(simulator.simulate(circuit, initial_state=state).final_density_matrix, qubits, order)
    if readout == "expectations":
        return np.array([np.trace(reduced(density, [q], list(qubits)) @ cirq.unitary(cirq.Z)).real for q in qubits])
    return density if readout == "density_matrix" else density.diagonal().real


def reference_for(circuit, readout, qubits):
    def reference(weights, features, states=(0, 0)):
        bound = [resolve(circuit, {X: x, V: weights[0], W: weights[1]}) for (x,) in features]
        return np.array([read_by_cirq(each, readout, qubits, s) for each, s in zip(bound, states, strict=True)])

    return reference


def assert_agrees(layer, reference, features=FEATURES, states=None, weights=(0.4, -0.7), tolerance=1e-4):
    """Its values, and its slope along a random direction in the weights, the features and the states."""
    rng, point = np.random.default_rng(0), [np.array(weights), features, *([] if states is None else [states])]
    tensors = [tf.constant(each, "complex64" if np.iscomplexobj(each) else "float32") for each in point[1:]]
    inputs = tensors[0] if states is None else tensors[::-1]
    layer.build(tf.nest.map_structure(lambda tensor: tuple(tensor.shape), inputs))
    layer.kernel.assign(point[0])
    expected = reference(*point)

    def like(array):
        return rng.normal(size=array.shape) + (1j * rng.normal(size=array.shape) if np.iscomplexobj(array) else 0)

    upstream, directions = like(expected), list(map(like, point))
    if states is not None:  # along the sphere
        directions[2] -= states * np.sum(states.conj() * directions[2], 1, keepdims=True).real

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            outputs = layer(inputs)
        return outputs, tape.gradient(outputs, [layer.kernel.value, *tensors], tf.constant(upstream, outputs.dtype))

    outputs, gradients = step()
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    up, down = (reference(*(p + h * d for p, d in zip(point, directions, strict=True))) for h in (1e-6, -1e-6))
    slope = sum(np.vdot(gradient, direction).real for gradient, direction in zip(gradients, directions, strict=True))
    assert slope == pytest.approx(np.vdot(upstream, up - down).real / 2e-6, abs=tolerance)
