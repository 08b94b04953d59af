"""Divides a call's rows into tasks, and gives each thread the memory that the interpreter needs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.tape import Assembly
from tfqnn.engines.native.loops.tables import Call, Tape
from tfqnn.engines.native.memory import BUFFERS
from tfqnn.engines.native.threads import share

_EVERY_SLICE = (0, tuning.MOST_SLICES)


@cache
def interpreter() -> Any:
    from tfqnn.engines.native.loops.interpreter import INTERPRETER  # Numba loads on first use

    return INTERPRETER


def borrow_cells(cells: int) -> np.ndarray:
    return BUFFERS.borrow(cells * MACHINE.vector_bytes)


def task_length(units: int, unit_time: float, shortest: float = 0.0) -> int:
    """How many of a call's units of work make a task."""
    wanted = min(max(units * unit_time / tuning.TASKS_PER_CALL, tuning.SHORTEST_TASK, shortest), tuning.LONGEST_TASK)
    return max(1, round(wanted / unit_time))


def is_shared(assembly: Assembly) -> bool:
    """A bundle is so large or so slow that all threads always work on one."""
    is_large = assembly.state_cells * MACHINE.vector_bytes >= tuning.SHARED_STATE_BYTES
    return assembly.slices > 1 and (is_large or assembly.time >= tuning.SHARED_STATE_TIME)


class Bundles:
    """Runs legs of a tape on a call's bundles. `saves` says whether the forward legs put tiles aside."""

    def __init__(self, assembly: Assembly, tape: Tape, call: Call, *, saves: bool) -> None:
        self._assembly, self._saves = assembly, saves
        self._interpret = partial(interpreter().by_dtype[assembly.dtype], tape, call)

    def run_alone(self, legs: np.ndarray, memory: tuple, slopes: np.ndarray, bundles: tuple[int, int]) -> None:
        """On this thread. `memory` is the states, the common memory and the private one."""
        self._interpret(legs, *memory, slopes, bundles, _EVERY_SLICE, self._saves)

    def run_together(self, legs: np.ndarray, memory: tuple, slopes: np.ndarray, bundle: int, threads: int) -> None:
        """All threads work on one bundle, leg by leg. `memory` is the states and the common memory."""

        def run_slices(leg: np.ndarray, slices: Iterator[int]) -> None:
            private = borrow_cells(self._assembly.private_cells)
            for number in slices:
                own = private.view(self._assembly.dtype), slopes, (bundle, bundle + 1), (number, number + 1)
                self._interpret(leg, *memory, *own, self._saves)
            BUFFERS.give_back(private)

        for leg, slices in zip(legs[:, None], legs["slices"].tolist(), strict=True):
            share(partial(run_slices, leg), slices, threads)


class Tasks:
    """One call's legs on all of its bundles. A task is some bundles with one set of weights.

    Args:
        assembly: What to run.
        call: The arrays.
        legs: A key of `assembly.legs`.
        kept: Room for every bundle's state, if those outlast the call or come from an earlier one.
        threads: The most to use.
    """

    def __init__(self, assembly: Assembly, call: Call, legs: str, kept: np.ndarray | None, threads: int) -> None:
        self._assembly, self._call, self._kept, self._threads = assembly, call, kept, threads
        self._legs, self._is_forward = assembly.legs[legs], legs == "forward"
        self._saves = kept is not None or legs == "again"
        self._runs = Bundles(assembly, assembly.tape, call, saves=self._saves)
        sets, _, rows = call.outputs.shape
        self._bundles_per_set = assembly.bundles(rows)
        self._bundles = sets * self._bundles_per_set
        share_of_step = tuning.FORWARD_SHARE if self._is_forward else 1 - tuning.FORWARD_SHARE
        self._length = task_length(self._bundles, share_of_step * assembly.time)
        self._tasks_per_set = divided_up(self._bundles_per_set, self._length)
        self._slopes = np.zeros((sets * self._tasks_per_set, 0 if self._is_forward else len(call.weights)))

    def _bundles_of(self, task: int) -> tuple[int, int]:
        weight_set, number = divmod(task, self._tasks_per_set)
        start = weight_set * self._bundles_per_set
        return start + number * self._length, start + min((number + 1) * self._length, self._bundles_per_set)

    def _borrow(self, cells: int, borrowed: list[np.ndarray]) -> np.ndarray:
        borrowed.append(borrow_cells(cells))
        return borrowed[-1].view(self._assembly.dtype)

    def _bundle_memory(self, borrowed: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The states and the common memory."""
        assembly = self._assembly
        cells = assembly.kept_cells if self._saves else assembly.state_cells
        if self._kept is None:
            states, count = self._borrow(cells, borrowed), 1
        else:
            states, count = self._kept.view(assembly.dtype), self._bundles
        common = self._borrow(assembly.common_cells(backward=not self._is_forward), borrowed)
        return states[: count * cells * assembly.lanes].reshape(count, -1), common

    def _run_apart(self, tasks: Iterator[int]) -> None:
        """Each bundle stays on one thread."""
        borrowed: list[np.ndarray] = []
        memory = *self._bundle_memory(borrowed), self._borrow(self._assembly.private_cells, borrowed)
        for task in tasks:
            self._runs.run_alone(self._legs, memory, self._slopes[task], self._bundles_of(task))
        BUFFERS.give_back(*borrowed)

    def _run_together(self) -> None:
        borrowed: list[np.ndarray] = []
        memory = self._bundle_memory(borrowed)
        for task in range(len(self._slopes)):
            for bundle in range(*self._bundles_of(task)):
                self._runs.run_together(self._legs, memory, self._slopes[task], bundle, self._threads)
        BUFFERS.give_back(*borrowed)

    def run(self) -> np.ndarray:
        """Gives the weights' slopes, shape (sets, weights). Both ways add them up in the same order."""
        has_idle_threads = 2 * self._bundles <= self._threads and self._assembly.slices > 1
        has_long_legs = self._assembly.time >= tuning.SHORTEST_SHARED_LEG * len(self._assembly.legs["again"])
        if is_shared(self._assembly) or (has_idle_threads and has_long_legs):
            self._run_together()
        else:
            is_short = self._bundles * self._assembly.time < tuning.SHORTEST_TASK
            share(self._run_apart, len(self._slopes), 1 if is_short else self._threads)
        return self._slopes.reshape(len(self._call.outputs), self._tasks_per_set, self._slopes.shape[1]).sum(axis=1)
