"""Makes a Gram matrix in square tiles.

Of a symmetric one, only those on and above the diagonal are computed. No intermediate result is as large as the whole.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.engines.graph.tensorflow_internals import is_recorded

# Small tiles skip more of a symmetric matrix, which pays if their products are long and they are not too many.
_TILE, _SMALL_TILE, _QUBITS_FOR_SMALL_TILES, _MOST_ROWS_FOR_SMALL_TILES = 1024, 256, 7, 4096
# TensorFlow can take over an array without a copy only if it starts at a multiple of this many bytes.
_ALIGNMENT = 64
# Each tile, with its row and its column among the tiles.
Tiles = Iterable[tuple[int, int, tf.Tensor]]


def pieces_of(rows: tf.Tensor, qubits: int) -> list[tf.Tensor]:
    """The rows of each tile. A graph is left whole, since it would grow with the square of their number."""
    if not tf.executing_eagerly():
        return [rows]
    size = _SMALL_TILE if qubits >= _QUBITS_FOR_SMALL_TILES and len(rows) <= _MOST_ROWS_FOR_SMALL_TILES else _TILE
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _mirrored(square: tf.Tensor) -> tf.Tensor:
    """Exactly symmetric, whatever the rounding and the shots."""
    indices = tf.range(tf.shape(square)[0])
    return tf.where(indices[:, None] <= indices, square, tf.transpose(square))


def _tiles(
    compute: Callable[[Any, Any], tf.Tensor], left: Sequence[Any], right: Sequence[Any], is_symmetric: bool
) -> Tiles:
    for row, column in itertools.product(range(len(left)), range(len(right))):
        if not is_symmetric:
            yield row, column, compute(left[row], right[column])
        elif row == column:
            yield row, column, _mirrored(compute(left[row], right[row]))
        elif row < column:
            tile = compute(left[row], right[column])
            yield row, column, tile
            yield column, row, tf.transpose(tile)


def _concatenated(tiles: Tiles, rows: int, columns: int) -> tf.Tensor:
    found = {(row, column): tile for row, column, tile in tiles}
    return tf.concat([tf.concat([found[row, column] for column in range(columns)], 1) for row in range(rows)], 0)


def _filled(tiles: Tiles, tile_shape: Sequence[int], shape: tuple[int, int], dtype: tf.DType) -> tf.Tensor:
    """Holds the matrix once, where concatenating holds it three times."""
    size = shape[0] * shape[1] * dtype.size
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    matrix = memory[start : start + size].view(dtype.name).reshape(shape)
    for row, column, tile in tiles:
        top, side = row * tile_shape[0], column * tile_shape[1]
        matrix[top : top + tile.shape[0], side : side + tile.shape[1]] = np.asarray(tile)
    return tf.experimental.dlpack.from_dlpack(matrix.__dlpack__())


def assembled(
    compute: Callable[[Any, Any], tf.Tensor],
    left: Sequence[Any],
    right: Sequence[Any],
    shape: tuple[int, int],
    *,
    is_symmetric: bool,
) -> tf.Tensor:
    """The matrix that `compute` makes of all pairs of pieces."""
    tiles = iter(_tiles(compute, left, right, is_symmetric))
    first = next(tiles)
    corner, tiles = first[2], itertools.chain([first], tiles)
    if len(left) == len(right) == 1:
        return corner
    if is_recorded(corner) is False:
        return _filled(tiles, corner.shape, shape, corner.dtype)
    return _concatenated(tiles, len(left), len(right))
