"""The built-in ansätze. Each yields one layer, and draws its weights in the order in which it yields its gates."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import cirq
import numpy as np
import sympy

from tfqnn.checks import check_count
from tfqnn.circuits.limits import check_size

Ansatz = Callable[[Sequence[cirq.Qid], int, Iterator[sympy.Symbol]], Iterator[cirq.Operation]]
"""Takes the qubits, the index of the layer and a supply of fresh weights."""

_Targets = Sequence[tuple[int, ...]]


def half_turns(angle: cirq.TParamVal) -> cirq.TParamVal:
    """The exponent of a Cirq gate that turns by this angle. A number stays a plain number."""
    return angle / (sympy.pi if isinstance(angle, sympy.Basic) else math.pi)


def xx(angle: cirq.TParamVal) -> cirq.Gate:
    """Returns exp(-i angle XX / 2)."""
    return cirq.XXPowGate(exponent=half_turns(angle), global_shift=-0.5)


def yy(angle: cirq.TParamVal) -> cirq.Gate:
    """Returns exp(-i angle YY / 2)."""
    return cirq.YYPowGate(exponent=half_turns(angle), global_shift=-0.5)


def zz(angle: cirq.TParamVal) -> cirq.Gate:
    """Returns exp(-i angle ZZ / 2)."""
    return cirq.ZZPowGate(exponent=half_turns(angle), global_shift=-0.5)


def _ring(edges: _Targets) -> _Targets:
    """A ring has no edge on one qubit, and one edge on two."""
    return edges if len(edges) > 2 else edges[: len(edges) - 1]


def _all_pairs(n: int) -> _Targets:
    check_size(n * (n - 1))
    return [(i, j) for i in reversed(range(n)) for j in reversed(range(n)) if i != j]


# Where a gate goes on n qubits. Pairs are (control, target).
_PATTERNS: dict[str, Callable[[int], _Targets]] = {
    "all": lambda n: [(i,) for i in range(n)],
    "inner": lambda n: [(i,) for i in range(1, n - 1)],
    "brick": lambda n: [(i, i + 1) for start in (0, 1) for i in range(start, n - 1, 2)],
    "cycle": lambda n: _ring([(i, (i + 1) % n) for i in range(n)]),
    "line": lambda n: [(i, i - 1) for i in range(n - 1, 0, -1)],
    "reverse_linear": lambda n: [(i - 1, i) for i in range(n - 1, 0, -1)],
    "ends": lambda n: [(n - 1, 0)] if n > 2 else [],
    "full": _all_pairs,
    "even": lambda n: [(i + 1, i) for i in range(0, n - 1, 2)],
    "odd": lambda n: [(i + 1, i) for i in range(1, n - 1, 2)],
    "ring": lambda n: _ring([(i, (i + 1) % n) for i in reversed(range(n))]),
    "back": lambda n: _ring([(i % n, (i - 1) % n) for i in range(-1, n - 1)]),
}
_FIXED: dict[str, cirq.Gate] = {"h": cirq.H, "cnot": cirq.CNOT, "cz": cirq.CZ}
_TRAINABLE: dict[str, Callable[[sympy.Symbol], cirq.Gate]] = {
    "rx": cirq.rx,
    "ry": cirq.ry,
    "rz": cirq.rz,
    "zz": zz,
    "crx": lambda angle: cirq.rx(angle).controlled(),
    "crz": lambda angle: cirq.rz(angle).controlled(),
}

# Steps are `gate:pattern`, and a bare gate acts on every qubit. Steps before `|` are in the first layer only.
# real_amplitudes and efficient_su2 are Qiskit's, with its weight order.
# sim1 to sim19 are the circuits of Sim, Johnson and Aspuru-Guzik (arXiv:1905.10876).
_RECIPES = {
    "rot_cnot": "rz ry rz cnot:brick",
    "qaoa": "zz:cycle rx",
    "real_amplitudes": "ry | cnot:reverse_linear ry",
    "efficient_su2": "ry rz | cnot:reverse_linear ry rz",
    "sim1": "rx rz",
    "sim2": "rx rz cnot:line",
    "sim3": "rx rz crz:line",
    "sim4": "rx rz crx:line",
    "sim5": "rx rz crz:full rx rz",
    "sim6": "rx rz crx:full rx rz",
    "sim7": "rx rz crz:even rx rz crz:odd",
    "sim8": "rx rz crx:even rx rz crx:odd",
    "sim9": "h cz:line rx",
    "sim10": "ry | cz:line cz:ends ry",
    "sim11": "ry rz cnot:even ry:inner rz:inner cnot:odd",
    "sim12": "ry rz cz:even ry:inner rz:inner cz:odd",
    "sim13": "ry crz:ring ry crz:back",
    "sim14": "ry crx:ring ry crx:back",
    "sim15": "ry cnot:ring ry cnot:back",
    "sim16": "rx rz crz:even crz:odd",
    "sim17": "rx rz crx:even crx:odd",
    "sim18": "rx rz crz:ring",
    "sim19": "rx rz crx:ring",
}


def _follow_recipe(
    recipe: str, qubits: Sequence[cirq.Qid], layer: int, weights: Iterator[sympy.Symbol]
) -> Iterator[cirq.Operation]:
    opening, _, repeated = recipe.rpartition("|")
    for step in (opening.split() if layer == 0 else []) + repeated.split():
        name, _, pattern = step.partition(":")
        for targets in _PATTERNS[pattern or "all"](len(qubits)):
            gate = _FIXED[name] if name in _FIXED else _TRAINABLE[name](next(weights))
            yield gate.on(*(qubits[index] for index in targets))


def _strongly_entangling(
    qubits: Sequence[cirq.Qid], layer: int, weights: Iterator[sympy.Symbol]
) -> Iterator[cirq.Operation]:
    """PennyLane's template, with its weight order: (layer, qubit, angle)."""
    n = len(qubits)
    for qubit in qubits:
        for rotation in (cirq.rz, cirq.ry, cirq.rz):
            yield rotation(next(weights)).on(qubit)
    if n > 1:
        reach = layer % (n - 1) + 1
        yield from (cirq.CNOT(qubits[i], qubits[(i + reach) % n]) for i in range(n))


