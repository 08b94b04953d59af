"""Benchmark circuits as plain gate lists, so that every library runs the same work."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

ERROR_RATE = 0.01
Qubits = tuple[int, ...]


class Gate(NamedTuple):
    """rx, ry, rz and zz are exp(-i angle P / 2); crx and crz are controlled by their first qubit.

    `depolarize` applies X, Y or Z, each with probability ERROR_RATE / 3.
    """

    name: str
    qubits: Qubits
    angle: tuple[str, int] | None = None  # ("x", i) for a feature, ("w", j) for a weight


@dataclass
class Workload:
    qubits: int  # also the number of features
    rows: int  # circuits per filter in one step: samples, or samples times patches
    observables: list[Qubits]  # each a product of Zs
    filters: int = 1
    images: tuple[int, ...] = ()  # for a convolution, the shape of the batch that the rows are cut from
    gates: list[Gate] = field(default_factory=list)
    weights: int = 0

    @property
    def is_noisy(self) -> bool:
        return any(gate.name == "depolarize" for gate in self.gates)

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
        return generator.uniform(0, np.pi, (rows, self.qubits)).astype("float32"), weights


def _ring(qubits: int) -> list[Qubits]:
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits)]


def _qian_model(qubits: int, rows: int, *, trains_embedding: bool) -> Workload:
    work = Workload(qubits, rows, [(0,)])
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
    work = Workload(qubits, rows, [(qubit,) for qubit in range(qubits)])
    for _ in range(layers):
        work.encode("rx")
        work.rotate("ry", "rz")
        work.entangle(_ring(qubits))
    return work


def _convolution(kernel: int, batch: int, side: int, observable: Qubits, filters: int) -> Workload:
    return Workload(kernel**2, batch * (side - kernel + 1) ** 2, [observable], filters, (batch, side, side, 1))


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


def _noisy(work: Workload) -> Workload:
    """Depolarizes both qubits after every two-qubit gate."""
    gates = []
    for gate in work.gates:
        gates += [gate, *(Gate("depolarize", (qubit,)) for qubit in gate.qubits if len(gate.qubits) == 2)]
    return replace(work, gates=gates)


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
    "noisy-wine-qnnn": _noisy(_qian_model(13, rows=4, trains_embedding=False)),
    "noisy-reupload-6": _noisy(_reupload(6, layers=3, rows=32)),
    "noisy-qfe-conv": _noisy(_qfe()),
}
