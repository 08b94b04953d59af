"""Small devices in IBM's file format."""

import json

from tfqnn import noise


def record(name, value, unit=""):
    return {"name": name, "unit": unit, "value": value}


def gate(name, qubits, error, nanoseconds):
    parameters = [record("gate_error", error), record("gate_length", nanoseconds, "ns")]
    return {"gate": name, "qubits": list(qubits), "parameters": parameters}


def properties(edges, entangler="cx", errors=None):
    """A uniform device whose gates run one way along `edges`; `errors` overrides the error of some edges."""
    qubits = range(max(map(max, edges)) + 1)
    figures = [("T1", 50, "us"), ("T2", 40, "us"), ("prob_meas1_prep0", 0.01), ("prob_meas0_prep1", 0.03)]
    return {
        "backend_name": "toy",
        "last_update_date": "2020-01-02T03:04:05Z",
        "qubits": [[record(*figure) for figure in figures] for _ in qubits],
        "gates": [gate(name, [qubit], 0.001, 40) for name in ("sx", "x") for qubit in qubits]
        + [gate(entangler, edge, (errors or {}).get(edge, 0.02), 300) for edge in edges],
    }


def path_edges(n_qubits):
    return [(i, i + 1) for i in range(n_qubits - 1)]


def load(folder, document, layout=None):
    path = folder / "properties.json"
    path.write_text(json.dumps(document))
    return noise.from_ibm_properties(path, layout)
