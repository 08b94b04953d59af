"""How time and memory grow with the job: `python -m experiments.benchmarks.growth JOB FACTOR`. Linux only."""

from __future__ import annotations

import gc
import json
import resource
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments import markdown
from experiments.benchmarks.ratios import by_library, figure
from experiments.benchmarks.workers import Workers, ask
from experiments.store import Row, rounded

_FACTORS = (1, 10)
_MODELS = 200
# From a factor to the layer's class and arguments, and the shape of a batch.
JOBS: dict[str, Callable[[int], tuple[str, dict[str, Any], tuple[int, ...]]]] = {
    "rows: 500, in a QENN of 10 qubits": lambda k: ("QENN", {"ansatz": "sim19", "depth": 3}, (500 * k, 10)),
    "gates: depth 8, in a QENN of 12 qubits": lambda k: ("QENN", {"ansatz": "sim14", "depth": 8 * k}, (16, 12)),
    # The batch's states take 8 MiB, so keeping them after every repeat of the ansatz would add 288 MiB.
    "depth: 4, in a PQC of 16 qubits, 16 rows": lambda k: ("PQC", {"ansatz": "sim15", "depth": 4 * k}, (16, 16)),
    "area: 4 images of 30x30, in a QFEConv2D": lambda k: (
        "QFEConv2D",
        {"filters": 4, "kernel_size": 3, "ansatz": "sim19", "depth": 2},
        (4, *[round(30 * k**0.5)] * 2, 1),
    ),
}


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _fit(job: str, factor: int) -> Row:
    import keras

    import tfqnn
    from experiments.benchmarks.interfaces import batch_times

    kind, arguments, shape = JOBS[job](factor)
    x, idle = np.random.default_rng(0).uniform(0, np.pi, (6 * shape[0], *shape[1:])).astype("float32"), peak_mebibytes()
    model = keras.Sequential([keras.Input(shape[1:]), getattr(tfqnn.layers, kind)(**arguments)])
    model.compile("adam", lambda _, outputs: keras.ops.mean(outputs**2))
    first, step = batch_times(lambda watch: model.fit(x, np.zeros(len(x)), shape[0], callbacks=[watch], verbose=0))
    return {"step_ms": 1e3 * step, "first_s": first, "mebibytes": peak_mebibytes() - idle}


def growth_over_models() -> float:
    """The MiB by which the process grows from the 20th model that it builds and trains to the last."""
    import keras

    import tfqnn

    sizes, x = [], np.ones((4, 4), "float32")
    for seed in range(_MODELS):
        model = keras.Sequential([keras.Input((4,)), tfqnn.layers.QENN(engine="state_vector", seed=seed)])
        model.compile("adam", "mse")
        model.fit(x, x, verbose=0)
        if seed in (19, _MODELS - 1):
            gc.collect()
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20)
    return sizes[1] - sizes[0]


def run(job: str, workers: Workers) -> list[Row]:
    """Each size gets a fresh process, since a process's peak memory never falls."""
    workers.start("tfqnn")  # which leaves the compiled loops on disk
    return [{"library": f"times {factor}", **rounded(ask("growth", job, str(factor)))} for factor in _FACTORS]


def table(rows: Sequence[Row]) -> str:
    lines = []
    for job, found in by_library(rows, JOBS).items():
        small, large = (found[f"times {factor}"] for factor in _FACTORS)
        step, first, memory = (
            f"{figure(small[key])} to {figure(large[key])}" for key in ("step_ms", "first_s", "mebibytes")
        )
        slowdown, added = large["step_ms"] / small["step_ms"], large["mebibytes"] - small["mebibytes"]
        lines.append([job, step, figure(slowdown), first, memory, f"{added:+.0f}"])
    return markdown.table(["What grows tenfold", "Step, ms", "Times as long", "First step, s", "MiB", "Added"], lines)


if __name__ == "__main__":
    print(json.dumps(_fit(sys.argv[1], int(sys.argv[2]))))
