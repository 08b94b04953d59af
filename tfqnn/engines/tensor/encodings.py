"""The states that encodings prepare on single qubits, for the fold."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfqnn.compiler.encodings import Encoding
from tfqnn.engines.graph.tensors import constant, plain_product, size_of


def waves_of(data: tf.Tensor) -> list[tf.Tensor]:
    """For each of the angles (angles, groups, rows): its 1, cos and sin, as (groups, 3, rows)."""
    return tf.unstack(tf.stack([tf.ones_like(data), tf.cos(data), tf.sin(data)], 2))


def coordinates(encoding: Encoding, waves: list[tf.Tensor]) -> tf.Tensor:
    """A qubit's state in its encoding's basis, (groups, basis, rows), from each angle's (groups, 3, rows)."""
    first, *others = (waves[position] for position in encoding.positions)
    if not others:
        return first
    state = plain_product(constant((encoding.matrices[0] @ encoding.start).T, first), first)
    for matrices, wave in zip(encoding.matrices[1:], others, strict=True):
        state = plain_product(constant(np.concatenate(list(matrices), axis=1), first), outer([wave, state]))
    return state


def outer(vectors: list[tf.Tensor]) -> tf.Tensor:
    """The Kronecker product of (groups, length, rows) tensors along their middle axis."""
    if len(vectors) == 1:
        return vectors[0]
    left, right = outer(vectors[: len(vectors) // 2]), outer(vectors[len(vectors) // 2 :])
    shape = [left.shape[0], left.shape[1] * right.shape[1], size_of(left, 2)]
    return tf.reshape(left[:, :, None] * right[:, None], shape)
