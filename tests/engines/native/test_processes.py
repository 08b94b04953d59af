"""Forks, workers, Ctrl-C, and where the compiled loops are kept."""

import sys
import tempfile
import threading

import numba
import numpy as np
import pytest

from tests.processes import in_fresh_process
from tfqnn.engines.native.loops import compiling, numba_internals
from tfqnn.engines.native.threads import share


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and sends itself a signal")
def test_forks_workers_and_ctrl_c():
    found = in_fresh_process("native_processes")
    assert found["here"] == found["forked"] == found["worker"] == found["after"]
    assert found["ctrl_c"] is not None and found["ctrl_c"] < 10


def _double(array):
    array[0] *= 2


def _doubled(capsys):
    """What a new process would compute, and what it would say."""
    entry, array = compiling.Entry("a test", _double), np.ones(1, "float32")
    entry.prepare("float32", lambda: (array,))
    entry.by_dtype["float32"](array)
    return array.item(), capsys.readouterr().err


def test_a_compilation_is_announced_and_happens_once(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    line = "tfqnn: compiling a test for float32. This takes some seconds, once on this machine.\n"
    assert [_doubled(capsys), _doubled(capsys)] == [(2, line), (2, "")]


def test_it_runs_where_no_folder_can_be_written(monkeypatch, capsys):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Numba's probe; permissions would not stop root
    value, line = _doubled(capsys)
    assert value == 2 and "NUMBA_CACHE_DIR" in line


def test_numba_can_still_leave_out_reference_counts():
    assert numba_internals.WITHOUT_REFERENCE_COUNTS


def test_a_helpers_error_reaches_the_caller():
    helped = threading.Event()

    def work(tasks):
        if threading.current_thread().name == "tfqnn":
            helped.set()
            raise MemoryError("in a helper")
        assert helped.wait(30)

    with pytest.raises(MemoryError, match="in a helper"):
        share(work, tasks=2, threads=2)
