"""Reads state vectors, and starts their gradient. Each sum is a vector, whose lanes the interpreter sorts out."""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops.compiling import compiled, inlined
from tfqnn.engines.native.loops.fixed import clear
from tfqnn.engines.native.loops.vectors import Pointer, Vector, filled, flip_lanes, parity, trailing_zeros

# All strings are read from this many cells while these are in the first cache.
_CACHED_CELLS = 256
# A longer sum is made of shorter ones, which keeps its rounding error small.
_LONGEST_SUM = 1024


@inlined
def _sign(bits: int) -> int:
    return 1 - 2 * parity(bits)


@compiled
def _walsh_transform(values: Pointer, count: int) -> None:
    half = 1
    while half < count:
        for pair in range(count // 2):
            low = pair + (pair & -half)
            values[low], values[low + half] = values[low] + values[low + half], values[low] - values[low + half]
        half *= 2


@compiled
def read_z_strings(
    state: Pointer, first: int, end: int, strings: np.ndarray, chunk: int, sums: Pointer, scratch: Pointer
) -> None:
    """A Walsh transform of `chunk` probabilities sums them with every pattern of signs at once."""
    for start in range(first, end, 2 * chunk):
        for index in range(chunk):
            real, imaginary = state[start + 2 * index], state[start + 2 * index + 1]
            scratch[index] = real * real + imaginary * imaginary
        _walsh_transform(scratch, chunk)
        for index in range(len(strings)):
            signs = strings[index].signs
            sums[index] += _sign(start & signs) * scratch[(signs >> 1) & (chunk - 1)]


@compiled
def seed_z_strings(
    state: Pointer,
    gradient: Pointer,
    first: int,
    end: int,
    strings: np.ndarray,
    chunk: int,
    upstream: Pointer,
    scratch: Pointer,
) -> None:
    """Overwrites the gradient, even where there are no strings."""
    for start in range(first, end, 2 * chunk):
        clear(scratch, chunk)
        for index in range(len(strings)):
            signs = strings[index].signs
            scratch[(signs >> 1) & (chunk - 1)] += 2 * _sign(start & signs) * upstream[index]
        _walsh_transform(scratch, chunk)
        for index in range(chunk):
            cell, weight = start + 2 * index, scratch[index]
            gradient[cell], gradient[cell + 1] = weight * state[cell], weight * state[cell + 1]


@inlined
def _partners(state: Pointer, cell: int, flips: int, lane_flips: int) -> tuple[Vector, Vector, Vector, Vector]:
    """What a string brings to four cells in a row."""
    partners = state[cell ^ flips], state[cell ^ flips ^ 1], state[cell ^ flips ^ 2], state[cell ^ flips ^ 3]
    return flip_lanes(partners, lane_flips)


@compiled
def read_strings(state: Pointer, first: int, end: int, strings: np.ndarray, sums: Pointer, signs_of: Pointer) -> None:
    signs_of[0], signs_of[1] = filled(state, 1), filled(state, -1)
    for start in range(first, end, _CACHED_CELLS):
        for index in range(len(strings)):
            flips, signs, lane_flips = strings[index].flips, strings[index].signs, strings[index].lane_flips
            # A cell and its partner add the same, so one bit that the string flips picks one of the two.
            picking = (flips >> 2 & -(flips >> 2)) << 2
            a = b = c = d = filled(state, 0)
            cell, stop = start, min(start + _CACHED_CELLS, end)
            cell += cell & picking
            while cell < stop:
                sign, (p, q, r, s) = signs_of[parity(cell & signs)], _partners(state, cell, flips, lane_flips)
                a, b = a + sign * state[cell] * p, b + sign * state[cell + 1] * q
                c, d = c + sign * state[cell + 2] * r, d + sign * state[cell + 3] * s
                cell += 4
                cell += cell & picking
            found = a + _sign(signs & 1) * b + _sign(signs & 2) * c + _sign(signs & 3) * d
            sums[index] += (2 if picking else 1) * found


@compiled
def seed_strings(
    state: Pointer, gradient: Pointer, first: int, end: int, strings: np.ndarray, upstream: Pointer, weights: Pointer
) -> None:
    for start in range(first, end, _CACHED_CELLS):
        for index in range(len(strings)):
            flips, signs, lane_flips = strings[index].flips, strings[index].signs, strings[index].lane_flips
            for low in range(4):
                weights[low] = 2 * _sign(signs & low) * upstream[index]
                weights[4 + low] = 0 - weights[low]
            for cell in range(start, min(start + _CACHED_CELLS, end), 4):
                at, (p, q, r, s) = 4 * parity(cell & signs), _partners(state, cell, flips, lane_flips)
                gradient[cell] += weights[at] * p
                gradient[cell + 1] += weights[at + 1] * q
                gradient[cell + 2] += weights[at + 2] * r
                gradient[cell + 3] += weights[at + 3] * s


@compiled
def sum_of_squares(state: Pointer, cell: int, count: int, strides: Pointer) -> Vector:
    whole = filled(state, 0)
    for start in range(0, count, _LONGEST_SUM):
        part = filled(state, 0)
        for visited in range(start + 1, min(start + _LONGEST_SUM, count) + 1):
            part += state[cell] * state[cell]
            cell ^= strides[trailing_zeros(visited)]
        whole += part
    return whole


@compiled
def seed_squares(state: Pointer, gradient: Pointer, cell: int, count: int, strides: Pointer, upstream: Vector) -> None:
    for visited in range(1, count + 1):
        gradient[cell] = 2 * upstream * state[cell]
        cell ^= strides[trailing_zeros(visited)]
