"""The instructions that hold angles, on one tile, forward and backward.

A rotation is a unit quaternion (w, x, y, z): the unitary w - i (x X + y Y + z Z). Going backward, an instruction undoes
itself on the state and on its gradient, and adds to its *torques*: the loss's slopes for a further small rotation about
X, Y and Z. The slope of every angle in the rotation follows from these three.

Arithmetic is what limits a turn of amplitudes. Divided by its first entry, its matrix is [[1, p], [q, r]], which takes
a quarter less. That *scaled* turn changes only the state's phase, which no expectation shows, and its length, which a
later turn restores.
"""

from __future__ import annotations

from tfqnn.engines.native.loops.compiling import compiled, inlined
from tfqnn.engines.native.loops.vectors import Pointer, Vector, filled, trailing_zeros

Four = tuple[Vector, Vector, Vector, Vector]
Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]
Three = tuple[Vector, Vector, Vector]


@inlined
def _turn_pair(tile: Pointer, a: int, b: int, w: Vector, x: Vector, y: Vector, z: Vector) -> None:
    """An amplitude's real part is in an even cell, and its imaginary part in the next."""
    ar, ai, br, bi = tile[a], tile[a + 1], tile[b], tile[b + 1]
    tile[a] = w * ar + z * ai - y * br + x * bi
    tile[a + 1] = w * ai - z * ar - y * bi - x * br
    tile[b] = w * br + y * ar + x * ai - z * bi
    tile[b + 1] = w * bi + y * ai - x * ar + z * br


@compiled
def turn_amplitudes(tile: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer) -> None:
    w, x, y, z = turn[0], turn[1], turn[2], turn[3]
    cell, flip = offsets[0], offsets[0] ^ offsets[1]
    for visited in range(1, count + 1):
        _turn_pair(tile, cell, cell ^ flip, w, x, y, z)
        cell ^= strides[trailing_zeros(visited)]


@compiled
def unturn_amplitudes(
    tile: Pointer, gradient: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer, torques: Pointer
) -> None:
    w, x, y, z = turn[0], 0 - turn[1], 0 - turn[2], 0 - turn[3]
    about_x = about_y = about_z = filled(tile, 0)
    a, flip = offsets[0], offsets[0] ^ offsets[1]
    for visited in range(1, count + 1):
        b = a ^ flip
        ar, ai, br, bi = tile[a], tile[a + 1], tile[b], tile[b + 1]
        ur, ui, vr, vi = gradient[a], gradient[a + 1], gradient[b], gradient[b + 1]
        # The imaginary parts of <gradient| P |state>.
        about_x = about_x + ur * bi - ui * br + vr * ai - vi * ar
        about_y = about_y + vr * ar + vi * ai - ur * br - ui * bi
        about_z = about_z + ur * ai - ui * ar - vr * bi + vi * br
        _turn_pair(tile, a, b, w, x, y, z)
        _turn_pair(gradient, a, b, w, x, y, z)
        a ^= strides[trailing_zeros(visited)]
    torques[0] += about_x
    torques[1] += about_y
    torques[2] += about_z


@inlined
def _scale_pair(tile: Pointer, a: int, b: int, matrix: Six) -> None:
    (pr, pi, qr, qi, rr, ri), ar, ai, br, bi = matrix, tile[a], tile[a + 1], tile[b], tile[b + 1]
    tile[a] = ar + pr * br - pi * bi
    tile[a + 1] = ai + pr * bi + pi * br
    tile[b] = qr * ar - qi * ai + rr * br - ri * bi
    tile[b + 1] = qr * ai + qi * ar + rr * bi + ri * br


@compiled
def turn_scaled(tile: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer) -> None:
    matrix, cell, flip = (turn[0], turn[1], turn[2], turn[3], turn[4], turn[5]), offsets[0], offsets[1]
    for visited in range(1, count + 1):
        _scale_pair(tile, cell, cell ^ flip, matrix)
        cell ^= strides[trailing_zeros(visited)]


@compiled
def unturn_scaled(
    tile: Pointer, gradient: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer, torques: Pointer
) -> None:
    adjoint = (turn[2], 0 - turn[3], turn[0], 0 - turn[1], turn[4], 0 - turn[5])
    about_x = about_y = about_z = filled(tile, 0)
    a, flip = offsets[0], offsets[1]
    for visited in range(1, count + 1):
        b = a ^ flip
        ar, ai, br, bi = tile[a], tile[a + 1], tile[b], tile[b + 1]
        ur, ui, vr, vi = gradient[a], gradient[a + 1], gradient[b], gradient[b + 1]
        about_x = about_x + ur * bi - ui * br + vr * ai - vi * ar
        about_y = about_y + vr * ar + vi * ai - ur * br - ui * bi
        about_z = about_z + ur * ai - ui * ar
        _scale_pair(tile, a, b, adjoint)
        _scale_pair(gradient, a, b, adjoint)
        a ^= strides[trailing_zeros(visited)]
    torques[0] += about_x
    torques[1] += about_y
    torques[2] += 2 * about_z  # the loss ignores the phase, so the other half of the state adds as much


