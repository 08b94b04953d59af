"""Compares every interface with other libraries, or with `Dense`, on circuits that nothing was tuned for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from experiments import markdown
from experiments.benchmarks.ratios import bold_if, by_library, check_agreement, figure, measure
from experiments.benchmarks.workers import Workers
from experiments.benchmarks.workloads import WORKLOADS
from experiments.store import Row

# A rival under this many milliseconds is faster than Keras itself, so the yardstick is then a `Dense` layer.
QUICK_RIVAL_MS = 2.0
LEAST_SPEEDUP, MOST_OVER_DENSE = 5.0, 1.5
# An export cannot hold the native engine, so it has targets of its own.
LEAST_SERVED_SPEEDUP, MOST_SERVED_OVER_RELEASE = 2.0, 1.5
# Each interface, and the rival's time that it is held against.
INTERFACES = {
    "eager": "forward_ms",
    "fit": "step_ms",
    "predict": "forward_ms",
    "reloaded": "forward_ms",
    "served": "forward_ms",
    "trial": "step_ms",
}


class Entry(NamedTuple):
    rivals: tuple[str, ...]
    engines: tuple[str, ...] = ()  # those worth timing beside "auto" and "native"


_BOTH = ("tfqnn-state_vector", "tfqnn-pauli")
ENTRIES = {
    "random-2x3x1": Entry(("pennylane-jax",), _BOTH),
    "random-2x3x10000": Entry(("pennylane-jax",), _BOTH),
    "random-4x100x32": Entry(("tfq",), ("tfqnn-pauli",)),
    "random-6x4x10000": Entry(("pennylane-jax", "tensorcircuit"), _BOTH),
    "random-8x25x1": Entry(("tfq", "lightning")),
    "random-10x25x64": Entry(("tfq",)),
    "random-14x25x4": Entry(("tfq", "lightning")),
    "random-18x8x1": Entry(("tfq", "lightning")),
    "random-24x6x1": Entry(("tfq",)),
    "hamiltonian-10x5x32": Entry(("tensorcircuit",)),
    "hamiltonian-16x5x1": Entry(("tfq", "lightning")),
    "amplitude-10x6x32": Entry(("pennylane-jax",)),
    "noisy-5x8x16": Entry(("tensorcircuit",)),
    "convolution-9x4x1152": Entry(("tensorcircuit", "tfq"), _BOTH),
    "mixed-7x6x300": Entry(("pennylane-jax", "tfq")),
    "mixed-13x9x20": Entry(("tfq", "lightning")),
    "damped-7x3x12": Entry(("tensorcircuit",)),
    "convolution-4x7x3610": Entry(("pennylane-jax", "tfq"), ("tfqnn-pauli",)),
    "classifier-10x4x32": Entry(("pennylane-jax", "tfq")),
    "born-12x4x1": Entry(("pennylane-jax", "tensorcircuit")),
    "qcnn-states-12x4x32": Entry(("pennylane-jax", "tensorcircuit")),
}


def run(name: str, workers: Workers) -> list[Row]:
    entry = ENTRIES[name]
    interfaces = workers.call("tfqnn", "interfaces.measure", name)
    release = []
    if not (WORKLOADS[name].states or WORKLOADS[name].measured):  # which the release can neither take nor give
        release.append({"library": "release", "served_ms": workers.call("release", "interfaces.served_ms", name)})
    steps = [measure(workers, library, name) for library in ("tfqnn", "tfqnn-native", *entry.engines)]
    steps += [measure(workers, library, name, "forward") for library in entry.rivals]
    for row in steps:
        check_agreement(name, steps[0], row)
    return [*interfaces, *release, *steps]


def _judge(found: dict[str, Row], rivals: Sequence[str], interface: str) -> tuple[float, str]:
    """How many times its target is met, and the cell."""
    ours, dense = (found[library][f"{interface}_ms"] for library in ("interfaces", "dense"))
    rival = min(found[library][INTERFACES[interface]] for library in rivals)
    if rival > QUICK_RIVAL_MS:
        target = LEAST_SERVED_SPEEDUP if interface == "served" else LEAST_SPEEDUP
        margin, text = rival / ours / target, f"{figure(rival / ours, 2)}x"
    else:
        margin, text = MOST_OVER_DENSE * dense / ours, f"{figure(ours / dense, 2)} D"
    return margin, bold_if(margin < 1, text)


def _judge_against_release(found: dict[str, Row]) -> tuple[float, str]:
    if "release" not in found:
        return math.inf, ""
    ratio = found["interfaces"]["served_ms"] / found["release"]["served_ms"]
    return MOST_SERVED_OVER_RELEASE / ratio, bold_if(ratio > MOST_SERVED_OVER_RELEASE, figure(ratio, 2))


def ratio_table(rows: Sequence[Row]) -> str:
    """Worst first."""
    lines = []
    for name, found in by_library(rows, ENTRIES).items():
        rivals = ENTRIES[name].rivals
        verdicts = [_judge(found, rivals, interface) for interface in INTERFACES]
        margins, cells = zip(*verdicts, _judge_against_release(found), strict=True)
        best = min(rivals, key=lambda library: found[library]["step_ms"])
        times = [figure(min(found[library][key] for library in rivals)) for key in ("forward_ms", "step_ms")]
        lines.append((min(margins), [name, *cells, best, " / ".join(times)]))
    heading = ["Workload", *INTERFACES, "served over 0.3.0's", "Fastest rival's step", "Rivals' forward / step, ms"]
    return markdown.table(heading, [cells for _, cells in sorted(lines)])


def time_table(rows: Sequence[Row]) -> str:
    lines = []
    for name, found in by_library(rows, ENTRIES).items():
        ours, entry = found["interfaces"], ENTRIES[name]
        best = min(row["step_ms"] for library, row in found.items() if library.startswith("tfqnn"))
        cells = [f"{figure(ours[f'{key}_first_s'], 2)} / {figure(ours[f'{key}_ms'])}" for key in INTERFACES]
        rival = min((found[library] for library in entry.rivals), key=lambda row: row["step_ms"])
        auto = figure(found["tfqnn"]["step_ms"] / best)
        lines.append([name, figure(ours["build_s"], 2), *cells, figure(rival["first_call_s"], 2), auto])
    return markdown.table(["Workload", "Build, s", *INTERFACES, "Rival's first step, s", '"auto" over best'], lines)
