"""Reads expectations and probabilities from state vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfqnn.compiler.paulis import parity_signs
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Expectations, Probabilities, StateVector, X, Y, Z
from tfqnn.engines.graph.tensors import constant, matmul, size_of, transpose
from tfqnn.engines.tensor.pauli_sums import read_pauli_sums
from tfqnn.planning import tuning
from tfqnn.planning.blocks import IMAGINARY
from tfqnn.planning.reordering import transpositions


def is_diagonal(program: Program) -> bool:
    return not np.isin(program.readout.visible_paulis(program.width), (X, Y)).any()


def _on_axes(program: Program, axes: Sequence[int]) -> np.ndarray:
    """The terms with a column per axis. The imaginary axis reads the last column, which is the identity."""
    return np.pad(program.terms, [(0, 0), (0, 1)])[:, list(axes)]


def combine(program: Program, expectations: tf.Tensor) -> tf.Tensor:
    """(batch, terms) to (batch, outputs)."""
    if program.expectations.coefficients is None:
        return expectations
    return matmul(expectations, constant(program.combination, expectations))


def _z_strings(program: Program, states: tf.Tensor, axes: Sequence[int]) -> tf.Tensor:
    masks, squares = _on_axes(program, axes) == Z, states * states
    if len(axes) <= tuning.TABULATED_AXES:
        return matmul(squares, constant(parity_signs(masks).T @ program.combination, states))
    # A term's signs are a product of those on the leading and on the trailing axes.
    trailing = max(tuning.SPLIT_AXES, len(axes) // 2)
    partial = matmul(tf.reshape(squares, [-1, 2**trailing]), constant(parity_signs(masks[:, -trailing:]).T, states))
    partial = tf.reshape(partial, [-1, 2 ** (len(axes) - trailing), len(masks)])
    return combine(program, tf.reduce_sum(partial * constant(parity_signs(masks[:, :-trailing]).T, states), 1))


def _pauli_sums(program: Program, states: tf.Tensor, axes: Sequence[int], batch: int) -> tf.Tensor:
    flips = np.isin(program.terms, (X, Y)).any(axis=1)
    terms, combination = _on_axes(program, axes), program.combination
    outputs = read_pauli_sums(terms[flips], combination[flips], axes.index(IMAGINARY), states, batch)
    if flips.all():
        return outputs
    return outputs + _z_strings(program.reading(program.terms[~flips], combination[~flips]), states, axes)


def _probabilities(program: Program, qubits: Sequence[int], states: tf.Tensor, axes: Sequence[int]) -> tf.Tensor:
    squares, batch = states * states, size_of(states, 0)
    order = [*qubits, *(axis for axis in axes if axis not in qubits)]
    for step in transpositions(dict.fromkeys(axes, 2), order):
        squares = transpose(tf.reshape(squares, [-1, *step.shape]), [0, *(1 + axis for axis in step.permutation)])
    return tf.reduce_sum(tf.reshape(squares, [batch, program.outputs, 2 ** len(axes) // program.outputs]), 2)


def read_states(program: Program, states: tf.Tensor, axes: Sequence[int], batch: int) -> tf.Tensor:
    """(batch, amplitudes) with the given axes to (batch, outputs). `batch` is the size to plan for."""
    match program.readout:
        case Probabilities(qubits):
            return _probabilities(program, qubits, states, axes)
        case StateVector():  # `leading_axes` has put it in order
            return states
    return _z_strings(program, states, axes) if is_diagonal(program) else _pauli_sums(program, states, axes, batch)


def leading_axes(program: Program) -> list[int]:
    """The axes that the readout needs first, in this order."""
    return [IMAGINARY, *range(program.width)] if isinstance(program.readout, StateVector) else []


def read_columns(program: Program, states: tf.Tensor, axes: Sequence[int], batch: int) -> tf.Tensor:
    """(weight_sets, amplitudes, rows) to (weight_sets, outputs, rows)."""
    if is_diagonal(program) and isinstance(program.readout, Expectations):
        signs = program.combination.T @ parity_signs(_on_axes(program, axes) == Z)
        return matmul(constant(signs, states), states * states)
    as_rows = tf.reshape(transpose(states, [0, 2, 1]), [-1, states.shape[1]])
    return by_weight_set(read_states(program, as_rows, axes, batch), states.shape[0])


def by_weight_set(outputs: tf.Tensor, weight_sets: int) -> tf.Tensor:
    """(weight_sets * rows, outputs) to (weight_sets, outputs, rows)."""
    return transpose(tf.reshape(outputs, [weight_sets, -1, outputs.shape[1]]), [0, 2, 1])


def by_group(outputs: tf.Tensor, weights: tf.Tensor, count: int) -> tf.Tensor:
    """Brings `count` outputs per weight set and row into the shape that a `Run` gives."""
    return tf.reshape(outputs, [*weights.shape[1:], count, size_of(outputs, -1)])
