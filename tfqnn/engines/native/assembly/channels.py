"""A channel as the matrices among which a trajectory draws.

Kraus operator K has the probability |K state|², which is at least the smallest eigenvalue of K†K, whatever the state.
That much can be drawn before the state is known: all of it for Pauli noise, and nearly all for weak damping.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfqnn.compiler.paulis import ZERO, as_real
from tfqnn.compiler.program import Channel, Operation, Program
from tfqnn.compiler.readouts import X, Y
from tfqnn.engines.native.tuning import MOST_MAGNIFICATION


class Alternatives(NamedTuple):
    """One entry for each Kraus operator, the likeliest first.

    Attributes:
        matrices: Real, with the imaginary bit last. Each is its operator divided by the square root of `scales`.
        scales: See `matrices`.
        least: The probability that it has for every state.
        varies: Whether some state gives it more.
    """

    matrices: np.ndarray
    scales: np.ndarray
    least: np.ndarray
    varies: np.ndarray


def _probability_bounds(kraus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    squares = np.linalg.svd(kraus, compute_uv=False) ** 2
    least, most = squares[:, -1], squares[:, 0]
    # An operator that is drawn blindly is undone in the backward pass.
    return np.where(most <= MOST_MAGNIFICATION**2 * least, least, 0), most


def _orthogonal(kraus: np.ndarray) -> np.ndarray:
    """The same channel with the fewest operators. For phase damping they are multiples of I and Z."""
    _, lengths, directions = np.linalg.svd(kraus.reshape(len(kraus), -1), full_matrices=False)
    return (lengths[:, None] * directions).reshape(-1, *kraus.shape[1:])


def _with_imaginary_bit_last(operator: np.ndarray) -> np.ndarray:
    """And without its phase, so that a multiple of the identity becomes the identity."""
    largest = operator.flat[abs(operator).argmax()]
    real, side = as_real(operator * abs(largest) / largest), len(operator)
    return real.reshape(2, side, 2, side).transpose(1, 0, 3, 2).reshape(2 * side, 2 * side)


def alternatives_of(kraus: np.ndarray) -> Alternatives:
    blind_share, other = _probability_bounds(kraus)[0].sum(), _orthogonal(kraus)
    if _probability_bounds(other)[0].sum() > blind_share + ZERO:
        kraus = other
    least, most = _probability_bounds(kraus)
    order = [index for index in np.argsort(-least, kind="stable") if most[index] > ZERO**2]
    kraus, least, most = kraus[order], least[order], most[order]
    scales = np.where(least > 0, least, most)
    matrices = np.stack([_with_imaginary_bit_last(operator) for operator in kraus / np.sqrt(scales)[:, None, None]])
    return Alternatives(matrices, scales, least, varies=most - least > ZERO * most)


def _gentlest(channel: Channel) -> Channel:
    """A channel that changes the probabilities of bit strings alike, and disturbs the state only if it changes one."""
    kraus, side = channel.kraus, channel.kraus.shape[1]
    effects = np.einsum("kja,kjb->jab", kraus.conj(), kraus)  # the observable for each outcome j
    chances = np.einsum("jaa->ja", effects).real
    if abs(effects - chances[:, :, None] * np.eye(side)).max() > ZERO or np.trace(chances) < ZERO:
        return channel
    changes = [np.outer(*np.eye(side)[[after, before]]) for after, before in np.argwhere(chances * (1 - np.eye(side)))]
    gentle = np.sqrt(chances) * np.array([np.eye(side), *changes], complex)
    is_gentler = _probability_bounds(gentle)[0].sum() > _probability_bounds(kraus)[0].sum()
    return Channel(channel.qubits, gentle) if is_gentler else channel


def with_gentle_readout(program: Program) -> Program:
    """A readout error measures its qubit, which would give each trajectory the variance of a single shot."""
    blocked = set(np.flatnonzero(np.isin(program.readout.visible_paulis(program.width), (X, Y)).any(axis=0)).tolist())
    operations: list[Operation] = []
    for operation in reversed(program.operations):
        is_last = blocked.isdisjoint(operation.qubits)
        operations.append(_gentlest(operation) if is_last and isinstance(operation, Channel) else operation)
        blocked.update(operation.qubits)
    return replace(program, operations=tuple(operations[::-1]))
