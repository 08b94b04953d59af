"""Cirq's decompositions, made safe to rely on."""

import cirq

# For each Pauli P, the gate B with B P B† = Z. On IBM's devices each is a single pulse.
TO_Z = {"X": cirq.H, "Y": cirq.X**0.5}


def parts_of(operation: cirq.Operation) -> list[cirq.Operation] | None:
    """One step of Cirq's decomposition. None if there is none, or if it borrows qubits that a layer does not have."""
    # Cirq works out a matrix gate's phase on sorted qubits, and gets it wrong for any other order.
    originals = dict(zip(cirq.LineQubit.range(len(operation.qubits)), operation.qubits, strict=True))
    parts = cirq.decompose_once(operation.with_qubits(*originals), None)
    if parts is None or any(qubit not in originals for part in parts for qubit in part.qubits):
        return None
    return [part.transform_qubits(dict(originals.items())) for part in parts]


def smaller_operations(operation: cirq.Operation) -> list[cirq.Operation]:
    """Any unitary on three or more qubits in parts, up to a global phase."""
    if (parts := parts_of(operation)) is not None:
        return parts
    matrix = cirq.unitary(operation)
    return list(cirq.flatten_to_ops(cirq.quantum_shannon_decomposition(list(operation.qubits), matrix)))
