"""What the engines outside plain TensorFlow share: they run one circuit per weight set and row."""

from __future__ import annotations

from collections.abc import Callable

import cirq
import numpy as np
import tensorflow as tf

from tfqnn.arithmetic import entries_of
from tfqnn.compiler.paulis import PAULI_GATES
from tfqnn.compiler.program import Program, Rotation
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.graph.angles import program_angles
from tfqnn.engines.graph.tensors import size_of
from tfqnn.engines.plan import Plan, Run
from tfqnn.engines.tensor.readout import by_group, by_weight_set, combine

# Takes the angles of each circuit, (circuits, angles), and a seed. Gives (circuits, terms or outcomes).
RunCircuits = Callable[[tf.Tensor, tf.Tensor | None], tf.Tensor]


def column_of(program: Program, rotation: Rotation) -> int:
    """Where a circuit's angles hold the rotation's."""
    return program.position(rotation) + (0 if program.holds_data(rotation) else len(program.data_angles))


def pauli_sums(program: Program, qubits: list[cirq.Qid]) -> list[cirq.PauliSum]:
    strings = (
        {q: PAULI_GATES[pauli] for q, pauli in zip(qubits, term, strict=True) if pauli} for term in program.terms
    )
    return [cirq.PauliSum.wrap(cirq.PauliString(string)) for string in strings]


def circuit_by_circuit(program: Program, run_circuits: RunCircuits) -> Run:
    reads_terms = isinstance(program.readout, Expectations)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=True)
        (groups, filters), rows = weights.shape[1:], size_of(features, 2)
        both = data[:, :, None], tf.reshape(shared, [shared.shape[0], groups, filters, 1])
        angles = tf.concat([tf.broadcast_to(part, [part.shape[0], groups, filters, rows]) for part in both], 0)
        angles = tf.transpose(tf.reshape(angles, [angles.shape[0], groups * filters * rows]))
        # These simulators reject or misread a NaN, so it goes around them.
        is_finite = tf.reduce_all(tf.math.is_finite(angles), 1, keepdims=True)
        results = run_circuits(tf.where(is_finite, angles, tf.zeros_like(angles)), seed)
        results = tf.ensure_shape(results, [None, len(program.terms) if reads_terms else program.outputs])
        results = tf.where(is_finite, results, tf.constant(np.nan, results.dtype))
        outputs = combine(program, results) if reads_terms else results
        return by_group(by_weight_set(outputs, groups * filters), weights, program.outputs)

    return run


def on_qsim(program: Program, run_circuits: RunCircuits, summary: str) -> Plan:
    memory = 3 * 8 * entries_of(program.width)  # a state of complex64, and two more for its gradient
    return Plan(circuit_by_circuit(program, run_circuits), summary, np.inf, memory, program.width)


def in_python(function: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> RunCircuits:
    def with_generator(angles: np.ndarray, seed: np.ndarray) -> np.ndarray:
        return function(angles, np.random.default_rng(seed.astype(np.uint32))).astype(angles.dtype)

    def run_circuits(angles: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        # Not stateful, so that TensorFlow may skip the circuits whose results nobody uses.
        return tf.numpy_function(
            with_generator, [angles, [0, 0] if seed is None else seed], angles.dtype, stateful=False
        )

    return run_circuits
