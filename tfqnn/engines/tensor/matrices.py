"""Builds the matrices of all blocks at once, from their factorizations and the angles."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np
import tensorflow as tf

from tfqnn.compiler.program import Program
from tfqnn.engines.graph.tensors import constant, matmul, size_of, take, transpose
from tfqnn.planning import tuning
from tfqnn.planning.blocks import Factor, Representation, Tabulator
from tfqnn.planning.cost import Workload
from tfqnn.planning.schedules import Product


def _padded(arrays: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    stack = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for slot, array in zip(stack, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return stack


def _between(before: tf.Tensor, middle: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    """after @ middle @ before, where an empty tensor stands for the identity."""
    middle = matmul(middle, before) if before.shape[0] else middle
    return matmul(after, middle) if after.shape[0] else middle


class _Factors:
    """Factors padded to one shape and stacked."""

    def __init__(self, factors: Sequence[Factor], dimension: int) -> None:
        rotations, sinusoids = np.max([factor.frequencies.shape for factor in factors], axis=0).tolist()
        self.positions = _padded([np.array(factor.positions) for factor in factors], [rotations])
        self.frequencies = _padded([factor.frequencies.T for factor in factors], [sinusoids, rotations])
        tables = {id(factor.table): factor.table for factor in factors}
        numbers = {key: number for number, key in enumerate(tables)}
        self.uses = [numbers[id(factor.table)] for factor in factors]
        self.distinct = _padded(list(tables.values()), [sinusoids, dimension, dimension])

    def sinusoids(self, angles: tf.Tensor) -> tf.Tensor:
        """(angles, batch) to (factors, sinusoids, batch)."""
        chosen = tf.reshape(take(angles, self.positions.ravel()), [*self.positions.shape, size_of(angles, 1)])
        return tf.sin(matmul(constant(self.frequencies, angles), chosen) + np.pi / 4)

    def tables(self, like: tf.Tensor) -> tf.Tensor:
        """Shape (factors, sinusoids, dimension, dimension)."""
        if len(self.uses) <= 2 * len(self.distinct):  # a gather would copy them in every call
            return constant(self.distinct[self.uses], like)
        return tf.gather(constant(self.distinct, like), self.uses)

    def matrices(self, angles: tf.Tensor) -> tf.Tensor:
        """(angles, batch) to (factors, batch, dimension, dimension)."""
        values, count = self.sinusoids(angles), len(self.uses)
        tables = self.distinct.reshape(*self.distinct.shape[:2], -1)
        if count < tuning.USES_PER_TABLE * len(tables):
            flat = matmul(values, tf.reshape(self.tables(angles), [count, *tables.shape[1:]]), transpose_a=True)
        else:
            order = np.argsort(self.uses, kind="stable")
            by_table = tf.split(take(values, order), np.bincount(self.uses))
            parts = [
                matmul(own, constant(t, angles), transpose_a=True) for own, t in zip(by_table, tables, strict=True)
            ]
            flat = take(tf.concat(parts, 0), np.argsort(order))
        return tf.reshape(flat, [count, size_of(angles, 1), *self.distinct.shape[2:]])


class BlockMatrices:
    """The matrices of a list of products.

    What all rows share is built once, by `prepare`; `finish` completes it for a chunk of rows.
    """

    def __init__(
        self, products: Sequence[Product], program: Program, representation: Representation, work: Workload
    ) -> None:
        tabulator = Tabulator(program, representation)
        self._products, self._weight_sets = products, work.weight_sets
        self._by_block = [
            tabulator.factorizations(step.block, list(step.inputs), list(step.outputs)) for step in products
        ]
        self._factorizations = [factorization for factorizations in self._by_block for factorization in factorizations]
        every = [
            f
            for factorization in self._factorizations
            for f in (*factorization.before, factorization.data, *factorization.after)
            if f
        ]
        self._dimension = max((max(factor.table.shape[1:]) for factor in every), default=1)
        chains = {
            (i, side): chain
            for i, r in enumerate(self._factorizations)
            for side, chain in enumerate((r.before, r.after))
        }
        # Longest first, so that the chains that have an n-th factor always stand together at the front.
        self._chains = sorted((key for key, chain in chains.items() if chain), key=lambda key: -len(chains[key]))
        longest = max(map(len, chains.values()), default=0)
        rounds = [[chains[key][n] for key in self._chains if len(chains[key]) > n] for n in range(longest)]
        self._counts = [len(factors) for factors in rounds]
        self._shared = _Factors([f for factors in rounds for f in factors], self._dimension) if rounds else None
        data = {
            index: factorization.data for index, factorization in enumerate(self._factorizations) if factorization.data
        }
        self._per_row = list(data)
        self._data = _Factors(list(data.values()), self._dimension) if data else None
        # The chains beside a data factor multiply either its table or each row's matrix, whichever are fewer.
        self._chains_meet_rows = self._data is not None and 2 * work.rows <= self._data.distinct.shape[1]
        self._whole = [i for i, side in self._chains if side == 0 and i not in data]

    def _multiply_chains(self, factors: _Factors, angles: tf.Tensor) -> tf.Tensor:
        """Shape (chains, weight_sets, dimension, dimension)."""
        running, *rounds = tf.split(factors.matrices(angles), self._counts)
        finished: list[tf.Tensor] = []
        for following in rounds:
            if following.shape[0] < running.shape[0]:
                running, done = tf.split(running, [following.shape[0], running.shape[0] - following.shape[0]])
                finished.insert(0, done)
            running = matmul(following, running)
        return tf.concat([running, *finished], 0)

    def prepare(self, angles: tf.Tensor) -> list[tf.Tensor]:
        """From the shared angles: the shared blocks' matrices, and three tensors for the others. Any may be empty."""
        whole = before = after = tables = angles[:0]
        chains = self._multiply_chains(self._shared, angles) if self._shared else None
        where = {key: position for position, key in enumerate(self._chains)}

        def beside_data(side: int) -> tf.Tensor:
            positions = [where.get((index, side), len(where)) for index in self._per_row]
            if min(positions) == len(where):
                return angles[:0]
            identity = tf.eye(self._dimension, batch_shape=[1, angles.shape[1]], dtype=angles.dtype)
            return take(tf.concat([chains, identity], 0), positions)[:, :, None]

        if self._whole:
            whole = take(chains, [where[index, 0] for index in self._whole])
        if self._data and self._chains_meet_rows:
            before, after = beside_data(0), beside_data(1)
        elif self._data:
            tables = _between(beside_data(0), self._data.tables(angles)[:, None], beside_data(1))
        return [whole, before, after, tables]

    def _row_matrices(self, data: _Factors, prepared: Sequence[tf.Tensor], angles: tf.Tensor) -> tf.Tensor:
        """Shape (blocks, weight_sets * rows, dimension, dimension)."""
        _, before, after, tables = prepared
        blocks, groups, rows, square = len(data.uses), angles.shape[1], size_of(angles, 2), [self._dimension] * 2
        angles = tf.reshape(angles, [angles.shape[0], groups * rows])
        if self._chains_meet_rows:
            own = tf.reshape(data.matrices(angles), [blocks, groups, rows, *square])
            own = own if self._weight_sets == groups else tf.repeat(own, self._weight_sets // groups, 1)
            return tf.reshape(_between(before, own, after), [blocks, self._weight_sets * rows, *square])
        sinusoids = tables.shape[2]
        values = transpose(tf.reshape(data.sinusoids(angles), [blocks, sinusoids, groups, 1, rows]), [0, 2, 3, 4, 1])
        tables = tf.broadcast_to(tables, [blocks, self._weight_sets, sinusoids, *square])
        tables = tf.reshape(tables, [blocks, groups, self._weight_sets // groups, sinusoids, -1])
        return tf.reshape(matmul(values, tables), [blocks, self._weight_sets * rows, *square])

    def finish(self, prepared: Sequence[tf.Tensor], angles: tf.Tensor) -> list[tf.Tensor]:
        """From the data angles (angles, groups, rows): each matrix as (1 or weight_sets [* rows], out, in)."""
        padded = dict(zip(self._whole, tf.unstack(prepared[0]), strict=True)) if self._whole else {}
        if self._data:
            padded |= dict(
                zip(self._per_row, tf.unstack(self._row_matrices(self._data, prepared, angles)), strict=True)
            )
        matrices, indices = [], itertools.count()
        for step, factorizations in zip(self._products, self._by_block, strict=True):
            own = [next(indices) for _ in factorizations]
            if factorizations[0].constant is not None:
                matrices.append(constant(factorizations[0].constant[None], angles))
                continue
            matrix = reduce(matmul, [padded[index] for index in reversed(own)])
            matrices.append(matrix if matrix.shape[1:] == step.shape else matrix[:, : step.shape[0], : step.shape[1]])
        return matrices
