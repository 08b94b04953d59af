"""The `"pauli"` engine's plan for shallow circuits: evaluate the outputs' closed form."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfqnn.compiler.program import Program
from tfqnn.engines.graph.angles import program_angles
from tfqnn.engines.graph.tensors import constant, matmul, multiply_all, scatter, size_of, take, transpose
from tfqnn.engines.plan import Plan
from tfqnn.engines.tensor.division import divide_rows
from tfqnn.engines.tensor.readout import by_group
from tfqnn.planning import cost
from tfqnn.planning.cost import Workload
from tfqnn.planning.expansion import expand
from tfqnn.planning.methods import Method


def _monomials(indices: np.ndarray, angles: tf.Tensor) -> tf.Tensor:
    """(angles, batch) to (monomials, batch)."""
    waves = tf.concat([tf.ones([1, size_of(angles, 1)], angles.dtype), tf.cos(angles), tf.sin(angles)], 0)
    return multiply_all(tf.split(take(waves, indices.T.ravel()), indices.shape[1]))


def plan_polynomial(program: Program, work: Workload) -> Plan | None:
    if (polynomial := expand(program)) is None or not len(polynomial.coefficients):
        return None
    monomials = len(polynomial.data_monomials)
    per_row = work.groups * (2 * polynomial.data_monomials.size + work.filters * program.outputs)
    division = divide_rows(work, per_row, per_row)

    def evaluate(data: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
        rows = size_of(data, 2)
        values = _monomials(polynomial.data_monomials, tf.reshape(data, [data.shape[0], work.groups * rows]))
        return matmul(coefficients, transpose(tf.reshape(values, [monomials, work.groups, rows]), [1, 0, 2]))

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        data, shared = program_angles(program, features, weights, wrap=False)
        entries = take(_monomials(polynomial.shared_monomials, shared), polynomial.shared)
        entries *= constant(polynomial.coefficients[:, None], shared)
        coefficients = scatter(entries, polynomial.outputs * monomials + polynomial.data, program.outputs * monomials)
        coefficients = tf.reshape(transpose(coefficients), [work.groups, -1, monomials])
        return by_group(division.run(evaluate, data, [coefficients]), weights, program.outputs)

    gathered = polynomial.shared_monomials.size + 2 * len(polynomial.coefficients)
    products = work.weight_sets * program.outputs * monomials
    time = (30 + polynomial.data_monomials.shape[1] + polynomial.shared_monomials.shape[1]) * cost.OP
    time += (
        gathered + polynomial.data_monomials.size
    ) * cost.GATHER + gathered * work.weight_sets * 2 * cost.ELEMENTWISE
    time += work.rows * (per_row * cost.ELEMENTWISE + products * cost.MULTIPLY_ADD)
    memory = 3 * (gathered * work.weight_sets + products + per_row * division.rows) * work.itemsize
    summary = f"a closed form of {len(polynomial.coefficients):,} terms on {program.width} qubits"
    return Plan(run, summary, time, memory, method=Method.CLOSED_FORM)
