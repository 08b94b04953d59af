"""Draws a circuit with Matplotlib. Lengths are in units of the distance between two wires."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cirq
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

from tfqnn.checks import check_count
from tfqnn.layers import QuantumLayer

_UNIT_INCHES, _FONT_POINTS = 0.42, 8
_CHARACTER = 0.61 * _FONT_POINTS / 72 / _UNIT_INCHES  # of a monospaced font
_BOX_HEIGHT, _GAP, _LONGEST_LABEL = 0.66, 0.22, 30
_INK = "0.15"
_STYLES: dict[str, dict[str, Any]] = {
    "fixed": {"facecolor": "0.95"},
    "symbolic": {"facecolor": "#cfe3f7"},
    "data": {"facecolor": "#d5efd0"},
    "channel": {"facecolor": "#fde0c5", "linestyle": "--"},
}
_CONTROL, _OPEN_CONTROL, _TARGET, _SWAP = "@", "(0)", "⊕", "×"


@dataclass(frozen=True)
class _Glyph:
    """An operation: what stands on each of its wires, and a key of `_STYLES`."""

    labels: dict[int, str]
    style: str

    @property
    def span(self) -> range:
        return range(min(self.labels), max(self.labels) + 1)


def _labels(operation: cirq.Operation) -> list[str]:
    args = cirq.CircuitDiagramInfoArgs(operation.qubits, len(operation.qubits), True, 3, None, include_tags=False)
    info = cirq.circuit_diagram_info(operation, args, None)
    # A matrix gate's symbol is its whole matrix, over several lines.
    if info is None or any("\n" in symbol for symbol in info.wire_symbols):
        name = "U" if isinstance(operation.gate, cirq.MatrixGate) else type(operation.gate or operation).__name__
        return [name] * len(operation.qubits)
    # Cirq marks the later wires of some gates and channels only as #2, #3, ...
    symbols = info.wire_symbols[: len(operation.qubits)]
    labels = [symbols[0] + symbol if symbol.startswith("#") else symbol for symbol in symbols]
    if info.exponent != 1:
        index = info.exponent_qubit_index if info.exponent_qubit_index is not None else -1
        base = {_CONTROL: "Z", _SWAP: "SWAP"}.get(labels[index], labels[index])
        exponent = f"({info.exponent})" if cirq.is_parameterized(info.exponent) else f"{float(info.exponent):.3g}"
        labels[index] = f"{base}^{exponent}"
    elif labels[-1] == "X" and _CONTROL in labels:
        labels[-1] = _TARGET
    return [label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…" for label in labels]


def _style(operation: cirq.Operation, inputs: Sequence[str]) -> str:
    if names := cirq.parameter_names(operation):
        return "symbolic" if names.isdisjoint(inputs) else "data"
    is_gate = cirq.has_unitary(operation.without_classical_controls()) or cirq.is_measurement(operation)
    return "fixed" if is_gate else "channel"


def _columns(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], inputs: Sequence[str]) -> list[list[_Glyph]]:
    """A column per moment, and more where an operation would cross another's vertical line."""
    wires, columns = {qubit: wire for wire, qubit in enumerate(qubits)}, []
    for moment in circuit:
        own: list[list[_Glyph]] = []
        for operation in filter(lambda operation: operation.qubits, moment):
            labels = dict(zip(map(wires.__getitem__, operation.qubits), _labels(operation), strict=True))
            glyph = _Glyph(labels, _style(operation, inputs))
            free = next((c for c in own if all(set(glyph.span).isdisjoint(other.span) for other in c)), None)
            if free is None:
                own.append(free := [])
            free.append(glyph)
        columns += own
    return columns


def _width(label: str) -> float:
    is_mark = label in (_CONTROL, _OPEN_CONTROL, _TARGET, _SWAP)
    return 0.44 if is_mark else max(_BOX_HEIGHT, len(label) * _CHARACTER + 0.2)


