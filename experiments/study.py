"""What a study is: a table of cells, each of which is run once per seed."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    """Settings as plain JSON data, and the run whose row this one starts from, if any."""

    settings: Settings
    needs: Run | None = None

    @property
    def name(self) -> str:
        text = json.dumps([self.settings, self.needs and self.needs.name], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Cell:
    """One line of a study's table.

    Args:
        labels: The line's first columns, by heading. They do not affect a run's name.
        settings: Those of its runs, but for the seed.
        reference: What the paper's text reports, or the target.
        quick: Settings that replace these under `--quick`. Without them, the cell is left out there.
        needs: A cell that must run first, with the same seed.
        most_seeds: For a cell that is too slow for all of its study's seeds.
    """

    labels: Mapping[str, Any]
    settings: Settings
    reference: str = ""
    quick: Settings | None = None
    needs: Cell | None = None
    most_seeds: int | None = None

    def seeds(self, wanted: int) -> range:
        return range(min(wanted, self.most_seeds or wanted))

    def run(self, seed: int) -> Run:
        return Run({**self.settings, "seed": seed}, self.needs.run(seed) if self.needs else None)

    def shrunk(self) -> Cell:
        settings = {**self.settings, **(self.quick or {})}
        return replace(self, settings=settings, needs=self.needs.shrunk() if self.needs else None)


@dataclass(frozen=True)
class Plot:
    """A figure of a study.

    Args:
        kind: Accuracy against epochs, `y` as bars, or `y` against `x`.
        lines: The labels that tell lines or bars apart.
        panels: The labels that tell panels apart.
        x: A numeric label or a metric.
        y: A metric.
        log: Whether `y` is on a log scale.
    """

    kind: Literal["curves", "bars", "points"]
    lines: Sequence[str]
    panels: Sequence[str] = ()
    x: str = ""
    y: str = "test"
    log: bool = False


@dataclass(frozen=True)
class Study:
    """Cells, and how to report them. `metrics` are keys of `experiments.report.metrics.METRICS`."""

    summary: str
    cells: Sequence[Cell]
    seeds: int = 10
    metrics: Sequence[str] = ("train", "test", "gap")
    plots: Sequence[Plot] = ()
    reference: str = "Paper"

    def runs(self) -> list[Run]:
        """Each run once, seed by seed, and after the run that it needs."""
        runs = [cell.run(seed) for seed in range(self.seeds) for cell in self.cells if seed in cell.seeds(self.seeds)]
        return list({step.name: step for run in runs for step in (run.needs, run) if step}.values())

    def shrunk(self) -> Study:
        return replace(self, cells=[cell.shrunk() for cell in self.cells if cell.quick is not None], seeds=1)


def stage(epochs: int, batch_size: int | None, decay: float = 1.0, samples: int | None = None) -> Settings:
    """A part of training, at `decay` times the learning rate, on the first `samples` rows. `None` means all rows."""
    return {"epochs": epochs, "batch_size": batch_size, "decay": decay, "samples": samples}
