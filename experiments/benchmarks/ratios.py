"""Times tfqnn and its closest rivals on each workload in one run, and tabulates the ratios."""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments.benchmarks.timing import LIBRARIES
from experiments.benchmarks.workloads import WORKLOADS

Row = dict[str, Any]
# Only steps this short may use XLA, which is `model.compile(jit_compile=True)`.
XLA_LIMIT_MS = 2.0
_PATIENCE_S = 900


class Contest(NamedTuple):
    workload: str
    rivals: tuple[str, ...]  # the other libraries that come closest on this workload
    target: float | None
    ours: tuple[str, ...] = ("tfqnn",)


_SHORT = ("tfqnn", "tfqnn-xla")
CONTESTS = {
    "wine-qnnn": Contest("wine-qnnn", ("tensorcircuit-lightcone", "tfq"), 2, _SHORT),
    "synthetic-qenn": Contest("synthetic-qenn", ("tensorcircuit-lightcone", "tfq"), 2, _SHORT),
    "reupload-4": Contest("reupload-4", ("pennylane-jax", "tfq"), 2, _SHORT),
    "reupload-8": Contest("reupload-8", ("pennylane-jax", "tfq"), 10),
    "reupload-12": Contest("reupload-12", ("tfq", "lightning"), 8),
    "reupload-16": Contest("reupload-16", ("tfq", "lightning"), 5),
    "reupload-20": Contest("reupload-20", ("lightning", "tfq"), 4),
    "qcnn-conv": Contest("qcnn-conv", ("pennylane-jax", "tfq"), 5, _SHORT),
    "qfe-conv": Contest("qfe-conv", ("tensorcircuit", "tfq"), 150),
    "noisy-wine-qnnn": Contest("noisy-wine-qnnn", ("tfq",), 2000, _SHORT),
    "noisy-reupload-6": Contest("noisy-reupload-6", ("tensorcircuit",), 5),
    "noisy-qfe-conv": Contest("noisy-qfe-conv", ("tfq",), None),
    "natural-wine-qnnn": Contest("wine-qnnn", ("pennylane-natural",), 50, ("tfqnn-natural",)),
}


def ask(module: str, *arguments: str, python: str = sys.executable, **environment: str) -> Any:
    """What a module prints last. A process each, so that none inherits another's memory, caches or devices."""
    command = [python, "-m", f"experiments.benchmarks.{module}", *arguments]
    root, variables = Path(__file__).parents[2], os.environ | environment
    result = subprocess.run(command, capture_output=True, text=True, cwd=root, env=variables, timeout=_PATIENCE_S)
    if result.returncode:
        raise RuntimeError(f"Timing {arguments} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def _measure(library: str, workload: str, peer_python: str) -> Row:
    return ask(
        "timing", library, workload, python=peer_python if LIBRARIES[library][0] == "peer_steps" else sys.executable
    )


def run(names: Sequence[str], peer_python: str) -> Iterator[Row]:
    for name in names or CONTESTS:
        contest = CONTESTS[name]
        rows = [_measure(library, contest.workload, peer_python) for library in (*contest.ours, *contest.rivals)]
        work = WORKLOADS[contest.workload]
        for row in rows:
            # A sliced convolution sees other rows than ours, and trajectories are random.
            is_comparable = not work.images and not (work.is_noisy and row["library"] == "tfq")
            keys = ("loss", "gradient_norm") if is_comparable else ()
            if not all(math.isclose(row[key], rows[0][key], rel_tol=5e-3) for key in keys):
                raise RuntimeError(f"The libraries disagree: {rows[0]} and {row}")
            yield row | {"name": name}


def table(rows: Sequence[Row]) -> list[str]:
    lines = [
        "| Workload | tfqnn, ms | Without XLA, ms | First step, s | Fastest other library | Its ms | Ratio | Target |"
    ]
    lines.append("|---" * 8 + "|")
    for name, contest in CONTESTS.items():
        found = {row["library"]: row for row in rows if row["name"] == name}
        if not found:
            continue
        plain, *others = (found[library] for library in contest.ours)
        ours = min([plain, *(row for row in others if plain["step_ms"] < XLA_LIMIT_MS)], key=lambda row: row["step_ms"])
        rival = min((found[library] for library in contest.rivals), key=lambda row: row["step_ms"])
        cells = [name, *(figure(value) for value in (ours["step_ms"], plain["step_ms"], ours["first_call_s"]))]
        cells += [rival["library"], figure(rival["step_ms"]), f"**{figure(rival['step_ms'] / ours['step_ms'])}x**"]
        lines.append("| " + " | ".join([*cells, f"{contest.target:,}x" if contest.target else "see below"]) + " |")
    return lines


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
