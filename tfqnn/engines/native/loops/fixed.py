"""The instructions that hold no angle, and copies, on one tile."""

from __future__ import annotations

from tfqnn.engines.native.loops.compiling import compiled, inlined
from tfqnn.engines.native.loops.vectors import Pointer, filled, lanes_of, trailing_zeros, transpose


@compiled
def multiply(
    tile: Pointer,
    count: int,
    strides: Pointer,
    offsets: Pointer,
    size: int,
    row_starts: Pointer,
    columns: Pointer,
    values: Pointer,
    scratch: Pointer,
) -> None:
    """A fixed sparse matrix, on four cells of the walk at a time. A shorter walk repeats cells, which does no harm."""
    second, third, fourth, cell = strides[0], strides[0] ^ strides[1], strides[1], 0
    for visited in range(4, count + 4, 4):
        for column in range(size):
            at = cell ^ offsets[column]
            scratch[4 * column], scratch[4 * column + 1] = tile[at], tile[at ^ second]
            scratch[4 * column + 2], scratch[4 * column + 3] = tile[at ^ third], tile[at ^ fourth]
        for row in range(size):
            a = b = c = d = filled(tile, 0)
            entry = row_starts[row]
            while entry < row_starts[row + 1]:
                value, source = filled(tile, values[entry]), 4 * columns[entry]
                a, b = a + value * scratch[source], b + value * scratch[source + 1]
                c, d = c + value * scratch[source + 2], d + value * scratch[source + 3]
                entry += 1
            at = cell ^ offsets[row]
            tile[at], tile[at ^ second], tile[at ^ third], tile[at ^ fourth] = a, b, c, d
        cell ^= fourth ^ strides[trailing_zeros(visited)]


@compiled
def multiply_diagonal(
    tile: Pointer, count: int, strides: Pointer, offsets: Pointer, size: int, values: Pointer
) -> None:
    """As `multiply`, for a matrix that has only a diagonal."""
    second, third, fourth, cell = strides[0], strides[0] ^ strides[1], strides[1], 0
    for visited in range(4, count + 4, 4):
        for row in range(size):
            at, value = cell ^ offsets[row], filled(tile, values[row])
            a, b, c, d = tile[at], tile[at ^ second], tile[at ^ third], tile[at ^ fourth]
            tile[at], tile[at ^ second], tile[at ^ third], tile[at ^ fourth] = (
                value * a,
                value * b,
                value * c,
                value * d,
            )
        cell ^= fourth ^ strides[trailing_zeros(visited)]


@compiled
def exchange(tile: Pointer, count: int, strides: Pointer, offsets: Pointer, scratch: Pointer) -> None:
    """Swaps the bits that the lanes hold with as many of the tile's. It is its own inverse."""
    cell = 0
    for visited in range(1, count + 1):
        for row in range(lanes_of(tile)):
            scratch[row] = tile[cell ^ offsets[row]]
        transpose(scratch)
        for row in range(lanes_of(tile)):
            tile[cell ^ offsets[row]] = scratch[row]
        cell ^= strides[trailing_zeros(visited)]


@compiled
def copy(target: Pointer, to: int, to_strides: Pointer, source: Pointer, at: int, strides: Pointer, count: int) -> None:
    """Along two walks, four cells at a time as in `multiply`."""
    to_second, to_third, to_fourth = to_strides[0], to_strides[0] ^ to_strides[1], to_strides[1]
    second, third, fourth = strides[0], strides[0] ^ strides[1], strides[1]
    if count < 4:
        target[to], target[to ^ to_second * (count - 1)] = source[at], source[at ^ second * (count - 1)]
        return
    for visited in range(4, count + 4, 4):
        a, b, c, d = source[at], source[at ^ second], source[at ^ third], source[at ^ fourth]
        target[to], target[to ^ to_second], target[to ^ to_third], target[to ^ to_fourth] = a, b, c, d
        step = trailing_zeros(visited)
        to, at = to ^ to_fourth ^ to_strides[step], at ^ fourth ^ strides[step]


@inlined
def clear(target: Pointer, count: int) -> None:
    for cell in range(count):
        target[cell] = filled(target, 0)
