"""Times one library on one workload: `python -m experiments.benchmarks.timing LIBRARY NAME [fit] [forward]`.

`fit` also times a step of tfqnn inside `model.fit`. `forward` also times another library without the gradient.
"""

from __future__ import annotations

import functools
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from experiments.benchmarks.workloads import WORKLOADS

# Runs that many steps, and gives the last loss and gradient.
Steps = Callable[[int], tuple[Any, Any]]

# The other libraries pay the same for every patch and filter, so their convolutions are timed on a slice and scaled.
SLICE_ROWS, NOISY_SLICE_ROWS = 405, 4
# Short steps run this many to a call, as with Keras's `steps_per_execution`, since a call alone costs about 0.2 ms.
STEPS_PER_CALL, SHORT_STEP = 32, 0.005
SECONDS, FEWEST_CALLS = 1.0, 3
# Calls that add up to this are enough, however few.
MOST_SECONDS = 2.0
# TensorFlow Quantum has no exact gradient under noise, so it gets this many trajectories and parameter shift.
TRAJECTORIES = 10


class Library(NamedTuple):
    process: str  # the one of `workers` that runs it
    function: str  # makes its `Steps`
    options: Mapping[str, Any] = {}

    @property
    def is_tfqnn(self) -> bool:
        return self.function == _OURS


_OURS = "tensorflow_steps.tfqnn_steps"
LIBRARIES = {
    **{
        version + variant: Library(version, _OURS, options)
        for version in ("tfqnn", "release")
        for variant, options in {"": {}, "-xla": {"xla": True}, "-natural": {"natural": True}}.items()
    },
    **{f"tfqnn-{name}": Library("tfqnn", _OURS, {"engine": name}) for name in ("native", "state_vector", "pauli")},
    "tfqnn-trajectories": Library("tfqnn", _OURS, {"trajectories": TRAJECTORIES, "seed": 0}),
    "tfqnn-avx2": Library("avx2", _OURS),
    "tfq": Library("tfq", "tensorflow_steps.tfq_steps"),
    "lightning": Library("pennylane", "peer_steps.lightning_steps"),
    "pennylane-jax": Library("pennylane", "peer_steps.pennylane_jax_steps"),
    "pennylane-natural": Library("pennylane", "peer_steps.pennylane_natural_steps"),
    "tensorcircuit": Library("tensorcircuit", "peer_steps.tensorcircuit_steps"),
    "tensorcircuit-lightcone": Library("tensorcircuit", "peer_steps.tensorcircuit_steps", {"enable_lightcone": True}),
    "mindquantum": Library("mindquantum", "peer_steps.mindquantum_steps"),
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


def find(name: str) -> Any:
    """A function of this package, by its module and name. Each process can import only some of the modules."""
    module, function = name.rsplit(".", 1)
    return getattr(importlib.import_module(f"experiments.benchmarks.{module}"), function)


def measure(library: str, name: str, *extras: str) -> dict[str, Any]:
    work, (process, function, options) = WORKLOADS[name], LIBRARIES[library]
    rows, scale = work.rows, 1.0
    if work.images and not LIBRARIES[library].is_tfqnn:
        rows = min(work.rows, NOISY_SLICE_ROWS if work.is_noisy else SLICE_ROWS)
        scale = work.filters * work.rows / rows
    make_steps = functools.partial(find(function), work, *work.inputs(rows), **options)
    label: dict[str, Any] = {"library": library, "workload": name} | ({"vector_bits": 256} if process == "avx2" else {})
    try:
        steps = make_steps()
    except ValueError as refusal:
        if "engine" not in options:
            raise
        return label | {"refused": str(refusal)}
    row = time_steps(steps)
    row["step_ms"] *= scale
    if "forward" in extras:
        row["forward_ms"] = scale * time_steps(make_steps(learns=False))["step_ms"]
    if "fit" in extras:
        row["fit_ms"] = find("interfaces.fit_step_ms")(work, row["step_ms"], **options)
    return label | {key: float(f"{value:.5g}") for key, value in row.items()}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
