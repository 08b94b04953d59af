"""A block's Pauli transfer matrix, as arithmetic on the cosines and sines of its rotations.

All arithmetic here is a list of *products*. Product (target, left, right) with its scale adds
`scale * value[left] * value[right]` to `value[target]`. Value 0 is the constant 1.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from tfqnn.compiler.paulis import ZERO, transfer
from tfqnn.compiler.program import Operation, Rotation
from tfqnn.compiler.readouts import IDENTITY, Z
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.blocks import Block

ONE = 0
# The mean squares of 1, the cosine and the sine, in each of the cases of `tuning.ODDS`.
_ANYWHERE, _SMALL = (1, 0.5, 0.5), (1, 1 - tuning.SMALL_SQUARED_SINE, tuning.SMALL_SQUARED_SINE)
_OF_WEIGHTS, _OF_DATA = np.array([_ANYWHERE, _SMALL, _SMALL]), np.array([_ANYWHERE, _ANYWHERE, _SMALL])
_CASES = len(tuning.ODDS)
_ZERO_STATE = np.zeros((4, 4))
_ZERO_STATE[[IDENTITY, Z], IDENTITY] = 1


@dataclass(frozen=True, eq=False)
class Transfer:
    """<P_i> after the block is the sum over j of `scales[i, j] * value[factors[i, j]]` times <P_j> before it.

    Attributes:
        factors: Values 1 and 2 are the cosine and the sine of the first rotation, and so on. The computed ones follow.
        scales: Zero where the entry is.
        mean_squares: Of the entries, in each case: shape (cases, strings, strings).
        products: What computes the values, shape (products, 3).
        product_scales: Their scales.
        values: How many values there are.
    """

    factors: np.ndarray
    scales: np.ndarray
    mean_squares: np.ndarray
    products: np.ndarray
    product_scales: np.ndarray
    values: int


def kind_of(block: Block, holds_data: Callable[[Operation], bool]) -> Hashable:
    """Equal for blocks of one `Transfer`."""
    kinds = ((op.kind, block.qubits.index(op.qubits[0]), holds_data(op)) for op in block.operations)
    return len(block.qubits), block.is_start, *kinds


def _embedded(operation: Operation, qubits: tuple[int, ...]) -> np.ndarray:
    """Its stack of transfer matrices, on all of a block's qubits."""
    stack = transfer(operation)
    if operation.qubits == qubits:
        return stack
    if len(operation.qubits) == 2:
        return stack.reshape(-1, 4, 4, 4, 4).transpose(0, 2, 1, 4, 3).reshape(-1, 16, 16)
    return np.kron(stack, np.eye(4)) if operation.qubits[0] == qubits[0] else np.kron(np.eye(4), stack)


def _stages(block: Block) -> Iterator[tuple[np.ndarray, Rotation | None]]:
    """Each rotation's stack, and between them the product of the fixed operations."""
    fixed = _ZERO_STATE[None] if block.is_start else None
    for operation in block.operations:
        stack = _embedded(operation, block.qubits)
        if isinstance(operation, Rotation):
            yield from [] if fixed is None else [(fixed, None)]
            yield stack, operation
            fixed = None
        else:
            fixed = stack if fixed is None else stack @ fixed
            fixed = np.where(abs(fixed) < ZERO, 0.0, fixed)
    yield from [] if fixed is None else [(fixed, None)]


def _times(stack: np.ndarray, waves: np.ndarray, before: Transfer, squares: np.ndarray) -> Transfer:
    """The transfer after one more stage, whose matrices multiply the values `waves`, of those mean squares."""
    rows, columns, matrices, inner = np.nonzero(np.einsum("mik,kj->ijmk", stack != 0, before.scales != 0))
    lefts, rights = waves[matrices], before.factors[inner, columns]
    term_scales, entries = stack[matrices, rows, inner] * before.scales[inner, columns], rows * stack.shape[1] + columns
    # An entry that is a multiple of a known value needs no arithmetic.
    is_known = (np.bincount(entries)[entries] == 1) & ((lefts == ONE) | (rights == ONE))
    computed, targets = np.unique(entries[~is_known], return_inverse=True)
    factors, scales = np.zeros_like(before.factors), np.zeros_like(before.scales)
    factors.flat[entries[is_known]], scales.flat[entries[is_known]] = (lefts + rights)[is_known], term_scales[is_known]
    factors.flat[computed], scales.flat[computed] = before.values + np.arange(len(computed)), 1
    products = np.stack([before.values + targets, lefts[~is_known], rights[~is_known]], 1)
    return Transfer(
        factors,
        scales,
        np.einsum("pm,mik->pik", squares, stack**2) @ before.mean_squares,
        np.concatenate([before.products, products]),
        np.concatenate([before.product_scales, term_scales[~is_known]]),
        before.values + len(computed),
    )


def transfer_of(block: Block, holds_data: Callable[[Operation], bool]) -> Transfer:
    stages = list(_stages(block))
    first = stages.pop(0)[0][0] if stages[0][1] is None else np.eye(4 ** len(block.qubits))
    values = 1 + 2 * sum(rotation is not None for _, rotation in stages)
    no_products = np.zeros((0, 3), int), np.zeros(0)
    found, cosine = Transfer(np.full(first.shape, ONE), first, np.array([first**2] * _CASES), *no_products, values), 1
    for stack, rotation in stages:
        if rotation is None:
            found = _times(stack, np.array([ONE]), found, np.ones((_CASES, 1)))
        else:
            squares = _OF_DATA if holds_data(rotation) else _OF_WEIGHTS
            found, cosine = _times(stack, np.array([ONE, cosine, cosine + 1]), found, squares), cosine + 2
    return found
