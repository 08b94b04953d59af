"""Gives each bit of a tensor a place, and cuts the moves into stages that each stay in the cache.

A stage picks a few bits, and the cells that differ only in those are a *tile*. It copies a tile out, applies every move
that needs no other bit, and copies it back. A bit that no move has touched is 0, and takes no memory until one does.

If a bundle is a single row, the lanes of a vector hold bits too. No move can touch those, so an `Exchange` swaps them
for the bits that are needed last.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfqnn.compiler.ordering import Frontier
from tfqnn.engines.native.assembly.moves import Course, Entries, Move

# Every tile holds the lowest bits of memory, so that it is copied in runs of several cache lines.
LOW_BITS = 3


class Exchange(NamedTuple):
    """`qubits` go into the lanes, and the lanes' bits, `arriving`, take their places."""

    qubits: tuple[int, ...]
    arriving: tuple[int, ...]


@dataclass(frozen=True)
class Stage:
    """Moves on tiles.

    Attributes:
        positions: Where the tile's bits stand in memory, lowest first.
        before: The bit at each of these. Only the first `loaded` had a place before the stage.
        loaded: See `before`.
        after: The bit at each of them afterwards.
        outer: The positions in which the tiles differ.
        items: Each move or exchange, with the tile's other bits that can be 1 at that time.
    """

    positions: Sequence[int]
    before: Sequence[int]
    loaded: int
    after: Sequence[int]
    outer: Sequence[int]
    items: Sequence[tuple[Move | Exchange, list[int]]]


class Places(NamedTuple):
    """The bits in the lanes and those in memory, each lowest first."""

    lanes: tuple[int, ...]
    memory: tuple[int, ...]


class Staging(NamedTuple):
    first: Places
    stages: list[Stage]
    last: Places


def _next_use(frontier: Frontier[Move], bit: int) -> float:
    queue = frontier.queues.get(bit)
    return queue[0] if queue else math.inf


