"""A study's figures: means over the seeds that are done, with one standard deviation."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from experiments.report.metrics import METRICS, Results, mean_and_spread, stored
from experiments.store import Row
from experiments.study import Cell, Plot, Study

Done = list[tuple[Cell, list[Results]]]
_STYLES: dict[str, Literal["-", "--"]] = {"train": "-", "test": "--"}


def _grouped(done: Done, labels: Sequence[str]) -> dict[str, Done]:
    groups: dict[str, Done] = {}
    for cell, results in done:
        groups.setdefault(", ".join(str(cell.labels[label]) for label in labels), []).append((cell, results))
    return groups


def _curves(ax: Axes, plot: Plot, name: str, line: Done, colour: str) -> None:
    for _, results in line:
        curves = [result["curves"] for result in results]
        for part in (part for part in _STYLES if part in curves[0]):
            by_epoch = 100 * np.transpose([curve[part] for curve in curves])
            mean, spread = np.transpose([mean_and_spread(seeds.tolist()) for seeds in by_epoch])
            ax.plot(curves[0]["epoch"], mean, _STYLES[part], color=colour)
            ax.fill_between(curves[0]["epoch"], mean - spread, mean + spread, color=colour, alpha=0.08, linewidth=0)
    ax.set(xlabel="Epoch", ylabel="Accuracy, %")


def _bars(ax: Axes, plot: Plot, name: str, line: Done, colour: str) -> None:
    for _, results in line:
        mean, spread = mean_and_spread(METRICS[plot.y].values(results))
        ax.barh(name, mean, xerr=spread, color=colour)
    ax.yaxis.set_inverted(True)  # in the order of the table
    ax.set(xlabel=METRICS[plot.y].heading)


def _points(ax: Axes, plot: Plot, name: str, line: Done, colour: str) -> None:
    measured = METRICS.get(plot.x)
    x = [np.mean(measured.values(results)) if measured else cell.labels[plot.x] for cell, results in line]
    mean, spread = np.transpose([mean_and_spread(METRICS[plot.y].values(results)) for _, results in line])
    ax.errorbar(x, mean, spread, fmt="o" if measured else "o-", color=colour, markersize=4)
    ax.set(xlabel=measured.heading if measured else plot.x, ylabel=METRICS[plot.y].heading)
    ax.set_yscale("log" if plot.log else "linear")


_KINDS = {"curves": _curves, "bars": _bars, "points": _points}


def draw(study: Study, plot: Plot, rows: Mapping[str, Row], path: Path) -> bool:
    """Writes a PNG of the cells that have results, and returns whether there were any."""
    done = [(cell, results) for cell in study.cells if (results := stored(cell, study.seeds, rows))]
    if not done:
        return False
    panels = _grouped(done, plot.panels)
    colours = {name: f"C{index}" for index, name in enumerate(_grouped(done, plot.lines))}
    columns = min(len(panels), 2)
    height = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4 + 3 * columns, 0.8 + 2.6 * height), layout="constrained")
    for position, (title, panel) in enumerate(panels.items(), start=1):
        ax = figure.add_subplot(height, columns, position, title=title)
        for name, line in _grouped(panel, plot.lines).items():
            _KINDS[plot.kind](ax, plot, name, line, colours[name])
    if plot.kind != "bars":
        keys = [Line2D([], [], color=colour, label=name) for name, colour in colours.items()]
        if plot.kind == "curves":
            parts = [part for part in _STYLES if any(part in results[0]["curves"] for _, results in done)]
            keys += [Line2D([], [], color="black", linestyle=_STYLES[part], label=part) for part in parts]
        figure.legend(handles=keys, loc="outside right upper", title=", ".join(plot.lines), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)
    return True
