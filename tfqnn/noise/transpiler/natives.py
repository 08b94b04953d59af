"""The native gates of IBM's devices, as Cirq gates."""

from typing import NamedTuple

import cirq
import numpy as np

IDENTITY, H, S, X, Y = (cirq.unitary(gate) for gate in (cirq.I, cirq.H, cirq.S, cirq.X, cirq.Y))


class Entangler(NamedTuple):
    """A two-qubit native gate. Up to a phase, it is the one-qubit matrices `before`, then CZ, then `after`."""

    gate: cirq.Gate
    before: tuple[np.ndarray, np.ndarray]
    after: tuple[np.ndarray, np.ndarray]


ECR = cirq.MatrixGate((np.kron(X, IDENTITY) - np.kron(Y, X)) / np.sqrt(2), name="ECR")

PULSES: dict[str, cirq.Gate] = {"sx": cirq.X**0.5, "x": cirq.X}
ENTANGLERS = {
    "cx": Entangler(cirq.CNOT, (IDENTITY, H), (IDENTITY, H)),
    "cz": Entangler(cirq.CZ, (IDENTITY, IDENTITY), (IDENTITY, IDENTITY)),
    "ecr": Entangler(ECR, (S, S @ H), (X, H)),
}
# The gates that a calibration describes. The remaining native, `rz`, is a change of frame and has no noise.
CALIBRATED_GATES = PULSES | {name: entangler.gate for name, entangler in ENTANGLERS.items()}


def native_name(gate: cirq.Gate | None) -> str | None:
    """Returns IBM's name for a gate, or None if no device has it. Gates are compared by value."""
    if isinstance(gate, cirq.ZPowGate) and gate.dimension == 2:
        return "rz"
    return next((name for name, native in CALIBRATED_GATES.items() if gate == native), None)


def is_channel(op: cirq.Operation) -> bool:
    """Tells whether an operation is noise rather than a gate or a measurement."""
    return not (cirq.is_parameterized(op) or cirq.has_unitary(op) or cirq.is_measurement(op)) and cirq.has_kraus(op)
