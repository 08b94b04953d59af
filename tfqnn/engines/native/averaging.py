"""Draws the trajectories of a call's rows, and averages their outputs or their gradients."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.moves import Course
from tfqnn.engines.native.loops.tables import Call
from tfqnn.engines.native.runner import Runner
from tfqnn.engines.native.tasks import is_shared, task_length
from tfqnn.engines.native.threads import share
from tfqnn.engines.native.trajectory import Stop, Trajectory, most_checkpoints

# The backward pass draws anew. With the same draws, the gradient of a loss such as "mse" would be biased.
_FORWARD, _BACKWARD = 0, 1
# A row's group, its filter and its number.
Place = tuple[int, int, int]
# Each trajectory's stops, and its share of the mean. Its other operators are in place while it is the current item.
Drawn = Iterator[tuple[list[Stop], float]]


def _entropy(seed: np.ndarray, direction: int) -> list[int]:
    return [*seed.astype(np.int64).view(np.uint32).tolist(), direction]  # NumPy takes no negative seed


class TrajectoryRunner:
    """Like a `Runner`, for a course with channels. Each row has `count` trajectories of its own."""

    def __init__(self, course: Course, dtype: str, count: int) -> None:
        runner = Runner(course, dtype)
        self.prepare, self._dtype, self._count = runner.prepare, dtype, count
        self._assembly, self._starts = runner.assembly_for(sets=1, rows=1)[0], course.start.size
        draws = self._assembly.draws
        # For each channel, a random number picks the first operator whose bound is above it, or else makes a stop.
        self._bounds = [draw.alternatives.least.cumsum() for draw in draws]
        for bounds, draw in zip(self._bounds, draws, strict=True):
            if not draw.alternatives.varies.any():
                bounds[-1] = 1  # whatever the rounding
        self._first_bounds = np.array([bounds[0] for bounds in self._bounds])
        self._mean_stops = sum(1 - bounds[-1] for bounds in self._bounds)
        in_python = tuning.TRAJECTORY_TIME + self._mean_stops * tuning.STOP_TIME
        in_loops = self._assembly.time + self._mean_stops * tuning.STOP_TIME_PER_CELL * self._assembly.state_cells
        self._time, self._suits_threads = in_python + in_loops, in_loops > in_python

    def estimate(self, sets: int, rows: int) -> tuple[float, float]:
        """The microseconds of a step on two cores, and its bytes."""
        assembly, at_once = self._assembly, 1 if is_shared(self._assembly) else MACHINE.cores
        states = 1 + min(most_checkpoints(assembly), 2 * self._mean_stops + 4 * bool(self._mean_stops))
        cells = states * assembly.state_cells + assembly.common_cells(backward=True)
        at_the_ends = (assembly.outputs + self._starts) * 8 * (sets * rows + tuning.TASKS_AT_ONCE) * 4
        time = sets * rows * self._count * self._time * (1 + tuning.FORWARD_SHARE) / 2
        return time, at_once * cells * MACHINE.vector_bytes + at_the_ends

    def _draw(self, trajectory: Trajectory, generator: np.random.Generator, count: int) -> Drawn:
        """Trajectories that make the same choices and no stop are run once."""
        draws, choices = self._assembly.draws, self._assembly.choices
        drawn: Counter[tuple[tuple[tuple[int, int], ...], tuple[tuple[int, float], ...]]] = Counter()
        for _ in range(count):
            numbers, jumps, stops = generator.random(len(draws)), [], []
            for channel in np.flatnonzero(numbers >= self._first_bounds).tolist():
                bounds, number = self._bounds[channel], numbers[channel]
                if number < bounds[-1]:
                    jumps.append((channel, int(bounds.searchsorted(number, "right"))))
                else:
                    stops.append((channel, number - bounds[-1]))
            drawn[tuple(jumps), tuple(stops)] += 1
        for (own_jumps, own_stops), times in drawn.items():
            for channel, choice in own_jumps:
                trajectory.instructions[draws[channel].instruction] = choices[draws[channel].first_choice + choice]
            yield [Stop(draws[channel], luck) for channel, luck in own_stops], times / self._count
            for channel, _ in (*own_jumps, *own_stops):
                trajectory.instructions[draws[channel].instruction] = choices[draws[channel].first_choice]

    def _call_for(self, place: Place, features: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> Call:
        group, own_filter, row = place
        inputs = (
            features[:, group, row, None, None],
            weights[:, group, own_filter, None],
            starts[:, group, row, None, None],
        )
        results = (1, self._assembly.outputs, 1), inputs[0].shape, inputs[2].shape
        return Call(*(np.array(array, self._dtype) for array in inputs), *(np.zeros(s, self._dtype) for s in results))

    def _sums(
        self,
        inputs: tuple[np.ndarray, np.ndarray, np.ndarray],
        seed: list[int],
        threads: int,
        add_up: Callable[[Place, Trajectory, Call, Drawn], np.ndarray],
        size: int,
    ) -> np.ndarray:
        """Shape (groups, filters, size, rows). A task is some of one row's trajectories, and `add_up` does one."""
        shape = (*inputs[1].shape[1:], inputs[2].shape[2])
        rows = int(np.prod(shape))
        length = min(self._count, task_length(rows * self._count, self._time, tuning.SHORTEST_TASK_OF_TRAJECTORIES))
        tasks_per_row, sums = divided_up(self._count, length), np.zeros((rows, size))
        threads = threads if self._suits_threads else 1  # which would only queue for Python's lock
        on_a_state, on_tasks = (threads, 1) if is_shared(self._assembly) else (1, threads)
        tape = self._assembly.tape  # written on first use, so before the threads start

        def run(task: int) -> np.ndarray:
            row, number = divmod(task, tasks_per_row)
            group, own_filter, own_row = map(int, np.unravel_index(row, shape))
            call = self._call_for(place := (group, own_filter, own_row), *inputs)
            count, generator = min(length, self._count - number * length), np.random.default_rng([*seed, row, number])
            with closing(Trajectory(self._assembly, tape, call, on_a_state)) as trajectory:
                return add_up(place, trajectory, call, self._draw(trajectory, generator, count))

        # Tasks are added up in their order, so that the number of threads changes no digit.
        for first in range(0, rows * tasks_per_row, tuning.TASKS_AT_ONCE):
            tasks = np.arange(first, min(first + tuning.TASKS_AT_ONCE, rows * tasks_per_row))
            results = np.zeros((len(tasks), size))

            def work(claims: Iterator[int], first: int = first, results: np.ndarray = results) -> None:
                for claim in claims:
                    results[claim] = run(first + claim)

            share(work, len(tasks), on_tasks)
            np.add.at(sums, tasks // tasks_per_row, results)
        return sums.reshape(*shape, size).swapaxes(2, 3)

    def forward(
        self, features: np.ndarray, weights: np.ndarray, starts: np.ndarray, seed: np.ndarray, *, threads: int
    ) -> np.ndarray:
        def add_up(place: Place, trajectory: Trajectory, call: Call, drawn: Drawn) -> np.ndarray:
            outputs = np.zeros(self._assembly.outputs)
            for stops, share_of_mean in drawn:
                outputs += share_of_mean * trajectory.forward(stops)
            return outputs

        means = self._sums(
            (features, weights, starts), _entropy(seed, _FORWARD), threads, add_up, self._assembly.outputs
        )
        return means.astype(self._dtype)

    def backward(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        starts: np.ndarray,
        upstream: np.ndarray,
        seed: np.ndarray,
        *,
        threads: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients of the three inputs, from that of the outputs."""

        def add_up(place: Place, trajectory: Trajectory, call: Call, drawn: Drawn) -> np.ndarray:
            (group, own_filter, row), for_starts = place, np.zeros(len(starts))
            for stops, share_of_mean in drawn:
                for_starts += trajectory.backward(stops, share_of_mean * upstream[group, own_filter, :, row])
            return np.concatenate([call.feature_slopes[:, 0, 0], trajectory.weight_slopes, for_starts])

        ends = np.cumsum([len(features), len(weights), len(starts)])
        slopes = self._sums((features, weights, starts), _entropy(seed, _BACKWARD), threads, add_up, ends[-1])
        for_features, for_weights, for_starts = np.split(np.moveaxis(slopes, 2, 0), ends[:-1])
        filter_axis, row_axis = 2, 3
        return (
            for_features.sum(filter_axis).astype(self._dtype),
            for_weights.sum(row_axis).astype(self._dtype),
            for_starts.sum(filter_axis).astype(self._dtype),
        )
