"""Draws a circuit with Matplotlib. Lengths are in units of the distance between two wires."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cirq
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Patch, Rectangle

from tfqnn.analysis.circuit_glyphs import (
    CONTROL,
    OPEN_CONTROL,
    SWAP,
    TARGET,
    Glyph,
    gate_columns,
    output_lines,
    readout_column,
)
from tfqnn.checks import check_count
from tfqnn.layers import QuantumLayer
from tfqnn.noise import DeviceNoise

_UNIT_INCHES, _FONT_POINTS = 0.42, 8
_CHARACTER = 0.61 * _FONT_POINTS / 72 / _UNIT_INCHES  # of a monospaced font
_BOX_HEIGHT, _GAP, _BAND_GAP, _LINE_HEIGHT = 0.66, 0.22, 0.6, 0.45
_INK = "0.15"
_STYLES: dict[str, dict[str, Any]] = {
    "fixed": {"facecolor": "0.95"},
    "symbolic": {"facecolor": "#cfe3f7"},
    "data": {"facecolor": "#d5efd0"},
    "channel": {"facecolor": "#fde0c5", "linestyle": "--"},
    "read": {"facecolor": "#fff3b0"},
}
_MEANINGS = {"data": "feature", "symbolic": "weight", "fixed": "fixed", "channel": "noise", "read": "read"}
_LEGEND_ENTRY = 2.1
_MARKS = {CONTROL, OPEN_CONTROL, TARGET, SWAP}  # drawn without a box, and so without a colour


@dataclass
class _Band:
    """The part of a circuit that fits across the page: each glyph with its centre."""

    placed: list[tuple[Glyph, float]] = field(default_factory=list)
    end: float = _GAP

    @property
    def wires(self) -> list[int]:
        return sorted({wire for glyph, _ in self.placed for wire in glyph.labels})


def _width(label: str) -> float:
    return 0.44 if label in _MARKS else max(_BOX_HEIGHT, len(label) * _CHARACTER + 0.2)


def _draw(ax: Axes, glyph: Glyph, x: float, heights: dict[int, float], font: dict[str, Any]) -> None:
    line: dict[str, Any] = {"color": _INK, "linewidth": 1}
    ax.plot([x, x], [heights[glyph.span[0]], heights[glyph.span[-1]]], zorder=1, **line)
    for wire, label in glyph.labels.items():
        y, width = heights[wire], _width(label)
        if label in (CONTROL, OPEN_CONTROL):
            ax.add_patch(Circle((x, y), 0.1, edgecolor=_INK, facecolor=_INK if label == CONTROL else "w", zorder=2))
        elif label == TARGET:
            ax.add_patch(Circle((x, y), width / 2, fill=False, **line))
            ax.plot([x, x], [y - width / 2, y + width / 2], **line)
        elif label == SWAP:
            for slope in (-0.15, 0.15):
                ax.plot([x - 0.15, x + 0.15], [y - slope, y + slope], **line)
        else:
            corner = (x - width / 2, y - _BOX_HEIGHT / 2)
            ax.add_patch(Rectangle(corner, width, _BOX_HEIGHT, ec=_INK, lw=0.8, zorder=2, **_STYLES[glyph.style]))
            ax.text(x, y, label, ha="center", **font)


def _contents(source: Any, x: Any) -> tuple[list[cirq.Qid], list[list[Glyph]], list[str]]:
    """The wires, the columns on them, and the lines of the caption."""
    if isinstance(source, QuantumLayer):
        written = source.simulation.source
        circuit = written.template.circuit if x is None else source.to_circuit(x)
        is_routed = x is not None and isinstance(source.options.noise, DeviceNoise)
        qubits = sorted(circuit.all_qubits().union(() if is_routed else written.qubits))
        columns = gate_columns(circuit, qubits, written.template.input_symbols)
        if is_routed:  # the wires are the device's qubits, which the observables do not name
            return qubits, columns, ["On the qubits before routing:", *output_lines(source)]
        return qubits, [*columns, readout_column(source, qubits)], output_lines(source)
    if not isinstance(source, cirq.AbstractCircuit):
        raise TypeError(f"`circuit_or_layer` must be a Cirq circuit or a quantum layer. Received: {source!r}")
    if x is not None:
        raise ValueError("`x` is the input of a layer. To bind a circuit's symbols, use cirq.resolve_parameters.")
    qubits = sorted(source.all_qubits())
    return qubits, gate_columns(source, qubits, ()), []


def _wrap(columns: Sequence[Sequence[Glyph]], room: float) -> list[_Band]:
    bands = [_Band()]
    for column in filter(None, columns):
        size = max(_width(label) for glyph in column for label in glyph.labels.values())
        if bands[-1].placed and bands[-1].end + size + _GAP > room:
            bands.append(_Band())
        bands[-1].placed += [(glyph, bands[-1].end + size / 2) for glyph in column]
        bands[-1].end += size + _GAP
    return bands


def _draw_bands(ax: Axes, bands: Sequence[_Band], qubits: Sequence[cirq.Qid], font: dict[str, Any]) -> None:
    """Each band has only the wires that it uses. An arrow marks those that go on in a later one."""
    last_band = {wire: band for band in bands for wire in band.wires}
    top, right = 0.0, max(band.end for band in bands)
    for band in bands:
        heights = {wire: top + row for row, wire in enumerate(band.wires)}
        reads = {glyph.span[0]: centre for glyph, centre in band.placed if glyph.style == "read"}
        for wire, y in heights.items():
            goes_on = last_band[wire] is not band
            ax.hlines(y, 0, right if goes_on else reads.get(wire, band.end), color=_INK, linewidth=0.8, zorder=0)
            ax.text(-_GAP, y, str(qubits[wire]), ha="right", **font)
            if goes_on:
                ax.text(right + _GAP, y, "»", ha="center", **font)
        for glyph, centre in band.placed:
            _draw(ax, glyph, centre, heights, font)
        top += len(heights) + _BAND_GAP


def plot_circuit(
    circuit_or_layer: cirq.AbstractCircuit | QuantumLayer, x: Any = None, *, width: int = 12, ax: Axes | None = None
) -> Axes:
    """Draws a circuit. A layer's also shows what it reads, and lists its outputs below.

    Gates with features are green, those with weights blue, and channels orange, as the legend says.

    Args:
        circuit_or_layer: Any Cirq circuit, or a built quantum layer, whose circuit is drawn as written.
        x: One input of the layer. Draws `layer.to_circuit(x)`: with numbers, and routed and noisy if the layer is.
        width: In inches. A longer circuit continues below, with only the qubits that have gates there.
        ax: Where to draw, scaled to fit. By default, a new figure of the size needed.

    Example:
        >>> first, second = cirq.LineQubit.range(2)
        >>> ax = plot_circuit(cirq.Circuit(cirq.H(first), cirq.CNOT(first, second)))
        >>> [text.get_text() for text in ax.texts]
        ['q(0)', 'q(1)', 'H']
    """
    check_count("width", width)
    qubits, columns, outputs = _contents(circuit_or_layer, x)
    if not qubits:
        raise ValueError("`circuit_or_layer` has no gates on qubits, so there is nothing to draw. Add some.")
    margin = max(len(str(qubit)) for qubit in qubits) * _CHARACTER + 2 * _GAP
    room = width / _UNIT_INCHES - margin
    bands = _wrap(columns, room)
    caption = [textwrap.shorten(line, max(int(room / _CHARACTER), 20), placeholder=" …") for line in outputs]
    boxed = {glyph.style for column in columns for glyph in column if not _MARKS.issuperset(glyph.labels.values())}
    styles = [style for style in _MEANINGS if style in boxed]
    legend_columns = max(1, min(len(styles), int(room / _LEGEND_ENTRY)))

    caption_top = sum(len(band.wires) + _BAND_GAP for band in bands) - _BAND_GAP
    legend_top = caption_top + (len(caption) - 0.5) * _LINE_HEIGHT
    bottom = legend_top + math.ceil(len(styles) / legend_columns) * _LINE_HEIGHT + 2 * _GAP
    widths = [band.end for band in bands] + [len(line) * _CHARACTER for line in caption]
    right = max(*widths, legend_columns * _LEGEND_ENTRY) + 2 * _GAP
    inches = (margin + right) * _UNIT_INCHES, (bottom + 0.6) * _UNIT_INCHES
    if ax is None:
        ax = pyplot.figure(figsize=inches).add_axes((0, 0, 1, 1))
    scale = min(ax.bbox.width / inches[0], ax.bbox.height / inches[1]) / ax.figure.dpi
    font: dict[str, Any] = {"size": _FONT_POINTS * scale, "family": "monospace", "va": "center", "parse_math": False}

    _draw_bands(ax, bands, qubits, font)
    for row, line in enumerate(caption):
        ax.text(0, caption_top + row * _LINE_HEIGHT, line, **font)
    ax.legend(
        handles=[Patch(label=_MEANINGS[style], ec=_INK, lw=0.8, **_STYLES[style]) for style in styles],
        loc="upper left",
        bbox_to_anchor=(0, legend_top + _GAP / 2),
        bbox_transform=ax.transData,
        ncols=legend_columns,
        fontsize=font["size"],
        handlelength=1,
        columnspacing=1,
        borderpad=0,
        borderaxespad=0,
        frameon=False,
    )
    ax.set(xlim=(-margin, right), ylim=(bottom, -0.6), aspect="equal")
    ax.set_axis_off()
    return ax
