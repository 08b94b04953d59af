"""Builds the matrices of all blocks at once, from their recipes and the angles."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np
import tensorflow as tf

from tfqnn.compiler.blocks import Factor, Representation, Tabulator
from tfqnn.compiler.layout import Product
from tfqnn.compiler.program import Program
from tfqnn.engines.tensors import constant, matmul, size_of, take, transpose


def _padded(arrays: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    stack = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for slot, array in zip(stack, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return stack


class _Factors:
    """Factors padded to one shape and stacked."""

    def __init__(self, factors: Sequence[Factor], dimension: int) -> None:
        rotations, sinusoids = np.max([factor.frequencies.shape for factor in factors], axis=0).tolist()
        self.positions = _padded([np.array(factor.positions) for factor in factors], [rotations])
        self.frequencies = _padded([factor.frequencies.T for factor in factors], [sinusoids, rotations])
        # Layers repeat, and so do their tables.
        distinct: dict[tuple[bytes, tuple[int, ...]], tuple[int, np.ndarray]] = {}
        keys = [(factor.table.tobytes(), factor.table.shape) for factor in factors]
        self.uses = [distinct.setdefault(k, (len(distinct), f.table))[0] for k, f in zip(keys, factors, strict=True)]
        self.distinct = _padded([table for _, table in distinct.values()], [sinusoids, dimension, dimension])

    def sinusoids(self, angles: tf.Tensor) -> tf.Tensor:
        """(angles, batch) to (factors, sinusoids, batch)."""
        chosen = tf.reshape(take(angles, self.positions.ravel()), [*self.positions.shape, size_of(angles, 1)])
        return tf.sin(matmul(constant(self.frequencies, angles), chosen) + np.pi / 4)

    def tables(self, like: tf.Tensor) -> tf.Tensor:
        """Shape (factors, sinusoids, dimension, dimension)."""
        return tf.gather(constant(self.distinct, like), self.uses)


class BlockMatrices:
    """The matrices of a list of products.

    What all rows share is built once, by `prepare`; `finish` completes it for a chunk of rows.
    """

    def __init__(self, products: Sequence[Product], program: Program, representation: Representation) -> None:
        tabulator = Tabulator(program, representation)
        self._products = products
        self._by_block = [tabulator.recipes(step.block, list(step.inputs), list(step.outputs)) for step in products]
        self._recipes = [recipe for recipes in self._by_block for recipe in recipes]
        every = [f for recipe in self._recipes for f in (*recipe.before, recipe.data, *recipe.after) if f]
        self._dimension = max((max(factor.table.shape[1:]) for factor in every), default=1)
        chains = {
            (i, side): chain for i, r in enumerate(self._recipes) for side, chain in enumerate((r.before, r.after))
        }
        # Longest first, so that the chains that have an n-th factor always stand together at the front.
        self._chains = sorted((key for key, chain in chains.items() if chain), key=lambda key: -len(chains[key]))
        longest = max(map(len, chains.values()), default=0)
        rounds = [[chains[key][n] for key in self._chains if len(chains[key]) > n] for n in range(longest)]
        self._counts = [len(factors) for factors in rounds]
        self._shared = _Factors([f for factors in rounds for f in factors], self._dimension) if rounds else None
        data = {index: recipe.data for index, recipe in enumerate(self._recipes) if recipe.data}
        self._per_row = list(data)
        self._data = _Factors(list(data.values()), self._dimension) if data else None
        self._whole = [i for i, side in self._chains if side == 0 and i not in data]

    def _multiply_chains(self, factors: _Factors, angles: tf.Tensor) -> tf.Tensor:
        """Shape (chains, kernels, dimension, dimension)."""
        dimension, count = self._dimension, len(factors.uses)
        tables = tf.reshape(factors.tables(angles), [count, -1, dimension**2])
        flat = matmul(factors.sinusoids(angles), tables, transpose_a=True)
        running, *rounds = tf.split(tf.reshape(flat, [count, angles.shape[1], dimension, dimension]), self._counts)
        finished: list[tf.Tensor] = []
        for following in rounds:
            if following.shape[0] < running.shape[0]:
                running, done = tf.split(running, [following.shape[0], running.shape[0] - following.shape[0]])
                finished.insert(0, done)
            running = matmul(following, running)
        return tf.concat([running, *finished], 0)

    def prepare(self, angles: tf.Tensor) -> list[tf.Tensor]:
        """From the shared angles: the shared blocks' matrices, and the other blocks' tables."""
        prepared = [angles[:0]] * 2
        chains = self._multiply_chains(self._shared, angles) if self._shared else None
        where = {key: position for position, key in enumerate(self._chains)}
        if self._whole:
            prepared[0] = take(chains, [where[index, 0] for index in self._whole])
        if self._data:
            tables = self._data.tables(angles)[:, None]
            for side in (0, 1):
                positions = [where.get((index, side), len(where)) for index in self._per_row]
                if min(positions) < len(where):
                    identity = tf.eye(self._dimension, batch_shape=[1, angles.shape[1]], dtype=angles.dtype)
                    chain = take(tf.concat([chains, identity], 0), positions)[:, :, None]
                    tables = matmul(chain, tables) if side else matmul(tables, chain)
            blocks, _, sinusoids = tables.shape[:3]
            flat = tf.reshape(tables, [blocks, -1, sinusoids, self._dimension**2])
            prepared[1] = tf.broadcast_to(flat, [blocks, angles.shape[1], *flat.shape[2:]])
        return prepared

    def finish(self, prepared: Sequence[tf.Tensor], angles: tf.Tensor) -> list[tf.Tensor]:
        """From the data angles (angles, groups, rows): each matrix as (1 or kernels or kernels * rows, out, in)."""
        padded = dict(zip(self._whole, tf.unstack(prepared[0]), strict=True)) if self._whole else {}
        if self._data:
            blocks, kernels, sinusoids, entries = prepared[1].shape
            groups, rows = angles.shape[1], size_of(angles, 2)
            values = self._data.sinusoids(tf.reshape(angles, [angles.shape[0], groups * rows]))
            values = transpose(tf.reshape(values, [blocks, sinusoids, groups, 1, rows]), [0, 2, 3, 4, 1])
            tables = tf.reshape(prepared[1], [blocks, groups, kernels // groups, sinusoids, entries])
            stack = tf.reshape(matmul(values, tables), [blocks, kernels * rows, self._dimension, self._dimension])
            padded |= dict(zip(self._per_row, tf.unstack(stack), strict=True))
        matrices, indices = [], itertools.count()
        for step, recipes in zip(self._products, self._by_block, strict=True):
            own = [next(indices) for _ in recipes]
            if recipes[0].constant is not None:
                matrices.append(constant(recipes[0].constant[None], angles))
                continue
            matrix = reduce(matmul, [padded[index] for index in reversed(own)])
            matrices.append(matrix if matrix.shape[1:] == step.shape else matrix[:, : step.shape[0], : step.shape[1]])
        return matrices
