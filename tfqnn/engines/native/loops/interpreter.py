"""Runs legs of a tape on bundles of rows. A bundle is as many rows as a vector has lanes, or else a single row.

It has three pieces of memory, laid out by `Tape.sizes`:

- `states`: a bundle's state, followed by the tiles that SAVE puts aside.
- `common`: what all threads on one bundle share. The angles' cosines, sines and slopes, the turns, their torques, the
  readout's sums, and the state's gradient. Each slice has torques and sums of its own, and they are added up in a fixed
  order, so the number of threads changes no digit.
- `private`: a thread's tile, that tile's gradient, and scratch space.
"""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops import gates, reading, tables
from tfqnn.engines.native.loops.angles import angle_slopes, cosines_and_sines, multiply_factors, spread
from tfqnn.engines.native.loops.compiling import Entry, compiled, inlined
from tfqnn.engines.native.loops.tables import Call, Tape
from tfqnn.engines.native.loops.vectors import Pointer, filled, lane, lanes_of, numbers, total, vectors

# A bundle's group, its set of weights, its first row, and how many rows it has.
Rows = tuple[int, int, int, int]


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
        gates.multiply_diagonal(tile, step.count, strides, offsets, step.size, numbers(values, rows[0]))
    else:
        gates.multiply(tile, step.count, strides, offsets, step.size, rows, columns, values, scratch)


