"""The tables of the results page."""

from collections.abc import Mapping

from experiments import markdown
from experiments.report.metrics import METRICS, stored
from experiments.store import Row
from experiments.study import Study

_NOT_RUN = "not run"


def study_table(study: Study, rows: Mapping[str, Row]) -> str:
    labels = list(dict.fromkeys(label for cell in study.cells for label in cell.labels))
    metrics = [METRICS[name] for name in (*study.metrics, "time")]
    has_references = any(cell.reference for cell in study.cells)
    lines = []
    for cell in study.cells:
        results = stored(cell, study.seeds, rows)
        line = [cell.labels.get(label, "") for label in labels]
        line.append(f"{len(results)}/{len(cell.seeds(study.seeds))}" if results else _NOT_RUN)
        lines.append([*line, *(metric.summary(results) for metric in metrics), *[cell.reference] * has_references])
    headings = [*labels, "Seeds", *(metric.heading for metric in metrics), *[study.reference] * has_references]
    return markdown.table(headings, lines)


def progress_table(studies: Mapping[str, Study], rows: Mapping[str, Row]) -> str:
    lines = []
    for name, study in studies.items():
        runs = study.runs()
        seconds = [rows[run.name]["results"]["seconds"] for run in runs if run.name in rows]
        minutes = f"{sum(seconds) / 60:.1f}" if seconds else _NOT_RUN
        lines.append([f"`{name}`", study.summary, f"{len(seconds)}/{len(runs)}", minutes])
    return markdown.table(["Study", "Subject", "Runs done", "Minutes"], lines)


def saved_models_table(studies: Mapping[str, Study], rows: Mapping[str, Row]) -> str:
    """Each file with the score of the one run that wrote it, which is seed 0."""
    lines: dict[str, list[str]] = {}
    for name, study in studies.items():
        for cell in study.cells:
            if stem := cell.settings.get("save"):
                results = stored(cell, 1, rows)
                files = results[0]["saved"] if results else [f"{stem}.keras"]
                score = f"{100 * (results[0].get('full_test') or results[0]['test']):.2f}" if results else _NOT_RUN
                command = f"`python -m experiments run {name}`"
                lines.setdefault(stem, [", ".join(f"`{file}`" for file in files), command, score])
    return markdown.table(["File", "Command", METRICS["test"].heading], lines.values())