def _draw(ax: Axes, glyph: _Glyph, x: float, top: float, font: dict[str, Any]) -> None:
    line: dict[str, Any] = {"color": _INK, "linewidth": 1}
    ax.plot([x, x], [top + glyph.span[0], top + glyph.span[-1]], zorder=1, **line)
    for wire, label in glyph.labels.items():
        y, width = top + wire, _width(label)
        if label in (_CONTROL, _OPEN_CONTROL):
            ax.add_patch(Circle((x, y), 0.1, edgecolor=_INK, facecolor=_INK if label == _CONTROL else "w", zorder=2))
        elif label == _TARGET:
            ax.add_patch(Circle((x, y), width / 2, fill=False, **line))
            ax.plot([x, x], [y - width / 2, y + width / 2], **line)
        elif label == _SWAP:
            for slope in (-0.15, 0.15):
                ax.plot([x - 0.15, x + 0.15], [y - slope, y + slope], **line)
        else:
            corner = (x - width / 2, y - _BOX_HEIGHT / 2)
            ax.add_patch(Rectangle(corner, width, _BOX_HEIGHT, ec=_INK, lw=0.8, zorder=2, **_STYLES[glyph.style]))
            ax.text(x, y, label, ha="center", **font)


def _circuit_and_inputs(source: Any, x: Any) -> tuple[cirq.AbstractCircuit, Sequence[str]]:
    if isinstance(source, QuantumLayer):
        template = source.simulation.source.template
        return template.circuit if x is None else source.to_circuit(x), template.input_symbols
    if not isinstance(source, cirq.AbstractCircuit):
        raise TypeError(f"`circuit_or_layer` must be a Cirq circuit or a quantum layer. Received: {source!r}")
    if x is not None:
        raise ValueError("`x` is the input of a layer. To bind a circuit's symbols, use cirq.resolve_parameters.")
    return source, ()


def plot_circuit(
    circuit_or_layer: cirq.AbstractCircuit | QuantumLayer, x: Any = None, *, width: int = 12, ax: Axes | None = None
) -> Axes:
    """Draws a circuit. Gates with features are green, those with other symbols blue, and channels orange.

    Args:
        circuit_or_layer: Any Cirq circuit, or a built quantum layer, whose circuit is drawn as written.
        x: One input of the layer. Draws `layer.to_circuit(x)`: with numbers, and routed and noisy if the layer is.
        width: In inches. A longer circuit continues below.
        ax: Where to draw, scaled to fit. By default, a new figure of the size needed.

    Example:
        >>> first, second = cirq.LineQubit.range(2)
        >>> ax = plot_circuit(cirq.Circuit(cirq.H(first), cirq.CNOT(first, second)))
        >>> [text.get_text() for text in ax.texts]
        ['q(0)', 'q(1)', 'H']
    """
    check_count("width", width)
    circuit, inputs = _circuit_and_inputs(circuit_or_layer, x)
    if not (qubits := sorted(circuit.all_qubits())):
        raise ValueError("`circuit_or_layer` has no gates on qubits, so there is nothing to draw. Add some.")
    margin = max(len(str(qubit)) for qubit in qubits) * _CHARACTER + 2 * _GAP
    placed, ends = [], [_GAP]
    for column in _columns(circuit, qubits, inputs):
        size = max(_width(label) for glyph in column for label in glyph.labels.values())
        if ends[-1] > _GAP and margin + ends[-1] + size + _GAP > width / _UNIT_INCHES:
            ends.append(_GAP)
        placed += [(glyph, ends[-1] + size / 2, len(ends) - 1) for glyph in column]
        ends[-1] += size + _GAP
    pitch = len(qubits) + 0.8
    right, bottom = max(ends) + 2 * _GAP, len(ends) * pitch - 1.2
    inches = (margin + right) * _UNIT_INCHES, (bottom + 0.6) * _UNIT_INCHES
    if ax is None:
        ax = pyplot.figure(figsize=inches).add_axes((0, 0, 1, 1))
    scale = min(ax.bbox.width / inches[0], ax.bbox.height / inches[1]) / ax.figure.dpi
    font: dict[str, Any] = {"size": _FONT_POINTS * scale, "family": "monospace", "va": "center", "parse_math": False}

    for band, end in enumerate(ends):
        heights = [band * pitch + wire for wire in range(len(qubits))]
        continues = band < len(ends) - 1
        ax.hlines(heights, 0, max(ends) if continues else end, color=_INK, linewidth=0.8, zorder=0)
        for qubit, y in zip(qubits, heights, strict=True):
            ax.text(-_GAP, y, str(qubit), ha="right", **font)
            if continues:
                ax.text(max(ends) + _GAP, y, "»", ha="center", **font)
    for glyph, centre, band in placed:
        _draw(ax, glyph, centre, band * pitch, font)
    ax.set(xlim=(-margin, right), ylim=(bottom, -0.6), aspect="equal")
    ax.set_axis_off()
    return ax
