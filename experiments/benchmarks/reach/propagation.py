"""Pauli propagation in each library: `python -m experiments.benchmarks.reach.propagation LIBRARY JOB`.

Each layer of the circuit is RX of a feature and RY of a weight on every qubit, and then ZZ of a weight on a line's even
and odd pairs. The observable is Z in the middle. The other libraries give no gradient, so the outputs are timed.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments import markdown
from experiments.benchmarks.ratios import by_library, figure
from experiments.benchmarks.timing import median_seconds, seconds_of
from experiments.benchmarks.workers import ROOT, Workers, ask_with
from experiments.store import Row

PEER_PYTHON = ROOT / ".venv-propagation-peers/bin/python"
ROWS, _TOLERANCE = 32, 1e-5
# From rows of features, each followed by the weights, to the outputs.
Outputs = Callable[[np.ndarray], Any]


class Job(NamedTuple):
    qubits: int
    layers: int
    max_weight: int | None = None
    max_terms: int | None = None

    def gates(self) -> Iterator[tuple[str, tuple[int, ...], int]]:
        """Each one's name, its qubits, and the position of its angle in a row."""
        weights = iter(range(self.qubits, self.symbols))
        for _ in range(self.layers):
            yield from (("rx", (qubit,), qubit) for qubit in range(self.qubits))
            yield from (("ry", (qubit,), next(weights)) for qubit in range(self.qubits))
            for start in (0, 1):
                yield from (("rzz", (i, i + 1), next(weights)) for i in range(start, self.qubits - 1, 2))

    @property
    def symbols(self) -> int:
        return self.qubits + self.layers * (2 * self.qubits - 1)

    def rows(self) -> np.ndarray:
        rng = np.random.default_rng(0)
        x, weights = rng.uniform(0, np.pi, (ROWS, self.qubits)), rng.uniform(-np.pi, np.pi, self.symbols - self.qubits)
        return np.hstack([x, np.tile(weights, (ROWS, 1))]).astype("float32").astype(float)


JOBS = {
    "64 qubits, 5 layers, no limit": Job(64, 5),
    "64 qubits, 8 layers, max_weight=4": Job(64, 8, max_weight=4),
    "18 qubits, 10 layers, max_terms=10000": Job(18, 10, max_terms=10_000),
}


