"""`python -m experiments list | run NAME... | report`. See docs/results/running.md."""

import argparse
import fnmatch
import importlib
import math
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from experiments.registry import STUDIES
from experiments.runner import execute, schedule
from experiments.store import read_rows
from experiments.study import Study
from experiments.workspace import RESULTS, Workspace

# TensorFlow never frees the graphs of finished models, so a process of this age replaces itself between two runs.
_PROCESS_SECONDS = 240.0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 1 to N, such as 1/2. Received: {text!r}")
    return int(match[1]), int(match[2])


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--quick", action="store_true", help="a few tiny runs per study, with no download")
    common.add_argument("--results", type=Path, metavar="DIR", help="write everything into this folder")
    common.add_argument("--plugin", action="append", default=[], metavar="MODULE", help="import your own studies")
    parser = argparse.ArgumentParser(prog="python -m experiments", description="Runs and reports the papers' studies.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", parents=[common], help="show the studies, and how many of their runs are done")
    run = commands.add_parser("run", parents=[common], help="compute the runs that have no row yet")
    run.add_argument("names", nargs="+", metavar="NAME", help="studies, patterns such as `dou-*`, or `all`")
    run.add_argument("--mnist", type=Path, metavar="PATH", help="a local mnist.npz, in place of Keras's download")
    run.add_argument("--bowles", type=Path, metavar="PATH", help="the .npz file with the data of Bowles et al.")
    run.add_argument("--shard", type=_shard, metavar="I/N", help="do one of N parts, on one thread")
    run.add_argument("--minutes", type=float, default=math.inf, metavar="M", help="start no run after this long")
    commands.add_parser("report", parents=[common], help="write the figures and tables from the stored rows")
    return parser


def _list(studies: dict[str, Study], workspace: Workspace) -> None:
    rows, width = read_rows(workspace.rows), max(map(len, studies))
    for name, study in studies.items():
        runs = study.runs()
        print(f"{name:<{width}} {sum(run.name in rows for run in runs):>4}/{len(runs):<4} {study.summary}")


def _chosen(studies: dict[str, Study], arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> list[Study]:
    """The studies that `run` names, once their data is known to be there."""
    chosen: dict[str, Study] = {}
    for pattern in arguments.names:
        if not (names := fnmatch.filter(studies, "*" if pattern == "all" else pattern)):
            parser.error(f"there is no study named {pattern!r}. Choose from: all, {', '.join(studies)}")
        chosen |= {name: studies[name] for name in names}
    for option in ("mnist", "bowles"):
        if (path := getattr(arguments, option)) and not path.is_file():
            parser.error(f"--{option} must be a file. Received: {path}")
    lacking = [name for name, study in chosen.items() if any(c.settings.get("task") == "bowles" for c in study.cells)]
    if lacking and not (arguments.bowles or arguments.quick):
        if "all" not in arguments.names:
            parser.error(f"{lacking[0]} needs the data of Bowles et al. Give its file as --bowles.")
        print(f"Without --bowles, these studies are left out: {', '.join(lacking)}", file=sys.stderr)
        return [study for name, study in chosen.items() if name not in lacking]
    return list(chosen.values())


def _run(studies: list[Study], workspace: Workspace, arguments: argparse.Namespace, may_restart: bool) -> int:
    start = time.monotonic()
    deadline = start + 60 * arguments.minutes
    restart_at = start + _PROCESS_SECONDS if may_restart else math.inf
    runs = schedule(studies, arguments.shard or (1, 1))
    outcome = execute(runs, workspace, arguments.mnist, deadline, restart_at, arguments.bowles)
    if outcome.wants_restart:
        minutes_left = (deadline - time.monotonic()) / 60
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], f"--minutes={minutes_left}"])
    if outcome.failed:
        print(f"{outcome.failed} of the runs failed. The same command tries them again.", file=sys.stderr)
    return int(outcome.failed > 0)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. Given `argv`, it is part of another program, and never replaces the process."""
    parser = _parser()
    arguments = parser.parse_args(argv)
    # TensorFlow reads these as it loads, which a plugin may cause.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    if getattr(arguments, "shard", None):
        threads = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        os.environ.update(dict.fromkeys(threads, "1"))
    for module in arguments.plugin:
        importlib.import_module(module)
    workspace = Workspace(arguments.results or (RESULTS / "quick" if arguments.quick else RESULTS))
    if arguments.quick and workspace.results.resolve() == RESULTS:
        parser.error("--quick would replace the published models and tables. Give another folder as --results.")
    studies = {name: study.shrunk() if arguments.quick else study for name, study in STUDIES.all().items()}

    if arguments.command == "list":
        _list(studies, workspace)
    elif arguments.command == "report":
        from experiments.report.page import write_report  # Matplotlib is slow to import

        write_report(studies, workspace)
        print(f"Wrote {workspace.page}")
    else:
        return _run(_chosen(studies, arguments, parser), workspace, arguments, may_restart=argv is None)
    return 0


if __name__ == "__main__":
    sys.exit(main())
