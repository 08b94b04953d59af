"""Benchmark circuits as plain gate lists, so that every library runs the same work."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

ERROR_RATE = 0.01
Qubits = tuple[int, ...]


class Gate(NamedTuple):
    """rx, ry, rz, xx, yy and zz are exp(-i angle P / 2); crx, cry and crz are controlled by their first qubit.

    h, t, cnot, cz and swap have no angle. `depolarize` applies X, Y or Z, each with probability ERROR_RATE / 3, and
    `damp` is amplitude damping at ERROR_RATE.
    """

    name: str
    qubits: Qubits
    angle: tuple[str, int] | None = None  # ("x", i) for a feature, ("w", j) for a weight


class Term(NamedTuple):
    paulis: str  # one of X, Y and Z for each qubit
    qubits: Qubits
    coefficient: float = 1.0


def _zs(*qubits: int) -> list[Term]:
    return [Term("Z" * len(qubits), qubits)]


@dataclass
class Workload:
    qubits: int
    rows: int  # circuits per filter in one step: samples, or samples times patches
    observables: list[list[Term]]
    filters: int = 1
    images: tuple[int, ...] = ()  # for a convolution, the shape of the batch that the rows are cut from
    gates: list[Gate] = field(default_factory=list)
    weights: int = 0
    amplitudes: bool = False  # the features, normalized, are the first state
    states: bool = False  # each row is a complex first state
    measured: Qubits = ()  # the outputs are these qubits' probabilities, in place of observables

    @property
    def features(self) -> int:
        if self.amplitudes or self.states:
            return 2**self.qubits
        return self.qubits if any(gate.angle and gate.angle[0] == "x" for gate in self.gates) else 0

    @property
    def outputs(self) -> int:
        return 2 ** len(self.measured) if self.measured else len(self.observables)

    @property
    def scale(self) -> int:
        """The outputs' factor in the loss. Bare probabilities are so small that all circuits would have one loss."""
        return 2 ** len(self.measured)

    @property
    def is_noisy(self) -> bool:
        return any(gate.name in ("depolarize", "damp") for gate in self.gates)

    def encode(self, name: str) -> None:
        self.gates += [Gate(name, (qubit,), ("x", qubit)) for qubit in range(self.qubits)]

    def train(self, name: str, targets: Iterable[Qubits]) -> None:
        for qubits in targets:
            self.gates.append(Gate(name, qubits, ("w", self.weights)))
            self.weights += 1

    def rotate(self, *names: str) -> None:
        for name in names:
            self.train(name, [(qubit,) for qubit in range(self.qubits)])

    def entangle(self, pairs: Iterable[Qubits]) -> None:
        self.gates += [Gate("cnot", pair) for pair in pairs]

    def inputs(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Features and weights."""
        generator = np.random.default_rng(0)
        weights = generator.uniform(-np.pi, np.pi, self.weights).astype("float32")
        if self.states:  # products of random one-qubit states, since a wholly random one looks the same to any circuit
            factors = generator.normal(size=(rows, self.qubits, 2, 2)) @ [1, 1j]
            states = np.array([reduce(np.kron, row) for row in factors])
            return (states / np.linalg.norm(states, axis=1, keepdims=True)).astype("complex64"), weights
        return generator.uniform(0, np.pi, (rows, self.features)).astype("float32"), weights


def _each_z(qubits: int) -> list[list[Term]]:
    return [_zs(qubit) for qubit in range(qubits)]


def _ring(qubits: int) -> list[Qubits]:
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits)]


def _qian_model(qubits: int, rows: int, *, trains_embedding: bool) -> Workload:
    work = Workload(qubits, rows, [_zs(0)])
    brick = [(qubit, qubit + 1) for start in (0, 1) for qubit in range(start, qubits - 1, 2)]
    if trains_embedding:
        work.encode("rx")
        work.train("zz", _ring(qubits))
        work.rotate("ry")
    work.encode("rx" if trains_embedding else "ry")
    work.entangle(brick)
    for _ in range(2):
        work.rotate("rz", "ry", "rz")
        work.entangle(brick)
    return work


def _reupload(qubits: int, layers: int, rows: int) -> Workload:
    """Every qubit is read and the CNOT ring spans the register, so the light cone is the whole circuit."""
    work = Workload(qubits, rows, _each_z(qubits))
    for _ in range(layers):
        work.encode("rx")
        work.rotate("ry", "rz")
        work.entangle(_ring(qubits))
    return work


def _convolution(kernel: int, batch: int, side: int, observable: Qubits, filters: int) -> Workload:
    return Workload(kernel**2, batch * (side - kernel + 1) ** 2, [_zs(*observable)], filters, (batch, side, side, 1))


def _qcnn() -> Workload:
    work = _convolution(2, batch=5, side=10, observable=(0,), filters=8)
    work.encode("rx")
    for pair in [(1, 0), (3, 2), (2, 0)]:
        work.train("crz", [pair])
        work.train("crx", [pair])
    return work


def _qfe() -> Workload:
    work = _convolution(3, batch=50, side=22, observable=tuple(range(9)), filters=4)
    work.encode("ry")
    for _ in range(3):
        work.train("zz", _ring(9))
        work.rotate("rx")
    return work


def _sim14_kernel() -> Workload:
    """Few images, so that the step is nearly all the fold of the four kernels."""
    work = _convolution(3, batch=5, side=22, observable=tuple(range(9)), filters=4)
    work.encode("ry")
    for _ in range(5):
        work.rotate("ry")
        work.train("crx", reversed(_ring(9)))
        work.rotate("ry")
        work.train("crx", [(qubit % 9, (qubit - 1) % 9) for qubit in range(-1, 8)])
    return work


def _noisy(work: Workload, channel: str = "depolarize") -> Workload:
    """Puts a channel on both qubits after every two-qubit gate."""
    gates = []
    for gate in work.gates:
        gates += [gate, *(Gate(channel, (qubit,)) for qubit in gate.qubits if len(gate.qubits) == 2)]
    return replace(work, gates=gates)


def _scramble(work: Workload, layers: int, uploads_every: int | None) -> Workload:
    """Layers of a random rotation on each qubit, then random entanglers between random pairs."""
    generator = np.random.default_rng([work.qubits, layers])
    for layer in range(layers):
        if uploads_every and layer % uploads_every == 0:
            work.encode("ry")
        for qubit in range(work.qubits):
            work.train(str(generator.choice(["rx", "ry", "rz"])), [(qubit,)])
        order = generator.permutation(work.qubits).tolist()
        for pair in zip(order[::2], order[1::2], strict=False):
            if (name := str(generator.choice(["cnot", "crx", "crz", "zz"]))) == "cnot":
                work.entangle([pair])
            else:
                work.train(name, [pair])
    return work


def _random(qubits: int, layers: int, rows: int) -> Workload:
    return _scramble(Workload(qubits, rows, _each_z(qubits)), layers, uploads_every=5)


def _mix(work: Workload, layers: int, uploads_every: int) -> Workload:
    """Like `_scramble`, with other gates: any of them on any qubits, in no pattern."""
    generator = np.random.default_rng([layers, work.qubits, 2])
    widths = dict.fromkeys(["h", "t", "rx", "rz"], 1) | dict.fromkeys(["cz", "swap", "cry", "xx", "yy"], 2)
    for layer in range(layers):
        if layer % uploads_every == 0:
            work.encode("rx")
        for name in generator.choice(list(widths), 2 * work.qubits).tolist():
            qubits = tuple(generator.permutation(work.qubits)[: widths[name]].tolist())
            if name in ("h", "t", "cz", "swap"):
                work.gates.append(Gate(name, qubits))
            else:
                work.train(name, [qubits])
    return work


def _hamiltonian(qubits: int, rows: int) -> Workload:
    generator, terms = np.random.default_rng(qubits), []
    for _ in range(200):
        support = tuple(generator.permutation(qubits)[: generator.integers(2, 6)].tolist())
        terms.append(Term("".join(generator.choice(list("XYZ"), len(support))), support, generator.normal() / 4))
    return _scramble(Workload(qubits, rows, [terms]), 5, uploads_every=5)


def _born_machine(qubits: int, layers: int) -> Workload:
    work = Workload(qubits, 1, [], measured=tuple(range(qubits)))
    for _ in range(layers):
        work.rotate("ry", "rz")
        work.entangle(_ring(qubits))
    return work


def _qcnn_on_states(qubits: int, rows: int) -> Workload:
    """Entangles neighbours, then pools every other qubit into the next, until only the last is left."""
    work, left = Workload(qubits, rows, [_zs(qubits - 1)], states=True), list(range(qubits))
    while len(left) > 1:
        neighbours = list(pairwise(left))
        work.train("ry", [(qubit,) for qubit in left])
        for pair in neighbours[::2] + neighbours[1::2]:
            for name in ("xx", "yy", "zz"):
                work.train(name, [pair])
        pooled = neighbours[len(left) % 2 :: 2]
        work.train("crz", pooled)
        work.train("crx", pooled)
        left = [qubit for qubit in left if qubit not in {source for source, _ in pooled}]
    return work


WORKLOADS = {
    "wine-qnnn": _qian_model(13, rows=4, trains_embedding=False),
    "synthetic-qenn": _qian_model(16, rows=4, trains_embedding=True),
    "reupload-4": _reupload(4, layers=4, rows=32),
    "reupload-8": _reupload(8, layers=6, rows=256),
    "reupload-12": _reupload(12, layers=6, rows=32),
    "reupload-16": _reupload(16, layers=6, rows=8),
    "reupload-20": _reupload(20, layers=4, rows=2),
    "qcnn-conv": _qcnn(),
    "qfe-conv": _qfe(),
    "sim14-kernel": _sim14_kernel(),
    "noisy-wine-qnnn": _noisy(_qian_model(13, rows=4, trains_embedding=False)),
    "noisy-reupload-6": _noisy(_reupload(6, layers=3, rows=32)),
    "noisy-qfe-conv": _noisy(_qfe()),
    "trajectories-15": _noisy(_noisy(_reupload(15, layers=2, rows=1), "damp")),
    # Named by qubits, layers and rows.
    **{
        f"random-{qubits}x{layers}x{rows}": _random(qubits, layers, rows)
        for qubits, layers, rows in [
            *[(2, 3, 1), (2, 3, 10_000), (4, 100, 32), (6, 4, 10_000), (8, 25, 1)],
            *[(10, 25, 64), (14, 25, 4), (18, 8, 1), (24, 6, 1)],
        ]
    },
    "hamiltonian-10x5x32": _hamiltonian(10, rows=32),
    "hamiltonian-16x5x1": _hamiltonian(16, rows=1),
    "amplitude-10x6x32": _scramble(Workload(10, 32, _each_z(10), amplitudes=True), 6, uploads_every=None),
    "noisy-5x8x16": _noisy(_random(5, 8, 16)),
    "convolution-9x4x1152": _scramble(_convolution(3, 8, 14, (1, 4, 7), filters=3), 4, uploads_every=5),
    "mixed-7x6x300": _mix(Workload(7, 300, _each_z(7)), 6, uploads_every=2),
    "mixed-13x9x20": _mix(Workload(13, 20, [_zs(0, 5), _zs(3), _zs(7, 8, 12)]), 9, uploads_every=3),
    "damped-7x3x12": _noisy(_mix(Workload(7, 12, _each_z(7)), 3, uploads_every=2), "damp"),
    "convolution-4x7x3610": _mix(_convolution(2, 10, 20, (0, 3), filters=6), 7, uploads_every=7),
    "classifier-10x4x32": replace(_reupload(10, layers=4, rows=32), observables=[], measured=(0, 1, 2)),
    "born-12x4x1": _born_machine(12, layers=4),
    "qcnn-states-12x4x32": _qcnn_on_states(12, rows=32),
}
# Small jobs of every kind, which are never timed: one row and many, a wide state, noise, a fold and probabilities.
WARM_UPS = [
    *(_random(qubits, 3, rows) for qubits, rows in [(3, 1), (3, 64), (17, 1)]),
    _noisy(_random(3, 2, 64)),
    _scramble(_convolution(3, 8, 12, (0, 4, 8), filters=2), 6, uploads_every=5),
    _scramble(Workload(3, 64, _each_z(3), amplitudes=True), 2, uploads_every=None),
    _born_machine(8, layers=1),
    _qcnn_on_states(3, rows=64),
]
