"""Computes the runs that have no row yet."""

import fcntl
import math
import shutil
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from experiments.registry import TASKS
from experiments.store import Row, append_row, read_rows, rounded
from experiments.study import Run, Study
from experiments.workspace import Context, Workspace


@dataclass
class Outcome:
    """`wants_restart` means that the process reached its age limit with runs still to do."""

    done: int = 0
    failed: int = 0
    wants_restart: bool = False


def schedule(studies: Iterable[Study], shard: tuple[int, int] = (1, 1)) -> list[Run]:
    """The runs of shard I of N, each once, seed by seed.

    A run's shard depends on its name alone, so shards never overlap even if they are given different studies.
    """
    index, count = shard
    runs = {run.name: run for study in studies for run in study.runs()}.values()
    own = [run for run in runs if int((run.needs or run).name, 16) % count == index - 1]
    return sorted(own, key=lambda run: run.settings["seed"])


@contextmanager
def _claim(lock: Path) -> Iterator[bool]:
    """Whether this process has the run to itself. The system frees the lock of a killed process."""
    with lock.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free


def _compute(run: Run, context: Context) -> Row:
    task = TASKS[run.settings.get("task", "train")]  # before the clock starts, as this may import TensorFlow
    context.checkpoints.mkdir(exist_ok=True)
    start = time.process_time()
    results = task(run.settings, context)
    results["seconds"] = time.process_time() - start + results.pop("seconds_before_resuming", 0.0)
    return {"run": run.name, "settings": run.settings, "results": rounded(results)}


def _describe(run: Run) -> str:
    shown = ("task", "model", "model_args", "data", "features", "seed")
    return " ".join([run.name, *(f"{key}={run.settings[key]}" for key in shown if key in run.settings)])


def execute(
    runs: Iterable[Run],
    workspace: Workspace,
    mnist: Path | None = None,
    deadline: float = math.inf,
    restart_at: float = math.inf,
    bowles: Path | None = None,
) -> Outcome:
    """Runs and stores each run that is neither done nor claimed by another process.

    Both times are on the clock of `time.monotonic`, and are checked between runs. A run that fails is reported and
    skipped, so that it does not hold up a night's work.
    """
    workspace.checkpoints.mkdir(parents=True, exist_ok=True)
    finished = read_rows(workspace.rows)
    pending, outcome = [run for run in runs if run.name not in finished], Outcome()
    for position, run in enumerate(pending, start=1):
        if time.monotonic() >= deadline:
            break
        if outcome.done and time.monotonic() >= restart_at:
            outcome.wants_restart = True
            break
        folder = workspace.checkpoints / run.name
        with _claim(folder.with_suffix(".lock")) as is_free:
            rows = read_rows(workspace.rows)  # again, for what other processes have finished
            if not is_free or run.name in rows or (run.needs and run.needs.name not in rows):
                continue
            print(f"[{position}/{len(pending)}] {_describe(run)}", flush=True)
            needed = rows[run.needs.name]["results"] if run.needs else None
            try:
                row = _compute(run, Context(folder, workspace.saved_models, mnist, needed, bowles))
            except Exception:
                traceback.print_exc()
                outcome.failed += 1
                continue
            append_row(workspace.rows, row)
            shutil.rmtree(folder)
            outcome.done += 1
            print(f"  done in {row['results']['seconds']:.1f} CPU s", flush=True)
    return outcome
