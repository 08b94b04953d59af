"""`python -m experiments.benchmarks COMMAND [NAME ...]`, on an idle machine. `report` only rewrites the tables."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments import markdown
from experiments.benchmarks import growth, kernels, loops, ratios, survey
from experiments.benchmarks.reach import propagation, trajectories, wide
from experiments.benchmarks.workers import KERNEL_PYTHON, ROOT, Workers, ask, describe_cpu
from experiments.store import Row

FOLDER = Path(__file__).parent / "rows"


def _feature(name: str, workers: Workers) -> list[Row]:
    # A process's peak memory never falls, and its devices are fixed once it has run anything.
    needs_fresh_process = name.startswith("MiB") or "logical devices" in name
    value = ask("features", name) if needs_fresh_process else workers.call("tfqnn", "features.measure", name)
    return [{"value": round(value, 3)}]


def _loop(name: str, workers: Workers) -> list[Row]:
    return [workers.call("tfqnn", "loops.measure", name)]


_RUNS = {
    "ratios": ratios.run,
    "survey": survey.run,
    "growth": growth.run,
    "loops": _loop,
    "features": _feature,
    "kernels": kernels.run,
    "wide": wide.run,
    "trajectories": trajectories.run,
    "propagation": propagation.run,
}


def _choose(command: str, wanted: Sequence[str]) -> list[str]:
    """Workloads are chosen by their names, and the other jobs by phrases in theirs."""
    workloads = {"ratios": list(ratios.CONTESTS), "survey": list(survey.ENTRIES)}
    modules = {
        "growth": growth,
        "kernels": kernels,
        "wide": wide,
        "trajectories": trajectories,
        "propagation": propagation,
    }
    jobs = {name: list(module.JOBS) for name, module in modules.items()} | {"loops": list(loops.LOOPS)}
    known = workloads.get(command) or jobs.get(command) or ask("features")
    chosen = []
    for word in wanted:
        matches = [name for name in known if (word == name if command in workloads else word in name)]
        if not matches:
            sys.exit(f"{command} has no {word!r}. Choose from {known}.")
        chosen += matches
    return list(dict.fromkeys(chosen)) or known


def _stored(kind: str) -> list[Row]:
    path = FOLDER / f"{kind}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def _store(kind: str, name: str, rows: Sequence[Row]) -> None:
    """Replaces all rows of that name, in their place, so that no ratio mixes two runs."""
    by_name: dict[str, list[Row]] = {}
    for row in _stored(kind):
        by_name.setdefault(row["name"], []).append(row)
    by_name[name] = list(rows)
    lines = [json.dumps(row) + "\n" for group in by_name.values() for row in group]
    (FOLDER / f"{kind}.jsonl").write_text("".join(lines), encoding="utf-8")


def _run(command: str, names: Sequence[str], workers: Workers) -> list[str]:
    """Returns the names that failed. One failure does not cost the rest of a long run."""
    failed = []
    for name in names:
        try:
            rows = [{"name": name} | describe_cpu() | row for row in _RUNS[command](name, workers)]
        except RuntimeError as error:
            print(error, file=sys.stderr)
            failed.append(name)
            continue
        print(*map(json.dumps, rows), sep="\n", flush=True)
        _store(command, name, rows)
    return failed


def _report() -> None:
    features = [[row["name"], ratios.figure(row["value"])] for row in _stored("features")]
    tables = {
        "ratios": ratios.ratio_table(_stored("ratios")),
        "ratio times": ratios.time_table(_stored("ratios")),
        "survey ratios": survey.ratio_table(_stored("survey")),
        "survey times": survey.time_table(_stored("survey")),
        "growth": growth.table(_stored("growth")),
        "loops": loops.table(_stored("loops")),
        "kernels": kernels.table(_stored("kernels")),
        "trajectory errors": trajectories.error_table(_stored("trajectories")),
        "trajectory training": trajectories.training_table(_stored("trajectories")),
        "features": markdown.table(["What", "ms, or MiB"], features),
    }
    pages = {
        "benchmarks.md": tables,
        "wide.md": {"wide": wide.table(_stored("wide"))},
        "propagation.md": {"propagation": propagation.table(_stored("propagation"))},
    }
    for page, sections in pages.items():
        text = (path := ROOT / "docs" / page).read_text(encoding="utf-8")
        for name, content in sections.items():
            text = markdown.with_section(text, name, content)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("command", choices=[*_RUNS, "report"])
    parser.add_argument("names", nargs="*", help="the workloads, or phrases in the other jobs' names; by default all")
    parser.add_argument("--peer-python", type=Path, default=ROOT / ".venv-peers/bin/python", help="has the rivals")
    parser.add_argument("--release", type=Path, default=ROOT / ".release", help="holds tfqnn 0.3.0")
    parser.add_argument("--kernel-python", type=Path, default=KERNEL_PYTHON, help="has the rivals' kernels")
    arguments = parser.parse_args()
    names = [] if arguments.command == "report" else _choose(arguments.command, arguments.names)
    workers = Workers(arguments.peer_python, arguments.release, arguments.kernel_python)
    try:
        failed = _run(arguments.command, names, workers)
    finally:
        workers.stop()
    _report()
    if failed:
        sys.exit(f"These failed, and keep their earlier rows: {failed}")


if __name__ == "__main__":
    main()
