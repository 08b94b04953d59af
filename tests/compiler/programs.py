"""Programs written by hand, and what Cirq makes of them."""

import cirq
import numpy as np
import scipy.linalg

from tests.oracle import expectations
from tfqnn.circuits.expressions import evaluate
from tfqnn.compiler.program import CNOT, HADAMARD, Channel, Gate, Program, Rotation
from tfqnn.compiler.readouts import PAULI_NAMES, Expectations

CZ = Gate.of(cirq.CZ, 0, 1)
VALUES = {"x": 0.3, "w": 0.8}


def turn(paulis, *qubits, angle="w"):
    return Rotation(qubits, tuple(map(PAULI_NAMES.index, paulis)), angle)


def program_of(operations, *terms):
    readout = Expectations(np.array([[*map(PAULI_NAMES.index, term)] for term in terms], np.uint8))
    return Program(tuple(cirq.LineQubit.range(len(terms[0]))), tuple(operations), ("x",), ("w",), readout)


def random_program(seed, length=16, noisy=False):
    """On five qubits, of which the last is idle."""
    rng, damping = np.random.default_rng(seed), np.array(cirq.kraus(cirq.amplitude_damp(0.2)), complex)

    def operation():
        a, b = rng.permutation(4)[:2].tolist()
        paulis, angle = "".join(rng.choice(list("XYZ"), 2)), str(rng.choice(["x", "w"]))
        kinds = [turn(paulis[0], a, angle=angle), turn(paulis, a, b, angle=angle), CNOT.on(a, b), CZ.on(a, b)]
        return [*kinds, Channel((a,), damping) if noisy else HADAMARD.on(a)][rng.integers(5)]

    operations = [*(turn(pauli, qubit) for pauli in "YX" for qubit in range(4)), *(operation() for _ in range(length))]
    return program_of(operations, *("".join(rng.choice(list("IIXYZZ"), 2)) + rest for rest in ("III", "ZII")))


def _circuit(operations, width, values):
    def gate(operation):
        if isinstance(operation, Rotation):
            generator = cirq.unitary(cirq.DensePauliString(operation.paulis))
            return cirq.MatrixGate(scipy.linalg.expm(-0.5j * evaluate(operation.angle, values) * generator))
        return cirq.MatrixGate(operation.matrix) if isinstance(operation, Gate) else cirq.KrausChannel(operation.kraus)

    line = cirq.LineQubit.range(width)
    return cirq.Circuit(cirq.I.on_each(line), (gate(op).on(*(line[q] for q in op.qubits)) for op in operations))


def unitary(operations, width, values=VALUES):
    return cirq.unitary(_circuit(operations, width, values))


def outputs(program):
    strings = [cirq.DensePauliString(term.tolist()).on(*cirq.LineQubit.range(program.width)) for term in program.terms]
    return expectations(_circuit(program.operations, program.width, VALUES), strings) @ program.combination
