"""Aligned buffers that are used again, since fresh memory costs a page fault for every 4 KiB."""

from __future__ import annotations

import itertools
import os
import threading

import numpy as np

from tfqnn.engines.native.tuning import KEPT_BYTES

_ALIGNMENT = 64  # a cache line, and the widest vector
_MOST_BUFFERS = 64
NO_TICKET = 0


class Buffers:
    """Lends buffers of bytes, and holds some from a forward pass to its backward pass. Both hoards are bounded."""

    def __init__(self) -> None:
        self._idle: list[np.ndarray] = []
        self._held: dict[int, np.ndarray] = {}
        self._tickets = itertools.count(NO_TICKET + 1)
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def borrow(self, size: int) -> np.ndarray:
        """At least that many bytes, of any content."""
        with self._lock:
            for position in reversed(range(len(self._idle))):
                if size <= len(self._idle[position]) <= 2 * size:
                    return self._idle.pop(position)
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % _ALIGNMENT :][:size]

    def give_back(self, *buffers: np.ndarray) -> None:
        with self._lock:
            self._idle += [buffer for buffer in buffers if len(buffer) <= KEPT_BYTES]
            while len(self._idle) > _MOST_BUFFERS or sum(map(len, self._idle)) > KEPT_BYTES:
                del self._idle[0]

    def hold(self, buffer: np.ndarray) -> int:
        """Gives the ticket to claim it with. The oldest buffers go, as their backward pass may never come."""
        with self._lock:
            self._held[ticket := next(self._tickets)] = buffer
            while len(self._held) > _MOST_BUFFERS or sum(map(len, self._held.values())) > KEPT_BYTES:
                del self._held[next(iter(self._held))]
            return ticket

    def claim(self, ticket: int) -> np.ndarray | None:
        with self._lock:
            return self._held.pop(ticket, None)


BUFFERS = Buffers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BUFFERS.renew_lock)  # another thread may have held it
