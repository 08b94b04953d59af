"""A program's blocks as arrays, for the loop that pulls strings back through them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL
from tfqnn.compiler.program import Program, Rotation
from tfqnn.compiler.readouts import IDENTITY, all_strings
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.blocks import Block, blocks_of
from tfqnn.engines.propagation.transfers import ONE, Transfer, kind_of, transfer_of

# One block. `bounds[rows + s]` is the first branch of its local string s. It `clears` if a branch leads to identity.
STEP = np.dtype(
    [("qubits", "i4", WIDEST_CHANNEL), ("width", "i4"), ("rows", "i4"), ("clears", "?"), ("never_merges", "?")],
    align=True,
)
# One nonzero entry of a transfer matrix: the local string that it leads to, and by how much that changes the whole.
BRANCH = np.dtype([("local", "i4"), ("factor", "u4"), ("weight", "i4"), ("outlook", "i4"), ("scale", "f8")], align=True)
# For each qubit, the Paulis whose expectations can be other than zero.
Reach = tuple[tuple[int, ...], ...]


class Steps(NamedTuple):
    """The last block comes first. `keys[qubit, pauli]` are random bits, whose XOR over a string is its key."""

    blocks: np.ndarray
    bounds: np.ndarray
    branches: np.ndarray
    keys: np.ndarray


class _Table(NamedTuple):
    """The branches of a transfer that lead to strings within reach, and the reach after it."""

    bounds: np.ndarray
    branches: np.ndarray
    mean_squares: np.ndarray
    reach: Reach


def outlooks_of(paulis: tuple[int, ...]) -> np.ndarray:
    """For each Pauli on a qubit that can carry these."""
    return np.array([0, 1, 1, 1]) * tuning.OUTLOOKS[len(paulis) - 1]


def _table(transfer: Transfer, before: Reach) -> _Table:
    strings = all_strings(len(before))
    is_reached = np.zeros([4] * len(before), bool)
    is_reached[tuple(np.transpose(list(product(*before))))] = True
    sources, targets = np.nonzero((transfer.scales != 0) & is_reached.ravel())
    after = tuple(tuple(np.unique(column).tolist()) for column in strings[sources].T)

    def outlooks(reach: Reach) -> np.ndarray:
        return np.sum([outlooks_of(paulis)[column] for paulis, column in zip(reach, strings.T, strict=True)], 0)

    branches, weights = np.zeros(len(sources), BRANCH), np.count_nonzero(strings, axis=1)
    branches["local"], branches["weight"] = targets, weights[targets] - weights[sources]
    branches["factor"], branches["scale"] = transfer.factors[sources, targets], transfer.scales[sources, targets]
    branches["outlook"] = outlooks(before)[targets] - outlooks(after)[sources]
    bounds = np.searchsorted(sources, np.arange(len(strings) + 1))
    return _Table(bounds, branches, transfer.mean_squares[:, sources, targets].T, after)


def _keys(qubits: int) -> np.ndarray:
    keys = np.random.PCG64(0).random_raw((qubits, 4))
    keys[:, IDENTITY] = 0
    return keys


class Route:
    """Every output's way back through a program.

    The values are numbered: 1, the cosines and then the sines of the shared angles, those of the data angles, and then
    the computed entries of the transfer matrices.

    Attributes:
        shared_waves: The numbers of the shared angles' cosines and sines.
        data_waves: Likewise.
        values: How many values there are.
        products: What computes them, as `transfers` describes.
        scales: Those of the products.
        steps: The blocks.
        mean_squares: Of each branch, in each of the cases of `tuning.ODDS`.
        reach: At the end of the program.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.shared_waves = range(1, 1 + 2 * len(program.shared_angles))
        self.data_waves = range(self.shared_waves.stop, self.shared_waves.stop + 2 * len(program.data_angles))
        self.values = self.data_waves.stop
        self._transfers: dict[Hashable, Transfer] = {}
        self._numberings: dict[Hashable, np.ndarray] = {}
        self._products, self._scales = [np.zeros((0, 3), int)], [np.zeros(0)]
        self.reach: list[tuple[int, ...]] = [(IDENTITY,)] * program.width
        self._lay_out(blocks_of(program))
        self.products, self.scales = np.concatenate(self._products).astype(np.uint32), np.concatenate(self._scales)
        del self._program, self._transfers, self._numberings, self._products, self._scales

    def _waves_of(self, rotation: Rotation) -> tuple[int, int]:
        waves = self.data_waves if self._program.holds_data(rotation) else self.shared_waves
        position = self._program.position(rotation)
        return waves[position], waves[position + len(waves) // 2]

    def _transfer(self, block: Block) -> tuple[Transfer, np.ndarray]:
        """With the number of each of its values. Blocks of one kind and the same angles share theirs."""
        if (kind := kind_of(block, self._program.holds_data)) not in self._transfers:
            self._transfers[kind] = transfer_of(block, self._program.holds_data)
        transfer = self._transfers[kind]
        waves = [wave for op in block.operations if isinstance(op, Rotation) for wave in self._waves_of(op)]
        if (key := (transfer, *waves)) not in self._numberings:
            first, self.values = self.values, self.values + transfer.values - 1 - len(waves)
            numbers = self._numberings[key] = np.array([ONE, *waves, *range(first, self.values)])
            self._products.append(numbers[transfer.products])
            self._scales.append(transfer.product_scales)
        return transfer, self._numberings[key]

    def _lay_out(self, blocks: list[Block]) -> None:
        table_of = cache(_table)
        laid_out: dict[Hashable, tuple[int, bool, bool]] = {}
        steps, bounds, branches, mean_squares = [], [], [], []
        rows = first_branch = 0
        for block in blocks:
            transfer, numbers = self._transfer(block)
            table = table_of(transfer, tuple(self.reach[qubit] for qubit in block.qubits))
            if (key := (id(table), id(numbers))) not in laid_out:
                targets = table.branches["local"][table.bounds[1] :]
                clears = bool((targets == IDENTITY).any())
                laid_out[key] = rows, clears, not clears and len(np.unique(targets)) == len(targets)
                bounds.append(first_branch + table.bounds)
                branches.append(table.branches.copy())
                branches[-1]["factor"] = numbers[table.branches["factor"]]
                mean_squares.append(table.mean_squares)
                rows, first_branch = rows + len(table.bounds), first_branch + len(table.branches)
            padding = (0,) * (WIDEST_CHANNEL - len(block.qubits))
            steps.append((block.qubits + padding, len(block.qubits), *laid_out[key]))
            for qubit, paulis in zip(block.qubits, table.reach, strict=True):
                self.reach[qubit] = paulis
        joined = np.concatenate(bounds), np.concatenate(branches, dtype=BRANCH)
        self.steps = Steps(np.array(steps[::-1], STEP), *joined, _keys(len(self.reach)))
        self.mean_squares = np.ascontiguousarray(np.concatenate(mean_squares))
