"""Wide circuits that run exactly: `python -m experiments.benchmarks.reach.wide JOB`. Linux only."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from experiments import markdown
from experiments.benchmarks.growth import peak_mebibytes
from experiments.benchmarks.ratios import figure
from experiments.benchmarks.workers import Workers, ask
from experiments.store import Row, rounded

_ROWS, _BATCHES = 32, 5


class Job(NamedTuple):
    kind: str
    ansatz: str
    depth: int
    qubits: int
    noise: str = ""
    reads_last_qubit: bool = False

    @property
    def name(self) -> str:
        details = [f"{self.qubits:,} qubits", *["one output"] * self.reads_last_qubit, *filter(None, [self.noise])]
        return f'`{self.kind}("{self.ansatz}", {self.depth})`: {", ".join(details)}'


_SMALL_NETWORK = Job("PQC", "sim2", 2, 50)
_JOBS = (
    Job("PQC", "qaoa", 1, 784),
    Job("PQC", "qaoa", 1, 10_000),
    Job("QENN", "rot_cnot", 2, 1000),
    Job("QENN", "rot_cnot", 2, 1000, "generic"),
    _SMALL_NETWORK,
    Job("PQC", "sim2", 2, 1000),
    Job("PQC", "sim15", 2, 50),
    Job("PQC", "strongly_entangling", 2, 50),
    Job("QENN", "qaoa", 2, 15, "melbourne"),
    Job("PQC", "qaoa", 1, 1000, "generic"),
    Job("PQC", "tree", 1, 1024, reads_last_qubit=True),
    Job("PQC", "tree", 1, 1024, "depolarizing", reads_last_qubit=True),
    Job("PQC", "tree", 1, 1024, "generic", reads_last_qubit=True),
    Job("PQC", "conv_pool", 1, 32, reads_last_qubit=True),
    Job("PQC", "conv_pool", 1, 1024, reads_last_qubit=True),
)
JOBS = {job.name: job for job in _JOBS}


def _layer(job: Job) -> Any:
    import cirq

    import tfqnn

    noises: dict[str, Callable[[], Any]] = {
        "": lambda: None,
        "depolarizing": lambda: cirq.depolarize(0.001),
        "melbourne": tfqnn.noise.melbourne,
        "generic": lambda: tfqnn.noise.generic(job.qubits),
    }
    observables = cirq.Z(cirq.LineQubit(job.qubits - 1)) if job.reads_last_qubit else None
    return getattr(tfqnn.layers, job.kind)(job.ansatz, job.depth, observables=observables, noise=noises[job.noise]())


def _fit(job: Job) -> Row:
    import keras

    import tfqnn  # noqa: F401, so that no time or memory of the import is counted
    from experiments.benchmarks.interfaces import batch_times

    x = np.random.default_rng(0).uniform(0, np.pi, (_BATCHES * _ROWS, job.qubits)).astype("float32")
    idle, start = peak_mebibytes(), time.perf_counter()
    try:
        model = keras.Sequential([keras.Input((job.qubits,)), _layer(job)])
    except ValueError:
        return {"refused_s": time.perf_counter() - start}
    model.compile("adam", lambda _, outputs: keras.ops.mean(outputs**2))
    build = time.perf_counter() - start
    first, step = batch_times(lambda watch: model.fit(x, np.zeros(len(x)), _ROWS, callbacks=[watch], verbose=0))
    return {"build_s": build, "first_s": first, "step_ms": 1e3 * step, "mebibytes": peak_mebibytes() - idle}


def run(job: str, workers: Workers) -> list[Row]:
    """Each job gets a fresh process, so that it pays for all that a first layer does."""
    ask("reach.wide", _SMALL_NETWORK.name)  # which leaves the compiled contraction on disk
    workers.start("tfqnn")  # and this the other loops
    return [rounded(ask("reach.wide", job))]


def table(rows: Sequence[Row]) -> str:
    by_name, keys = {row["name"]: row for row in rows}, ("build_s", "first_s", "step_ms", "mebibytes")
    lines = []
    for name in filter(by_name.__contains__, JOBS):
        if "refused_s" in (row := by_name[name]):
            lines.append([name, f"refused in {figure(row['refused_s'])}", "", "", ""])
        else:
            lines.append([name, *(figure(row[key]) for key in keys)])
    return markdown.table(["Layer", "Build, s", "First step, s", "Step, ms", "MiB"], lines)


if __name__ == "__main__":
    print(json.dumps(_fit(JOBS[sys.argv[1]])))