def _halvings(qubits: Sequence[cirq.Qid]) -> Iterator[tuple[Sequence[cirq.Qid], list[tuple[cirq.Qid, cirq.Qid]]]]:
    """Level by level until only the last qubit is left: the qubits still in use, and their (dropped, kept) pairs."""
    while len(qubits) > 1:
        unpaired = len(qubits) % 2  # the first of an odd number waits for the next level
        dropped, kept = qubits[unpaired::2], qubits[unpaired + 1 :: 2]
        yield qubits, list(zip(dropped, kept, strict=True))
        qubits = [*qubits[:unpaired], *kept]


def _tree(qubits: Sequence[cirq.Qid], layer: int, weights: Iterator[sympy.Symbol]) -> Iterator[cirq.Operation]:
    """The tree tensor network of Grant et al., with real gates."""
    for _, pairs in _halvings(qubits):
        for dropped, kept in pairs:
            yield cirq.ry(next(weights)).on(dropped)
            yield cirq.ry(next(weights)).on(kept)
            yield cirq.CNOT(dropped, kept)
    yield cirq.ry(next(weights)).on(qubits[-1])


def _conv_pool(qubits: Sequence[cirq.Qid], layer: int, weights: Iterator[sympy.Symbol]) -> Iterator[cirq.Operation]:
    """The convolution and pooling of Cong et al. All pairs of a level share its weights."""
    euler = (cirq.rz, cirq.ry, cirq.rz)
    on_each_side = [(rotation, (side,)) for side in (0, 1) for rotation in euler]
    any_two_qubit_gate = [*on_each_side, *((rotation, (0, 1)) for rotation in (xx, yy, zz)), *on_each_side]
    for in_use, pairs in _halvings(qubits):
        convolution = [(rotation(next(weights)), sides) for rotation, sides in any_two_qubit_gate]
        for neighbours in _PATTERNS["brick"](len(in_use)):
            yield from (gate.on(*(in_use[neighbours[side]] for side in sides)) for gate, sides in convolution)
        # A control on a qubit that is never used again acts as its measurement would.
        pooling = [rotation(next(weights)).controlled() for rotation in euler]
        yield from (gate.on(dropped, kept) for dropped, kept in pairs for gate in pooling)
    yield cirq.rz(next(weights)).on(qubits[-1])
    yield cirq.ry(next(weights)).on(qubits[-1])


ANSATZES: dict[str, Ansatz] = {
    "strongly_entangling": _strongly_entangling,
    "tree": _tree,
    "conv_pool": _conv_pool,
    **{name: functools.partial(_follow_recipe, recipe) for name, recipe in _RECIPES.items()},
}


def random_circuit(qubits: int, gates: int, seed: int | np.random.Generator | None = None) -> cirq.Circuit:
    """Returns a random circuit without symbols: a filter for Henderson et al.'s quanvolution.

    Each gate is drawn uniformly from RX, RY and RZ at a random angle, S, T, H and, given two qubits,
    CNOT, SWAP, the square root of SWAP and a controlled RY at a random angle.

    Args:
        qubits: The gates act on `cirq.LineQubit.range(qubits)`.
        gates: The number of gates.
        seed: Fixes the circuit.

    Example:
        >>> len(list(random_circuit(4, gates=10, seed=0).all_operations()))
        10
    """
    check_count("qubits", qubits)
    check_count("gates", gates, minimum=0)
    rng = np.random.default_rng(seed)
    operations = []
    for _ in range(gates):
        angle = float(rng.uniform(0, 2 * np.pi))
        choices: list[cirq.Gate] = [cirq.rx(angle), cirq.ry(angle), cirq.rz(angle), cirq.S, cirq.T, cirq.H]
        if qubits > 1:
            choices += [cirq.CNOT, cirq.SWAP, cirq.SWAP**0.5, cirq.ry(angle).controlled()]
        gate = choices[rng.integers(len(choices))]
        targets = rng.choice(qubits, size=gate.num_qubits(), replace=False)
        operations.append(gate.on(*map(cirq.LineQubit, targets.tolist())))
    return cirq.Circuit(operations)
