"""Makes one program of a source and its noise, and says where the source's qubits start and end in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cirq

from tfqnn.compiler.frontend.lowering import as_channel, lower
from tfqnn.compiler.frontend.measuring.deferral import deferred, needs_deferral
from tfqnn.compiler.frontend.realization import (
    Noise,
    Realization,
    noisy_circuit,
    take_out_global_depolarization,
)
from tfqnn.compiler.frontend.source import Source
from tfqnn.compiler.program import Channel, GivenState, Operation, Program, Start, ZeroState
from tfqnn.compiler.readouts import SparseTerms, Z
from tfqnn.noise import DeviceNoise


def lower_readout(readout: cirq.Circuit, labels: Sequence[cirq.Qid]) -> list[Operation]:
    return [as_channel(operation) for operation in lower(readout, labels)]


def _homes(
    source: Source, noise: Noise | None, realization: Realization | None
) -> tuple[dict[cirq.Qid, cirq.Qid], dict[cirq.Qid, cirq.Qid]]:
    """Where each of the source's qubits starts in the noisy circuit, and where it ends."""
    if realization is None or not isinstance(noise, DeviceNoise):
        return (unmoved := {qubit: qubit for qubit in source.qubits}), unmoved
    starts = {source.qubits[position]: cirq.LineQubit(first) for position, first, _ in realization.placement}
    ends = {source.qubits[position]: cirq.LineQubit(last) for position, _, last in realization.placement}
    return dict(starts), dict(ends)


def read_positions(
    source: Source, noise: Noise | None, realization: Realization | None, program: Program
) -> tuple[int, ...]:
    """Where the qubits of `source.simulated` end among those of its `evolution`."""
    ends = _homes(source, noise, realization)[1]
    return tuple(program.labels.index(ends[qubit]) for qubit in source.simulated.qubits)


def evolution(source: Source, noise: Noise | None, realization: Realization | None) -> tuple[Program, float]:
    """The whole noisy circuit as a program, and the share of its state that survives global depolarization."""
    readout = source.expectations
    labels, circuit = source.qubits, source.unmeasured
    starts, ends = _homes(source, noise, realization)
    given = [starts[qubit] for qubit in source.template.qubits] if source.takes_state else []
    later: list[Operation] = []
    if realization is not None:
        circuit = noisy_circuit(source, noise, realization)
        homes = {position: ends[qubit] for position, qubit in enumerate(source.qubits) if qubit in ends}
        endings = cirq.Circuit(realization.readouts.values())
        labels = tuple(sorted({*circuit.all_qubits(), *endings.all_qubits(), *homes.values(), *given}))
        later = lower_readout(endings, labels)
        index = {label: position for position, label in enumerate(labels)}
        readout = readout.moved({position: index[home] for position, home in homes.items()}, len(labels))
    if needs_deferral(circuit):
        turned = {qubit for term in readout.factors for qubit, pauli in term if pauli != Z}
        coherent = sorted({*turned, *(qubit for operation in later for qubit in operation.qubits)})
        zeros = [position for position, label in enumerate(labels) if label not in given]
        is_noisy = any(isinstance(operation, Channel) for operation in later) or isinstance(noise, DeviceNoise)
        labels, lowered = deferred(circuit, labels, coherent=coherent, zeros=zeros, is_noisy=is_noisy)
        readout = replace(readout, strings=SparseTerms(readout.factors, len(labels)))
    else:
        lowered = source.operations if realization is None else lower(circuit, labels)
    operations, survival = take_out_global_depolarization(lowered, len(labels), later)
    symbols = source.template.input_symbols, source.template.weight_symbols
    start: Start = GivenState(tuple(map(labels.index, given)), is_complex=True) if given else ZeroState()
    return Program(labels, tuple(operations), *symbols, readout, start), survival
