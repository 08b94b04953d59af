"""Reads sums of any Pauli strings from state vectors.

A state is a matrix whose columns are its last few axes. A string then permutes and negates the rows, which is one
gather of whole rows from the state and its negative, and multiplies them by a small matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfqnn.compiler.program import X, Y, Z
from tfqnn.engines.chunks import CACHED_ELEMENTS, in_chunks, loop, threads
from tfqnn.engines.gradients import custom_gradient
from tfqnn.engines.tensors import constant, matmul, size_of, take

_FEWEST_COLUMNS, _MOST_MATRIX_ELEMENTS = 16, 2**22
# Gathering an element costs about this many multiply-adds, and so does fetching one of a large matrix.
_MOVE = 24


class _Parts(NamedTuple):
    """A sum of (row operator) x (column matrix). Row r of a part's image is row `leading[i] ^ trailing[j]` of the state
    stacked on its negative, where (i, j) are the two halves of r's bits. The last axis runs over the parts."""

    leading: np.ndarray
    trailing: np.ndarray
    matrices: np.ndarray


def _parities(indices: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return (np.bitwise_count(indices & masks) % 2).astype(int)


def _parts(masks: np.ndarray, coefficients: np.ndarray, rows: int, columns: int) -> _Parts:
    """From bit masks: (P v)[i] is v[i ^ flip], negated if `i ^ flip` has an odd number of the bits of `sign`."""
    flips, signs = masks
    (row_flips, row_signs), part = np.unique(masks // columns, axis=1, return_inverse=True)
    sources = np.arange(columns)[:, None]
    matrices = np.zeros((columns, columns, len(row_flips)))
    entries = coefficients * (1 - 2 * _parities(sources, signs))
    np.add.at(matrices, (sources, sources ^ flips % columns, part.ravel()), entries)
    trailing_length = 2 ** (rows.bit_length() // 2)
    halves = np.arange(0, rows, trailing_length)[:, None] ^ row_flips, np.arange(trailing_length)[:, None]
    leading, trailing = (half + rows * _parities(half, row_signs) for half in halves)
    return _Parts(leading, trailing, matrices)


def _best_columns(sums: Sequence[np.ndarray], amplitudes: int, batch: int) -> int:
    """Wider matrices merge more terms into one part. The widest is the whole operator, as a dense matrix."""
    times: dict[int, int] = {}
    columns = min(_FEWEST_COLUMNS, amplitudes)
    while columns <= amplitudes and columns**2 <= _MOST_MATRIX_ELEMENTS:
        parts = sum(len({*zip(*(masks // columns).tolist(), strict=True)}) for masks in sums)
        if not times or parts * columns**2 <= _MOST_MATRIX_ELEMENTS:
            times[columns] = parts * (batch * amplitudes * (_MOVE + columns) + _MOVE * columns**2)
        columns *= 2
    return min(times, key=times.__getitem__)


def _expectations(sums: Sequence[_Parts], states: tf.Tensor, batch: int) -> tf.Tensor:
    """(batch, amplitudes) to (sums, batch)."""
    amplitudes, columns = states.shape[1], len(sums[0].matrices)
    most = max(parts.leading.shape[-1] for parts in sums)
    states_in_cache = max(2, 2 * threads() * CACHED_ELEMENTS // (batch * amplitudes))
    rounds = -(-most // states_in_cache)
    at_once = -(-most // rounds)

    def by_round(arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Shape (rounds, sums, ..., parts in a round). The padding has matrices of zero."""
        padded = [np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, rounds * at_once - a.shape[-1])]) for a in arrays]
        return np.stack(np.split(np.stack(padded), rounds, axis=-1))

    leading, trailing, matrices = map(by_round, zip(*sums, strict=True))
    matrices = np.moveaxis(matrices, -1, 2).reshape(rounds, len(sums), -1, columns)

    def images_of(chosen: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
        tables = (tf.constant(leading, tf.int32), tf.constant(trailing, tf.int32), constant(matrices, vectors))
        is_all = chosen.shape[0] == len(sums)
        own_leading, own_trailing, own_matrices = (t if is_all else tf.gather(t, chosen, axis=1) for t in tables)
        signed = tf.reshape(tf.concat([vectors, -vectors], 1), [-1, columns])
        offsets = tf.range(size_of(vectors, 0))[:, None, None] * (2 * amplitudes // columns)
        count = chosen.shape[0]

        def image(index: tf.Tensor) -> tf.Tensor:
            sources = (own_leading[index][:, None] + offsets)[:, :, :, None]
            sources = tf.bitwise.bitwise_xor(sources, own_trailing[index][:, None, None])
            gathered = tf.gather(signed, tf.reshape(sources, [-1]))
            own = own_matrices[index] if rounds > 1 else tf.squeeze(own_matrices, 0)
            return matmul(tf.reshape(gathered, [count, -1, at_once * columns]), own)

        total = image(tf.constant(0))
        if rounds > 1:
            (total,) = loop(lambda index, total: [total + image(index + 1)], rounds - 1, [total])
        return tf.reshape(total, [count, -1, amplitudes])

    def quadratic_forms(chosen: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        @custom_gradient
        def run(vectors: tf.Tensor) -> tuple[tf.Tensor, Any]:
            images = images_of(chosen, vectors)
            return tf.reduce_sum(images * vectors, 2), lambda up: tf.reduce_sum(images * (2 * up[:, :, None]), 0)

        return run(states)

    return in_chunks(quadratic_forms, tf.range(len(sums)), [states], max(1, states_in_cache // at_once), axis=0)


def read_pauli_sums(terms: np.ndarray, combination: np.ndarray, imaginary: int, states: tf.Tensor, batch: int) -> Any:
    """(batch, amplitudes) to (outputs, batch).

    Args:
        terms: The Pauli strings, with a column for each of the states' axes.
        combination: Takes the terms' expectations to the outputs.
        imaginary: The position of the imaginary axis.
        states: The states.
        batch: The size to plan for.
    """
    if np.count_nonzero(combination) > 2 * len(terms):  # outputs that share their terms read each once
        each = read_pauli_sums(terms, np.eye(len(terms)), imaginary, states, batch)
        return matmul(constant(combination.T, states), each)
    flips, signs, ys = np.isin(terms, (X, Y)), np.isin(terms, (Y, Z)), (terms == Y).sum(axis=1)
    # Y = iXZ, and a factor i acts on the imaginary axis as XZ.
    flips[:, imaginary] = signs[:, imaginary] = ys % 2 == 1
    masks = np.stack([flips, signs]) @ 2 ** np.arange(terms.shape[1])[::-1]
    signed = combination.T * (-1.0) ** (ys // 2)
    used = [np.flatnonzero(coefficients) if coefficients.any() else np.array([0]) for coefficients in signed]
    columns = _best_columns([masks[:, own] for own in used], states.shape[1], batch)
    rows = states.shape[1] // columns
    sums = [_parts(masks[:, own], weights[own], rows, columns) for own, weights in zip(used, signed, strict=True)]
    # Sums of about one length are padded to it, and read together.
    sizes = np.array([parts.leading.shape[-1].bit_length() for parts in sums])
    groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
    values = tf.concat([_expectations([sums[i] for i in group], states, batch) for group in groups], 0)
    return take(values, np.argsort(np.concatenate(groups)))
