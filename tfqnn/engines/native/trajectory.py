"""Runs one trajectory of one row, forward and backward.

A trajectory is the tape with one Kraus operator chosen for each channel. Most are chosen beforehand. At the few
channels whose choice depends on the state, the run makes a *stop*, and tries the operators on the whole state.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.instructions import Draw
from tfqnn.engines.native.assembly.tape import Assembly
from tfqnn.engines.native.loops import tables
from tfqnn.engines.native.loops.tables import Call, Tape
from tfqnn.engines.native.memory import BUFFERS
from tfqnn.engines.native.tasks import Bundles, borrow_cells, is_shared

# A longer sum is made of shorter ones, which keeps its rounding error small.
_LONGEST_SUM = 256


class Stop(NamedTuple):
    """A channel, and a random number below the probability that its operators' `least` leave."""

    draw: Draw
    luck: float


class _Point(NamedTuple):
    """Just before an instruction."""

    stage: int
    instruction: int


def _before(stop: Stop) -> _Point:
    return _Point(stop.draw.stage, stop.draw.instruction)


def _after(stop: Stop) -> _Point:
    return _Point(stop.draw.stage, stop.draw.instruction + 1)


def most_checkpoints(assembly: Assembly) -> int:
    """How many states a backward pass may keep. With more stops it computes some again."""
    room = tuning.CHECKPOINTS_SHARE * MACHINE.memory / (1 if is_shared(assembly) else MACHINE.cores)
    return int(room // (assembly.state_cells * MACHINE.vector_bytes))


class Trajectory:
    """The memory and the tape for one row's trajectories, one after another.

    Args:
        assembly: A course with channels.
        tape: The assembly's, which is left as it is.
        call: Arrays for a single row.
        threads: How many work on the state.

    Attributes:
        instructions: The tape's own, for the caller to choose operators in.
        weight_slopes: `backward` adds to these, and to the call's `feature_slopes`.
    """

    def __init__(self, assembly: Assembly, tape: Tape, call: Call, threads: int) -> None:
        self._assembly, self._call, self._threads = assembly, call, threads
        self._whole_stages = tape.stages
        self._stages, self.instructions = self._whole_stages.copy(), tape.instructions.copy()
        self._tape = tape._replace(stages=self._stages, instructions=self.instructions)
        self._bundles = Bundles(assembly, self._tape, call, saves=False)
        self._borrowed = [borrow_cells(cells) for cells in (assembly.state_cells, assembly.common_cells(backward=True))]
        self._borrowed.append(borrow_cells(assembly.private_cells))
        state, self._common, self._private = (memory.view(assembly.dtype) for memory in self._borrowed)
        self._state = state[: assembly.state_cells * assembly.lanes]
        self._gradient = self._common[self._tape.sizes[0]["gradient_at"] * assembly.lanes :][: len(self._state)]
        self.weight_slopes = np.zeros(len(call.weights))
        self._run(assembly.legs_of(tables.ANGLES))

    def close(self) -> None:
        BUFFERS.give_back(*self._borrowed)

    def _run(self, legs: np.ndarray) -> None:
        memory = self._state[None], self._common
        if self._threads > 1:
            self._bundles.run_together(legs, memory, self.weight_slopes, 0, self._threads)
        else:
            self._bundles.run_alone(legs, (*memory, self._private), self.weight_slopes, (0, 1))

    def _between(self, start: _Point | None, end: _Point | None, kind: int) -> None:
        """Runs or undoes a part of the tape. None is its first or last point."""
        stages, first, last = self._stages, 0, len(self._stages) - 1
        stages[:] = self._whole_stages
        # At a point inside a stage, every tile is whole, and its cells stand in the state as they do in the tile.
        if start is not None:
            first, stages["first"][start.stage] = start
            stages["loaded"][first] = stages["size"][first]
        if end is not None:
            last, stages["end"][end.stage] = end
            stages["tile_strides"][last] = tables.IN_ORDER
        legs = self._assembly.legs_of(kind)
        self._run(legs[first : last + 1] if kind == tables.FORWARD else legs[len(legs) - 1 - last : len(legs) - first])

    def _numbers_at(self, stop: Stop) -> int:
        """How many of the state's numbers are in use by then."""
        stage = self._whole_stages[stop.draw.stage]
        return int(stage["tiles"] * stage["size"]) * self._assembly.lanes

    @staticmethod
    def _squared_length(state: np.ndarray) -> float:
        parts = state.reshape(-1, min(len(state), _LONGEST_SUM))
        return float(np.einsum("ij,ij->i", parts, parts).sum(dtype=np.float64))

    def _choose(self, stop: Stop, original: np.ndarray) -> float:
        """Applies an operator to the state, which has a copy in `original`. Gives the factor that normalizes it."""
        (_, scales, least, varies), state = stop.draw.alternatives, self._state[: len(original)]

        def attempt(choice: int) -> float:
            self.instructions[stop.draw.instruction] = self._assembly.choices[stop.draw.first_choice + choice]
            self._between(_before(stop), _after(stop), tables.FORWARD)
            return self._squared_length(state)

        before, luck, likeliest = self._squared_length(original), stop.luck, (0.0, 0)
        for choice in np.flatnonzero(varies).tolist():
            after = attempt(choice)
            chance = scales[choice] * after - least[choice] * before
            if (luck := luck - chance / (before or math.nan)) < 0:
                return after**-0.5
            likeliest = max(likeliest, (scales[choice] * after, choice))
            state[:] = original
        return (attempt(likeliest[1]) or 1) ** -0.5  # only after a rounding error, or for a state of NaN

    def _evolve(self, stops: list[Stop], spacing: int) -> tuple[list[float], dict[int, np.ndarray]]:
        """Gives the factor at each stop, and the state before every so many stops."""
        self._run(self._assembly.legs_of(tables.START))
        factors, checkpoints, point = [], {}, None
        for number, stop in enumerate(stops):
            self._between(point, _before(stop), tables.FORWARD)
            state = self._state[: self._numbers_at(stop)]
            if (number + 1) % spacing == 0:
                original = checkpoints[number] = state.copy()
            else:
                original = self._gradient[: len(state)]  # which is idle so far
                original[:] = state
            factors.append(self._choose(stop, original))
            state *= factors[-1]
            point = _after(stop)
        self._between(point, None, tables.FORWARD)
        return factors, checkpoints

    def _restore(self, number: int, stops: list[Stop], factors: list[float], kept: dict[int, np.ndarray]) -> None:
        """Brings back the state before a stop, from the last checkpoint or else from the start."""
        first = max((earlier for earlier in kept if earlier <= number), default=0)
        if first in kept:
            self._state[: len(kept[first])] = kept[first]
        else:
            self._run(self._assembly.legs_of(tables.START))
            self._between(None, _before(stops[0]), tables.FORWARD)
        for passed in range(first, number):
            self._between(_before(stops[passed]), _after(stops[passed]), tables.FORWARD)
            self._state[: self._numbers_at(stops[passed])] *= factors[passed]
            self._between(_after(stops[passed]), _before(stops[passed + 1]), tables.FORWARD)

    def _normalizer(self) -> float:
        """An operator that was chosen blindly leaves the state at another length."""
        return 1 / (self._squared_length(self._state) or 1)

    def forward(self, stops: list[Stop]) -> np.ndarray:
        """The outputs."""
        self._evolve(stops, spacing=len(stops) + 1)
        self._call.outputs[:] = 0
        self._run(self._assembly.legs_of(tables.READ, tables.OUTPUT))
        return self._normalizer() * self._call.outputs[0, :, 0]

    def backward(self, stops: list[Stop], upstream: np.ndarray) -> np.ndarray:
        """Gives the slopes of the first values. All factors count as constants, which makes the mean slopes exact."""
        factors, kept = self._evolve(stops, spacing=len(stops) // (most_checkpoints(self._assembly) + 1) + 1)
        self._call.outputs[0, :, 0] = self._normalizer() * upstream
        self._run(self._assembly.legs_of(tables.UPSTREAM, tables.SEED))
        point = None
        for number, stop in reversed(list(enumerate(stops))):
            self._between(_before(stop), point, tables.BACKWARD)
            self._gradient[: self._numbers_at(stop)] *= factors[number]
            self._restore(number, stops, factors, kept)  # a jump cannot be undone
            point = _before(stop)
        self._between(None, point, tables.BACKWARD)
        self._run(self._assembly.legs_of(tables.SLOPES))
        return self._call.start_slopes[:, 0, 0]
