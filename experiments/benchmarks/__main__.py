"""`python -m experiments.benchmarks ratios | survey | growth | features | report`. Run it on an idle machine."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from experiments import markdown
from experiments.benchmarks import growth, ratios, survey
from experiments.benchmarks.ratios import Row

FOLDER = Path(__file__).parent
PAGE = FOLDER.parents[1] / "docs" / "benchmarks.md"
_COMPARISONS = {"ratios": (ratios.run, list(ratios.CONTESTS)), "survey": (survey.run, list(survey.ENTRIES))}


def _features(phrases: Sequence[str]) -> Iterator[Row]:
    for name in ratios.ask("features"):
        if not phrases or any(phrase in name for phrase in phrases):
            yield {"name": name, "value": round(ratios.ask("features", name), 3)}


def _stored(kind: str) -> list[Row]:
    path = FOLDER / f"{kind}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def _store(kind: str, rows: Iterable[Row]) -> None:
    """Each row replaces the one that it repeats."""
    stored = {(row["name"], row.get("library")): row for row in _stored(kind)}
    for row in rows:
        print(json.dumps(row), flush=True)
        stored[row["name"], row.get("library")] = row
        (FOLDER / f"{kind}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in stored.values()), encoding="utf-8")


def _report() -> None:
    features = [[row["name"], ratios.figure(row["value"])] for row in _stored("features")]
    tables = {
        "ratios": ratios.table(_stored("ratios")),
        "survey ratios": survey.ratio_table(_stored("survey")),
        "survey times": survey.time_table(_stored("survey")),
        "growth": growth.table(_stored("growth")),
        "features": markdown.table(["What", "ms, or MiB"], features),
    }
    page = PAGE.read_text(encoding="utf-8")
    for name, content in tables.items():
        page = markdown.with_section(page, name, content)
    PAGE.write_text(page, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("command", choices=["ratios", "survey", "growth", "features", "report"])
    parser.add_argument("names", nargs="*", help="the workloads, or phrases in the features' names; by default all")
    parser.add_argument("--peer-python", default=".venv-peers/bin/python", help="has PennyLane, TensorCircuit and JAX")
    arguments = parser.parse_args()
    if arguments.command in _COMPARISONS:
        run, known = _COMPARISONS[arguments.command]
        if unknown := [name for name in arguments.names if name not in known]:
            parser.error(f"unknown workloads {unknown}: choose from {known}")
        _store(arguments.command, run(arguments.names, str(Path(arguments.peer_python).absolute())))
    elif arguments.command == "growth":
        if arguments.names:
            parser.error("growth takes no names")
        _store("growth", growth.run())
    elif arguments.command == "features":
        _store("features", _features(arguments.names))
    _report()


if __name__ == "__main__":
    main()
