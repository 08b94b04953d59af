"""From a bundle's state to its rows' outputs, and from their gradient back to the state's."""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops import fixed, reading, tables
from tfqnn.engines.native.loops.compiling import compiled
from tfqnn.engines.native.loops.tables import Tape
from tfqnn.engines.native.loops.vectors import Pointer, filled, lane, lanes_of, numbers, vectors


@compiled
def place(state: Pointer, size: int, places: np.ndarray, values: Pointer, stride: int, count: int) -> None:
    """Makes a state of zeros but for these entries. `values` has a row for each, and a column for each row."""
    fixed.clear(state, size)
    if count == 1:  # a loop over one row would take several times as long as its body
        for index in range(len(places)):
            numbers(state, 0)[places[index]] += values[index * stride]
        return
    for index in range(len(places)):
        for row in range(count):
            numbers(state, places[index])[row] += values[index * stride + row]


@compiled
def pick(state: Pointer, places: np.ndarray, values: Pointer, stride: int, count: int) -> None:
    if count == 1:
        for index in range(len(places)):
            values[index * stride] = numbers(state, 0)[places[index]]
        return
    for index in range(len(places)):
        for row in range(count):
            values[index * stride + row] = numbers(state, places[index])[row]


@compiled
def write_outputs(tape: Tape, state: Pointer, sums: Pointer, outputs: Pointer, stride: int, count: int) -> None:
    sizes, strings = tape.sizes[0], len(tape.strings)
    if sizes.reading == tables.ENTRIES:
        pick(state, tape.entries, outputs, stride, count)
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
def take_upstream(
    tape: Tape, state: Pointer, gradient: Pointer, sums: Pointer, upstream: Pointer, stride: int, count: int
) -> None:
    """The gradient of each of the strings' sums; or, for the other readings, that of the state."""
    sizes, strings = tape.sizes[0], len(tape.strings)
    if sizes.reading == tables.ENTRIES:
        place(gradient, sizes.state, tape.entries, upstream, stride, count)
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
def read_or_seed(tape: Tape, part: int, state: Pointer, common: Pointer, scratch: Pointer, seeds: bool) -> None:
    sizes, gradient = tape.sizes[0], vectors(common, tape.sizes[0].gradient_at)
    first, end = sizes.state // sizes.slices * part, sizes.state // sizes.slices * (part + 1)
    diagonal, others = tape.strings[: sizes.z_strings], tape.strings[sizes.z_strings :]
    sums = vectors(common, sizes.sums_at + (0 if seeds else part * len(tape.strings)))
    if seeds:
        reading.seed_z_strings(state, gradient, first, end, diagonal, sizes.z_chunk, sums, scratch)
        reading.seed_strings(state, gradient, first, end, others, vectors(sums, sizes.z_strings), scratch)
    else:
        fixed.clear(sums, len(tape.strings))
        reading.read_z_strings(state, first, end, diagonal, sizes.z_chunk, sums, scratch)
        reading.read_strings(state, first, end, others, vectors(sums, sizes.z_strings), scratch)
