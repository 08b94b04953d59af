"""What the drawing of a circuit shows: its gates in columns, and what a layer reads at the end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cirq

from tfqnn.layers import QuantumLayer

_LONGEST_LABEL, _MOST_OUTPUTS_LISTED = 30, 4
_READOUT_LABELS = {"probabilities": "P", "samples": "0/1", "state_vector": "ψ", "density_matrix": "ρ"}
CONTROL, OPEN_CONTROL, TARGET, SWAP = "@", "(0)", "⊕", "×"


@dataclass(frozen=True)
class Glyph:
    """What stands on each wire of an operation, and its kind: fixed, symbolic, data, channel or read."""

    labels: dict[int, str]
    style: str

    @property
    def span(self) -> range:
        return range(min(self.labels), max(self.labels) + 1)


def _labels(operation: cirq.Operation) -> list[str]:
    args = cirq.CircuitDiagramInfoArgs(operation.qubits, len(operation.qubits), True, 3, None, include_tags=False)
    info = cirq.circuit_diagram_info(operation, args, None)
    # A matrix gate's symbol is its whole matrix, over several lines.
    if info is None or any("\n" in symbol for symbol in info.wire_symbols):
        name = "U" if isinstance(operation.gate, cirq.MatrixGate) else type(operation.gate or operation).__name__
        return [name] * len(operation.qubits)
    # Cirq marks the later wires of some gates and channels only as #2, #3, ...
    symbols = info.wire_symbols[: len(operation.qubits)]
    labels = [symbols[0] + symbol if symbol.startswith("#") else symbol for symbol in symbols]
    if info.exponent != 1:
        index = info.exponent_qubit_index if info.exponent_qubit_index is not None else -1
        base = {CONTROL: "Z", SWAP: "SWAP"}.get(labels[index], labels[index])
        exponent = f"({info.exponent})" if cirq.is_parameterized(info.exponent) else f"{float(info.exponent):.3g}"
        labels[index] = f"{base}^{exponent}"
    elif labels[-1] == "X" and CONTROL in labels:
        labels[-1] = TARGET
    return [label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…" for label in labels]


def _style(operation: cirq.Operation, inputs: Sequence[str]) -> str:
    if names := cirq.parameter_names(operation):
        return "symbolic" if names.isdisjoint(inputs) else "data"
    is_gate = cirq.has_unitary(operation.without_classical_controls()) or cirq.is_measurement(operation)
    return "fixed" if is_gate else "channel"


def gate_columns(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], inputs: Sequence[str]) -> list[list[Glyph]]:
    """A column per moment, and more where an operation would cross another's vertical line."""
    wires, columns = {qubit: wire for wire, qubit in enumerate(qubits)}, []
    for moment in circuit:
        own: list[list[Glyph]] = []
        for operation in filter(lambda operation: operation.qubits, moment):
            labels = dict(zip(map(wires.__getitem__, operation.qubits), _labels(operation), strict=True))
            glyph = Glyph(labels, _style(operation, inputs))
            free = next((c for c in own if all(set(glyph.span).isdisjoint(other.span) for other in c)), None)
            if free is None:
                own.append(free := [])
            free.append(glyph)
        columns += own
    return columns


def readout_column(layer: QuantumLayer, qubits: Sequence[cirq.Qid]) -> list[Glyph]:
    """A box on each qubit that is read, with the operators that the observables have there."""
    source = layer.simulation.source
    if source.reading.kind != "expectations":
        labels = dict.fromkeys(source.reading.qubits, _READOUT_LABELS[source.reading.kind])
    else:
        factors = defaultdict(set)
        for term in (term for observable in source.observables for term in observable):
            if isinstance(term, cirq.ProjectorString):
                named = {qubit: f"|{bit}⟩⟨{bit}|" for qubit, bit in term.projector_dict.items()}
            else:
                named = {qubit: str(pauli) for qubit, pauli in term.items()}
            for qubit, name in named.items():
                factors[qubit].add(name)
        labels = {qubit: ",".join(sorted(names)) for qubit, names in factors.items()}
    return [Glyph({wire: labels[qubit]}, "read") for wire, qubit in enumerate(qubits) if qubit in labels]


def _formula(observable: cirq.PauliSum | cirq.ProjectorSum) -> str:
    terms = []
    for term in observable:
        if isinstance(term, cirq.ProjectorString):
            factors = [f"|{bit}⟩⟨{bit}|({qubit})" for qubit, bit in sorted(term.projector_dict.items())]
        else:
            factors = [f"{pauli}({qubit})" for qubit, pauli in sorted(term.items())]
        if (coefficient := complex(term.coefficient).real) != 1 or not factors:
            factors.insert(0, f"{coefficient:.3g}")
        terms.append(" ".join(factors))
    return " + ".join(terms).replace("+ -", "- ") or "0"


def output_lines(layer: QuantumLayer) -> list[str]:
    """What the layer's outputs are, in words. Of many observables, the first few and the last."""
    source = layer.simulation.source
    if source.reading.kind != "expectations":
        return [f"output: {source.reading.kind.replace('_', ' ')} of {', '.join(map(str, source.reading.qubits))}"]
    lines = [f"output {index}: mean of {_formula(each)}" for index, each in enumerate(source.observables)]
    return lines if len(lines) <= _MOST_OUTPUTS_LISTED else [*lines[: _MOST_OUTPUTS_LISTED - 2], "…", lines[-1]]
