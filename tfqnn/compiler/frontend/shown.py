"""The circuits that a layer hands out, with their measurements and still with their symbols."""

from __future__ import annotations

import cirq
import numpy as np

from tfqnn.circuits.measurements import split_terminal
from tfqnn.circuits.pauli_strings import tightened_circuit
from tfqnn.compiler.frontend.measuring.terminal import moved_terminals, terminal_qubits
from tfqnn.compiler.frontend.realization import Noise, Realization
from tfqnn.compiler.frontend.source import Source
from tfqnn.compiler.readouts import X, Y
from tfqnn.noise import DeviceNoise
from tfqnn.noise.transpiler.natives import is_channel

_RESULT_KEY = "result"


def _qubits_read(source: Source) -> tuple[cirq.Qid, ...]:
    positions = np.flatnonzero(source.visible_paulis.any(axis=0))
    return source.reading.qubits or tuple(source.qubits[position] for position in positions)


def _device_homes(source: Source, realization: Realization) -> dict[cirq.Qid, cirq.Qid]:
    """Where the qubits that are read end. The others may have lost their gates."""
    ends = {source.qubits[position]: last for position, _, last in realization.placement}
    return {qubit: cirq.LineQubit(ends[qubit]) for qubit in _qubits_read(source)}


def _followed_by(circuit: cirq.Circuit, measurements: list[cirq.Operation]) -> cirq.Circuit:
    return circuit + cirq.Circuit(measurements)


def shown_circuit(source: Source, noise: Noise | None, realization: Realization | None) -> cirq.Circuit:
    """The circuit with its noise and the user's measurements, in a form that Cirq simulates as the layer does."""
    written = source.template.circuit
    if realization is None:
        return tightened_circuit(written)
    if isinstance(noise, DeviceNoise):
        terminals = moved_terminals(written, _device_homes(source, realization))
        return _followed_by(noise.add_noise(realization.circuit), terminals)
    terminals = [terminal.operation for terminal in split_terminal(written)[1]]
    return _followed_by(tightened_circuit(realization.circuit), terminals)


def _is_noise(operation: cirq.Operation) -> bool:
    bare = operation.without_classical_controls()
    return is_channel(bare) and not isinstance(bare.gate, cirq.ResetChannel)


def circuit_to_run(
    source: Source, noise: Noise | None, realization: Realization | None
) -> tuple[cirq.Circuit, tuple[cirq.Qid, ...]]:
    """What a quantum computer is to run, and that computer's qubits in order.

    It ends in the user's measurements, unless there are none or other qubits are read. Then it measures the qubits
    that are read, if all are read in Z.
    """
    written, read = source.template.circuit, _qubits_read(source)
    own = terminal_qubits(written)
    keeps_own = bool(own) and source.reading.qubits in ((), own)
    if isinstance(noise, DeviceNoise) and realization is not None:
        circuit = cirq.Circuit(op for op in realization.circuit.all_operations() if not _is_noise(op))
        homes = _device_homes(source, realization)
        register: tuple[cirq.Qid, ...] = tuple(cirq.LineQubit.range(noise.n_qubits))
    else:
        circuit = tightened_circuit(split_terminal(written)[0])
        homes, register = {qubit: qubit for qubit in source.qubits}, source.qubits
    if keeps_own:
        return _followed_by(circuit, moved_terminals(written, homes)), register
    if not read or np.isin(source.visible_paulis, (X, Y)).any():
        return circuit, register
    key = _RESULT_KEY
    while key in circuit.all_measurement_key_names():
        key += "_"
    return _followed_by(circuit, [cirq.measure(*(homes[qubit] for qubit in read), key=key)]), register
