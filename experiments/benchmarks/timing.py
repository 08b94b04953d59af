"""Times one library on one workload, in its own process: `python -m experiments.benchmarks.timing LIBRARY NAME`.

With `forward` as a third argument, another library is timed without the gradient too.
"""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.benchmarks.workloads import WORKLOADS

# Runs that many steps, and gives the last loss and gradient.
Steps = Callable[[int], tuple[Any, Any]]

# The other libraries pay the same for every patch and filter, so their convolutions are timed on a slice and scaled.
SLICE_ROWS, NOISY_SLICE_ROWS = 405, 4
# Short steps run this many to a call, as with Keras's `steps_per_execution`, since a call alone costs about 0.2 ms.
STEPS_PER_CALL, SHORT_STEP = 32, 0.005
SECONDS, FEWEST_CALLS = 2.0, 3
# Calls that add up to this are enough, however few.
MOST_SECONDS = 6.0

# The module, its function, and that function's options.
LIBRARIES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "tfqnn": ("tensorflow_steps", "tfqnn_steps", {}),
    "tfqnn-xla": ("tensorflow_steps", "tfqnn_steps", {"xla": True}),
    "tfqnn-natural": ("tensorflow_steps", "tfqnn_natural_steps", {}),
    "tfqnn-state_vector": ("tensorflow_steps", "tfqnn_steps", {"engine": "state_vector"}),
    "tfqnn-pauli": ("tensorflow_steps", "tfqnn_steps", {"engine": "pauli"}),
    "tfq": ("tensorflow_steps", "tfq_steps", {}),
    "lightning": ("peer_steps", "lightning_steps", {}),
    "pennylane-jax": ("peer_steps", "pennylane_jax_steps", {}),
    "pennylane-natural": ("peer_steps", "pennylane_natural_steps", {}),
    "tensorcircuit": ("peer_steps", "tensorcircuit_steps", {}),
    "tensorcircuit-lightcone": ("peer_steps", "tensorcircuit_steps", {"enable_lightcone": True}),
}


def seconds_of(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_seconds(action: Callable[[], Any], seconds: float = SECONDS) -> float:
    times: list[float] = []
    while sum(times) < (seconds if len(times) >= FEWEST_CALLS else MOST_SECONDS):
        times.append(seconds_of(action))
    return statistics.median(times)


def time_steps(steps: Steps) -> dict[str, float]:
    results: list[np.ndarray] = []

    def run(count: int) -> None:
        results[:] = map(np.asarray, steps(count))

    first = seconds_of(lambda: run(1))
    second = seconds_of(lambda: run(1))
    count = STEPS_PER_CALL if second < SHORT_STEP else 1
    return {
        "step_ms": 1e3 * (second if second > MOST_SECONDS else median_seconds(lambda: run(count)) / count),
        "first_call_s": first,
        "loss": float(results[0]),
        "gradient_norm": float(np.linalg.norm(results[1])),
    }


def measure(library: str, name: str, forward: str = "") -> dict[str, Any]:
    work, (module, function, options) = WORKLOADS[name], LIBRARIES[library]
    rows, scale = work.rows, 1.0
    if work.images and not library.startswith("tfqnn"):
        rows = min(work.rows, NOISY_SLICE_ROWS if work.is_noisy else SLICE_ROWS)
        scale = work.filters * work.rows / rows
    make_steps = getattr(importlib.import_module(f"experiments.benchmarks.{module}"), function)
    row = time_steps(make_steps(work, *work.inputs(rows), **options))
    row["step_ms"] *= scale
    if forward:
        row["forward_ms"] = scale * time_steps(make_steps(work, *work.inputs(rows), learns=False, **options))["step_ms"]
    return {"library": library, "workload": name} | {key: float(f"{value:.5g}") for key, value in row.items()}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
