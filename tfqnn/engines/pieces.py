"""Runs the pieces into which a program's light cones split it, and puts their outputs together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf
from scipy import sparse

from tfqnn.arithmetic import divided_up
from tfqnn.compiler.cones import Piece
from tfqnn.engines.graph.chunks import in_chunks
from tfqnn.engines.graph.tensors import combined, gather, size_of, take, transpose
from tfqnn.engines.plan import Plan, Planner, modest_memory, run_together, subseed
from tfqnn.planning import cost
from tfqnn.planning.cost import Workload

# A gathered symbol and its gradient, each as the engine gets it and as it lays it out.
_COPIES_OF_A_SYMBOL = 4
# Chunks run their forward pass twice.
_CHUNKING_TIME = 4 / 3


def _plan_copies(planner: Planner, piece: Piece, work: Workload, copies: int) -> Plan:
    plan = planner(piece.program, replace(work, groups=copies * work.groups))
    symbols = (
        copies * work.groups * (len(piece.program.features) * work.rows + len(piece.program.weights) * work.filters)
    )
    time = plan.cost + 4 * cost.OP + 4 * symbols * cost.ELEMENTWISE
    return replace(plan, cost=time).needing(_COPIES_OF_A_SYMBOL * symbols * work.itemsize)


def plan_piece(planner: Planner, piece: Piece, work: Workload) -> Plan:
    """Its copies are further groups of one call, or of as few calls as memory allows. Each is an output."""
    if piece.symbols is None:
        return planner(piece.program, work)
    at_once, budget = piece.copies, modest_memory()
    while (plan := _plan_copies(planner, piece, work, at_once)).memory > budget and at_once > 1:
        calls = divided_up(piece.copies, max(1, int(at_once * min(0.5, budget / plan.memory))))
        at_once = divided_up(piece.copies, calls)  # as `in_chunks` evens them out
    table, split = np.concatenate([*piece.symbols, [np.arange(piece.copies, dtype=np.int32)]]), len(piece.symbols[0])

    def run(features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        def some_copies(positions: np.ndarray | tf.Tensor, features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
            own = _picked(features, positions[:split]), _picked(weights, positions[split:-1])
            outputs = plan.run(*own, subseed(seed, positions[-1, 0]))
            if piece.copies == 1:
                return outputs
            return transpose(tf.reshape(outputs, [at_once, *weights.shape[1:], size_of(features, 2)]), [1, 2, 0, 3])

        if at_once == piece.copies:
            return some_copies(table, features, weights)
        return in_chunks(some_copies, tf.constant(table), [features, weights], at_once, axis=2)

    if piece.copies == 1:
        return plan.running(run)
    time = plan.cost if at_once == piece.copies else _CHUNKING_TIME * plan.cost * piece.copies / at_once
    return replace(plan, run=run, summary=f"{plan.summary}, for {piece.copies:,} equal light cones", cost=time)


def _picked(symbols: tf.Tensor, positions: np.ndarray | tf.Tensor) -> tf.Tensor:
    """From (symbols, groups, n) and positions (own symbols, copies) to (own symbols, copies * groups, n)."""
    count, copies = positions.shape
    if not count:
        picked = symbols[:0]
    elif isinstance(positions, np.ndarray):
        picked = take(symbols, positions.ravel())
    else:
        picked = gather(symbols, tf.reshape(positions, [-1]))
    return tf.reshape(picked, [count, copies * symbols.shape[1], size_of(symbols, 2)])


def join_pieces(pieces: Sequence[Piece], plans: Sequence[Plan], work: Workload) -> Plan:
    """The plan for the whole program, from one for each piece."""
    placement = sparse.csr_array(sparse.vstack([piece.placement for piece in pieces]))
    plan = run_together(plans, lambda outputs: combined(tf.concat(outputs, 2), placement))
    return plan.needing(_COPIES_OF_A_SYMBOL * placement.nnz * work.weight_sets * work.rows * work.itemsize)
