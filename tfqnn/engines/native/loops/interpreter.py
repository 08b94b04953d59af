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

from tfqnn.engines.native.loops import fixed, stages, tables
from tfqnn.engines.native.loops.angles import angle_slopes, cosines_and_sines, multiply_factors, spread
from tfqnn.engines.native.loops.compiling import Entry, compiled, divided_up
from tfqnn.engines.native.loops.outputs import pick, place, read_or_seed, take_upstream, write_outputs
from tfqnn.engines.native.loops.tables import Call, Tape
from tfqnn.engines.native.loops.vectors import Pointer, filled, lane, lanes_of, numbers, total, vectors

# A bundle's group, its set of weights, its first row, and how many rows it has.
Rows = tuple[int, int, int, int]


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
def _write_slopes(tape: Tape, call: Call, rows: Rows, common: Pointer, weight_slopes: np.ndarray) -> None:
    sizes, angles, features = tape.sizes[0], len(tape.angles), len(call.features)
    _, weight_set, row, count = rows
    slopes = vectors(common, 2 * angles)
    fixed.clear(slopes, angles)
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
    groups, bundles_per_set = call.starts.shape[1], divided_up(length, sizes.rows_per_bundle)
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
                place(state, sizes.first_state, tape.starts, values, groups * length, count)
            elif leg.kind == tables.OUTPUT:
                write_outputs(tape, state, sums, results, length, count)
            elif leg.kind == tables.UPSTREAM:
                fixed.clear(vectors(common, sizes.torques_at), sizes.sums_at - sizes.torques_at)
                take_upstream(tape, state, gradient, sums, results, length, count)
            elif leg.kind == tables.SLOPES:
                _write_slopes(tape, call, rows, common, weight_slopes)
                values = numbers(call.start_slopes, weight_set * length + row)
                pick(gradient, tape.starts, values, sets * length, count)
            elif leg.kind == tables.READ or leg.kind == tables.SEED:
                for part in range(slices[0], min(slices[1], leg.slices)):
                    scratch = vectors(tile, sizes.scratch_at)
                    read_or_seed(tape, part, state, common, scratch, leg.kind == tables.SEED)
            else:
                stage = tape.stages[leg.stage]
                per_slice = stage.tiles // leg.slices
                for number in range(slices[0] * per_slice, min(slices[1], leg.slices) * per_slice):
                    if leg.kind == tables.FORWARD:
                        stages.forward(tape, stage, number, state, vectors(common, sizes.turns_at), tile, saves)
                    else:
                        torques = vectors(common, sizes.torques_at + number // per_slice * 3 * len(tape.turns))
                        stages.backward(tape, stage, number, state, common, torques, tile)


INTERPRETER = Entry("its simulator", interpret)
