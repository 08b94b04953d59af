"""What this process may use of the machine that it runs on."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import joblib

_ASSUMED_MEMORY = 16 * 2**30  # where the system does not tell
# The rest is left to Python, TensorFlow and the data.
_USABLE_SHARE = 0.8


class Machine:
    """The one description of the machine. `root` is where `proc` and `sys` are mounted."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    @property
    def memory(self) -> float:
        """The bytes that one plan may need, within the limits of the host, the container and the process."""
        installed = _ASSUMED_MEMORY
        if hasattr(os, "sysconf"):
            installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return _USABLE_SHARE * min([installed, *self._container_limits, *self._room_in_process()])

    @cached_property
    def cores(self) -> int:
        """Those that `taskset` and a container's quota leave."""
        return joblib.cpu_count()

    @cached_property
    def vector_bytes(self) -> int:
        """The width of the vectors in the code that Numba makes, which `NUMBA_CPU_NAME` can hold to AVX2's."""
        from llvmlite import binding
        from numba import config

        features = config.CPU_FEATURES
        if features is None:
            features = binding.get_host_cpu_features().flatten()
        if "+avx512f" in features.split(",") and (config.CPU_NAME is None or config.CPU_FEATURES):
            return 64
        return 32 if "+avx" in features.split(",") else 16

    @cached_property
    def _container_limits(self) -> list[int]:
        """The limits of this process's control group and of those above it, in either version of Linux's files."""
        limits = []
        for line in self._read("proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            own = Path(group.lstrip("/"))
            texts = (self._read(Path("sys/fs/cgroup", mount, folder, name)) for folder in (own, *own.parents))
            limits += [int(text) for text in texts if text.strip().isdigit()]  # no limit is written "max"
        return limits

    def _room_in_process(self) -> Iterator[int]:
        """What `ulimit -v` and `ulimit -d` leave. They count address space, of which TensorFlow has taken much."""
        if sys.platform != "linux":
            return
        import resource

        for kind, column in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                pages = self._read("proc/self/statm").split()
                yield max(0, limit - (int(pages[column]) * resource.getpagesize() if pages else 0))

    def _read(self, path: str | Path) -> str:
        with suppress(OSError):
            return (self._root / path).read_text(encoding="utf-8")
        return ""


MACHINE = Machine()
