"""What a layer adds to a file of weights: a mark of their circuit, and how far it has got in its draws."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfqnn.circuits import Template, circuit_to_config
from tfqnn.circuits.expressions import symbols_of
from tfqnn.layers.saving.versions import digest

# The entries beside Keras's numbered variables. Files of format version 1 have neither.
CIRCUIT, DRAWS = "circuit", "draws"
# Saved gates that leave the weights' meaning alone, so that those of an ideal circuit load into its noisy twin.
_IDLE_OR_NOISE = frozenset(
    {"identity", "wait", "depolarize", "bit_flip", "phase_flip", "amplitude_damp", "phase_damp"}
    | {"generalized_amplitude_damp", "pauli_error", "kraus", "mixed_unitary"}
)


class _Gate(NamedTuple):
    kind: str
    qubits: list[int]
    arguments: list[Any]


def _gates(saved: Any) -> Iterator[_Gate]:
    """The gates in a saved operation. Those of a subcircuit come once, with its repetitions in their kind."""
    match saved:
        case {"tagged": [inner, _]}:
            yield from _gates(inner)
        case {"controlled": [inner, controls, *_]}:
            for gate in _gates(inner):
                yield _Gate(f"controlled {gate.kind}", [*controls, *gate.qubits], gate.arguments)
        case {"conditioned": [inner, _]}:
            yield from (gate._replace(kind=f"conditioned {gate.kind}") for gate in _gates(inner))
        case {"repeated": [moments, repetitions]}:
            for gate in (gate for moment in moments for operation in moment for gate in _gates(operation)):
                yield gate if repetitions == 1 else gate._replace(kind=f"{repetitions} times {gate.kind}")
        case ["pauli_string" | "pauli_phasor" as name, qubits, paulis, *arguments]:
            yield _Gate(f"{name} {paulis}", qubits, arguments)
        case [name, qubits, *arguments] if name not in _IDLE_OR_NOISE:
            yield _Gate(name, qubits, arguments)


def _symbols(saved: Any) -> set[str]:
    """The names in a saved argument."""
    match saved:
        case str():
            return {saved}
        case {"angle": tree} | {"phase": tree}:
            return set(symbols_of(tree))
        case list():
            return set().union(*map(_symbols, saved))
    return set()


def mark_of(template: Template) -> np.ndarray:
    """A hash of which gates each qubit meets in which order, and of the features and weights in each of them.

    Files hold it, so it must never change. That is why it reads the saved form, and leaves out what another machine
    or release could write differently: constants, the form of an angle, the moments, and all names.
    """
    roles = {name: f"feature {index}" for index, name in enumerate(template.input_symbols)}
    roles |= {name: f"weight {index}" for index, name in enumerate(template.weight_symbols)}
    moments = circuit_to_config(template.circuit)["moments"]
    gates = [gate for moment in moments for operation in moment for gate in _gates(operation)]
    used = sorted({qubit for gate in gates for qubit in gate.qubits})
    positions = {qubit: position for position, qubit in enumerate(used)}
    wires = defaultdict(list)
    for gate in gates:
        qubits = [positions[qubit] for qubit in gate.qubits]
        symbols = sorted(roles[name] for name in _symbols(gate.arguments) if name in roles)
        for qubit in qubits:
            wires[qubit].append([gate.kind, qubits, symbols])
    return np.frombuffer(bytes.fromhex(digest(wires)), np.uint8)


def with_groups(mark: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """The mark of a circuit whose weights at these positions are variables of their own."""
    return np.frombuffer(bytes.fromhex(digest([mark.tolist(), groups])), np.uint8) if groups else mark
