"""The tables that put all models of Bowles et al. side by side, with their figures beside ours."""

from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from experiments import markdown
from experiments.report.metrics import stored
from experiments.store import Row
from experiments.studies.bowles import FEATURES, MODELS, PUBLISHED, TASKS, Published
from experiments.study import Study

# In seconds. A process's clock may tick only every few milliseconds.
_SHORTEST_COMPARED = 1.0


class _Ours(NamedTuple):
    accuracy: float
    fit_seconds: float
    runs: int


Done = dict[tuple[str, str, int], _Ours]


def _done(studies: Mapping[str, Study], rows: Mapping[str, Row]) -> Done:
    """The means over the seeds that are done, by model, task and number of features."""
    done = {}
    for model in MODELS:
        study = studies[f"bowles-{model}"]
        for cell in study.cells:
            if results := stored(cell, study.seeds, rows):
                accuracy, seconds = (fmean(result[name] for result in results) for name in ("test", "fit_seconds"))
                done[model, cell.settings["data"], cell.settings["features"]] = _Ours(accuracy, seconds, len(results))
    return done


def _comparison(pairs: list[tuple[_Ours, Published]]) -> list[str]:
    if not pairs:
        return [""] * 7
    ours, theirs = zip(*pairs, strict=True)
    our_seconds, their_seconds = (sum(result.fit_seconds for result in side) for side in (ours, theirs))
    return [
        *(f"{100 * fmean(result.accuracy for result in side):.1f}" for side in (ours, theirs)),
        f"{100 * fmean(abs(our.accuracy - their.accuracy) for our, their in pairs):.1f}",
        # Their figures have four decimals.
        f"{sum(abs(our.accuracy - their.accuracy) < 2e-4 for our, their in pairs)} of {len(pairs)}",
        f"{our_seconds:,.1f}",
        f"{their_seconds:,.1f}",
        f"{their_seconds / our_seconds:,.1f}" if our_seconds >= _SHORTEST_COMPARED else "",
    ]


def _summary(done: Done, studies: Mapping[str, Study]) -> str:
    lines = []
    for model, name in MODELS.items():
        own = {key: ours for key, ours in done.items() if key[0] == model}
        runs = f"{sum(ours.runs for ours in own.values())}/{len(studies[f'bowles-{model}'].runs())}"
        widest = max((features for _, _, features in own), default="")
        pairs = [(ours, PUBLISHED[key]) for key, ours in own.items() if key in PUBLISHED]
        lines.append([name, runs, widest, *_comparison(pairs)])
    accuracies = ["Our accuracy, %", "Theirs", "Mean distance, points", "Equal"]
    times = ["Our fits, s", "Theirs", "Times faster"]
    return markdown.table(["Model", "Runs done", "Most features", *accuracies, *times], lines)


def _grid(done: Done, task: str) -> str:
    def entry(key: tuple[str, str, int]) -> str:
        return " / ".join(f"{100 * side[key].accuracy:.1f}" if key in side else "–" for side in (done, PUBLISHED))

    lines = [[features, *(entry((model, task, features)) for model in MODELS)] for features in FEATURES]
    return markdown.table(["Features", *MODELS.values()], lines)


def overviews(studies: Mapping[str, Study], rows: Mapping[str, Row]) -> dict[str, str]:
    """The tables by the names of their sections."""
    done = _done(studies, rows)
    return {"bowles": _summary(done, studies), **{f"bowles on {task}": _grid(done, task) for task in TASKS}}
