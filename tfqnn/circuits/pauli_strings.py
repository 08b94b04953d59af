"""Rotations about Pauli strings, in terms of smaller gates."""

import itertools
from collections.abc import Mapping
from typing import TypeVar

import cirq

from tfqnn.circuits.decomposition import TO_Z
from tfqnn.circuits.symbols import body_of, conditions_of

Qubit = TypeVar("Qubit")
PlacedGates = list[tuple[cirq.Gate, tuple[Qubit, ...]]]


def parity_ladder(paulis: Mapping[Qubit, str]) -> tuple[PlacedGates[Qubit], PlacedGates[Qubit]]:
    """The gates that turn a string of "X", "Y" and "Z" into a Z on its last qubit, and those that turn it back."""
    turns: PlacedGates[Qubit] = [(TO_Z[pauli], (qubit,)) for qubit, pauli in paulis.items() if pauli != "Z"]
    ladder: PlacedGates[Qubit] = [(cirq.CNOT, pair) for pair in itertools.pairwise(paulis)]
    return turns + ladder, ladder[::-1] + [(cirq.inverse(gate), qubits) for gate, qubits in turns]


def _tight_phasor(gate: cirq.PauliStringPhasorGate, qubits: tuple[cirq.Qid, ...]) -> cirq.Operation:
    acting = {qubit: pauli for qubit, pauli in zip(qubits, gate.dense_pauli_string, strict=True) if pauli != cirq.I}
    # The identity has no negative eigenvalue, so every state gets the phase of the positive one.
    negative = gate.exponent_neg if acting else gate.exponent_pos
    acting = acting or {qubits[0]: cirq.Z}
    string = cirq.DensePauliString(acting.values())
    return cirq.PauliStringPhasorGate(string, exponent_neg=negative, exponent_pos=gate.exponent_pos).on(*acting)


def tightened(operation: cirq.Operation) -> cirq.Operation:
    """Takes each `PauliStringPhasor` in an operation off the qubits on which its string is the identity.

    Cirq simulates those as if they held Z (https://github.com/quantumlib/Cirq/issues/6612), against its own
    definition of the gate. An operation without such a phasor is returned itself.
    """
    bare, gate = operation.untagged, operation.gate
    tight = bare
    if isinstance(gate, cirq.PauliStringPhasorGate) and not gate.dense_pauli_string.pauli_mask.all():
        tight = _tight_phasor(gate, bare.qubits)
    elif isinstance(bare, cirq.CircuitOperation):
        body = body_of(bare)
        if (tight_body := tightened_circuit(body)) is not body:
            tight = bare.replace(circuit=tight_body.freeze(), qubit_map={}, param_resolver={})
    elif isinstance(bare, cirq.ClassicallyControlledOperation):
        inner = bare.without_classical_controls()
        if (target := tightened(inner)) is not inner:
            tight = target.with_classical_controls(*conditions_of(bare))
    elif (controlled := as_controlled(bare)) is not None:
        target = tightened(controlled.sub_operation)
        if target is not controlled.sub_operation:
            tight = cirq.ControlledOperation(controlled.controls, target, controlled.control_values)
    return operation if tight is bare else tight.with_tags(*operation.tags)


def tightened_circuit(circuit: cirq.Circuit) -> cirq.Circuit:
    """The circuit with every operation `tightened`, and an identity on each qubit that one has left."""
    if all(tightened(operation) is operation for operation in circuit.all_operations()):
        return circuit
    moments = []
    for moment in circuit:
        tight = cirq.Moment(map(tightened, moment))
        moments.append(tight.with_operations(cirq.I.on_each(sorted(moment.qubits - tight.qubits))))
    return cirq.Circuit(moments)


def as_controlled(operation: cirq.Operation) -> cirq.ControlledOperation | None:
    """An untagged operation as its controls and its target, whichever of Cirq's two ways it is written in."""
    if isinstance(operation, cirq.ControlledOperation):
        return operation
    if not isinstance(gate := operation.gate, cirq.ControlledGate):
        return None
    count = gate.num_controls()
    target = gate.sub_gate.on(*operation.qubits[count:])
    return cirq.ControlledOperation(operation.qubits[:count], target, gate.control_values)
