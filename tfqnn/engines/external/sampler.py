"""Runs programs on any `cirq.Sampler`."""

from __future__ import annotations

import cirq
import numpy as np

from tfqnn.compiler.frontend.lowering import to_cirq
from tfqnn.compiler.paulis import as_masks
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Probabilities
from tfqnn.engines.external.common import circuit_by_circuit, in_python
from tfqnn.engines.plan import Plan

_KEY = "bits"


def plan_sampler(program: Program, sampler: cirq.Sampler, shots: int) -> Plan:
    """Gives each outcome's frequency. The program's angles must be bare symbols."""
    assert isinstance(program.readout, Probabilities)
    circuit = to_cirq(program.operations, program.labels)
    circuit.append(cirq.Moment(cirq.measure(*(program.labels[qubit] for qubit in program.readout.qubits), key=_KEY)))
    names = [str(name) for name in (*program.data_angles, *program.shared_angles)]

    def frequencies(angles: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        counts = np.zeros((len(angles), program.outputs))
        sweep = cirq.ListSweep([dict(zip(names, row, strict=True)) for row in angles.tolist()])
        for row, result in enumerate(sampler.run_batch([circuit], [sweep], shots)[0] if len(angles) else []):
            outcomes = as_masks(result.measurements[_KEY])
            counts[row] = np.bincount(outcomes, minlength=program.outputs)
        return counts / shots

    summary = f"{type(sampler).__name__}, one batch of circuits of {program.width} qubits per call"
    return Plan(circuit_by_circuit(program, in_python(frequencies)), summary, np.inf, 8.0 * program.outputs)
