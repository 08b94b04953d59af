"""From the features and weights to each turn's quaternion, and from each turn's torques back to their slopes."""

from __future__ import annotations

import math

import numpy as np

from tfqnn.engines.native.loops import tables
from tfqnn.engines.native.loops.compiling import compiled, inlined
from tfqnn.engines.native.loops.turns import Four, rotated, rotation_matrix
from tfqnn.engines.native.loops.vectors import Pointer, filled, lanes_of, numbers, square_root, total, vectors

# Taylor's series for cos(r) and sin(r) / r in r squared, highest power first. Up to pi/4 they are exact in float64.
_SERIES = tuple(((-1) ** n / math.factorial(2 * n), (-1) ** n / math.factorial(2 * n + 1)) for n in range(8, -1, -1))
# Far from the range of float32, even for a gradient that is very small or large.
_MOST_SQUARED_LENGTH = 2.0**32


@compiled
def cosines_and_sines(cosines: Pointer, sines: Pointer, scale: float, count: int) -> None:
    """Of `scale` times the numbers in `cosines`. Unlike the C library's, this loop has no branch, so it vectorizes."""
    for index in range(count):
        angle = scale * np.float64(cosines[index])
        quarters = np.rint(angle * (2 / math.pi))
        rest = min(max(angle - quarters * (math.pi / 2), -1.0), 1.0)  # beyond 1e15, rounding alone would pass 1
        cosine = sine = 0.0
        for for_cosine, for_sine in _SERIES:
            cosine, sine = cosine * (rest * rest) + for_cosine, sine * (rest * rest) + for_sine
        quarters -= 4 * np.rint(quarters / 4)
        along, across = 1 - abs(quarters), quarters * (2 - abs(quarters))  # the cosine and sine of the quarter turns
        cosines[index] = along * cosine - across * sine * rest
        sines[index] = along * sine * rest + across * cosine


@inlined
def _quaternion(factor: np.record, waves: Pointer, angles: int) -> Four:
    sine = waves[angles + factor.angle]
    return waves[factor.angle], sine * factor.x, sine * factor.y, sine * factor.z


@compiled
def multiply_factors(turns: np.ndarray, factors: np.ndarray, waves: Pointer, angles: int, result: Pointer) -> None:
    """Each turn's quaternion, or its scaled matrix. `waves` holds the cosines of all angles, then their sines."""
    squared_length = filled(waves, 1)
    for index in range(len(turns)):
        w, x, y, z = _quaternion(factors[turns[index].first], waves, angles)
        for position in range(turns[index].first + 1, turns[index].end):
            a, b, c, d = _quaternion(factors[position], waves, angles)
            w, x, y, z = (
                a * w - b * x - c * y - d * z,
                a * x + b * w + c * z - d * y,
                a * y + c * w + d * x - b * z,
                a * z + d * w + b * y - c * x,
            )
        own, scales = vectors(result, tables.TURN_VECTORS * index), False
        if turns[index].scaling == tables.MAY_SCALE:
            inverse = 1 / (w * w + z * z)
            scales = total(squared_length * inverse) < _MOST_SQUARED_LENGTH
            if scales:
                real, imaginary, squared_length = w * inverse, z * inverse, squared_length * inverse
                own[0], own[1] = x * imaginary - y * real, 0 - x * real - y * imaginary
                own[2], own[3] = y * real + x * imaginary, y * imaginary - x * real
                own[4], own[5] = w * real - z * imaginary, 2 * w * imaginary
        if not scales:
            if turns[index].scaling != tables.KEEPS_LENGTH:
                shrinking, squared_length = 1 / square_root(squared_length), filled(waves, 1)
                w, x, y, z = shrinking * w, shrinking * x, shrinking * y, shrinking * z
            own[0], own[1], own[2], own[3] = w, x, y, z
        own[tables.SQUARED_LENGTH], own[tables.SCALES] = squared_length, filled(waves, np.float32(scales))


@compiled
def angle_slopes(
    turns: np.ndarray,
    factors: np.ndarray,
    waves: Pointer,
    angles: int,
    prepared: Pointer,
    torques: Pointer,
    slices: int,
    slopes: Pointer,
) -> None:
    """Adds each factor's slope to its angle's. A turn's torques are a vector in space, which each factor turns back."""
    for index in range(len(turns)):
        about_x = about_y = about_z = filled(waves, 0)
        for part in range(slices):
            own = vectors(torques, 3 * (part * len(turns) + index))
            about_x, about_y, about_z = about_x + own[0], about_y + own[1], about_z + own[2]
        # Where the state was too long going forward, it and its gradient were too short going back.
        scale = prepared[tables.TURN_VECTORS * index + tables.SQUARED_LENGTH]
        about_x, about_y, about_z = scale * about_x, scale * about_y, scale * about_z
        for position in range(turns[index].end - 1, turns[index].first - 1, -1):
            factor = factors[position]
            slopes[factor.angle] += about_x * factor.x + about_y * factor.y + about_z * factor.z
            if position > turns[index].first:
                w, x, y, z = _quaternion(factor, waves, angles)
                about_x, about_y, about_z = rotated(rotation_matrix(0 - w, x, y, z), about_x, about_y, about_z)


@inlined
def spread(target: Pointer, rows: Pointer, count: int, is_row_per_lane: bool) -> None:
    """Fills a vector with `count` rows' values and zeros, or else with one row's value."""
    target[0] = filled(target, 0 if is_row_per_lane else rows[0])
    if is_row_per_lane:
        for index in range(min(count, lanes_of(target))):
            numbers(target, 0)[index] = rows[index]