def _layer(job: Job, engine: Any) -> Any:
    import cirq
    import sympy

    import tfqnn

    qubits, symbols = cirq.LineQubit.range(job.qubits), sympy.symbols(f"s:{job.symbols}")
    makers = {"rx": cirq.rx, "ry": cirq.ry, "rzz": lambda angle: cirq.ZZ ** (angle / sympy.pi)}
    circuit = cirq.Circuit(
        cirq.Moment(makers[name](symbols[i]).on(*(qubits[q] for q in on))) for name, on, i in job.gates()
    )
    inputs, weights = symbols[: job.qubits], symbols[job.qubits :]
    layer = tfqnn.layers.CircuitLayer(
        circuit, inputs, cirq.Z(qubits[job.qubits // 2]), weight_symbols=weights, engine=engine
    )
    layer.build((ROWS, job.qubits))
    layer.kernel.assign(job.rows()[0, job.qubits :])
    return layer


def _tfqnn(job: Job) -> Outputs:
    import tfqnn

    layer = _layer(job, tfqnn.PauliPropagation(job.max_weight, job.max_terms))
    return lambda rows: layer(rows[:, : job.qubits].astype("float32"))[:, 0]


def _in_qiskit(job: Job, angles: Sequence[Any]) -> tuple[Any, Any]:
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import SparsePauliOp

    circuit = QuantumCircuit(job.qubits)
    for name, qubits, position in job.gates():
        getattr(circuit, name)(angles[position], *qubits)
    return circuit, SparsePauliOp.from_sparse_list([("Z", [job.qubits // 2], 1)], job.qubits)


def _pauli_prop(job: Job) -> Outputs:
    from pauli_prop import circuit_to_rotation_gates, propagate_through_rotation_gates

    circuit, observable = _in_qiskit(job, job.rows()[0])
    gates, positions = circuit_to_rotation_gates(circuit), [position for *_, position in job.gates()]

    def output(row: np.ndarray) -> float:
        bound = gates._replace(thetas=row[positions].tolist())
        strings, _ = propagate_through_rotation_gates(observable, bound, job.max_terms or 10**6, 0.0, "h")
        return float(strings.coeffs[~strings.paulis.x.any(axis=1)].sum().real)

    return lambda rows: [output(row) for row in rows]


def _for_propaq(job: Job) -> tuple[list[Any], list[int], Any, Any]:
    """Each gate's generator, the position of its angle, the observable, and the truncation."""
    import propaq

    def string(name: str, qubits: Sequence[int]) -> Any:
        mask = sum(1 << qubit for qubit in qubits)
        return propaq.PauliString(mask * (name[-1] in "xy"), mask * (name[-1] in "yz"), job.qubits)

    observable = propaq.PauliTermSum({string("z", [job.qubits // 2]): 1.0})
    generators, positions = zip(*((string(name, qubits), i) for name, qubits, i in job.gates()), strict=True)
    return list(generators), list(positions), observable, job.max_weight and [propaq.WeightTruncator(job.max_weight)]


def _propaq(job: Job) -> Outputs:
    import propaq

    generators, positions, observable, truncation = _for_propaq(job)
    propagator = propaq.PauliPropagator(truncation=truncation)

    def output(row: np.ndarray) -> float:
        circuit = propaq.PauliCircuit.from_generators_and_angles(generators, row[positions].tolist())
        return propagator.expectation_value(observable, circuit, initial_state=0).expectation_value

    return lambda rows: [output(row) for row in rows]


def _propaq_surrogate(job: Job) -> Outputs:
    import propaq

    generators, positions, observable, truncation = _for_propaq(job)
    circuit = propaq.SurrogatePauliCircuit.from_generators_and_param_indices(generators, positions)
    model = propaq.PauliSurrogatePropagator(truncation=truncation).build(observable, circuit, initial_state=0)
    return lambda rows: model.evaluate_batch(rows.tolist())


class Library(NamedTuple):
    label: str
    make: Callable[[Job], Outputs]
    limits: tuple[str, ...]  # those that it has

    def serves(self, job: Job) -> bool:
        return all(name in self.limits or getattr(job, name) is None for name in ("max_weight", "max_terms"))


LIBRARIES = {
    "tfqnn": Library("tfqnn", _tfqnn, ("max_weight", "max_terms")),
    "pauli-prop": Library("pauli-prop", _pauli_prop, ("max_terms",)),
    "propaq": Library("propaq", _propaq, ("max_weight",)),
    "propaq-surrogate": Library("propaq's surrogate", _propaq_surrogate, ("max_weight",)),
}


def measure(name: str, job_name: str) -> Row:
    job, make = JOBS[job_name], LIBRARIES[name].make
    rows, small = job.rows(), job._replace(qubits=4, layers=2)
    make(small)(small.rows())  # imports, and loads what is compiled
    start = time.perf_counter()
    outputs = make(job)
    values = np.asarray(outputs(rows)).tolist()
    first = time.perf_counter() - start
    seconds = seconds_of(lambda: outputs(rows)) if first > 5 else median_seconds(lambda: np.asarray(outputs(rows)))
    row = {"library": name, "ms": 1e3 * seconds, "first_ms": 1e3 * first, "values": values}
    if name == "tfqnn" and job.max_terms:
        row["exact"] = _layer(job, "auto")(rows[:, : job.qubits]).numpy()[:, 0].tolist()
    return row


def run(job: str, workers: Workers | None = None, peer_python: Path = PEER_PYTHON) -> list[Row]:
    """Under `max_terms` the libraries keep different strings, so each is held against the exact outputs instead."""
    if not peer_python.exists():
        raise RuntimeError(f"There is no {peer_python}. Run `make .venv-propagation-peers/installed`.")
    found = [
        ask_with(sys.executable if name == "tfqnn" else str(peer_python), "reach.propagation", name, job)
        for name, library in LIBRARIES.items()
        if library.serves(JOBS[job])
    ]
    expected = np.array(found[0].pop("exact", found[0]["values"]))
    for row in found:
        row["difference"] = float(np.sqrt(np.mean((row.pop("values") - expected) ** 2)))
        if not JOBS[job].max_terms and not row["difference"] <= _TOLERANCE:
            raise RuntimeError(f"At {job}, {row['library']} differs from tfqnn by {row['difference']:.2g}.")
        row |= {key: float(f"{row[key]:.4g}") for key in ("ms", "first_ms", "difference")}
    return found


def table(rows: Sequence[Row]) -> str:
    lines = []
    for job, found in by_library(rows, JOBS).items():
        cells = [
            f"{figure(found[name]['ms'])} ({figure(found[name]['first_ms'])})" if name in found else ""
            for name in LIBRARIES
        ]
        ours, *rivals = found.values()
        differences = [row["difference"] for row in (found.values() if JOBS[job].max_terms else rivals)]
        lead = min(row["ms"] for row in rivals) / ours["ms"]
        lines.append([job, *cells, f"{figure(lead, 2)}x", ", ".join(f"{each:.2g}" for each in differences)])
    labels = [library.label for library in LIBRARIES.values()]
    return markdown.table([f"ms for {ROWS} rows (first call)", *labels, "Lead", "RMS difference"], lines)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
