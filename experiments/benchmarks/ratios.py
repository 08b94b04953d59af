"""Times tfqnn, its last release and its closest rivals on each workload in one run, and tabulates the ratios."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from experiments import markdown
from experiments.benchmarks.timing import LIBRARIES
from experiments.benchmarks.workers import Workers, describe_cpu
from experiments.benchmarks.workloads import WORKLOADS
from experiments.store import Row

# Only steps this short may use XLA, which is `model.compile(jit_compile=True)`.
XLA_LIMIT_MS = 2.0
RIVAL, RELEASE = "the rival", "release 0.3.0"


class Contest(NamedTuple):
    rivals: tuple[str, ...]  # the other libraries that come closest on this workload
    target: float  # how many times as fast we must be
    against: str = RIVAL  # or RELEASE, or the name of another contest, for our own time there
    is_short: bool = False  # short enough that XLA may be allowed
    workload: str = ""  # if not the contest's name
    variant: str = ""  # the ending of our names in `LIBRARIES`


CONTESTS = {
    "wine-qnnn": Contest(("tensorcircuit-lightcone", "tfq"), 1, RELEASE, is_short=True),
    "synthetic-qenn": Contest(("tensorcircuit-lightcone", "tfq"), 1, RELEASE, is_short=True),
    "reupload-4": Contest(("pennylane-jax", "tfq"), 1, RELEASE, is_short=True),
    "reupload-8": Contest(("pennylane-jax", "tfq", "mindquantum"), 40),
    "reupload-12": Contest(("tfq", "lightning", "mindquantum"), 30),
    "reupload-16": Contest(("tfq", "lightning", "mindquantum"), 16),
    "reupload-20": Contest(("lightning", "tfq"), 25),
    "qcnn-conv": Contest(("pennylane-jax", "tfq"), 1, RELEASE, is_short=True),
    "qfe-conv": Contest(("tensorcircuit", "tfq"), 300),
    "sim14-kernel": Contest((), 6, RELEASE),
    "noisy-wine-qnnn": Contest(("tfq",), 2000, is_short=True),
    "noisy-reupload-6": Contest(("tensorcircuit",), 20),
    "noisy-qfe-conv": Contest(("tfq",), 1 / 1.5, "qfe-conv"),
    "natural-wine-qnnn": Contest(("pennylane-natural",), 50, workload="wine-qnnn", variant="-natural"),
    "trajectories-15": Contest(("tfq",), 100, variant="-trajectories"),
}


def measure(workers: Workers, library: str, workload: str, *extras: str) -> Row:
    return workers.call(LIBRARIES[library].process, "timing.measure", library, workload, *extras)


def check_agreement(workload: str, ours: Row, other: Row) -> None:
    work = WORKLOADS[workload]
    is_sliced = work.images and not LIBRARIES[other["library"]].is_tfqnn  # and so sees other rows than we do
    is_random = work.is_noisy and other["library"] == "tfq"
    if is_sliced or is_random or "refused" in other:
        return
    if not all(math.isclose(ours[key], other[key], rel_tol=5e-3) for key in ("loss", "gradient_norm")):
        raise RuntimeError(f"The libraries disagree: {ours} and {other}")


def run(name: str, workers: Workers) -> list[Row]:
    contest = CONTESTS[name]
    workload = contest.workload or name
    others = ["tfqnn-xla", "release-xla"] if contest.is_short else []
    if not contest.variant:
        others.append("tfqnn-native")
        if not contest.is_short and describe_cpu()["vector_bits"] > 256:
            others.append("tfqnn-avx2")
    versions = [version + contest.variant for version in ("tfqnn", "release")]
    rows = [measure(workers, version, workload, "fit") for version in versions if version in LIBRARIES]
    rows += [measure(workers, library, workload) for library in (*others, *contest.rivals)]
    for row in rows:
        check_agreement(workload, rows[0], row)
    return rows


def by_library(rows: Sequence[Row], names: Iterable[str]) -> dict[str, dict[str, Row]]:
    """The rows that hold times, by those of the names that have any, and then by library."""
    timed = [row for row in rows if "refused" not in row]
    found = {name: {row["library"]: row for row in timed if row["name"] == name} for name in names}
    return {name: libraries for name, libraries in found.items() if libraries}


def _step_ms(found: dict[str, Row], version: str, contest: Contest) -> float:
    """With default settings, or with XLA where that is allowed and faster. NaN if it was not timed."""
    plain = _value(found, version + contest.variant)
    with_xla = _value(found, f"{version}-xla")
    return with_xla if with_xla < plain < XLA_LIMIT_MS else plain


def _value(found: dict[str, Row], library: str, key: str = "step_ms") -> float:
    return found.get(library, {}).get(key, math.nan)


def _target(contest: Contest) -> str:
    if contest.target < 1:
        return f"at most {figure(1 / contest.target)} times as long as {contest.against}"
    return f"{contest.target:,}x {contest.against}"


def ratio_table(rows: Sequence[Row]) -> str:
    """Worst first, with misses in bold."""
    contests, lines = by_library(rows, CONTESTS), []
    our_times = {name: _step_ms(found, "tfqnn", CONTESTS[name]) for name, found in contests.items()}
    for name, found in contests.items():
        contest, ours = CONTESTS[name], our_times[name]
        rivals = [(found[library]["step_ms"], library) for library in contest.rivals if library in found]
        rival_ms, rival = min(rivals, default=(math.nan, ""))
        release_ms = _step_ms(found, "release", contest)
        yardsticks = {RIVAL: rival_ms, RELEASE: release_ms} | our_times
        margin = yardsticks.get(contest.against, math.nan) / ours / contest.target
        in_fit = _value(found, "tfqnn" + contest.variant, "fit_ms")
        ratios = [rival_ms / ours, rival_ms / in_fit, rival_ms / _value(found, "tfqnn-avx2"), release_ms / ours]
        cells = [name, figure(ours), rival, figure(rival_ms), *(figure(ratio, unit="x") for ratio in ratios)]
        reached = bold_if(margin < 1, figure(100 * margin, unit="%"))
        lines.append((math.inf if math.isnan(margin) else margin, [*cells, _target(contest), reached]))
    heading = ["Workload", "tfqnn, ms", "Fastest rival", "Its ms", "Ratio", "Inside `fit`", "Held to AVX2"]
    return markdown.table([*heading, "Over 0.3.0", "Target", "Reached"], [cells for _, cells in sorted(lines)])


def time_table(rows: Sequence[Row]) -> str:
    lines = []
    for name, found in by_library(rows, CONTESTS).items():
        ours, release = (version + CONTESTS[name].variant for version in ("tfqnn", "release"))
        times = [_value(found, library) for library in (ours, "tfqnn-xla", "tfqnn-native", "tfqnn-avx2")]
        times += [_value(found, ours, "fit_ms"), _value(found, ours, "first_call_s")]
        times += [_value(found, release, key) for key in ("step_ms", "fit_ms", "first_call_s")]
        lines.append([name, *map(figure, times)])
    heading = ["Workload", "Default", "XLA", '`engine="native"`', "Held to AVX2", "Inside `fit`", "First step, s"]
    return markdown.table([*heading, "0.3.0", "0.3.0 inside `fit`", "0.3.0's first step, s"], lines)


def bold_if(is_missed: bool, text: str) -> str:
    return f"**{text}**" if is_missed else text


def figure(value: float, digits: int = 3, unit: str = "") -> str:
    """So many significant digits, without an exponent. Nothing for NaN, which stands for what was not timed."""
    if math.isnan(value):
        return ""
    rounded = float(f"{value:.{digits}g}")
    return (f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}") + unit
