"""Inserts swaps so that every entangler acts on coupled qubits.

Here a circuit qubit is named by the device qubit where it starts. A region is a connected set of device qubits
that swaps never leave. Keeping regions small and apart keeps exact simulation cheap.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import cirq
import networkx as nx

from tfqnn.circuits.cirq_internals import Router
from tfqnn.noise.transpiler.decomposition import Element
from tfqnn.noise.transpiler.natives import ENTANGLERS
from tfqnn.noise.transpiler.wide import route_on_shortest_paths

# How many layers of gates the router looks ahead. No one value is best for every circuit.
LOOKAHEADS = (8, 3, 1)
GATES_PER_SWAP = 3
# Cirq's router weighs every swap against all waiting gates, which takes too long on more qubits.
WIDEST_LOOKAHEAD = 32


class RoutedGate(NamedTuple):
    """An entangler, by its index in the routed list, or a swap if that is None; and the device qubits it is on."""

    gate: int | None
    qubits: tuple[int, ...]


class Route(NamedTuple):
    """The moves in order, their summed error, and where each qubit ends."""

    moves: list[RoutedGate]
    error: float
    position: dict[int, int]


def subgraph(graph: nx.Graph, nodes: Iterable[int]) -> nx.Graph:
    """Like `graph.subgraph`, but in sorted order, on which the router's tie-breaks depend."""
    result = nx.Graph()
    result.add_nodes_from((node, graph.nodes[node]) for node in sorted(nodes))
    result.add_edges_from((a, b, graph[a][b]) for a in list(result) for b in sorted(graph[a]) if b in result)
    return result


def route_pairs(
    pairs: Sequence[tuple[int, ...]], region: nx.Graph, position: dict[int, int], lookahead: int = LOOKAHEADS[0]
) -> Route:
    """Routes entanglers on `pairs`, given the `position` of one qubit on every node of `region`."""
    moves = [RoutedGate(i, (position[a], position[b])) for i, (a, b) in enumerate(pairs)]
    needs_swaps = not all(region.has_edge(*move.qubits) for move in moves)
    if needs_swaps and len(region) > WIDEST_LOOKAHEAD:
        found, position = route_on_shortest_paths(pairs, region, position)
        moves = list(starmap(RoutedGate, found))
    elif needs_swaps:
        line = cirq.LineQubit
        routed, _, moved_to = Router(nx.relabel_nodes(region, line)).route_circuit(
            cirq.Circuit(cirq.CNOT(*map(line, move.qubits)).with_tags(move.gate) for move in moves),
            lookahead_radius=lookahead,
            initial_mapper=cirq.HardCodedInitialMapper({line(node): line(node) for node in region}),
        )
        node_of: dict[cirq.Qid, int] = {line(node): node for node in region}
        moves = [
            RoutedGate(op.tags[0] if op.tags else None, tuple(node_of[qubit] for qubit in op.qubits))  # type: ignore[arg-type]
            for op in routed.all_operations()
        ]
        position = {qubit: node_of[moved_to[line(node)]] for qubit, node in position.items()}
    error = sum(region.edges[move.qubits]["error"] * (GATES_PER_SWAP if move.gate is None else 1) for move in moves)
    return Route(moves, error, position)


def route(elements: Sequence[Element], regions: Sequence[nx.Graph]) -> tuple[list[Element], dict[int, int]]:
    """Returns the elements on device qubits, swaps included, and where each qubit of the regions ends."""
    position = {node: node for region in regions for node in region}
    holder = dict(position)
    region_of = {node: number for number, region in enumerate(regions) for node in region}
    routed: list[Element] = []

    def emit(group: Iterable[Element]) -> None:
        routed.extend(element._replace(qubits=tuple(position.get(q, q) for q in element.qubits)) for element in group)

    for leading, groups in _rounds(elements):
        emit(leading)
        by_region: dict[int, list[list[Element]]] = {}
        for group in groups:
            by_region.setdefault(region_of[group[0].qubits[0]], []).append(group)
        for number, inside in sorted(by_region.items()):
            region, pairs = regions[number], [group[0].qubits for group in inside]
            start = {node: position[node] for node in region}
            lookaheads = LOOKAHEADS if len(region) <= WIDEST_LOOKAHEAD else LOOKAHEADS[:1]
            best = min((route_pairs(pairs, region, start, n) for n in lookaheads), key=lambda route: route.error)
            for move in best.moves:
                if move.gate is None:
                    # A negative source is shared with no gate of the circuit.
                    routed.append(Element("swap", move.qubits, source=-1 - len(routed)))
                    here, there = move.qubits
                    holder[here], holder[there] = holder[there], holder[here]
                    position[holder[here]], position[holder[there]] = here, there
                else:
                    emit(inside[move.gate])
    return routed, position


def _rounds(elements: Iterable[Element]) -> Iterator[tuple[list[Element], list[list[Element]]]]:
    """Yields the elements before any entangler, and each entangler with the other elements that directly follow it.

    The router sees entanglers only, and may reorder those on different qubits. A channel on several qubits can
    forbid that, so it starts a new stage unless it follows a single group. A measurement always does, since
    gates on any qubit may depend on it.
    """
    groups: list[list[Element]] = [[]]
    latest: dict[int, int] = {}
    for element in elements:
        follows = {latest.get(qubit, 0) for qubit in element.qubits}
        if element.kind in ENTANGLERS:
            latest.update(dict.fromkeys(element.qubits, len(groups)))
            groups.append([element])
        elif len(follows) == 1 and not element.is_measurement:
            groups[follows.pop()].append(element)
        else:
            yield groups[0], groups[1:]
            groups, latest = [[element]], {}
    yield groups[0], groups[1:]


def regions_for_layout(graph: nx.Graph, layout: Sequence[int], pairs: Sequence[tuple[int, ...]]) -> list[nx.Graph]:
    """Connects each set of interacting qubits, through qubits outside the layout only if nothing else will do."""
    placed = set(layout)

    def toll(_: int, node: int, __: object) -> int:
        return 1 if node in placed else len(graph)

    joined = nx.Graph(pairs)
    for nodes in sorted(nx.connected_components(joined), key=min):
        while rest := nodes - (reached := nx.node_connected_component(graph.subgraph(nodes), min(nodes))):
            tolls, paths = nx.multi_source_dijkstra(graph, sorted(reached), weight=toll)
            if not (reachable := sorted(rest & tolls.keys())):
                raise ValueError(
                    f"`layout` puts interacting qubits on device qubits {min(reached)} and {min(rest)}, which no "
                    "path of working gates joins. Choose other qubits, or pass `layout=None`."
                )
            path = paths[min(reachable, key=tolls.__getitem__)]
            nodes.update(path)
            placed.update(path)
            nx.add_path(joined, path)
    return [subgraph(graph, nodes) for nodes in sorted(nx.connected_components(joined), key=min)]
