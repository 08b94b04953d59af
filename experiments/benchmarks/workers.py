"""The processes that do the timing. Each library has its own, so that none inherits another's threads or caches."""

from __future__ import annotations

import gc
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from experiments.benchmarks.timing import find

ROOT = Path(__file__).parents[2]
KERNEL_PYTHON = ROOT / ".venv-kernel-peers/bin/python"
_PATIENCE_S = 900
_PEERS = ("pennylane", "tensorcircuit", "mindquantum")
# Numba takes the host's features unless it is given others, whatever the CPU's name.
_HELD_TO_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


def describe_cpu() -> dict[str, Any]:
    """The CPU's name, and the width in bits of the widest vectors that it has."""
    path = Path("/proc/cpuinfo")
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    bits = 512 if "avx512f" in text else 256 if "avx2" in text else 128
    return {"cpu": name[1] if name else platform.processor(), "vector_bits": bits}


def ask(module: str, *arguments: str, **environment: str) -> Any:
    """What a module prints last, in a fresh process: for jobs that measure memory or change TensorFlow's devices."""
    return ask_with(sys.executable, module, *arguments, **environment)


def ask_with(python: str, module: str, *arguments: str, **environment: str) -> Any:
    """Like `ask`, on this interpreter."""
    command = [python, "-m", f"experiments.benchmarks.{module}", *arguments]
    variables = os.environ | environment
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=variables, timeout=_PATIENCE_S)
    if result.returncode:
        raise RuntimeError(f"Timing {arguments} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout.splitlines()[-1])


class _Worker:
    """A process that imports its library once, and then sleeps between calls."""

    def __init__(self, python: str, environment: dict[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-P", "-m", "experiments.benchmarks.workers"],  # -P leaves the choice of tfqnn to PYTHONPATH
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=os.environ | environment,
        )

    def call(self, function: str, *arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(_PATIENCE_S, self.process.kill)
        watchdog.start()
        try:
            print(json.dumps([function, *arguments]), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if not answer:
            self.process.wait()
            self._log.seek(0)
            raise RuntimeError(f"{function}{arguments} failed:\n{self._log.read()[-2000:]}")
        return json.loads(answer)

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._log.close()


class Workers:
    """Starts each process on first use. Only one works at a time.

    Args:
        peer_python: The interpreter that has PennyLane, TensorCircuit and MindQuantum.
        release: The folder that holds the `tfqnn` package of the release that we compare with.
        kernel_python: The interpreter that has Qiskit ML, sQUlearn and PennyLane.
    """

    def __init__(self, peer_python: Path, release: Path, kernel_python: Path = KERNEL_PYTHON) -> None:
        self.kernel_python = kernel_python.absolute()
        self._peer_python, self._release = peer_python.absolute(), release.absolute()
        self._running: dict[str, _Worker] = {}

    def start(self, process: str) -> None:
        """Does nothing if the process is running. One that has failed is replaced."""
        if process in self._running and self._running[process].process.poll() is None:
            return
        self._running[process] = self._new_worker(process)
        if process in ("tfqnn", "avx2"):
            self._running[process].call("tensorflow_steps.warm_up")

    def call(self, process: str, function: str, *arguments: Any) -> Any:
        """Calls a function of this package, such as "timing.measure", in the named process."""
        self.start(process)
        return self._running[process].call(function, *arguments)

    def stop(self) -> None:
        while self._running:
            self._running.popitem()[1].stop()

    def _new_worker(self, process: str) -> _Worker:
        folders = [self._release, ROOT] if process == "release" else [ROOT]
        if not (folders[0] / "tfqnn").is_dir():
            raise RuntimeError(f"{folders[0]} holds no release of tfqnn. Run `make .release/tfqnn`, or give --release.")
        environment = {"PYTHONPATH": os.pathsep.join(map(str, folders))} | (_HELD_TO_AVX2 if process == "avx2" else {})
        return _Worker(str(self._peer_python) if process in _PEERS else sys.executable, environment)


def _serve() -> None:
    # The libraries print too, so the answers keep the real output to themselves.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        result = find(name)(*arguments)
        gc.collect()  # now, and not while something is being timed
        print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
