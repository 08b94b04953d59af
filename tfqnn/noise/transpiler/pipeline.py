"""Fits a circuit to a device: decompose, place, route, lower."""

import dataclasses
from collections.abc import Sequence

import cirq
import networkx as nx

from tfqnn.checks import shortened
from tfqnn.noise.calibration import Calibration
from tfqnn.noise.channels import infidelity
from tfqnn.noise.transpiler.decomposition import Element, decompose
from tfqnn.noise.transpiler.lowering import lower
from tfqnn.noise.transpiler.natives import ENTANGLERS
from tfqnn.noise.transpiler.placement import place
from tfqnn.noise.transpiler.routing import regions_for_layout, route


@dataclasses.dataclass(frozen=True)
class Routed:
    """A circuit as a device would run it.

    Attributes:
        circuit: Native gates on `cirq.LineQubit(device qubit)`, without the device's noise.
        initial: The device qubit where each qubit of the source circuit starts.
        final: The device qubit where each ends, and so where it must be measured.
    """

    circuit: cirq.Circuit
    initial: tuple[int, ...]
    final: tuple[int, ...]


def transpile(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], calibration: Calibration, layout: tuple[int, ...] | None
) -> Routed:
    """See `DeviceNoise.transpile`."""
    elements = decompose(circuit, qubits, keep_natives=layout is not None)
    graph = _working_graph(calibration)
    if layout is None:
        placement = place(elements, len(qubits), graph, calibration.name)
        initial, regions = tuple(placement.position[i] for i in range(len(qubits))), placement.regions
        elements = _relabel(elements, initial)
    else:
        _check_layout(layout, len(qubits), calibration)
        initial, elements = layout, _relabel(elements, layout)
        pairs = [element.qubits for element in elements if element.kind in ENTANGLERS]
        # What the user asks for by name is used even if it is dead, as it would be on the device.
        graph.add_nodes_from(layout)
        _add_couplings(graph, calibration, sorted({tuple(sorted(pair)) for pair in pairs} & set(calibration.couplings)))
        regions = regions_for_layout(graph, layout, pairs)
    elements, position = route(elements, regions)
    native = lower(elements, calibration, as_written=layout is not None)
    return Routed(native, initial, tuple(position.get(node, node) for node in initial))


def _check_layout(layout: tuple[int, ...], n_qubits: int, calibration: Calibration) -> None:
    if len(layout) != n_qubits:
        raise ValueError(
            f"`layout` must name one device qubit for each of the circuit's {n_qubits} qubits. "
            f"Received: {shortened(layout)}"
        )
    for qubit in layout:
        if calibration.gate("sx", (qubit,)) is None:
            raise ValueError(f"`layout` names qubit {qubit}, for which {calibration.name} lists no one-qubit gate.")


def _relabel(elements: list[Element], nodes: tuple[int, ...]) -> list[Element]:
    return [element._replace(qubits=tuple(nodes[qubit] for qubit in element.qubits)) for element in elements]


def _working_graph(calibration: Calibration) -> nx.Graph:
    """Returns the coupling graph without dead qubits and gates, labelled with errors."""
    graph = nx.Graph()
    for qubit, figures in enumerate(calibration.qubits):
        if (pulse := calibration.gate("sx", (qubit,))) and not calibration.is_dead(qubit):
            readout_error = (figures.misread_0 + figures.misread_1) / 2
            graph.add_node(qubit, readout_error=readout_error, pulse_error=infidelity(calibration, pulse))
    pairs = [pair for pair in calibration.couplings if all(qubit in graph for qubit in pair)]
    _add_couplings(graph, calibration, [pair for pair in pairs if not calibration.best_gate(pair).is_dead])
    return graph


def _add_couplings(graph: nx.Graph, calibration: Calibration, pairs: list[tuple[int, ...]]) -> None:
    for pair in pairs:
        # The constant makes fewer swaps win even on a device that reports no errors.
        graph.add_edge(*pair, error=infidelity(calibration, calibration.best_gate(pair)) + 1e-9)
