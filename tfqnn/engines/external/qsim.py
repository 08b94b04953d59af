"""The `"qsim"` engine: qsim through qsimcirq, with noise as trajectories."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from types import ModuleType

import cirq
import numpy as np

from tfqnn.compiler.paulis import pauli_matrix
from tfqnn.compiler.program import Channel, Operation, Program, Rotation
from tfqnn.engines.external.common import column_of, in_python, on_qsim, pauli_sums
from tfqnn.engines.graph.threads import threads
from tfqnn.engines.plan import Plan
from tfqnn.planning.cost import Workload
from tfqnn.planning.fusion import fuse

_WIDEST_GATE, _WIDEST_CHANNEL = 6, 2
# Handing a gate to qsim costs more than applying it, so gates are fused first, for many circuits at once.
_FUSED_WIDTH, _CIRCUITS_AT_ONCE = 3, 256
_WIDTH_WORTH_THREADS = 16


def _fused(operations: Sequence[Operation], qubits: list[int], program: Program, angles: np.ndarray) -> np.ndarray:
    """Each circuit's unitary for the operations, shape (circuits, 2**qubits, 2**qubits)."""
    dimension = 2 ** len(qubits)
    product = np.tile(np.eye(dimension, dtype=complex), (len(angles), 1, 1)).reshape(-1, *[2] * len(qubits), dimension)
    for operation in operations:
        if isinstance(operation, Rotation):
            half, generator = angles[:, column_of(program, operation), None, None] / 2, pauli_matrix(operation.paulis)
            matrix = np.cos(half) * np.eye(len(generator)) - 1j * np.sin(half) * generator
        else:
            matrix = operation.kraus
        axes = [1 + qubits.index(qubit) for qubit in operation.qubits]
        front = list(range(1, 1 + len(axes)))
        moved = np.moveaxis(product, axes, front)
        applied = matrix @ moved.reshape(len(angles), matrix.shape[-1], -1)
        product = np.moveaxis(applied.reshape(moved.shape), front, axes)
    return product.reshape(-1, dimension, dimension)


def _circuits(program: Program, line: list[cirq.Qid], angles: np.ndarray) -> list[cirq.Circuit]:
    columns: list[list[cirq.Moment]] = [[cirq.Moment(cirq.I.on_each(line))] * len(angles)]
    for block in fuse(program.operations, _FUSED_WIDTH):
        for is_noise, members in groupby(block, key=lambda operation: isinstance(operation, Channel)):
            run = list(members)
            if is_noise:
                for channel in (operation for operation in run if isinstance(operation, Channel)):
                    gate = channel.source or cirq.KrausChannel(list(channel.kraus))
                    columns.append([cirq.Moment(gate.on(*(line[qubit] for qubit in channel.qubits)))] * len(angles))
                continue
            qubits = sorted({qubit for operation in run for qubit in operation.qubits})
            gates = (cirq.MatrixGate(m, unitary_check=False) for m in _fused(run, qubits, program, angles))
            columns.append([cirq.Moment(gate.on(*(line[qubit] for qubit in qubits))) for gate in gates])
    return [cirq.Circuit.from_moments(*moments) for moments in zip(*columns, strict=True)]


def import_qsim() -> ModuleType:
    try:
        import qsimcirq
    except ImportError as error:
        raise ImportError(
            'engine="qsim" needs qsimcirq, which has no wheel for ARM Linux and so is not installed there with tfqnn. '
            '`pip install qsimcirq` builds it from source. Or use engine="auto".'
        ) from error
    return qsimcirq


def plan_qsim(program: Program, work: Workload, trajectories: int | None = None) -> Plan:
    qsimcirq = import_qsim()
    for operation in program.operations:
        kind, limit = ("channels", _WIDEST_CHANNEL) if isinstance(operation, Channel) else ("matrices", _WIDEST_GATE)
        if len(operation.qubits) > limit:
            raise ValueError(
                f'engine="qsim" takes {kind} on at most {limit} qubits, and the circuit has one on '
                f'{len(operation.qubits)}. Use engine="auto".'
            )
    line: list[cirq.Qid] = list(cirq.LineQubit.range(program.width))
    observables = pauli_sums(program, line)
    cpu_threads = threads() if program.width >= _WIDTH_WORTH_THREADS else 1
    settings = qsimcirq.QSimOptions(cpu_threads=cpu_threads, ev_noisy_repetitions=trajectories or 1)

    def expectations(angles: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        simulator = qsimcirq.QSimSimulator(settings, seed=int(generator.integers(2**31)))
        values = [
            simulator.simulate_expectation_values(circuit, [*observables], qubit_order=line)
            for start in range(0, len(angles), _CIRCUITS_AT_ONCE)
            for circuit in _circuits(program, line, angles[start : start + _CIRCUITS_AT_ONCE].astype(float))
        ]
        return np.real(values).reshape(len(angles), len(observables))

    summary = f'"qsim", one circuit of {program.width} qubits per row'
    summary += f", in {trajectories} trajectories" if program.is_noisy else ""
    return on_qsim(program, in_python(expectations), summary)