@compiled
def _forward(
    tape: Tape, stage: np.record, number: int, state: Pointer, turns: Pointer, tile: Pointer, saves: bool
) -> None:
    scratch, in_order = vectors(tile, tape.sizes[0].scratch_at), numbers(tape.indices, 0)
    origin, in_state = _first_cell(number, stage.outer), numbers(tape.indices, stage.state_strides)
    gates.copy(tile, np.int64(0), in_order, state, origin, in_state, stage.loaded)
    gates.clear(vectors(tile, stage.loaded), stage.size - stage.loaded)
    for position in range(stage.first, stage.end):
        step = tape.instructions[position]
        strides, offsets = numbers(tape.indices, step.strides), numbers(tape.indices, step.offsets)
        turn = vectors(turns, tables.TURN_VECTORS * step.turn)
        if step.kind == tables.TURN_AMPLITUDES and lane(turn[tables.SCALES], 0):
            gates.turn_scaled(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.TURN_AMPLITUDES:
            gates.turn_amplitudes(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.TURN_PLANES:
            gates.turn_planes(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.TURN_PAULIS:
            gates.turn_paulis(tile, step.count, strides, offsets, turn)
        elif step.kind == tables.MULTIPLY or step.kind == tables.DIAGONAL:
            _multiply(tape, step, step.matrix, tile, scratch)
        elif step.kind == tables.EXCHANGE:
            gates.exchange(tile, step.count, strides, offsets, scratch)
        elif saves:
            saved = vectors(state, step.place + number * stage.size)
            gates.copy(saved, np.int64(0), in_order, tile, np.int64(0), in_order, stage.size)
    gates.copy(state, origin, in_state, tile, np.int64(0), numbers(tape.indices, stage.tile_strides), stage.size)


@compiled
def _backward(
    tape: Tape, stage: np.record, number: int, state: Pointer, common: Pointer, torques: Pointer, tile: Pointer
) -> None:
    sizes, in_order = tape.sizes[0], numbers(tape.indices, 0)
    gradient, scratch = vectors(tile, sizes.tile_gradient_at), vectors(tile, sizes.scratch_at)
    origin, in_state = _first_cell(number, stage.outer), numbers(tape.indices, stage.state_strides)
    both = ((tile, state), (gradient, vectors(common, sizes.gradient_at)))
    for part, whole in both:
        gates.copy(part, np.int64(0), numbers(tape.indices, stage.tile_strides), whole, origin, in_state, stage.size)
    for position in range(stage.end - 1, stage.first - 1, -1):
        step = tape.instructions[position]
        strides, offsets = numbers(tape.indices, step.strides), numbers(tape.indices, step.offsets)
        turn, own = vectors(common, sizes.turns_at + tables.TURN_VECTORS * step.turn), vectors(torques, 3 * step.turn)
        if step.kind == tables.TURN_AMPLITUDES and lane(turn[tables.SCALES], 0):
            gates.unturn_scaled(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.TURN_AMPLITUDES:
            gates.unturn_amplitudes(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.TURN_PLANES:
            gates.unturn_planes(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.TURN_PAULIS:
            gates.unturn_paulis(tile, gradient, step.count, strides, offsets, turn, own)
        elif step.kind == tables.MULTIPLY or step.kind == tables.DIAGONAL:
            for part, matrix in ((tile, step.inverse), (gradient, step.transpose)):
                if matrix >= 0:
                    _multiply(tape, step, matrix, part, scratch)
        elif step.kind == tables.EXCHANGE:
            for part in (tile, gradient):
                gates.exchange(part, step.count, strides, offsets, scratch)
        else:
            saved = vectors(state, step.place + number * stage.size)
            gates.copy(tile, np.int64(0), in_order, saved, np.int64(0), in_order, stage.size)
    for part, whole in both:
        gates.copy(whole, origin, in_state, part, np.int64(0), in_order, stage.loaded)


@compiled
def _prepare_turns(tape: Tape, call: Call, rows: Rows, common: Pointer, is_new_set: bool) -> None:
    group, weight_set, row, count = rows
    angles, features, lanes = len(tape.angles), len(call.features), lanes_of(common)
    for index in range(angles):
        source = tape.angles[index].source
        if 0 <= source < features:
            values = numbers(call.features, (source * call.features.shape[1] + group) * call.features.shape[2] + row)
            spread(vectors(common, index), values, count, tape.sizes[0].rows_per_bundle > 1)
        elif is_new_set:
            common[index] = filled(common, 1 if source < 0 else call.weights[source - features, weight_set])
        else:
            continue
        cosines, sines = numbers(common, index * lanes), numbers(common, (angles + index) * lanes)
        cosines_and_sines(cosines, sines, tape.angles[index].scale, lanes)
    multiply_factors(tape.turns, tape.factors, common, angles, vectors(common, tape.sizes[0].turns_at))


@compiled
def _place(state: Pointer, size: int, places: np.ndarray, values: Pointer, stride: int, count: int) -> None:
    """Makes a state of zeros but for these entries. `values` has a row for each, and a column for each row."""
    gates.clear(state, size)
    for index in range(len(places)):
        for row in range(count):
            numbers(state, places[index])[row] += values[index * stride + row]


@compiled
def _pick(state: Pointer, places: np.ndarray, values: Pointer, stride: int, count: int) -> None:
    for index in range(len(places)):
        for row in range(count):
            values[index * stride + row] = numbers(state, places[index])[row]


@compiled
def _write_outputs(tape: Tape, state: Pointer, sums: Pointer, outputs: Pointer, stride: int, count: int) -> None:
    sizes, strings = tape.sizes[0], len(tape.strings)
    if sizes.reading == tables.ENTRIES:
        _pick(state, tape.entries, outputs, stride, count)
        return
    for index in range(strings + len(tape.outcomes)):
        if sizes.reading == tables.SQUARES:
            strides = numbers(tape.indices, sizes.summed_strides)
            found, output = (
                reading.sum_of_squares(state, tape.entries[index], sizes.summed, strides),
                tape.outcomes[index],
            )
        else:
            found, output = filled(state, 0), tape.strings[index].output
            for part in range(sizes.slices):
                found += sums[part * strings + index]
        if sizes.rows_per_bundle > 1:
            for row in range(count):
                outputs[output * stride + row] = lane(found, row) * tape.lane_signs[min(index, strings), 0]
        else:
            for own in range(lanes_of(state)):
                value = lane(found, own) * tape.lane_signs[min(index, strings), own]
                outputs[(output + tape.lane_outcomes[own]) * stride] += value


@compiled
def _take_upstream(
    tape: Tape, state: Pointer, gradient: Pointer, sums: Pointer, upstream: Pointer, stride: int, count: int
) -> None:
    """The gradient of each of the strings' sums; or, for the other readings, that of the state."""
    sizes, strings = tape.sizes[0], len(tape.strings)
    if sizes.reading == tables.ENTRIES:
        _place(gradient, sizes.state, tape.entries, upstream, stride, count)
        return
    for index in range(strings + len(tape.outcomes)):
        slot = min(index, strings)
        output = tape.outcomes[index] if sizes.reading == tables.SQUARES else tape.strings[index].output
        for own in range(lanes_of(state)):
            row = own if sizes.rows_per_bundle > 1 else 0
            value = upstream[(output + tape.lane_outcomes[own]) * stride + row] if row < count else 0
            numbers(vectors(sums, slot), 0)[own] = value * tape.lane_signs[slot, own]
        if sizes.reading == tables.SQUARES:
            strides = numbers(tape.indices, sizes.summed_strides)
            reading.seed_squares(state, gradient, tape.entries[index], sizes.summed, strides, sums[slot])


@compiled
def _write_slopes(tape: Tape, call: Call, rows: Rows, common: Pointer, weight_slopes: np.ndarray) -> None:
    sizes, angles, features = tape.sizes[0], len(tape.angles), len(call.features)
    _, weight_set, row, count = rows
    slopes = vectors(common, 2 * angles)
    gates.clear(slopes, angles)
    turns, torques = vectors(common, sizes.turns_at), vectors(common, sizes.torques_at)
    angle_slopes(tape.turns, tape.factors, common, angles, turns, torques, sizes.slices, slopes)
    for index in range(angles):
        source, slope = tape.angles[index].source, slopes[index] * tape.angles[index].scale
        if source >= features:
            weight_slopes[source - features] += total(slope)
        elif source >= 0 and sizes.rows_per_bundle == 1:
            call.feature_slopes[source, weight_set, row] += total(slope)
        elif source >= 0:
            for own in range(count):
                call.feature_slopes[source, weight_set, row + own] += lane(slope, own)


@compiled
def _read_or_seed(tape: Tape, part: int, state: Pointer, common: Pointer, scratch: Pointer, seeds: bool) -> None:
    sizes, gradient = tape.sizes[0], vectors(common, tape.sizes[0].gradient_at)
    first, end = sizes.state // sizes.slices * part, sizes.state // sizes.slices * (part + 1)
    diagonal, others = tape.strings[: sizes.z_strings], tape.strings[sizes.z_strings :]
    sums = vectors(common, sizes.sums_at + (0 if seeds else part * len(tape.strings)))
    if seeds:
        reading.seed_z_strings(state, gradient, first, end, diagonal, sizes.z_chunk, sums, scratch)
        reading.seed_strings(state, gradient, first, end, others, vectors(sums, sizes.z_strings), scratch)
    else:
        gates.clear(sums, len(tape.strings))
        reading.read_z_strings(state, first, end, diagonal, sizes.z_chunk, sums, scratch)
        reading.read_strings(state, first, end, others, vectors(sums, sizes.z_strings), scratch)


def interpret(
    tape: Tape,
    call: Call,
    legs: np.ndarray,
    states: np.ndarray,
    common_memory: np.ndarray,
    private: np.ndarray,
    weight_slopes: np.ndarray,
    bundles: tuple[int, int],
    slices: tuple[int, int],
    saves: bool,
) -> None:
    """The bundles must have one set of weights. `states` has a row for each bundle of the call, or one for all."""
    sizes, common, tile = tape.sizes[0], vectors(common_memory, 0), vectors(private, 0)
    gradient, sums = vectors(common, sizes.gradient_at), vectors(common, sizes.sums_at)
    sets, outputs, length = call.outputs.shape
    groups, bundles_per_set = call.starts.shape[1], -(-length // sizes.rows_per_bundle)
    for bundle in range(bundles[0], bundles[1]):
        weight_set, row = bundle // bundles_per_set, bundle % bundles_per_set * sizes.rows_per_bundle
        group, count = weight_set // (sets // groups), min(sizes.rows_per_bundle, length - row)
        rows = (group, weight_set, row, count)
        state = vectors(numbers(states, bundle % len(states) * states.shape[1]), 0)
        results = numbers(call.outputs, weight_set * outputs * length + row)
        for position in range(len(legs)):
            leg = legs[position]
            if leg.kind == tables.ANGLES:
                _prepare_turns(tape, call, rows, common, bundle == bundles[0])
            elif leg.kind == tables.START:
                values = numbers(call.starts, group * length + row)
                _place(state, sizes.first_state, tape.starts, values, groups * length, count)
            elif leg.kind == tables.OUTPUT:
                _write_outputs(tape, state, sums, results, length, count)
            elif leg.kind == tables.UPSTREAM:
                gates.clear(vectors(common, sizes.torques_at), sizes.sums_at - sizes.torques_at)
                _take_upstream(tape, state, gradient, sums, results, length, count)
            elif leg.kind == tables.SLOPES:
                _write_slopes(tape, call, rows, common, weight_slopes)
                values = numbers(call.start_slopes, weight_set * length + row)
                _pick(gradient, tape.starts, values, sets * length, count)
            elif leg.kind == tables.READ or leg.kind == tables.SEED:
                for part in range(slices[0], min(slices[1], leg.slices)):
                    scratch = vectors(tile, sizes.scratch_at)
                    _read_or_seed(tape, part, state, common, scratch, leg.kind == tables.SEED)
            else:
                stage = tape.stages[leg.stage]
                per_slice = stage.tiles // leg.slices
                for number in range(slices[0] * per_slice, min(slices[1], leg.slices) * per_slice):
                    if leg.kind == tables.FORWARD:
                        _forward(tape, stage, number, state, vectors(common, sizes.turns_at), tile, saves)
                    else:
                        torques = vectors(common, sizes.torques_at + number // per_slice * 3 * len(tape.turns))
                        _backward(tape, stage, number, state, common, torques, tile)


INTERPRETER = Entry("its simulator", interpret)
