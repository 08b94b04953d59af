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

from experiments import markdown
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


def measure(library: str, workload: str, peer_python: str, *arguments: str) -> Row:
    python = peer_python if LIBRARIES[library][0] == "peer_steps" else sys.executable
    return ask("timing", library, workload, *arguments, python=python)


def check_agreement(workload: str, ours: Row, other: Row) -> None:
    work = WORKLOADS[workload]
    # A sliced convolution sees other rows than ours, and trajectories are random.
    is_comparable = not work.images and not (work.is_noisy and other["library"] == "tfq")
    if is_comparable and not all(math.isclose(ours[k], other[k], rel_tol=5e-3) for k in ("loss", "gradient_norm")):
        raise RuntimeError(f"The libraries disagree: {ours} and {other}")


def run(names: Sequence[str], peer_python: str) -> Iterator[Row]:
    for name in names or CONTESTS:
        contest = CONTESTS[name]
        rows = [measure(library, contest.workload, peer_python) for library in (*contest.ours, *contest.rivals)]
        for row in rows:
            check_agreement(contest.workload, rows[0], row)
            yield row | {"name": name}


def table(rows: Sequence[Row]) -> str:
    lines = []
    for name, contest in CONTESTS.items():
        found = {row["library"]: row for row in rows if row["name"] == name}
        if not found:
            continue
        plain, *others = (found[library] for library in contest.ours)
        ours = min([plain, *(row for row in others if plain["step_ms"] < XLA_LIMIT_MS)], key=lambda row: row["step_ms"])
        rival = min((found[library] for library in contest.rivals), key=lambda row: row["step_ms"])
        cells = [name, *(figure(value) for value in (ours["step_ms"], plain["step_ms"], ours["first_call_s"]))]
        cells += [rival["library"], figure(rival["step_ms"]), f"**{figure(rival['step_ms'] / ours['step_ms'])}x**"]
        lines.append([*cells, f"{contest.target:,}x" if contest.target else "see below"])
    ours_heading = ["tfqnn, ms", "Without XLA, ms", "First step, s"]
    return markdown.table(["Workload", *ours_heading, "Fastest other library", "Its ms", "Ratio", "Target"], lines)


def figure(value: float, digits: int = 3) -> str:
    """So many significant digits, without an exponent."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
