"""Chooses the order of a tensor's axes along a sequence of blocks.

A block is one matrix product if its axes stand side by side, and moving them there can cost as much as the product.
A move is quick only if the last few axes stay. So where a block takes its axes and where it leaves them are chosen
together, by a beam search.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from tfqnn.compiler.program import Rotation
from tfqnn.planning import cost, tuning
from tfqnn.planning.blocks import IMAGINARY, Block
from tfqnn.planning.reordering import Axes, least_time, move
from tfqnn.planning.schedules import Phase, Product, Schedule, Shuffle, Step

# A block and whether it differs by row; or a phase or a shuffle, whose axes are yet to be filled in.
Item = tuple[Block, bool] | Phase | Shuffle


class _Path(NamedTuple):
    """A schedule so far."""

    time: int  # whole microseconds, so that like layers tie alike and can run as a loop
    axes: Axes
    steps: tuple[Step, ...] = ()

    def then(self, time: float, axes: Axes, *steps: Step) -> _Path:
        return _Path(self.time + round(time), axes, self.steps + steps)


def _span(order: Sequence[int], block: Block) -> tuple[int, int] | None:
    """Where the block's axes start and stop, if they stand side by side."""
    found = [position for position, axis in enumerate(order) if axis in block.entering]
    start, stop = (found[0], found[-1] + 1) if found else (len(order), len(order))
    return (start, stop) if stop - start == len(found) else None


