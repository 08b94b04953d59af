"""What the measurements in a user's circuit mean to a layer."""

from __future__ import annotations

import cirq

from tfqnn.circuits.measurements import split_terminal


def terminal_qubits(circuit: cirq.AbstractCircuit) -> tuple[cirq.Qid, ...]:
    """The qubits of the terminal measurements, in the order in which the circuit measures them.

    Example:
        >>> a, b, c = cirq.LineQubit.range(3)
        >>> terminal_qubits(cirq.Circuit(cirq.measure(a, key="m"), cirq.H(a), cirq.measure(c, b)))
        (cirq.LineQubit(2), cirq.LineQubit(1))
    """
    return tuple(qubit for terminal in split_terminal(circuit)[1] for qubit in terminal.operation.qubits)
