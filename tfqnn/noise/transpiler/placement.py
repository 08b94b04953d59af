"""Chooses device qubits for a circuit, to minimise the summed errors of its gates and readouts."""

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from tfqnn.checks import shortened
from tfqnn.noise.transpiler.decomposition import Element
from tfqnn.noise.transpiler.natives import ENTANGLERS
from tfqnn.noise.transpiler.routing import GATES_PER_SWAP, WIDEST_LOOKAHEAD, route_pairs, subgraph
from tfqnn.noise.transpiler.wide import placements_along_path, shortest_paths

# The search is bounded by counts, never by the clock, so that every machine finds the same placement.
MAX_BEAM_WIDTH = 2000
BEAM_BUDGET = 20_000  # partial placements kept, summed over the qubits placed
MAX_ROUTING_TRIALS = 24
ROUTING_BUDGET = 800  # entanglers, summed over the trials
WIDEST_BEAM = 133  # qubits, as on IBM's Heron. The search's time grows with their square


class Placement(NamedTuple):
    """Where circuit qubits start, the regions to route them in, and what that costs."""

    position: dict[int, int]
    regions: list[nx.Graph]
    error: float
    has_swaps: bool


def place(elements: Sequence[Element], n_qubits: int, graph: nx.Graph, device_name: str) -> Placement:
    """Places qubits 0 to `n_qubits` - 1 on a graph of working qubits, whose nodes and edges carry their errors."""
    if n_qubits > len(graph):
        raise ValueError(f"The circuit needs {n_qubits} qubits, but {device_name} has {len(graph)} that work.")
    search = _Search(elements, n_qubits, graph)
    parts = [sorted(part) for part in nx.connected_components(search.interactions)]
    parts.sort(key=lambda part: (-len(part), -sum(search.pulses[qubit] for qubit in part), part))
    linked, alone = [part for part in parts if len(part) > 1], [part for part in parts if len(part) == 1]
    options = [search.place_in_turn(parts)] if n_qubits <= WIDEST_BEAM else []
    if options and len(linked) > 1 and (options[0] is None or options[0].has_swaps):
        # The first part's best qubits may have cut up the device for the others.
        options.append(search.place_in_turn([[qubit for part in linked for qubit in part], *alone]))
    if n_qubits > WIDEST_LOOKAHEAD:
        options += map(search.routed, placements_along_path(nx.Graph(search.interactions), search.pairs, graph))
    if not (found := [option for option in options if option is not None]):
        sizes = sorted(map(len, nx.connected_components(graph)), reverse=True)
        raise ValueError(
            f"Found no place on {device_name} for interacting groups of {shortened(list(map(len, linked)))} qubits: "
            f"without its dead qubits and gates, its connected groups have {shortened(sizes)} qubits."
        )
    return min(found, key=lambda option: (option.has_swaps, option.error))


