"""Rewrites the tables and figures of the results pages."""

import os
from collections.abc import Mapping
from pathlib import Path

from experiments import markdown
from experiments.report import bowles, figures, tables
from experiments.store import Row, read_rows
from experiments.study import Study
from experiments.workspace import PAGE, Workspace


def _section(name: str, study: Study, rows: Mapping[str, Row], figure_folder: Path, page: Path) -> str:
    parts = [f"`python -m experiments run {name}`", tables.study_table(study, rows)]
    for number, plot in enumerate(study.plots, start=1):
        path = figure_folder / f"{name}-{number}.png"
        path.unlink(missing_ok=True)  # a figure must not outlive its rows
        if figures.draw(study, plot, rows, path):
            parts.append(f"![{study.summary}]({Path(os.path.relpath(path, page.parent)).as_posix()})")
    return "\n\n".join(parts)


def write_report(studies: Mapping[str, Study], workspace: Workspace) -> None:
    """Each section goes to the page that has its marks, or else to the end of the front page."""
    rows = read_rows(workspace.rows)
    sources = [PAGE, *sorted(PAGE.with_suffix("").glob("*.md"))]
    pages = {workspace.page.parent / page.relative_to(PAGE.parent): page.read_text("utf-8") for page in sources}
    overviews = {
        "progress": tables.progress_table(studies, rows),
        "saved-models": tables.saved_models_table(studies, rows),
        **bowles.overviews(studies, rows),
    }
    for name in (*studies, *overviews):
        page = next((page for page, text in pages.items() if markdown.has_section(text, name)), workspace.page)
        content = _section(name, studies[name], rows, workspace.figures, page) if name in studies else overviews[name]
        pages[page] = markdown.with_section(pages[page], name, content)
    for page, text in pages.items():
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(text, encoding="utf-8")
