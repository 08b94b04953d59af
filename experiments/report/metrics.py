"""The columns that a study can ask for, and the stored results of a cell."""

import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from experiments.store import Row
from experiments.study import Cell

Results = dict[str, Any]


@dataclass(frozen=True)
class Metric:
    heading: str
    read: Callable[[Results], Any]
    digits: int = 1

    def values(self, results: Sequence[Results]) -> list[Any]:
        """Leaves out the runs that lack this metric, or in which it was not finite."""
        return [value for value in map(self.read, results) if value is not None]

    def summary(self, results: Sequence[Results]) -> str:
        """The mean and standard deviation of numbers, or the most frequent text."""
        if not (values := self.values(results)):
            return ""
        if isinstance(values[0], str):
            text, count = Counter(values).most_common(1)[0]
            return text if len(values) == 1 else f"{text} ({count} of {len(values)})"
        mean, spread = mean_and_spread(values)
        return f"{mean:,.{self.digits}f}" + (f" ± {spread:,.{self.digits}f}" if len(set(values)) > 1 else "")


def mean_and_spread(values: Sequence[float]) -> tuple[float, float]:
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else 0.0


def _chosen(results: Results) -> str | None:
    return ", ".join(f"{name} {value}" for name, value in results.get("chosen", {}).items()) or None


METRICS = {
    "train": Metric("Train accuracy, %", lambda results: 100 * results["train"]),
    "test": Metric("Test accuracy, %", lambda results: 100 * results["test"]),
    "gap": Metric("Generalization error, points", lambda results: 100 * (results["train"] - results["test"])),
    "error": Metric("Test error, %", lambda results: 100 * (1 - results["test"]), 2),
    "full_error": Metric("Error on all test images, %", lambda results: 100 * (1 - results["full_test"]), 2),
    "loss": Metric("Last epoch's loss", lambda results: results["curves"]["loss"][-1], 3),
    "expressibility": Metric("Expressibility (KL)", lambda results: results["expressibility"], 3),
    "weights": Metric("Weights", lambda results: results["weights"], 0),
    "step": Metric("Step, ms", lambda results: 1000 * results["step_seconds"], 2),
    "validation_error": Metric("Validation error, %", lambda results: 100 * (1 - results["val_accuracy"]), 2),
    "ideal_error": Metric("Error without noise, %", lambda results: 100 * (1 - results["ideal"]), 2),
    "noisy_error": Metric("Under noise", lambda results: 100 * (1 - results["noisy"]), 2),
    "fine_tuned_error": Metric("After fine-tuning there", lambda results: 100 * (1 - results["fine_tuned"]), 2),
    "validation_loss": Metric("Validation loss", lambda results: results["val_loss"], 3),
    "steps": Metric("Steps", lambda results: results["steps"], 0),
    "unconverged": Metric("At the step limit, %", lambda results: 100 * (not results["converged"]), 0),
    "fit_time": Metric("Fit, s", lambda results: results["fit_seconds"], 2),
    "chosen": Metric("Chosen", _chosen),
    "search_time": Metric("Search, s", lambda results: results.get("search_seconds"), 0),
    "time": Metric("Run, s", lambda results: results["seconds"]),
}


def stored(cell: Cell, seeds: int, rows: Mapping[str, Row]) -> list[Results]:
    """The results of the seeds that are done."""
    names = (cell.run(seed).name for seed in cell.seeds(seeds))
    return [rows[name]["results"] for name in names if name in rows]
