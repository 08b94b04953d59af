"""Runs a stage's instructions on one of its tiles."""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops import fixed, tables, turns
from tfqnn.engines.native.loops.compiling import compiled, inlined
from tfqnn.engines.native.loops.tables import Tape
from tfqnn.engines.native.loops.vectors import Pointer, lane, numbers, vectors


@inlined
def _first_cell(tile: int, outer: int) -> int:
    """Spreads the bits of a tile's number over those of the mask."""
    cell = 0
    while tile:
        lowest = outer & -outer
        cell, outer, tile = cell | lowest * (tile & 1), outer ^ lowest, tile >> 1
    return cell


@inlined
def _multiply(tape: Tape, step: np.record, matrix: int, tile: Pointer, scratch: Pointer) -> None:
    strides, offsets = numbers(tape.indices, step.strides), numbers(tape.indices, step.offsets)
    rows, columns, values = numbers(tape.row_starts, matrix), numbers(tape.columns, 0), numbers(tape.values, 0)
    if step.kind == tables.DIAGONAL:
        fixed.multiply_diagonal(tile, step.count, strides, offsets, step.size, numbers(values, rows[0]))
    else:
        fixed.multiply(tile, step.count, strides, offsets, step.size, rows, columns, values, scratch)


@compiled
def forward(
    tape: Tape, stage: np.record, number: int, state: Pointer, prepared: Pointer, tile: Pointer, saves: bool
) -> None:
    scratch, in_order = vectors(tile, tape.sizes[0].scratch_at), numbers(tape.indices, tables.IN_ORDER)
    origin, in_state = _first_cell(number, stage.outer), numbers(tape.indices, stage.state_strides)
    fixed.copy(tile, np.int64(0), in_order, state, origin, in_state, stage.loaded)
    fixed.clear(vectors(tile, stage.loaded), stage.size - stage.loaded)
    for position in range(stage.first, stage.end):
        step = tape.instructions[position]
        strides, offsets = numbers(tape.indices, step.strides), numbers(tape.indices, step.offsets)
        turn = vectors(prepared, tables.TURN_VECTORS * step.turn)
        if step.kind == tables.TURN_AMPLITUDES and lane(turn[tables.SCALES], 0):
            turns.turn_scaled(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.TURN_AMPLITUDES:
            turns.turn_amplitudes(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.TURN_PLANES:
            turns.turn_planes(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.TURN_PAULIS:
            turns.turn_paulis(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.MULTIPLY or step.kind == tables.DIAGONAL:
            _multiply(tape, step, step.matrix, tile, scratch)
        elif step.kind == tables.EXCHANGE:
            fixed.exchange(tile, step.count, strides, offsets, scratch)
        elif saves:
            saved = vectors(state, step.place + number * stage.size)
            fixed.copy(saved, np.int64(0), in_order, tile, np.int64(0), in_order, stage.size)
    fixed.copy(state, origin, in_state, tile, np.int64(0), numbers(tape.indices, stage.tile_strides), stage.size)


@compiled
def backward(
    tape: Tape, stage: np.record, number: int, state: Pointer, common: Pointer, torques: Pointer, tile: Pointer
) -> None:
    sizes, in_order = tape.sizes[0], numbers(tape.indices, tables.IN_ORDER)
    gradient, scratch = vectors(tile, sizes.tile_gradient_at), vectors(tile, sizes.scratch_at)
    origin, in_state = _first_cell(number, stage.outer), numbers(tape.indices, stage.state_strides)
    both = ((tile, state), (gradient, vectors(common, sizes.gradient_at)))
    for part, whole in both:
        fixed.copy(part, np.int64(0), numbers(tape.indices, stage.tile_strides), whole, origin, in_state, stage.size)
    for position in range(stage.end - 1, stage.first - 1, -1):
        step = tape.instructions[position]
        strides, offsets = numbers(tape.indices, step.strides), numbers(tape.indices, step.offsets)
        turn, own = vectors(common, sizes.turns_at + tables.TURN_VECTORS * step.turn), vectors(torques, 3 * step.turn)
        if step.kind == tables.TURN_AMPLITUDES and lane(turn[tables.SCALES], 0):
            turns.unturn_scaled(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.TURN_AMPLITUDES:
            turns.unturn_amplitudes(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.TURN_PLANES:
            turns.unturn_planes(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.TURN_PAULIS:
            turns.unturn_paulis(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.MULTIPLY or step.kind == tables.DIAGONAL:
            for part, matrix in ((tile, step.inverse), (gradient, step.transpose)):
                if matrix >= 0:
                    _multiply(tape, step, matrix, part, scratch)
        elif step.kind == tables.EXCHANGE:
            for part in (tile, gradient):
                fixed.exchange(part, step.count, strides, offsets, scratch)
        else:
            saved = vectors(state, step.place + number * stage.size)
            fixed.copy(tile, np.int64(0), in_order, saved, np.int64(0), in_order, stage.size)
    for part, whole in both:
        fixed.copy(whole, origin, in_state, part, np.int64(0), in_order, stage.loaded)
