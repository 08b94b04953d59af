"""Shows a calibration as text or as a picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from tfqnn.noise.calibration import Calibration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEAD_COLOUR = "0.7"


def tables(calibration: Calibration) -> str:
    """Returns a table of the qubits and a table of the two-qubit gates."""
    qubits = [["qubit", "T1 (us)", "T2 (us)", "read 0 as 1", "read 1 as 0", "sx error", "sx (ns)", ""]]
    for i, qubit in enumerate(calibration.qubits):
        times = ["-" if time is None else f"{time:.1f}" for time in (qubit.t1, qubit.t2)]
        sx = calibration.gate("sx", (i,))
        pulse = [f"{sx.error:.5f}", f"{sx.duration:.0f}"] if sx else ["-", "-"]
        readout = [f"{qubit.misread_0:.4f}", f"{qubit.misread_1:.4f}"]
        qubits.append([str(i), *times, *readout, *pulse, "dead" * calibration.is_dead(i)])
    gates = [["gate", "from", "to", "error", "length (ns)", ""]]
    for gate in calibration.gates:
        if len(gate.qubits) == 2:
            figures = [f"{gate.error:.5f}", f"{gate.duration:.0f}"]
            gates.append([gate.name, *map(str, gate.qubits), *figures, "dead" * gate.is_dead])
    return f"{_align(qubits)}\n\n{_align(gates)}"


def _align(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def plot(calibration: Calibration, layout: Sequence[int] | None, title: str, ax: "Axes | None") -> "Axes":
    """Draws the coupling graph. Dead qubits and gates are grey, and the qubits of the layout have a red ring."""
    from matplotlib import pyplot

    graph = nx.empty_graph(len(calibration.qubits))
    graph.add_edges_from(calibration.couplings)
    positions = _positions(graph)
    if ax is None:
        width, height = np.ptp(list(positions.values()), axis=0) * 0.42
        _, ax = pyplot.subplots(figsize=(max(width + 1, 8), max(height, 2) + 2), layout="constrained")

    readout = [None if calibration.is_dead(i) else sum(calibration.qubits[i][2:]) / 2 for i in graph]
    best = [calibration.best_gate(pair) for pair in graph.edges]
    node_colours = _colours(ax, readout, "Blues", "readout error", left=0.04)
    edge_colours = _colours(
        ax, [None if g.is_dead else g.error for g in best], "plasma_r", "two-qubit error", left=0.54
    )
    styles = [":" if gate.is_dead else "-" for gate in best]
    rings = ["red" if qubit in (layout or ()) else "0.3" for qubit in graph]
    nx.draw_networkx_edges(graph, positions, ax=ax, edge_color=edge_colours, style=styles or "-", width=4)
    size, font_size = (480, 10) if len(graph) <= 40 else (250, 7)
    nx.draw_networkx_nodes(graph, positions, ax=ax, node_color=node_colours, edgecolors=rings, node_size=size)
    for qubit, (x, y) in positions.items():
        is_dark = np.mean(node_colours[qubit][:3]) < 0.5
        ax.text(x, y, str(qubit), ha="center", va="center", fontsize=font_size, color="white" if is_dark else "black")
    has_dead = None in readout or ":" in styles
    ax.set_title(title + " (grey: dead)" * has_dead, parse_math=False, wrap=True)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    return ax


def _colours(ax: "Axes", errors: list[float | None], palette: str, label: str, left: float) -> list[Any]:
    """Returns a colour per error, None being dead, and draws their colour bar under the axes."""
    from matplotlib import cm, colors

    # A few very bad parts would otherwise leave all the others in one colour.
    known = [error for error in errors if error is not None] or [0.0]
    top = float(np.percentile(known, 95, method="higher")) or 1.0
    scale = cm.ScalarMappable(colors.Normalize(0, top), palette)
    bar = ax.inset_axes((left, -0.04, 0.42, 0.03))
    ax.figure.colorbar(scale, cax=bar, orientation="horizontal", label=label, extend="max")
    return [colors.to_rgba(_DEAD_COLOUR) if error is None else scale.cmap(error / top) for error in errors]


def _positions(graph: nx.Graph) -> dict[int, np.ndarray]:
    """Lays the graph out with edges about one unit long. Properties files hold no coordinates."""
    if len(graph) < 3:
        return {node: np.array([float(node), 0.0]) for node in graph}
    hops = nx.floyd_warshall_numpy(graph)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 1
    # Classical scaling gives the spring model an untangled start, with the long side horizontal.
    centring = np.eye(len(graph)) - 1 / len(graph)
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    start = vectors[:, [-1, -2]] * np.sqrt(np.abs(values[[-1, -2]]))
    start += np.random.default_rng(0).normal(scale=0.01, size=start.shape)  # parts coincident points
    distances = {node: dict(enumerate(row)) for node, row in enumerate(hops)}
    return nx.kamada_kawai_layout(graph, dist=distances, pos=dict(enumerate(start)), scale=hops.max() / 2)
