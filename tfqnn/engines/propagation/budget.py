"""Shares the memory among the threads that pull strings back."""

from __future__ import annotations

import threading

from tfqnn.engines.machine import MACHINE


class TooLargeError(Exception):
    """The strings would outgrow the memory. The argument is the bytes that they are expected to need at least."""


class Budget:
    """Each thread has a small share, and they take turns to exceed it. So their number decides no refusal.

    Attributes:
        memory: The bytes that one observable may take, and as many for the results of all.
        share: The bytes that each thread may take at any time.
        turn: Held by the thread that takes more.
    """

    def __init__(self, threads: int) -> None:
        self.memory = MACHINE.memory / 2
        self.share, self.turn = self.memory / 8 / threads, threading.Lock()
        self._refused: float | None = None

    def check(self, size: float = 0) -> None:
        """Raises if that many bytes are too many, or if another thread's were."""
        if self._refused is None and size > self.memory:
            self._refused = size
        if self._refused is not None:
            raise TooLargeError(self._refused)