class _Scheduler:
    def __init__(self, weight_sets: int, rows: int, rows_last: bool) -> None:
        self.weight_sets, self.rows, self.rows_last = weight_sets, rows, rows_last
        self.batch, self.innermost = (weight_sets, rows) if rows_last else (weight_sets * rows, 1)

    def _product_time(self, step: Product) -> float:
        (outputs, inputs), matrices = step.shape, self.batch if step.per_row else self.weight_sets
        before = step.before * self.batch // matrices
        return cost.product(matrices, inputs, outputs, before, step.after * self.innermost, turns=step.turns)

    def building_time(self, block: Block, per_row: bool) -> float:
        rotations = sum(isinstance(operation, Rotation) for operation in block.operations)
        dimension = prod(map(len, block.entering.values()))
        for_rows = cost.building(self.weight_sets * min(self.rows + 16, 3 * self.rows), dimension, 1) if per_row else 0
        return cost.building(self.weight_sets, dimension, rotations) + for_rows

    def _orders(self, axes: Axes, block: Block, next_use: dict[int, int]) -> Iterator[list[int]]:
        """Those worth trying, in which the block's axes stand side by side."""
        order, is_small = list(axes), self.batch * self.innermost * prod(axes.values()) <= tuning.SMALL_TENSOR
        if span := _span(order, block):
            yield order
            if is_small or span[1] == len(order):
                return
        own, others = [a for a in order if a in block.entering], [a for a in order if a not in block.entering]
        if not is_small:
            gaps = {0, len(others), *(order.index(axis) - count for count, axis in enumerate(own))}
            yield from (others[:gap] + own + others[gap:] for gap in sorted(gaps))
            cuts = (order.index(axis) + side for axis in own for side in (0, 1))
            yield from (rotated for cut in cuts if _span(rotated := order[cut:] + order[:cut], block))
        # A gather can sort the other axes by their next use for nothing.
        kept, length = len(others), self.innermost
        while kept and length < tuning.LONG_PIECE:
            kept, length = kept - 1, length * axes[others[kept - 1]]
        by_use = sorted(others[:kept], key=lambda axis: next_use.get(axis, tuning.LOOKAHEAD))
        yield own + by_use + others[kept:]
        yield by_use[::-1] + own + others[kept:]
        yield sorted(others, key=lambda axis: -next_use.get(axis, tuning.LOOKAHEAD)) + own

    def _placements(
        self, paths: Sequence[_Path], block: Block, per_row: bool, next_use: dict[int, int]
    ) -> Iterator[tuple[_Path, Product]]:
        """The paths after a move and the block's product, quickest first. The outputs are yet to be arranged."""
        leaving = {axis: len(basis) for axis, basis in block.leaving.items() if len(basis) > 1}
        options = []
        for path in paths:
            for order in dict.fromkeys(map(tuple, self._orders(path.axes, block, next_use))):
                (start, stop), lengths = _span(order, block) or (0, 0), [path.axes[axis] for axis in order]
                inputs, after = dict(zip(order[start:stop], lengths[start:stop], strict=True)), prod(lengths[stop:])
                moving = least_time(path.axes, order, self.batch, self.innermost)
                for turns in (False, True)[: 1 + (after > 1 and not self.rows_last)]:
                    step = Product(block, prod(lengths[:start]), inputs, leaving, after, per_row, turns)
                    time = self._product_time(step)
                    options.append((path.time + round(time + moving), time, path, order, step))
        # Most moves are ruled out by their bounds, and are never worked out.
        ready: list[tuple[int, int, _Path, Product]] = []
        for number, (bound, time, path, order, step) in enumerate(sorted(options, key=lambda option: option[0])):
            while ready and ready[0][0] <= bound:
                yield heapq.heappop(ready)[2:]
            moving, moves = move(path.axes, order, self.batch, self.innermost)
            moved = path.then(time + moving, {axis: path.axes[axis] for axis in order}, *moves)
            heapq.heappush(ready, (moved.time, number, moved, step))
        yield from (entry[2:] for entry in sorted(ready))

    def after_block(self, paths: Sequence[_Path], block: Block, per_row: bool, later: Sequence[Block]) -> list[_Path]:
        next_use = {axis: distance for distance, each in reversed(list(enumerate(later))) for axis in each.entering}
        found: dict[tuple[int, ...], _Path] = {}
        for path, step in self._placements(paths, block, per_row, next_use):
            # The imaginary axis is in every block, so it goes between the axes that are needed next and the others.
            by_use = sorted(
                step.outputs.items(), key=lambda item: (next_use.get(item[0], tuning.LOOKAHEAD), item[0] == IMAGINARY)
            )
            others = [item for item in path.axes.items() if item[0] not in step.inputs]
            gap = len(others) if step.turns else (_span(list(path.axes), block) or (0,))[0]
            for outputs in (by_use, by_use[::-1]):
                axes = dict(others[:gap] + outputs + others[gap:])
                found.setdefault(tuple(axes), path.then(0, axes, replace(step, outputs=dict(outputs))))
            if len(found) >= tuning.BEAM_WIDTH:
                break
        return list(found.values())

    def after_shuffle(self, path: _Path, shuffle: Shuffle, later: Sequence[Block]) -> _Path:
        """Leaves the axes as the later blocks take them up. The imaginary axis travels along from the first."""
        first = [axis for block in later[:1] for axis in block.entering if axis != IMAGINARY]
        used = [axis for block in later for axis in block.entering]
        axes = {axis: path.axes[axis] for axis in (*first, *used, *path.axes) if axis in path.axes}
        time = cost.gathering(self.weight_sets * self.rows * prod(axes.values()), self.rows)
        return path.then(time, axes, replace(shuffle, inputs=path.axes, outputs=axes))

    def after_move(self, path: _Path, leading: Sequence[int]) -> _Path:
        """Brings these axes to the front. Absent ones are passed over."""
        axes = {axis: path.axes[axis] for axis in (*leading, *path.axes) if axis in path.axes}
        time, moves = move(path.axes, list(axes), self.batch, self.innermost)
        return path.then(time, axes, *moves)

    def after_phase(self, path: _Path, phase: Phase) -> _Path:
        elements = self.weight_sets * self.rows * prod(path.axes.values())
        time = 12 * cost.OP + elements * (3 * cost.ELEMENTWISE + cost.SINE / 2)
        return path.then(time, path.axes, replace(phase, axes=path.axes))


def schedule_items(
    items: Sequence[Item],
    axes: Axes,
    weight_sets: int,
    rows: int,
    *,
    rows_last: bool = False,
    leading: Sequence[int] = (),
) -> Schedule:
    """The steps for a tensor that starts with `axes` and has to end with the `leading` ones first."""
    scheduler, blocks = _Scheduler(weight_sets, rows, rows_last), [item[0] for item in items if isinstance(item, tuple)]
    paths, sizes, building, done = [_Path(0, axes)], [prod(axes.values())], 0.0, 0
    for item in items:
        done += isinstance(item, tuple)
        later = blocks[done : done + tuning.LOOKAHEAD]
        if isinstance(item, tuple):
            paths = scheduler.after_block(paths, *item, later)
            building += scheduler.building_time(*item)
        elif isinstance(item, Shuffle):
            paths = [scheduler.after_shuffle(paths[0], item, later)]
        else:
            paths = [scheduler.after_phase(path, item) for path in paths]
        sizes.append(prod(paths[0].axes.values()))
    best = min((scheduler.after_move(path, leading) for path in paths), key=lambda path: path.time)
    return Schedule(best.steps, best.axes, rows, rows_last, best.time + building, sizes[0], max(sizes), sum(sizes))
