"""Puts a course's instructions, its start and its reading together into a tape, and says what running it takes."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.compiler.paulis import SignedPermutations, all_bits, parity_signs
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.instructions import Writer, records
from tfqnn.engines.native.assembly.moves import Course, Entries, Squares, Strings
from tfqnn.engines.native.assembly.staging import Places, stage
from tfqnn.engines.native.loops import tables
from tfqnn.engines.native.loops.tables import Tape

# Keeps a tile's gradient from starting in the same cache set as the tile.
_GAP = 10


def lanes_for(dtype: str) -> int:
    return MACHINE.vector_bytes // np.dtype(dtype).itemsize


def _slices_of(tiles: int) -> int:
    return min(tiles, max(tuning.FEWEST_SLICES, tiles // tuning.FEWEST_SLICES), tuning.MOST_SLICES)


def _weights(bits: tuple[int, ...], count: int) -> np.ndarray:
    """For each of `count` bits: 2 to the power of its position among these, or 0."""
    weights = np.zeros(count, np.int64)
    weights[list(bits)] = 2 ** np.arange(len(bits))
    return weights


class Assembly:
    """A course, laid out for one way of filling the lanes. Nothing large is allocated until `tape` is read.

    Args:
        course: What to do.
        dtype: What to compute in.
        has_row_per_lane: A bundle has a row in each lane. Otherwise it is one row, with some of its bits in the lanes.
    """

    def __init__(self, course: Course, dtype: str, has_row_per_lane: bool) -> None:
        self._course, self.dtype, self.lanes = course, dtype, lanes_for(dtype)
        self.rows_per_bundle = self.lanes if has_row_per_lane else 1
        lane_bits = 0 if has_row_per_lane else self.lanes.bit_length() - 1
        self._staging = stage(course, lane_bits, (tuning.TILE_BYTES // MACHINE.vector_bytes).bit_length() - 1)
        self.state_cells = 2 ** len(self._staging.last.memory)
        self._writer = Writer(course.imaginary, self.state_cells)
        for each in self._staging.stages:
            self._writer.add_stage(each)
        self.draws = self._writer.draws
        if not isinstance(course.reading, Entries) and not self.draws:  # these would show the phase, or the length
            self._writer.allow_scaling()
        self.slices = _slices_of(max(row["tiles"] for row in self._writer.stages))
        self._tile_cells = max(row["size"] for row in self._writer.stages)
        self._legs_by_kinds: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def outputs(self) -> int:
        reading = self._course.reading
        if isinstance(reading, Strings):
            return len(reading.terms)
        return 2 ** len(reading.bits) if isinstance(reading, Squares) else reading.size

    def bundles(self, rows: int) -> int:
        return divided_up(rows, self.rows_per_bundle)

    @property
    def kept_cells(self) -> int:
        """What a backward pass needs of a bundle's forward pass: the state and the saved tiles."""
        return self._writer.end_of_saves

    @cached_property
    def _strings(self) -> int:
        return self.outputs if isinstance(self._course.reading, Strings) else 0

    @cached_property
    def _z_chunk(self) -> int:
        """Enough amplitudes that picking each string's sum from their Walsh transform is the smaller part."""
        wanted = min(2 ** (4 * self._strings).bit_length(), tuning.LONGEST_WALSH_TRANSFORM)
        return min(wanted, self.state_cells // self.slices // 2)

    @cached_property
    def _places(self) -> dict[str, int]:
        """Where each part of the common and the private memory starts, as `interpreter` describes them."""
        turns_at = 3 * len(self._writer.angles)
        torques_at = turns_at + tables.TURN_VECTORS * len(self._writer.turns)
        sums_at = torques_at + 3 * len(self._writer.turns) * self.slices
        gradient_at = sums_at + self._strings * self.slices + 1
        return {
            "turns_at": turns_at,
            "torques_at": torques_at,
            "sums_at": sums_at,
            "gradient_at": gradient_at + gradient_at % 2,  # on a cache line
            "tile_gradient_at": self._tile_cells + _GAP,
            "scratch_at": 2 * (self._tile_cells + _GAP),
        }

    def common_cells(self, *, backward: bool) -> int:
        return self._places["gradient_at"] + backward * self.state_cells

    @cached_property
    def private_cells(self) -> int:
        widest = max((row.get("size", 0) for row in (*self._writer.instructions, *self._writer.choices)), default=0)
        return self._places["scratch_at"] + max(4 * widest, self._z_chunk, 8)

    @cached_property
    def time(self) -> float:
        """Estimated microseconds of one core for a bundle's forward and backward pass."""
        writer, cycles = self._writer, tuning.CYCLES_PER_CELL
        entries = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in writer.matrices)]).cumsum()
        total = tuning.CYCLES_PER_FACTOR * len(writer.factors) + tuning.CYCLES_PER_READ_CELL * self.state_cells
        total += tuning.CYCLES_PER_STRING_CELL * self.state_cells * np.count_nonzero(self._flipping)
        total += tuning.CYCLES_PER_OUTPUT * self.outputs * self.rows_per_bundle
        for row in writer.stages:
            tile = tuning.CYCLES_PER_COPIED_CELL * row["size"]
            for step in writer.instructions[row["first"] : row["end"]]:
                tile += cycles[step["kind"]] * step.get("count", row["size"]) * step.get("size", 1)
                if step["kind"] == tables.MULTIPLY:
                    count = entries[step["matrix"] + step["size"]] - entries[step["matrix"]]
                    tile += tuning.CYCLES_PER_MATRIX_ENTRY * step["count"] * count
            total += tile * row["tiles"]
        return float(total) / tuning.CYCLES_PER_MICROSECOND

    @cached_property
    def _permutations(self) -> SignedPermutations:
        reading = self._course.reading
        terms = reading.terms if isinstance(reading, Strings) else np.zeros((0, self._course.bits - 1), np.uint8)
        return SignedPermutations.of(np.pad(terms, [(0, 0), (0, 1)]), imaginary=self._course.bits - 1)

    @property
    def _flipping(self) -> np.ndarray:
        return self._permutations.flips.any(axis=1)

    def _in_numbers(self, entries: Entries, places: Places) -> np.ndarray:
        count = self._course.bits
        return entries.places(_weights(places.lanes, count) + self.lanes * _weights(places.memory, count))

    def _string_tables(self) -> dict[str, np.ndarray]:
        """With a last row of `lane_signs` for the other readings."""
        strings, (lanes, memory) = self._permutations, self._staging.last
        order = np.argsort(self._flipping, kind="stable")
        table = np.zeros(len(order), tables.STRING)
        table["flips"], table["signs"] = (bits[order] @ _weights(memory, self._course.bits) for bits in strings[:2])
        table["lane_flips"], table["output"] = strings.flips[order] @ _weights(lanes, self._course.bits), order
        signs = np.ones((len(order) + 1, self.lanes), self.dtype)
        signs[:-1] = (strings.factors[:, None] * parity_signs(strings.signs[:, list(lanes[::-1])]))[order]
        return {"strings": table, "lane_signs": signs}

    def _reading(self) -> tuple[dict[str, int], dict[str, np.ndarray]]:
        """Its sizes and its tables."""
        reading, (lanes, memory), none = self._course.reading, self._staging.last, np.zeros(0, np.int64)
        arrays = {"entries": none, "outcomes": none, "lane_outcomes": np.zeros(self.lanes, np.int64)}
        if isinstance(reading, Entries):
            return {"reading": tables.ENTRIES}, arrays | {"entries": self._in_numbers(reading, self._staging.last)}
        if isinstance(reading, Strings):
            z_strings = int(np.count_nonzero(~self._flipping))
            return {"reading": tables.STRINGS, "z_strings": z_strings, "z_chunk": self._z_chunk}, arrays
        count, summed = (
            self._course.bits,
            [2**position for position, bit in enumerate(memory) if bit not in reading.bits],
        )
        outcome_of = _weights(tuple(reading.bits)[::-1], count)
        sums = Entries.spanned_by([bit for bit in memory[::-1] if bit in reading.bits], count)
        arrays |= {"entries": sums.places(_weights(memory, count)), "outcomes": sums.places(outcome_of)}
        arrays["lane_outcomes"] += all_bits(len(lanes)) @ outcome_of[list(lanes[::-1])]
        return {
            "reading": tables.SQUARES,
            "summed": 2 ** len(summed),
            "summed_strides": self._writer.walk(summed),
        }, arrays

    @cached_property
    def tape(self) -> Tape:
        writer, (reading_sizes, reading_tables) = self._writer, self._reading()
        sizes: dict[str, Any] = {
            "rows_per_bundle": self.rows_per_bundle,
            "state": self.state_cells,
            "slices": self.slices,
        }
        sizes["first_state"] = 2 ** len(self._staging.first.memory)
        lengths = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in writer.matrices)])
        return Tape(
            sizes=records([sizes | self._places | reading_sizes], tables.SIZES),
            stages=records(writer.stages, tables.STAGE),
            instructions=records(writer.instructions, tables.INSTRUCTION),
            indices=np.array(writer.indices, np.int64),
            turns=records(writer.turns, tables.TURN),
            factors=records(writer.factors, tables.FACTOR),
            angles=np.array(list(writer.angles), tables.ANGLE),
            row_starts=lengths.cumsum(dtype=np.int64),
            columns=np.concatenate([[], *(matrix.indices for matrix in writer.matrices)]).astype(np.int64),
            values=np.concatenate([[], *(matrix.data for matrix in writer.matrices)]).astype(self.dtype),
            starts=self._in_numbers(self._course.start, self._staging.first),
            **reading_tables,
            **self._string_tables(),
        )

    @cached_property
    def choices(self) -> np.ndarray:
        """The instructions among which the `draws` choose."""
        return records(self._writer.choices, tables.INSTRUCTION)

    def legs_of(self, *kinds: int) -> np.ndarray:
        """The legs of these kinds, in the order in which they run."""
        if kinds not in self._legs_by_kinds:
            legs = np.concatenate([self.legs["forward"], self.legs["backward"][1:]])  # both begin with the angles
            self._legs_by_kinds[kinds] = legs[np.isin(legs["kind"], kinds)]
        return self._legs_by_kinds[kinds]

    @cached_property
    def legs(self) -> dict[str, np.ndarray]:
        """Those of a `forward` pass, of a `backward` one from a kept state, and of one that computes it `again`."""
        slices = [_slices_of(row["tiles"]) for row in self._writer.stages]
        angles, by_slice = [(tables.ANGLES, 0, 1)], [self.slices] * bool(self._strings)
        evolving = [(tables.START, 0, 1), *((tables.FORWARD, *pair) for pair in enumerate(slices))]
        reading = [*((tables.READ, 0, count) for count in by_slice), (tables.OUTPUT, 0, 1)]
        undoing = [(tables.UPSTREAM, 0, 1), *((tables.SEED, 0, count) for count in by_slice)]
        undoing += [*((tables.BACKWARD, *pair) for pair in reversed(list(enumerate(slices)))), (tables.SLOPES, 0, 1)]
        lists = {"forward": evolving + reading, "backward": undoing, "again": evolving + undoing}
        return {name: np.array(angles + legs, tables.LEG) for name, legs in lists.items()}
