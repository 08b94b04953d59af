"""Decides which circuit gets the noise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cirq
import numpy as np

from tfqnn.checks import shortened
from tfqnn.circuits.measurements import split_terminal
from tfqnn.circuits.pauli_strings import tightened_circuit
from tfqnn.circuits.symbols import symbol_names
from tfqnn.compiler.frontend.lowering import Lowered, as_channel, to_gate
from tfqnn.compiler.frontend.measuring.deferral import in_plain_gates
from tfqnn.compiler.frontend.measuring.terminal import measures_midway, terminal_misreadings
from tfqnn.compiler.frontend.noise_models import in_device_gates, noisy_readouts, with_noise, without_noise_after
from tfqnn.compiler.frontend.source import Source, check_simulable
from tfqnn.compiler.passes import light_cone
from tfqnn.compiler.paulis import qubitwise_groups, transfer
from tfqnn.compiler.program import Channel, GlobalDepolarization, Operation, Rotation
from tfqnn.compiler.readouts import PAULI_NAMES
from tfqnn.noise import DeviceNoise
from tfqnn.noise.transpiler.decomposition import PauliRotation

Noise = DeviceNoise | cirq.NoiseModel


@dataclass(frozen=True)
class Realization:
    """The circuit that a noisy layer runs. It is saved with the layer, so that no later router can move an output.

    Attributes:
        circuit: On a device, the routed native gates before their noise. Otherwise the circuit with its noise.
            Neither has the terminal measurements.
        placement: On a device, (position among the source's qubits, first device qubit, last device qubit).
        readouts: Under a Cirq model with noise for measurements, what follows the circuit until each group of terms
            is measured in Z. The key is the group's Pauli on each of the source's qubits, such as "XIZ".
    """

    circuit: cirq.Circuit
    placement: tuple[tuple[int, int, int], ...] = ()
    readouts: Mapping[str, cirq.Circuit] = field(default_factory=dict)


def _settings(source: Source) -> list[str]:
    """The Paulis that each group of terms measures."""
    return ["".join(PAULI_NAMES[pauli] for pauli in setting) for setting, _ in qubitwise_groups(source.expectations)]


def readouts_by_group(source: Source, realization: Realization | None) -> tuple[cirq.Circuit, ...]:
    """The realization's readouts in the order of `qubitwise_groups`, or none."""
    if realization is None or not realization.readouts:
        return ()
    return tuple(realization.readouts[setting] for setting in _settings(source))


def _keeps_identity(operation: Operation) -> bool:
    return not isinstance(operation, Channel) or not transfer(operation)[0, 1:, 0].any()


def take_out_global_depolarization(
    operations: list[Lowered], width: int, later: Sequence[Operation] = ()
) -> tuple[list[Operation], float]:
    """Removes the channels that only mix the final state with I/d, and gives the share of it that survives.

    `later` are the operations that may still follow before the state is read.
    """
    kept: list[Operation] = []
    survival, keeps_identity = 1.0, all(map(_keeps_identity, later))
    for operation in reversed(operations):
        if isinstance(operation, GlobalDepolarization) and keeps_identity and len(operation.qubits) == width:
            survival *= 1 - operation.p
            continue
        kept.append(as_channel(operation))
        if keeps_identity and not isinstance(operation, GlobalDepolarization):
            keeps_identity = _keeps_identity(operation)
    return kept[::-1], survival


def _refuse_terminal_misreadings(source: Source) -> None:
    if terminal_misreadings(source.template.circuit):
        raise ValueError(
            "`noise` has readout errors of its own, so a terminal measurement may have neither an invert mask nor a "
            "confusion map. Remove them, and flip a qubit with cirq.X before it is measured."
        )


def _under_model(source: Source, noise: cirq.NoiseModel) -> Realization:
    unmeasured, terminals = split_terminal(source.template.circuit)
    native = in_device_gates(unmeasured, noise, source.qubits)
    circuit = with_noise(native, noise, source.qubits)
    check_simulable(circuit, "noise")
    settings = _settings(source)
    paulis = [
        {q: pauli for q, pauli in zip(source.qubits, setting, strict=True) if pauli != "I"} for setting in settings
    ]
    readouts = noisy_readouts(native, circuit, noise, source.qubits, paulis)
    strangers = set(symbol_names(circuit)).difference(symbol_names(source.template.circuit))
    for readout in readouts:
        check_simulable(readout, "noise")
        strangers.update(symbol_names(readout))
    if strangers:
        raise ValueError(f"`noise` holds the symbols {shortened(sorted(strangers))}. Give it numbers.")
    if readouts:
        _refuse_terminal_misreadings(source)

    def noisy_until(moment: int) -> cirq.Circuit:
        return with_noise(in_device_gates(unmeasured[:moment], noise, source.qubits), noise, source.qubits)

    if early := [terminal for terminal in terminals if terminal.moment < len(unmeasured)]:
        circuit = without_noise_after(early, circuit, noisy_until)
    return Realization(circuit, readouts=dict(zip(settings, readouts, strict=True)) if readouts else {})


def _needed_qubits(source: Source) -> set[int]:
    """The positions of those that are read, or get an input state: they need a place even without a gate."""
    given = map(source.qubits.index, source.template.qubits) if source.takes_state else ()
    return {*np.flatnonzero(source.visible_paulis.any(axis=0)).tolist(), *given}


def _to_transpile(operation: Operation) -> cirq.Gate:
    if isinstance(operation, Rotation):
        return PauliRotation("".join(PAULI_NAMES[pauli] for pauli in operation.paulis), operation.angle)
    return to_gate(operation)


def realize(source: Source, noise: Noise) -> Realization:
    if not isinstance(noise, DeviceNoise):
        return _under_model(source, noise)
    _refuse_terminal_misreadings(source)
    placed = list(range(len(source.qubits)))
    if measures_midway(source.template.circuit):
        routed = noise.transpile(in_plain_gates(source.unmeasured, source.qubits), source.qubits)
        return Realization(routed.circuit, tuple(zip(placed, routed.initial, routed.final, strict=True)))
    operations = tuple(map(as_channel, source.operations))
    if noise.layout is None:
        terms = source.visible_paulis
        operations = light_cone(operations, terms) if len(terms) else ()
        touched = {qubit for operation in operations for qubit in operation.qubits}
        placed = sorted(touched.union(_needed_qubits(source))) or [0]
    circuit = cirq.Circuit(_to_transpile(op).on(*map(source.qubits.__getitem__, op.qubits)) for op in operations)
    routed = noise.transpile(circuit, [source.qubits[qubit] for qubit in placed])
    return Realization(routed.circuit, tuple(zip(placed, routed.initial, routed.final, strict=True)))


def check_realization(realization: Realization, source: Source, noise: Noise) -> None:
    """A saved realization comes from a file, and may not fit the circuit beside it."""
    known = {*source.template.input_symbols, *source.template.weight_symbols}
    placed = [position for position, _, _ in realization.placement]
    is_placed = not isinstance(noise, DeviceNoise) or (
        _needed_qubits(source) <= set(placed) <= set(range(len(source.qubits)))
        and len({first for _, first, _ in realization.placement if first < noise.n_qubits})
        == len({last for _, _, last in realization.placement if last < noise.n_qubits})
        == len(set(placed))
        == len(placed)
    )
    if not is_placed or not known.issuperset(symbol_names(realization.circuit)):
        raise ValueError("The saved noisy circuit is damaged: its qubits or symbols are not those of the layer.")
    readouts = realization.readouts
    if readouts and (set(readouts) != set(_settings(source)) or any(map(symbol_names, readouts.values()))):
        raise ValueError("The saved readout noise is damaged: it is not that of the layer's observables.")


def noisy_circuit(source: Source, noise: Noise | None, realization: Realization | None) -> cirq.Circuit:
    """The circuit with its noise, up to the readout, in a form that Cirq simulates as the layer does."""
    if realization is not None and isinstance(noise, DeviceNoise):
        return noise.add_noise(realization.circuit)
    if realization is None:
        return tightened_circuit(source.unmeasured)
    return tightened_circuit(realization.circuit + terminal_misreadings(source.template.circuit))
