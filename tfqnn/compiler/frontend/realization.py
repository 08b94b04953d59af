"""Decides which circuit gets the noise."""

from __future__ import annotations

from dataclasses import dataclass

import cirq
import numpy as np

from tfqnn.circuits.symbols import symbol_names
from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL, Lowered, to_cirq
from tfqnn.compiler.frontend.source import Source, check_simulable
from tfqnn.compiler.passes import light_cone
from tfqnn.compiler.paulis import pauli_basis, transfer
from tfqnn.compiler.program import Channel, GlobalDepolarization, Operation
from tfqnn.noise import DeviceNoise

Noise = DeviceNoise | cirq.NoiseModel


@dataclass(frozen=True)
class Realization:
    """The circuit that a noisy layer runs. It is saved with the layer, so that no later router can move an output.

    Attributes:
        circuit: On a device, the routed native gates before their noise. Otherwise the circuit with its noise.
        placement: On a device, (position among the source's qubits, first device qubit, last device qubit).
    """

    circuit: cirq.Circuit
    placement: tuple[tuple[int, int, int], ...] = ()


def _as_channel(operation: Lowered) -> Operation:
    if not isinstance(operation, GlobalDepolarization):
        return operation
    width = len(operation.qubits)
    if width > WIDEST_CHANNEL:
        raise ValueError(
            f"A depolarizing channel on more than {WIDEST_CHANNEL} qubits must cover every qubit, with neither a "
            f"device's noise nor damping after it. Received one on {width} qubits."
        )
    probabilities = operation.p / 4**width + (1 - operation.p) * np.eye(1, 4**width)[0]
    return Channel(operation.qubits, np.sqrt(probabilities)[:, None, None] * pauli_basis(width))


def take_out_global_depolarization(operations: list[Lowered], width: int) -> tuple[list[Operation], float]:
    """Removes the channels that only mix the final state with I/d, and gives the share of it that survives."""
    kept: list[Operation] = []
    survival, keeps_identity = 1.0, True
    for operation in reversed(operations):
        if isinstance(operation, GlobalDepolarization) and keeps_identity and len(operation.qubits) == width:
            survival *= 1 - operation.p
            continue
        kept.append(_as_channel(operation))
        if keeps_identity and isinstance(operation, Channel):
            keeps_identity = not transfer(operation)[0, 1:, 0].any()
    return kept[::-1], survival


def realize(source: Source, noise: Noise) -> Realization:
    if not isinstance(noise, DeviceNoise):
        circuit = cirq.Circuit()
        for moment in noise.noisy_moments(source.template.circuit, source.qubits):
            circuit += cirq.Circuit(moment)
        check_simulable(circuit, "noise")
        if strangers := set(symbol_names(circuit)).difference(symbol_names(source.template.circuit)):
            raise ValueError(f"`noise` holds the symbols {sorted(strangers)}. Give it numbers.")
        return Realization(circuit)
    operations = tuple(map(_as_channel, source.operations))
    placed = list(range(len(source.qubits)))
    if noise.layout is None:
        terms = source.readout[0]
        operations = light_cone(operations, terms) if len(terms) else ()
        touched = {qubit for operation in operations for qubit in operation.qubits}
        placed = sorted(touched.union(np.flatnonzero(terms.any(axis=0)).tolist())) or [0]
    routed = noise.transpile(to_cirq(operations, source.qubits), [source.qubits[qubit] for qubit in placed])
    return Realization(routed.circuit, tuple(zip(placed, routed.initial, routed.final, strict=True)))


def check_realization(realization: Realization, source: Source, noise: Noise) -> None:
    """A saved realization comes from a file, and may not fit the circuit beside it."""
    known = {*source.template.input_symbols, *source.template.weight_symbols}
    placed = [position for position, _, _ in realization.placement]
    read = np.flatnonzero(source.readout[0].any(axis=0)).tolist()
    is_placed = not isinstance(noise, DeviceNoise) or (
        set(read) <= set(placed) <= set(range(len(source.qubits)))
        and len({last for _, _, last in realization.placement if last < noise.n_qubits})
        == len(set(placed))
        == len(placed)
    )
    if not is_placed or not known.issuperset(symbol_names(realization.circuit)):
        raise ValueError("The saved noisy circuit is damaged: its qubits or symbols are not those of the layer.")


def noisy_circuit(source: Source, noise: Noise | None, realization: Realization | None) -> cirq.Circuit:
    if realization is None:
        return source.template.circuit
    return noise.add_noise(realization.circuit) if isinstance(noise, DeviceNoise) else realization.circuit
