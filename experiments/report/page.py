"""Rewrites the tables and figures of the results page."""

import os
from collections.abc import Mapping
from pathlib import Path

from experiments import markdown
from experiments.report import figures, tables
from experiments.store import Row, read_rows
from experiments.study import Study
from experiments.workspace import PAGE, Workspace


def _section(name: str, study: Study, rows: Mapping[str, Row], workspace: Workspace) -> str:
    parts = [f"`python -m experiments run {name}`", tables.study_table(study, rows)]
    for number, plot in enumerate(study.plots, start=1):
        path = workspace.figures / f"{name}-{number}.png"
        path.unlink(missing_ok=True)  # a figure must not outlive its rows
        if figures.draw(study, plot, rows, path):
            parts.append(f"![{study.summary}]({Path(os.path.relpath(path, workspace.page.parent)).as_posix()})")
    return "\n\n".join(parts)


def write_report(studies: Mapping[str, Study], workspace: Workspace) -> None:
    rows = read_rows(workspace.rows)
    sections = {name: _section(name, study, rows, workspace) for name, study in studies.items()}
    sections["progress"] = tables.progress_table(studies, rows)
    sections["saved-models"] = tables.saved_models_table(studies, rows)
    page = PAGE.read_text(encoding="utf-8")
    for name, content in sections.items():
        page = markdown.with_section(page, name, content)
    workspace.page.parent.mkdir(parents=True, exist_ok=True)
    workspace.page.write_text(page, encoding="utf-8")
