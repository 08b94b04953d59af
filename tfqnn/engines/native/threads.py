"""Shares tasks between the calling thread and helpers of our own.

Numba's own pools would compete with TensorFlow's, and its fallback pool aborts when two threads call at once.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache

# Threads start only when they are needed.
_MOST_HELPERS = 256


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool per process, as a fork leaves the threads behind."""
    return ThreadPoolExecutor(_MOST_HELPERS, "tfqnn")


def share(work: Callable[[Iterator[int]], None], tasks: int, threads: int) -> None:
    """Calls `work` on up to that many threads. Between them, their iterators give each number below `tasks` once."""
    if threads <= 1 or tasks <= 1:
        work(iter(range(tasks)))
        return
    waiting = deque(range(tasks))

    def claims() -> Iterator[int]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    started: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # no thread can start once the interpreter is shutting down
            for _ in range(min(threads, tasks) - 1):
                started.append(_helpers(os.getpid()).submit(work, claims()))
        work(claims())
    finally:
        waiting.clear()  # after an error or Ctrl-C, the helpers stop at the end of their task
        for helper in started:
            if not helper.cancel():
                helper.result()
