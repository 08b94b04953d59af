"""One Gram matrix in each library: `python -m experiments.benchmarks.kernels LIBRARY QUBITS ROWS`.

The kernel is the fidelity of two repeats of the ZZ feature map, with a feature per qubit.
"""

from __future__ import annotations

import functools
import itertools
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from experiments import markdown
from experiments.benchmarks.ratios import by_library, figure
from experiments.benchmarks.timing import median_seconds, seconds_of
from experiments.benchmarks.workers import Workers, ask_with
from experiments.store import Row

ROWS, _REPEATS = 1000, 2
JOBS = {"8 qubits": 8, "14 qubits": 14}
# Every library's matrix of this many first rows is compared with ours.
_COMPARED_ROWS, _TOLERANCE = 10, 1e-4
# From rows to their Gram matrix.
Gram = Callable[[np.ndarray], Any]


def features(qubits: int, rows: int) -> np.ndarray:
    """Close together, since the fidelities of distant rows are nearly 0, and equal in any library."""
    return np.random.default_rng(0).uniform(0, 0.5 / qubits, (rows, qubits)).astype("float32").astype(float)


def _tfqnn(qubits: int) -> Gram:
    import cirq

    import tfqnn

    return functools.partial(
        tfqnn.kernels.fidelity, tfqnn.layers.QENN(cirq.Circuit(), _REPEATS, encoding="zz_feature_map")
    )


def _qiskit_circuit(qubits: int) -> Any:
    from qiskit.circuit.library import zz_feature_map

    return zz_feature_map(qubits, reps=_REPEATS)


def _qiskit(qubits: int) -> Gram:
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    return FidelityStatevectorKernel(feature_map=_qiskit_circuit(qubits), auto_clear_cache=False).evaluate


def _squlearn(qubits: int) -> Gram:
    from squlearn import Executor
    from squlearn.encoding_circuit import QiskitEncodingCircuit
    from squlearn.kernel import FidelityKernel

    circuit = QiskitEncodingCircuit(_qiskit_circuit(qubits), mode="features")
    return FidelityKernel(circuit, Executor("qulacs")).evaluate


def _pennylane_gates(x: np.ndarray) -> None:
    import pennylane as qml

    wires = range(x.shape[-1])
    for _ in range(_REPEATS):
        for wire in wires:
            qml.Hadamard(wire)
            qml.RZ(2 * x[..., wire], wire)
        for first, second in itertools.combinations(wires, 2):
            qml.IsingZZ(2 * (np.pi - x[..., first]) * (np.pi - x[..., second]), [first, second])


def _pennylane(qubits: int) -> Gram:
    import pennylane as qml

    @qml.qnode(qml.device("lightning.qubit", wires=qubits), diff_method=None)
    def there_and_back(first: np.ndarray, second: np.ndarray) -> Any:
        _pennylane_gates(first)
        qml.adjoint(_pennylane_gates)(second)
        return qml.probs()

    return lambda x: qml.kernels.square_kernel_matrix(x, lambda a, b: there_and_back(a, b)[0], True)


def _pennylane_states(qubits: int) -> Gram:
    import pennylane as qml

    # On few qubits it is faster to broadcast the rows, which only default.qubit does.
    @qml.qnode(qml.device("default.qubit" if qubits < 10 else "lightning.qubit", wires=qubits), diff_method=None)
    def states_of(x: np.ndarray) -> Any:
        _pennylane_gates(x)
        return qml.state()

    def gram(x: np.ndarray) -> np.ndarray:
        states = states_of(x)
        return abs(states.conj() @ states.T) ** 2

    return gram


class Library(NamedTuple):
    label: str
    make: Callable[[int], Gram]
    slices: dict[int, int]  # by qubits, the rows that are timed where all would take too long
    keeps_states: bool = False  # so a second call on the same rows times the pairs alone


LIBRARIES = {
    "tfqnn": Library("tfqnn", _tfqnn, {}),
    "qiskit": Library("Qiskit ML", _qiskit, {8: 200, 14: 100}, keeps_states=True),
    "squlearn": Library("sQUlearn", _squlearn, {14: 100}, keeps_states=True),
    "pennylane": Library("PennyLane", _pennylane, {8: 16, 14: 10}),
    "pennylane-states": Library("PennyLane's states, NumPy's product", _pennylane_states, {}),
}
_RIVALS = ("qiskit", "squlearn", "pennylane")


def measure(name: str, qubits: int, rows: int) -> Row:
    library, x = LIBRARIES[name], features(qubits, rows)
    gram, timed = library.make(qubits), x[: library.slices.get(qubits, rows)]
    gram(x[:2] + 1)  # warms up, on other rows so that no state is kept
    results = []
    seconds = first = seconds_of(lambda: results.append(gram(timed)))
    more_pairs = rows * (rows - 1) / (len(timed) * (len(timed) - 1))
    if len(timed) < rows:
        for_pairs = min(first, seconds_of(lambda: gram(timed))) if library.keeps_states else first
        seconds = (first - for_pairs) * rows / len(timed) + for_pairs * more_pairs
    elif not library.keeps_states and first < 5:
        seconds = median_seconds(lambda: gram(timed))
    values = np.asarray(results[0])[:_COMPARED_ROWS, :_COMPARED_ROWS].tolist()
    return {"library": name, "ms": 1e3 * seconds, "first_ms": 1e3 * first, "timed_rows": len(timed), "values": values}


def run(job: str, workers: Workers, rows: int = ROWS) -> list[Row]:
    if not workers.kernel_python.exists():
        raise RuntimeError(f"There is no {workers.kernel_python}. Run `make .venv-kernel-peers/installed`.")
    found = [
        ask_with(
            sys.executable if name == "tfqnn" else str(workers.kernel_python),
            "kernels",
            name,
            str(JOBS[job]),
            str(rows),
        )
        for name in LIBRARIES
    ]
    ours = np.array(found[0]["values"])
    for row in found:
        row["difference"] = float(abs(row.pop("values") - ours).max())
        if not row["difference"] <= _TOLERANCE:
            raise RuntimeError(f"At {job}, {row['library']} differs from tfqnn by {row['difference']:.2g}.")
        row |= {key: float(f"{row[key]:.4g}") for key in ("ms", "first_ms", "difference")} | {"rows": rows}
    return found


def table(rows: Sequence[Row]) -> str:
    lines = []
    for job, found in by_library(rows, JOBS).items():
        times = [
            figure(found[name]["ms"]) + "†" * (found[name]["timed_rows"] < found[name]["rows"]) for name in LIBRARIES
        ]
        lead = min(found[name]["ms"] for name in _RIVALS) / found["tfqnn"]["ms"]
        difference = max(row["difference"] for row in found.values())
        lines.append([job, *times, figure(found["tfqnn"]["first_ms"]), f"{figure(lead)}x", f"{difference:.0e}"])
    labels = [library.label for library in LIBRARIES.values()]
    return markdown.table(
        ["ms", *labels, "tfqnn's first call", "Lead over the three kernels", "Largest difference"], lines
    )


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], *map(int, sys.argv[2:]))))
