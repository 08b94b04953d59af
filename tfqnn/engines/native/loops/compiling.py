"""How the loops are compiled, and kept on disk."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding
from numba.core import event

from tfqnn import arithmetic
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.native.loops.numba_internals import WITHOUT_REFERENCE_COUNTS

# The loops allocate nothing, so they need no reference counts, which would take a third of a small circuit's time.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_OPTIONS |= WITHOUT_REFERENCE_COUNTS
# For functions that only other compiled functions call. Inlining the large ones would only lengthen the compilation.
compiled: Callable[[Callable[..., Any]], Any] = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
divided_up, rounded_up = inlined(arithmetic.divided_up), inlined(arithmetic.rounded_up)


def _cache_name(function: Callable[..., Any], dtype: str) -> str:
    """Numba names its files after the function, so this gives every variant files of its own.

    By itself it notices changes to the function's own file only, and two processes that add different variants to one
    index at the same time can mix them up.
    """
    folders = {Path(__file__).parent, Path(function.__code__.co_filename).parent}
    files = [Path(arithmetic.__file__), *(path for folder in sorted(folders) for path in sorted(folder.glob("*.py")))]
    sources = [path.read_bytes() for path in files]
    cpu = (binding.get_host_cpu_name(), numba.config.CPU_NAME, numba.config.CPU_FEATURES, MACHINE.vector_bytes)
    digest = hashlib.sha256(b"".join(sources) + repr(cpu).encode()).hexdigest()
    return f"{function.__name__}_{dtype}_{digest[:16]}"


class _Announcement(event.Listener):
    """Numba reports a compilation only if its cache had nothing."""

    def __init__(self, function: Any, text: str) -> None:
        self._function, self._text = function, text

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self._function:
            print(self._text, file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


class Entry:
    """A function that Python calls, compiled once per machine and dtype. `what` names it in the line that says so.

    Attributes:
        by_dtype: The compiled functions. Working out the types of their arguments would take longer than a small call,
            so they check none: arrays must be contiguous, and of the example's dtypes and ranks.
    """

    def __init__(self, what: str, function: Callable[..., Any]) -> None:
        self._what, self._function = what, function
        self.by_dtype: dict[str, Callable[..., Any]] = {}

    def prepare(self, dtype: str, example: Callable[[], tuple[Any, ...]]) -> None:
        """Loads or compiles it for arguments like the example's. Numba lets one thread do that at a time."""
        if dtype in self.by_dtype:
            return
        variant = FunctionType(self._function.__code__, self._function.__globals__)
        variant.__qualname__ = _cache_name(self._function, dtype)
        try:
            dispatcher, how_often = numba.njit(variant, cache=True, **_OPTIONS), "once on this machine"
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            dispatcher = numba.njit(variant, **_OPTIONS)
            how_often = "in every process, until NUMBA_CACHE_DIR names a folder that can be written"
        text = f"tfqnn: compiling {self._what} for {dtype}. This takes some seconds, {how_often}."
        signature = tuple(map(numba.typeof, example()))
        with event.install_listener("numba:compile", _Announcement(dispatcher, text)):
            with suppress(OSError):  # a full disk fails only the saving, after the compilation
                dispatcher.compile(signature)
            self.by_dtype[dtype] = dispatcher.compile(signature)