@inlined
def rotation_matrix(w: Vector, x: Vector, y: Vector, z: Vector) -> tuple[Three, Three, Three]:
    """What the unitary does to the expectations of X, Y and Z."""
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inlined
def rotated(matrix: tuple[Three, Three, Three], x: Vector, y: Vector, z: Vector) -> Three:
    top, middle, bottom = matrix
    return (
        top[0] * x + top[1] * y + top[2] * z,
        middle[0] * x + middle[1] * y + middle[2] * z,
        bottom[0] * x + bottom[1] * y + bottom[2] * z,
    )


@compiled
def turn_paulis(tile: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer) -> None:
    """The offsets are those of X, Y and Z."""
    matrix = rotation_matrix(turn[0], turn[1], turn[2], turn[3])
    a, b, c = offsets[0], offsets[1], offsets[2]
    for visited in range(1, count + 1):
        tile[a], tile[b], tile[c] = rotated(matrix, tile[a], tile[b], tile[c])
        stride = strides[trailing_zeros(visited)]
        a, b, c = a ^ stride, b ^ stride, c ^ stride


@compiled
def unturn_paulis(
    tile: Pointer, gradient: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer, torques: Pointer
) -> None:
    matrix = rotation_matrix(0 - turn[0], turn[1], turn[2], turn[3])
    about_x = about_y = about_z = filled(tile, 0)
    a, b, c = offsets[0], offsets[1], offsets[2]
    for visited in range(1, count + 1):
        x, y, z, u, v, w = tile[a], tile[b], tile[c], gradient[a], gradient[b], gradient[c]
        about_x = about_x + y * w - z * v
        about_y = about_y + z * u - x * w
        about_z = about_z + x * v - y * u
        tile[a], tile[b], tile[c] = rotated(matrix, x, y, z)
        gradient[a], gradient[b], gradient[c] = rotated(matrix, u, v, w)
        stride = strides[trailing_zeros(visited)]
        a, b, c = a ^ stride, b ^ stride, c ^ stride
    # Expectations turn by twice the quaternion's angle.
    torques[0] += 2 * about_x
    torques[1] += 2 * about_y
    torques[2] += 2 * about_z


@inlined
def _turn_two_planes(tile: Pointer, a: int, b: int, c: int, d: int, cosine: Vector, sine: Vector) -> None:
    p, q, r, s = tile[a], tile[b], tile[c], tile[d]
    tile[a], tile[b] = cosine * p - sine * q, cosine * q + sine * p
    tile[c], tile[d] = cosine * r - sine * s, cosine * s + sine * r


@compiled
def turn_planes(tile: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer) -> None:
    """A rotation about one axis, at half the arithmetic. It turns cell 0 toward cell 1, and cell 2 toward cell 3."""
    cosine, sine = turn[0], turn[1]
    a, b, c, d = offsets[0], offsets[1], offsets[2], offsets[3]
    for visited in range(1, count + 1):
        _turn_two_planes(tile, a, b, c, d, cosine, sine)
        stride = strides[trailing_zeros(visited)]
        a, b, c, d = a ^ stride, b ^ stride, c ^ stride, d ^ stride


@compiled
def unturn_planes(
    tile: Pointer, gradient: Pointer, count: int, strides: Pointer, offsets: Pointer, turn: Pointer, torques: Pointer
) -> None:
    cosine, sine = turn[0], 0 - turn[1]
    first = second = filled(tile, 0)
    a, b, c, d = offsets[0], offsets[1], offsets[2], offsets[3]
    for visited in range(1, count + 1):
        first = first + gradient[b] * tile[a] - gradient[a] * tile[b]
        second = second + gradient[d] * tile[c] - gradient[c] * tile[d]
        _turn_two_planes(tile, a, b, c, d, cosine, sine)
        _turn_two_planes(gradient, a, b, c, d, cosine, sine)
        stride = strides[trailing_zeros(visited)]
        a, b, c, d = a ^ stride, b ^ stride, c ^ stride, d ^ stride
    torques[0] += first + second
