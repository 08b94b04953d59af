"""Reads sums of Pauli strings that are not diagonal from state vectors: by cosets, or by dense matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.compiler.paulis import SignedPermutations, as_masks, parity_signs
from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.graph.tensors import constant, matmul, multiply, size_of, take, transpose
from tfqnn.planning import cost, tuning
from tfqnn.planning.cosets import Cosets, Window, choose_windows, line_up, reading_time


def _group_values(cosets: Cosets, rows: tf.Tensor, batch: int) -> tf.Tensor:
    """From the states stacked on their negatives, (batch, rows, columns), to (batch, groups * slots)."""
    count, (groups, pieces, size, _) = size_of(rows, 0), cosets.leading.shape
    elements, columns = batch * rows.shape[1] * rows.shape[2] // 2, rows.shape[2]
    offsets = tf.range(count)[:, None, None, None, None] * rows.shape[1]

    def read(chosen: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        arrays = (
            *(tf.constant(a, tf.int32) for a in (cosets.leading, cosets.trailing)),
            constant(cosets.readers, table),
        )
        leading, trailing, readers = (a if chosen.shape[0] == groups else tf.gather(a, chosen) for a in arrays)
        sources = tf.reshape(tf.bitwise.bitwise_xor(leading + offsets, trailing), [-1, 1])
        multiply_adds = elements * chosen.shape[0] * size

        @custom_gradient
        def gram_matrices(table: tf.Tensor) -> tuple[tf.Tensor, Any]:
            lined_up = tf.reshape(tf.gather_nd(table, sources), [-1, size, trailing.shape[-1] * columns])

            def gradient(upstream: tf.Tensor) -> tf.Tensor:  # which is symmetric, as the readers are
                images = tf.reshape(multiply(2 * upstream, lined_up, (False, False), multiply_adds), [-1, columns])
                return tf.math.unsorted_segment_sum(images, sources[:, 0], size_of(table, 0))

            return multiply(lined_up, lined_up, (False, True), multiply_adds), gradient

        grams = tf.reshape(gram_matrices(table), [-1, chosen.shape[0], pieces, size**2])
        return tf.reduce_sum(tf.reduce_sum(grams, 2, keepdims=True) * readers, 3)

    table = tf.reshape(rows, [-1, columns])
    values = in_chunks(read, tf.range(groups), [table], max(1, tuning.CHUNK_ELEMENTS // elements), axis=1)
    return tf.reshape(values, [count, cosets.members.size])


def _by_cosets(strings: SignedPermutations, windows: Sequence[Window], states: tf.Tensor, batch: int) -> tf.Tensor:
    """(batch, amplitudes) to (batch, strings)."""
    amplitudes, signed, turned = states.shape[1], tf.concat([states, -states], 1), 0
    values, members = [], []
    # Each rotation starts from the last, so that the backward pass adds up its gradients as it goes.
    for window in sorted(windows, key=lambda window: window.turn):
        if (moved := 2 ** (window.turn - turned)) > 1:
            signed = transpose(tf.reshape(signed, [-1, amplitudes // moved, moved]), [0, 2, 1], 2 * batch * amplitudes)
        cosets, turned = line_up(strings, window), window.turn
        rows = tf.reshape(signed, [-1, 2 * amplitudes >> window.idle, 2**window.idle])
        values.append(_group_values(cosets, rows, batch))
        members.append(cosets.members.ravel())
    order = np.argsort(np.concatenate(members))[-len(strings.flips) :]
    return transpose(take(transpose(tf.concat(values, 1)), order))


def _by_matrices(terms: np.ndarray, combination: np.ndarray, parts: tf.Tensor, batch: int) -> tf.Tensor:
    """(batch, 2, amplitudes) to (batch, outputs).

    For the state a + ib, the operator R + iI has the expectation (a + b) M a + (b - a) M b with the real M = R + I.
    """
    strings, length = SignedPermutations.of(terms), parts.shape[2]
    matrices, sources = np.zeros((length, combination.shape[1], length)), np.arange(length)
    for flip, signs, weights in zip(
        as_masks(strings.flips), parity_signs(strings.signs), strings.factors[:, None] * combination, strict=True
    ):
        matrices[sources, :, sources ^ flip] += signs[:, None] * weights
    outputs, mixed = combination.shape[1], matmul(constant(np.array([[1, 1], [-1, 1]]), parts), parts)

    def read(chosen: tf.Tensor, parts: tf.Tensor, mixed: tf.Tensor) -> tf.Tensor:
        own, count = constant(matrices, parts), chosen.shape[0]
        own = own if count == outputs else tf.gather(own, chosen, axis=1)
        images = matmul(tf.reshape(parts, [-1, length]), tf.reshape(own, [length, count * length]))
        return tf.reduce_sum(tf.reduce_sum(tf.reshape(images, [-1, 2, count, length]) * mixed[:, :, None], 3), 1)

    return in_chunks(read, tf.range(outputs), [parts, mixed], max(1, tuning.CHUNK_ELEMENTS // (2 * batch * length)))


def _dense_time(outputs: int, length: int, batch: int) -> float:
    if outputs * length**2 > tuning.MOST_OBSERVABLE_ENTRIES:
        return float("inf")
    return cost.product(outputs, length, length, 2 * batch, 1) * 2 / 3 + outputs * batch * length * 4 * cost.ELEMENTWISE


def read_pauli_sums(terms: np.ndarray, combination: np.ndarray, imaginary: int, states: tf.Tensor, batch: int) -> Any:
    """(batch, amplitudes) to (batch, outputs).

    Args:
        terms: Pauli strings that each hold an X or a Y, with a column for each of the states' axes.
        combination: Takes the terms' expectations to the outputs.
        imaginary: The position of the imaginary axis.
        states: The states.
        batch: The size to plan for.
    """
    strings, (axes, length) = SignedPermutations.of(terms, imaginary), (terms.shape[1], states.shape[1] // 2)
    windows = list(choose_windows(strings, batch))
    by_cosets = sum(reading_time(len(window.members), window.idle, axes, batch) for window in windows)
    if by_cosets < _dense_time(combination.shape[1], length, batch):
        values = _by_cosets(strings, windows, states, batch)
        return matmul(values, constant(strings.factors[:, None] * combination, states))
    parts = transpose(tf.reshape(states, [-1, 2**imaginary, 2, length >> imaginary]), [0, 2, 1, 3], 2 * batch * length)
    return _by_matrices(np.delete(terms, imaginary, axis=1), combination, tf.reshape(parts, [-1, 2, length]), batch)