class _Search:
    """A beam search over placements. Arrays are indexed by device qubit."""

    def __init__(self, elements: Sequence[Element], n_qubits: int, graph: nx.Graph) -> None:
        self.graph = graph
        self.pairs = [element.qubits for element in elements if element.kind in ENTANGLERS]
        self.pulses = collections.Counter(element.qubits[0] for element in elements if element.kind == "matrix")
        self.interactions = nx.empty_graph(n_qubits, nx.MultiGraph)
        self.interactions.add_edges_from(self.pairs)

    @functools.cached_property
    def hops(self) -> np.ndarray:
        return shortest_paths(self.graph)[0]

    @functools.cached_property
    def pair_error(self) -> np.ndarray:
        """A distant pair pays for swaps along its path, except on one edge, where it pays for the gate."""
        path_error, hops = shortest_paths(self.graph, "error")[0], np.clip(self.hops, 1, len(self.hops))
        errors = path_error * (GATES_PER_SWAP * (hops - 1) + 1) / hops
        for a, b, error in self.graph.edges(data="error"):
            errors[a, b] = errors[b, a] = error
        return errors

    def _qubit_error(self, qubit: int, node: int) -> float:
        return self.graph.nodes[node]["readout_error"] + self.pulses[qubit] * self.graph.nodes[node]["pulse_error"]

    def routed(self, position: dict[int, int]) -> Placement:
        """A placement of all qubits, with the error that it has once it is routed."""
        used = subgraph(self.graph, position.values())
        regions = [subgraph(used, nodes) for nodes in nx.connected_components(used)]
        route = route_pairs(self.pairs, used, position)
        error = route.error + sum(self._qubit_error(qubit, node) for qubit, node in position.items())
        return Placement(position, regions, error, len(route.moves) > len(self.pairs))

    def place_in_turn(self, groups: list[list[int]]) -> Placement | None:
        """Gives each group the best qubits that the groups before it left, or returns None if one finds no room."""
        total = Placement({}, [], 0.0, False)
        for group in groups:
            free = subgraph(self.graph, set(self.graph) - set(total.position.values()))
            best = min(self._trials(group, free), key=lambda trial: trial.error, default=None)
            if best is None:
                return None
            total = Placement(
                total.position | best.position,
                total.regions + best.regions,
                total.error + best.error,
                total.has_swaps or best.has_swaps,
            )
        return total

    def _trials(self, group: list[int], free: nx.Graph) -> Iterator[Placement]:
        """Yields the best swap-free placement, or else several that need swaps, each with its routed error."""
        pairs = [pair for pair in self.pairs if pair[0] in group]
        order = self._search_order(group)
        candidates = self._beam(order, list(free), swap_free=True)[:1]
        if not candidates:
            roomy = sorted(node for part in nx.connected_components(free) if len(part) >= len(group) for node in part)
            count = min(max(ROUTING_BUDGET // len(pairs), 1), MAX_ROUTING_TRIALS)
            candidates = _varied(self._beam(order, roomy, swap_free=False))[:count]
        for nodes in candidates:
            region, position = subgraph(free, nodes), dict(zip(order, nodes, strict=True))
            # Where the reversed circuit leaves the qubits suits the first gates (Li, Ding and Xie's SABRE).
            for start in (position, route_pairs(pairs[::-1], region, position).position):
                route = route_pairs(pairs, region, start)
                error = route.error + sum(self._qubit_error(qubit, node) for qubit, node in start.items())
                yield Placement(start, [region] if pairs else [], error, len(route.moves) > len(pairs))

    def _search_order(self, group: list[int]) -> list[int]:
        """Starts at a hub and follows interactions, so that bad partial placements show early."""
        order: list[int] = []
        rest = list(group)
        while rest:
            neighbours = self.interactions.adj
            order.append(max(rest, key=lambda q: (len(neighbours[q].keys() & order), len(neighbours[q]))))
            rest.remove(order[-1])
        return order

    def _beam(self, order: list[int], nodes: list[int], swap_free: bool) -> list[list[int]]:
        """Returns placements of the qubits in `order`, best first: all swap-free, or else all connected."""
        width = min(BEAM_BUDGET // len(order), MAX_BEAM_WIDTH)
        hops, pair_error = self.hops[np.ix_(nodes, nodes)], self.pair_error[np.ix_(nodes, nodes)]
        degrees = (hops == 1).sum(axis=0)
        beam, errors = np.zeros((1, 0), int), np.zeros(1)
        for qubit in order:
            # One row per partial placement, one column per node that could take this qubit.
            totals = errors[:, None] + np.array([self._qubit_error(qubit, node) for node in nodes])
            allowed = np.full(totals.shape, degrees >= len(self.interactions[qubit]) if swap_free else not beam.size)
            reach = nx.single_source_shortest_path_length(self.interactions, qubit)
            for other, taken in zip(order, beam.T, strict=False):
                if count := self.interactions.number_of_edges(qubit, other):
                    totals += count * pair_error[taken]
                if swap_free:  # an embedding never stretches a distance
                    allowed &= (hops <= reach.get(other, np.inf))[taken]
                else:
                    allowed |= (hops == 1)[taken]
            np.put_along_axis(allowed, beam, False, axis=1)
            rows, columns = np.nonzero(allowed)
            keep = np.argsort(totals[rows, columns], kind="stable")[:width]
            beam, errors = np.column_stack([beam[rows[keep]], columns[keep]]), totals[rows[keep], columns[keep]]
        return np.array(nodes, int)[beam].tolist()


def _varied(candidates: list[list[int]]) -> list[list[int]]:
    """Alternates between the best placements overall and the best one on each other set of device qubits."""
    firsts = {frozenset(nodes): i for i, nodes in reversed(list(enumerate(candidates)))}
    rank = {i: place for place, i in enumerate(sorted(firsts.values()))}
    return [candidates[i] for i in sorted(range(len(candidates)), key=lambda i: rank.get(i, i))]
