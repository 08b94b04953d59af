"""Compares every interface with other libraries, or with `Dense`, on circuits that nothing was tuned for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from experiments import markdown
from experiments.benchmarks.ratios import Row, ask, check_agreement, figure, measure

# A rival under this many milliseconds is faster than Keras itself, so the yardstick is then a `Dense` layer.
QUICK_RIVAL_MS = 2.0
LEAST_SPEEDUP, MOST_OVER_DENSE = 2.0, 1.5
# Each interface, and the rival's time that it is held against.
INTERFACES = {
    "eager": "forward_ms",
    "fit": "step_ms",
    "predict": "forward_ms",
    "reloaded": "forward_ms",
    "served": "forward_ms",
    "trial": "step_ms",
}


class Entry(NamedTuple):
    rivals: tuple[str, ...]
    engines: tuple[str, ...] = ()  # those worth timing beside "auto"


_BOTH = ("tfqnn-state_vector", "tfqnn-pauli")
ENTRIES = {
    "random-2x3x1": Entry(("pennylane-jax",), _BOTH),
    "random-2x3x10000": Entry(("pennylane-jax",), _BOTH),
    "random-4x100x32": Entry(("tfq",), ("tfqnn-pauli",)),
    "random-6x4x10000": Entry(("pennylane-jax", "tensorcircuit"), _BOTH),
    "random-8x25x1": Entry(("tfq", "lightning")),
    "random-10x25x64": Entry(("tfq",)),
    "random-14x25x4": Entry(("tfq", "lightning")),
    "random-18x8x1": Entry(("tfq", "lightning")),
    "random-24x6x1": Entry(("tfq",)),
    "hamiltonian-10x5x32": Entry(("tensorcircuit",)),
    "hamiltonian-16x5x1": Entry(("tfq", "lightning")),
    "amplitude-10x6x32": Entry(("pennylane-jax",)),
    "noisy-5x8x16": Entry(("tensorcircuit",)),
    "convolution-9x4x1152": Entry(("tensorcircuit", "tfq"), _BOTH),
}


def run(names: Sequence[str], peer_python: str) -> Iterator[Row]:
    for name in names or ENTRIES:
        entry = ENTRIES[name]
        rivals = [measure(library, name, peer_python, "forward") for library in entry.rivals]
        dense, ours, auto, *engines = ask("interfaces", name, "tfqnn", *entry.engines)
        for row in (*engines, *rivals):
            check_agreement(name, auto, row)
        yield from (row | {"name": name} for row in (dense, ours, auto, *engines, *rivals))


def _found(rows: Sequence[Row]) -> dict[str, dict[str, Row]]:
    """By workload, then by library."""
    found = {name: {row["library"]: row for row in rows if row["name"] == name} for name in ENTRIES}
    return {name: libraries for name, libraries in found.items() if libraries}


def _judge(found: dict[str, Row], rivals: Sequence[str], interface: str) -> tuple[float, str]:
    """How many times its target is met, and the cell."""
    ours, dense = (found[library][f"{interface}_ms"] for library in ("interfaces", "dense"))
    rival = min(found[library][INTERFACES[interface]] for library in rivals)
    if rival > QUICK_RIVAL_MS:
        margin, text = rival / ours / LEAST_SPEEDUP, f"{figure(rival / ours, 2)}x"
    else:
        margin, text = MOST_OVER_DENSE * dense / ours, f"{figure(ours / dense, 2)} D"
    return margin, f"**{text}**" if margin < 1 else text


def ratio_table(rows: Sequence[Row]) -> str:
    """Worst first."""
    lines = []
    for name, found in _found(rows).items():
        rivals = ENTRIES[name].rivals
        margins, cells = zip(*(_judge(found, rivals, interface) for interface in INTERFACES), strict=True)
        best = min(rivals, key=lambda library: found[library]["step_ms"])
        times = [figure(min(found[library][key] for library in rivals)) for key in ("forward_ms", "step_ms")]
        lines.append((min(margins), [name, *cells, best, " / ".join(times)]))
    heading = ["Workload", *INTERFACES, "Fastest rival's step", "Rivals' forward / step, ms"]
    return markdown.table(heading, [cells for _, cells in sorted(lines)])


def time_table(rows: Sequence[Row]) -> str:
    lines = []
    for name, found in _found(rows).items():
        ours, entry = found["interfaces"], ENTRIES[name]
        best = min(found[library]["step_ms"] for library in ("tfqnn", *entry.engines))
        cells = [f"{figure(ours[f'{key}_first_s'], 2)} / {figure(ours[f'{key}_ms'])}" for key in INTERFACES]
        rival = min((found[library] for library in entry.rivals), key=lambda row: row["step_ms"])
        auto = figure(found["tfqnn"]["step_ms"] / best) if entry.engines else ""
        lines.append([name, figure(ours["build_s"], 2), *cells, figure(rival["first_call_s"], 2), auto])
    return markdown.table(["Workload", "Build, s", *INTERFACES, "Rival's first step, s", '"auto" over best'], lines)
