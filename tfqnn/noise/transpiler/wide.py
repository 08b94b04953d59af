"""Placement and routing for circuits too wide for a search, in a time that grows with their gates and swaps."""

from collections import deque
from collections.abc import Sequence

import networkx as nx
import numpy as np
from scipy.sparse import csgraph

from tfqnn.circuits.limits import MAX_OPERATIONS

Pair = tuple[int, ...]
# A placement whose pairs lie this much further apart than another's is not worth routing.
_MOST_STRETCH = 1.5


def shortest_paths(graph: nx.Graph, weight: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """By the numbers of two nodes: their distance, and the node before the second on the way from the first."""
    numbered = nx.empty_graph(max(graph, default=0) + 1)
    numbered.add_edges_from(graph.edges(data=True))
    matrix = nx.to_scipy_sparse_array(numbered, weight=weight, dtype=float)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return csgraph.dijkstra(matrix, return_predecessors=True)


def _walk(graph: nx.Graph) -> list[int]:
    """Every node, depth first and the largest part first. Visiting dead ends early keeps the path long."""
    visited: dict[int, None] = {}

    def ways_on(node: int) -> tuple[int, int]:
        return sum(neighbour not in visited for neighbour in graph[node]), node

    for part in sorted(nx.connected_components(graph), key=len, reverse=True):
        trail = [min(part, key=ways_on)]
        while trail:
            visited[trail[-1]] = None
            if onward := [neighbour for neighbour in graph[trail[-1]] if neighbour not in visited]:
                trail.append(min(onward, key=ways_on))
            else:
                trail.pop()
    return list(visited)


def placements_along_path(interactions: nx.Graph, pairs: Sequence[Pair], graph: nx.Graph) -> list[dict[int, int]]:
    """A few placements that keep the pairs close: as both are numbered, or in a row along a path through the device."""
    qubits, path = sorted(interactions), _walk(graph)
    orders = qubits, _walk(interactions), list(nx.utils.cuthill_mckee_ordering(interactions))
    matchings = [(qubits, sorted(graph)), *((order, path) for order in orders)]
    distinct = dict.fromkeys(tuple(sorted(zip(order, nodes, strict=False))) for order, nodes in matchings)

    def stretch(position: dict[int, int]) -> float:
        hops = shortest_paths(graph.subgraph(position.values()))[0]
        return sum(hops[position[a], position[b]] for a, b in pairs)

    rated = [(stretch(position), position) for position in map(dict, distinct)]
    least = min(length for length, _ in rated)
    return [position for length, position in rated if length <= _MOST_STRETCH * least < np.inf]


class _Router:
    """Takes the pairs in order, and has the two qubits of each meet on a shortest path."""

    def __init__(self, pairs: Sequence[Pair], paths: tuple[np.ndarray, np.ndarray], position: dict[int, int]) -> None:
        self._pairs, (self._hops, self._before) = pairs, paths
        self.position, self._holder = dict(position), {node: qubit for qubit, node in position.items()}
        self._waiting: dict[int, deque[int]] = {qubit: deque() for qubit in position}
        for index, pair in enumerate(pairs):
            for qubit in pair:
                self._waiting[qubit].append(index)
        self.moves: list[tuple[int | None, Pair]] = []

    def _swap(self, here: int, there: int) -> None:
        holder = self._holder
        holder[here], holder[there] = holder[there], holder[here]
        self.position[holder[here]], self.position[holder[there]] = here, there
        self.moves.append((None, (here, there)))

    def _onward(self, qubit: int, nodes: list[int], now: int) -> np.ndarray:
        """How far each node is from the qubit's next partner. That counts for more, the sooner they meet."""
        if not self._waiting[qubit]:
            return np.zeros(len(nodes))
        index = self._waiting[qubit][0]
        return self._hops[self.position[sum(self._pairs[index]) - qubit], nodes] / (index - now)

    def run(self, most_moves: float, *, swaps_back: bool) -> bool:
        """Tells whether that many moves were enough."""
        for index, (a, b) in enumerate(self._pairs):
            gates: list[int] = []  # this one and those that follow it on the same pair, unless all are done
            first, second = self._waiting[a], self._waiting[b]
            while first and second and first[0] == second[0] and (gates or first[0] == index):
                gates.append(first.popleft())
                second.popleft()
            path = [self.position[a]]
            while gates and path[-1] != self.position[b]:
                path.append(int(self._before[self.position[b], path[-1]]))
            swaps = []
            if len(path) > 2:
                meeting = int((self._onward(a, path[:-1], index) + self._onward(b, path[1:], index)).argmin())
                swaps = [path[step : step + 2] for step in (*range(meeting), *range(len(path) - 2, meeting, -1))]
            for nodes in swaps:
                self._swap(*nodes)
            self.moves += [(gate, tuple(map(self.position.__getitem__, self._pairs[gate]))) for gate in gates]
            for nodes in reversed(swaps) if swaps_back else ():
                self._swap(*nodes)
            if len(self.moves) > most_moves:
                return False
        return True


def route_on_shortest_paths(
    pairs: Sequence[Pair], region: nx.Graph, position: dict[int, int]
) -> tuple[list[tuple[int | None, Pair]], dict[int, int]]:
    """Each pair's index, or None for a swap, with the nodes that it is on; and where each qubit ends.

    Qubits stay where they meet, unless that scatters them so that it would take fewer swaps to bring each one back.
    """
    paths, most_moves = shortest_paths(region), MAX_OPERATIONS / 3
    best = None
    for swaps_back in (True, False):
        if (router := _Router(pairs, paths, position)).run(most_moves, swaps_back=swaps_back):
            best, most_moves = router, len(router.moves)
    if best is None:
        raise ValueError(
            f"On this device the circuit would need over {MAX_OPERATIONS:,} gates, as swaps must bring its qubits "
            "together. Use fewer gates between distant qubits, or a device that couples those."
        )
    return best.moves, best.position