class _Stager:
    def __init__(self, course: Course, lane_bits: int, tile_bits: int) -> None:
        self._pinned = [] if course.imaginary is None else [course.imaginary]
        self._bits = [bit for bit in range(course.bits) if bit not in self._pinned]
        touched = {bit for move in course.moves for bit in move.qubits}
        # Empty moves make sure that every bit has a place in the end.
        moves = [*course.moves, *(Move((bit,)) for bit in self._bits if bit not in touched)]
        self.frontier = Frontier(moves)
        self._uses = Counter(bit for move in moves for bit in move.qubits)
        self._fewest_bits = len(self._pinned) + lane_bits + max(course.widest, 1) if lane_bits else 0
        self._tile_bits = max(tile_bits, LOW_BITS + max(course.widest, 1), self._fewest_bits)
        by_use = sorted(self._bits, key=self._next_use)
        # The lanes start with the last bits of the first stage, so that they are not idle for longer.
        first_stage = by_use[: self._tile_bits + lane_bits - len(self._pinned)]
        self._lanes = first_stage[len(first_stage) - lane_bits :]
        self._live = {*self._pinned, *course.start.bits}
        self._memory = [bit for bit in (*self._pinned, *by_use) if bit in self._live and bit not in self._lanes]
        # After its last move, only the half of the tensor in which such a bit is 0 matters.
        self._unread = set(self._bits) - course.reading.bits if isinstance(course.reading, Entries) else set()

    @property
    def places(self) -> Places:
        return Places(tuple(self._lanes), tuple(self._memory))

    def _next_use(self, bit: int) -> float:
        return -1 if bit in self._pinned else _next_use(self.frontier, bit)

    def _take_moves(self) -> tuple[list[Move], set[int]]:
        """The next stage's moves and its tile's bits, by adding those of the earliest move that still fits."""
        reachable, room = {*self._memory[:LOW_BITS], *self._lanes}, self._tile_bits + len(self._lanes)
        if len(self._pinned) + len(self._bits) <= room:
            return self.frontier.drain(lambda _: True), {*self._pinned, *self._bits}.difference(self._lanes)
        moves: list[Move] = []
        while True:
            moves += self.frontier.drain(lambda move: reachable.issuperset(move.qubits))
            larger = (reachable.union(self.frontier.operations[index].qubits) for index in self.frontier.ready())
            if (fitting := next((bits for bits in larger if len(bits) <= room), None)) is None:
                break
            reachable.update(fitting)
        # A larger tile has longer walks, and an exchange needs bits to send away.
        for bit in (*self._memory, *sorted(self._bits, key=self._next_use)):
            if len(reachable) < (room if bit in self._memory else self._fewest_bits + len(self._lanes)):
                reachable.add(bit)
        return moves, reachable.difference(self._lanes)

    def _in_order(self, moves: list[Move], tile: list[int]) -> Iterator[Move | Exchange]:
        """Puts off the moves that double the tensor, and even longer those that need an exchange."""
        frontier = Frontier(moves)
        while frontier:
            usable = self._live.intersection(tile)
            yield from frontier.drain(lambda move: usable.issuperset(move.qubits))  # noqa: B023
            usable &= self._live
            growing = [index for index in frontier.ready() if set(tile).issuperset(moves[index].qubits)]
            free = [bit for bit in tile if bit not in self._pinned]
            # Lanes whose bits are still 0 hold zeros, so they take over some that are done for now.
            fills_lanes = len(usable) > 2 * len(self._lanes) + 1 and not self._live.intersection(self._lanes)
            if growing and not (self._lanes and fills_lanes):
                yield frontier.take(growing[0])
            elif frontier:
                by_use = sorted(
                    usable.intersection(free) if growing else free,
                    key=lambda bit: (_next_use(frontier, bit), self._next_use(bit), bit in self._live, bit),
                )
                yield Exchange(tuple(by_use[-len(self._lanes) :]), tuple(self._lanes))

    def next_stage(self) -> Stage:
        moves, bits = self._take_moves()
        new = [
            bit for bit in dict.fromkeys([*(b for move in moves for b in move.qubits), *sorted(bits)]) if bit in bits
        ]
        new = [bit for bit in new if bit not in self._memory]
        self._memory += new
        positions = [position for position, bit in enumerate(self._memory) if bit in bits]
        before = [self._memory[position] for position in positions]
        # New cells must all be written once, even where nothing will read them.
        is_needed = [bool(new) or self._uses[bit] > 0 or bit not in self._unread for bit in self._memory]
        outer = [position for position, bit in enumerate(self._memory) if bit not in bits and is_needed[position]]
        tile, items = list(before), []
        for item in self._in_order(moves, tile):
            items.append((item, [bit for bit in tile if bit in self._live and bit not in item.qubits]))
            if isinstance(item, Exchange):
                tile[:] = [dict(zip(item.qubits, item.arriving, strict=True)).get(bit, bit) for bit in tile]
                self._lanes = list(item.qubits)
                continue
            for bit in item.qubits:
                self._uses[bit] -= 1
                (self._live.add if self._uses[bit] or bit not in self._unread else self._live.discard)(bit)
        after = sorted(tile, key=self._next_use)
        for position, bit in zip(positions, after, strict=True):
            self._memory[position] = bit
        return Stage(positions, before, len(positions) - len(new), after, outer, items)


def has_room_for_lanes(course: Course, lane_bits: int) -> bool:
    """Whether the lanes can hold bits: an exchange needs as many others to send away, besides a move's own."""
    return course.bits - (course.imaginary is not None) >= 2 * lane_bits + max(course.widest, 1)


def stage(course: Course, lane_bits: int, tile_bits: int) -> Staging:
    """With `lane_bits` of the bits in the lanes, and tiles of 2**tile_bits cells unless a move needs more."""
    assert not lane_bits or has_room_for_lanes(course, lane_bits)
    stager = _Stager(course, lane_bits, tile_bits)
    first, stages = stager.places, []
    while stager.frontier:
        stages.append(stager.next_stage())
    return Staging(first, stages, stager.places)
