"""Where the experiments read and write."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "experiments" / "results"
PAGE = ROOT / "docs" / "results.md"


@dataclass(frozen=True)
class Workspace:
    """Only the project's own results folder writes outside itself, so a trial never replaces a published file."""

    results: Path = RESULTS

    def _place(self, published: Path) -> Path:
        return published if self.results.resolve() == RESULTS else self.results / published.name

    @property
    def rows(self) -> Path:
        return self.results / "rows.jsonl"

    @property
    def checkpoints(self) -> Path:
        return self.results / "checkpoints"

    @property
    def figures(self) -> Path:
        return self.results / "figures"

    @property
    def saved_models(self) -> Path:
        return self._place(ROOT / "saved_models")

    @property
    def page(self) -> Path:
        return self._place(PAGE)


@dataclass(frozen=True)
class Context:
    """What a task gets beside its settings. None of it goes into the row.

    Args:
        checkpoints: A folder for this run alone. It survives a kill, and is removed once the row is stored.
        saved_models: The folder for trained models.
        mnist: A local `mnist.npz`, or `None` for Keras's download.
        needed: The results of the run that this one needs.
        bowles: The file with the data of Bowles et al.
    """

    checkpoints: Path
    saved_models: Path
    mnist: Path | None = None
    needed: dict[str, Any] | None = None
    bowles: Path | None = None
