"""Converts between state vectors, Pauli expectations and density matrices, and restores a state's global phase.

Between plans, a complex array is its real parts followed by its imaginary parts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfqnn.arithmetic import entries_of
from tfqnn.circuits.expressions import Tree
from tfqnn.compiler.passes import read_all_strings, reordered
from tfqnn.compiler.paulis import PAULI_MATRICES
from tfqnn.compiler.program import GivenPaulis, GivenState, Program
from tfqnn.compiler.readouts import DensityMatrix, StateVector
from tfqnn.engines.graph.angles import program_angles
from tfqnn.engines.graph.tensors import constant, matmul, size_of, transpose
from tfqnn.engines.plan import Plan, Planner
from tfqnn.planning.cost import Workload

# A density matrix takes one expectation for each of its 4**qubits entries.
MOST_DENSITY_QUBITS = 6
# Up to this many, the expectations are few, and leave an engine more ways to run a wide circuit.
_FEW_QUBITS = 2
# Real numbers that are alive for each entry of a matrix while it changes its basis, and for its gradient.
_COPIES_OF_AN_ENTRY = 12


def _pauli_expectations(amplitudes: tf.Tensor, start: GivenState) -> tf.Tensor:
    """(amplitudes, groups, rows) to (4**qubits, groups, rows)."""
    side, groups, rows = 2 ** len(start.qubits), amplitudes.shape[1], size_of(amplitudes, 2)
    real, imaginary = tf.split(amplitudes, 2) if start.is_complex else (amplitudes, tf.zeros_like(amplitudes))
    state = tf.complex(real, imaginary)
    tensor, strings = state[:, None] * tf.math.conj(state[None]), 1
    while side > 1:  # the first qubit that is left trades its row and its column for a Pauli
        side //= 2
        tensor = tf.reshape(tensor, [strings, 2, side, 2, side * groups * rows])
        tensor, strings = tf.einsum("pba,sajbk->spjk", constant(PAULI_MATRICES, tensor), tensor), 4 * strings
    return tf.reshape(tf.math.real(tensor), [strings, groups, rows])


def from_given_paulis(planner: Planner, program: Program, work: Workload) -> Plan:
    """Lets a planner that evolves Pauli expectations start from a given state vector."""
    if not isinstance(start := program.start, GivenState):
        return planner(program, work)
    plan = planner(replace(program, start=GivenPaulis(start.qubits)), work)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        expectations = _pauli_expectations(features[: start.size], start)
        return plan.run(tf.concat([expectations, features[start.size :]], 0), weights, seed)

    entries = entries_of(2 * len(start.qubits)) * work.groups * work.rows
    return plan.running(run).needing(_COPIES_OF_AN_ENTRY * entries * work.itemsize)


def matrices_from_paulis(expectations: tf.Tensor) -> tf.Tensor:
    """The density matrices, row by row, from the expectations of all Pauli strings. Both as a `Run` gives them."""
    (groups, filters, strings), rows = expectations.shape[:3], size_of(expectations, 3)
    tensor, side = tf.complex(expectations, tf.zeros_like(expectations)), 1
    while strings > 1:  # the last qubit that is left trades its Pauli for a row and a column
        strings //= 4
        tensor = tf.reshape(tensor, [groups * filters * strings, 4, side, side * rows])
        tensor, side = tf.einsum("pab,spjk->sajbk", constant(PAULI_MATRICES / 2, tensor), tensor), 2 * side
    tensor = tf.reshape(tensor, [groups, filters, side * side, rows])
    return tf.concat([tf.math.real(tensor), tf.math.imag(tensor)], 2)


def _traced_out(states: tf.Tensor, side: int) -> tf.Tensor:
    """From state vectors whose last qubits are those to keep, to their density matrices of that side."""
    (groups, filters, length), rows = states.shape[:3], size_of(states, 3)
    others, batch = length // (2 * side), groups * filters * rows
    parts = transpose(tf.reshape(states, [groups * filters, 2, others, side, rows]), [0, 4, 1, 2, 3])
    real, imaginary = tf.unstack(tf.reshape(parts, [batch, 2, others, side]), axis=1)
    stacked, mixed = tf.concat([real, imaginary], 1), matmul(imaginary, real, transpose_a=True)
    matrices = tf.stack([matmul(stacked, stacked, transpose_a=True), mixed - transpose(mixed, [0, 2, 1])], 1)
    return transpose(tf.reshape(matrices, [groups, filters, rows, 2 * side * side]), [0, 1, 3, 2])


def with_density_matrices(planner: Planner, program: Program, work: Workload, *, gives_states: bool) -> Plan:
    """Lets a planner give density matrices too: from its state vectors if it has them, or else from expectations."""
    if not isinstance(program.readout, DensityMatrix):
        return planner(program, work)
    qubits = program.readout.qubits
    if gives_states and not program.is_noisy and len(qubits) > _FEW_QUBITS:
        order = [*(qubit for qubit in range(program.width) if qubit not in qubits), *qubits]
        states = planner(reordered(replace(program, readout=StateVector()), order), work)
        entries = entries_of(program.width) * work.weight_sets * work.rows
        plan = states.running(lambda x, w, seed: _traced_out(states.run(x, w, seed), 2 ** len(qubits)))
        return plan.needing(_COPIES_OF_AN_ENTRY * entries * work.itemsize)
    if len(qubits) > MOST_DENSITY_QUBITS:
        raise ValueError(
            f'Under noise, or on an engine without state vectors, readout="density_matrix" takes at most '
            f"{MOST_DENSITY_QUBITS} qubits. Received {len(qubits)}. Name fewer in `readout_qubits`."
        )
    paulis = planner(read_all_strings(program, qubits), work)
    return paulis.running(lambda x, w, seed: matrices_from_paulis(paulis.run(x, w, seed)))


def with_phases(plan: Plan, phases: Program) -> Plan:
    """Multiplies the plan's state vectors by exp(-i angle / 2) for each of the program's rotations, on no qubit."""
    uses = Counter(rotation.angle for rotation in phases.rotations)

    def total(angles: tf.Tensor, trees: Iterable[Tree]) -> tf.Tensor:
        counts = np.reshape([uses[tree] for tree in trees], [-1, *[1] * (angles.shape.rank - 1)])
        return tf.reduce_sum(constant(counts, angles) * angles, 0)

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        # Hundreds of angles may add up, so single precision will not do.
        symbols = (tf.cast(tensor, tf.float64) for tensor in (features[phases.start.size :], weights))
        data, shared = program_angles(phases.from_zero(), *symbols, wrap=True)
        by_row = total(data, phases.data_angles)[:, None, None]
        by_weight_set = tf.reshape(total(shared, phases.shared_angles), [*weights.shape[1:], 1, 1])
        cosine, sine = (tf.cast(wave((by_row + by_weight_set) / 2), weights.dtype) for wave in (tf.cos, tf.sin))
        real, imaginary = tf.split(plan.run(features, weights, seed), 2, axis=2)
        return tf.concat([cosine * real + sine * imaginary, cosine * imaginary - sine * real], 2)

    return plan.running(run) if phases.operations else plan
