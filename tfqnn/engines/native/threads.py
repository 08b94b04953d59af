"""Shares tasks between the calling thread and helpers of our own.

Numba's own pools would compete with TensorFlow's, and its fallback pool aborts when two threads call at once.
"""

from __future__ import annotations

import ctypes
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial


class _Job:
    """Work that a helper does only if it gets to it before the caller has finished."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._taken = threading.Lock()
        self.error: BaseException | None = None

    def run(self) -> None:
        with self._taken:
            try:
                if self._work is not None:
                    self._work()
            except BaseException as error:
                self.error = error

    def close(self) -> None:
        """Waits for it, if it has started."""
        with self._taken:
            self._work = None


class _Helper:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._cores: set[int] = set()
        self._thread = threading.Thread(target=self._serve, name="tfqnn", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while True:
            self.jobs.get().run()

    def keep_to(self, cores: set[int]) -> None:
        if cores and cores != self._cores and sys.platform == "linux":
            with suppress(OSError):
                os.sched_setaffinity(self._thread.native_id or 0, cores)
            self._cores = cores


@cache
def _idle_helpers(process: int) -> deque[_Helper]:
    """By process, as a fork leaves the threads behind."""
    return deque()


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.PyDLL(None)


def _other_cores() -> set[int]:
    """The cores that the caller may use, but for the one that it is on.

    While one of TensorFlow's threads spins in wait for work, Linux wakes a helper on the caller's own core, and takes
    milliseconds to move it.
    """
    return os.sched_getaffinity(0) - {_c_library().sched_getcpu()} if sys.platform == "linux" else set()


def share(work: Callable[[Iterator[int]], None], tasks: int, threads: int) -> None:
    """Calls `work` on up to that many threads. Between them, their iterators give each number below `tasks` once."""
    if threads <= 1 or tasks <= 1:
        work(iter(range(tasks)))
        return
    waiting, idle, cores = deque(range(tasks)), _idle_helpers(os.getpid()), _other_cores()

    def claims() -> Iterator[int]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    given: dict[_Helper, _Job] = {}
    try:
        with suppress(RuntimeError):  # no thread can start past the system's limit, or while Python shuts down
            for _ in range(min(threads, tasks) - 1):
                try:
                    helper = idle.pop()
                except IndexError:
                    helper = _Helper()
                helper.keep_to(cores)
                helper.jobs.put(given.setdefault(helper, _Job(partial(work, claims()))))
        work(claims())
    finally:
        waiting.clear()  # after an error or Ctrl-C, the helpers stop at the end of their task
        for helper, job in given.items():
            job.close()
            idle.append(helper)
    for job in given.values():
        if job.error is not None:
            raise job.error
