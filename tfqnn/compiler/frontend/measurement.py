"""Turns a source into the programs to run, and says how their results add up to the layer's outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cirq
import numpy as np

from tfqnn.compiler.frontend.evolution import lower_readout
from tfqnn.compiler.frontend.lowering import lower
from tfqnn.compiler.frontend.measuring.terminal import misreading
from tfqnn.compiler.frontend.realization import (
    Noise,
    take_out_global_depolarization,
)
from tfqnn.compiler.frontend.sending import SentProgram, sent_program
from tfqnn.compiler.passes import simplify
from tfqnn.compiler.paulis import all_bits, basis_changes, qubitwise_groups
from tfqnn.compiler.program import Channel, Operation, Program
from tfqnn.compiler.readouts import PAULI_NAMES, DensityMatrix, Probabilities
from tfqnn.noise import DeviceNoise

# Richardson's weights for the noise at 1, 2 and 3 times its strength: exact for a quadratic dependence.
EXTRAPOLATION = {1: 3.0, 2: -3.0, 3: 1.0}
# The outcomes of jointly sampled qubits are tabulated.
MOST_SAMPLED_QUBITS = 22


@dataclass(frozen=True, eq=False)
class Part:
    """A program whose result is added to the outputs.

    Attributes:
        program: For an exact part, its outputs are the contribution.
        values: For a sampled part, what each outcome contributes, shape (outcomes, outputs). The outcomes are the
            program's measured bits, or else +1 and -1 of its only term.
        survival: Unless the program's coefficients hold it, the probability that no global depolarization struck.
        sent: For a sampler, what it runs in place of the program, which holds only what the readout can see.
        weight: For a part whose probabilities or density matrix are the contribution, its factor.
        misreadings: For such a part, each measured qubit's readout errors, if they are to be undone.
    """

    program: Program
    values: np.ndarray | None = None
    survival: float = 1.0
    sent: SentProgram | None = None
    weight: float = 1.0
    misreadings: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Measurement:
    """How the observables are read.

    Attributes:
        sampled: From shots.
        corrects_readout: A device's readout errors are undone.
        extrapolates: To zero noise.
        readouts: Under a Cirq model with noise for measurements, what precedes the measurement of each group of terms.
        sent_circuit: For a sampler, the circuit that it gets.
    """

    sampled: bool = False
    corrects_readout: bool = False
    extrapolates: bool = False
    readouts: tuple[cirq.Circuit, ...] = ()
    sent_circuit: cirq.Circuit | None = None

    @property
    def strengths(self) -> dict[int, float]:
        """Those at which the noise is run, each with the weight of its result."""
        return EXTRAPOLATION if self.extrapolates else {1: 1.0}


def _rotate_to_z(program: Program, setting: np.ndarray, device: DeviceNoise | None) -> list[Operation]:
    if device is None:
        return basis_changes(range(program.width), setting.tolist())
    native = cirq.Circuit(
        device.basis_change(_device_qubit(program, qubit), PAULI_NAMES[setting[qubit]])
        for qubit in np.flatnonzero(setting)
    )
    return take_out_global_depolarization(lower(device.add_noise(native), program.labels), program.width)[0]


def _device_qubit(program: Program, qubit: int) -> int:
    label = program.labels[qubit]
    assert isinstance(label, cirq.LineQubit)
    return label.x


def _misread(qubit: int, up: float, down: float) -> Channel:
    return Channel((qubit,), misreading(np.array([[1 - up, up], [down, 1 - down]])))


def _outcome_values(program: Program, measured: tuple[int, ...], errors: dict[int, tuple[float, float]]) -> np.ndarray:
    """What each bit string adds to each output, undoing the given readout errors."""
    if len(measured) > MOST_SAMPLED_QUBITS:
        raise ValueError(
            f"`shots` can sample at most {MOST_SAMPLED_QUBITS} qubits jointly, and the observables measure "
            f"{len(measured)} together. Read fewer qubits, or leave `shots` as None."
        )
    values = np.zeros((2 ** len(measured), program.outputs))
    bits = all_bits(len(measured))
    for term, coefficients in zip(program.terms, program.combination, strict=True):
        value = np.ones(len(bits))
        for column, qubit in enumerate(measured):
            if term[qubit]:
                up, down = errors.get(qubit, (0.0, 0.0))
                value *= (1 - 2 * bits[:, column] - (down - up)) / (1 - up - down)
        values[:, coefficients != 0] += np.outer(value, coefficients[coefficients != 0])
    return values


def _amplified(operations: Iterable[Operation], strength: int) -> list[Operation]:
    return [op for op in operations for _ in range(strength if isinstance(op, Channel) else 1)]


def _ending(
    program: Program,
    group: int,
    setting: np.ndarray,
    device: DeviceNoise | None,
    measurement: Measurement,
    strength: int,
) -> tuple[list[Operation], dict[int, tuple[float, float]]]:
    """What happens between the circuit and the measurement of one group's Paulis, and the qubits' readout errors."""
    qubits = np.flatnonzero(setting).tolist()
    errors = {qubit: device.readout_errors(_device_qubit(program, qubit)) for qubit in qubits} if device else {}
    if measurement.corrects_readout and any(abs(1 - up - down) < 1e-9 for up, down in errors.values()):
        raise ValueError('mitigation="readout" cannot correct a qubit that reads at random. Give another `layout`.')
    if measurement.readouts:
        ending = _amplified(lower_readout(measurement.readouts[group], program.labels), strength)
    else:
        ending = _amplified(_rotate_to_z(program, setting, device), strength)
    # On exact values, the correction cancels the error exactly.
    if measurement.sampled or not measurement.corrects_readout:
        ending += [_misread(qubit, *pair) for qubit, pair in errors.items() if any(pair)]
    return ending, errors


def _parts_at(
    program: Program, survival: float, device: DeviceNoise | None, measurement: Measurement, strength: int
) -> Iterator[Part]:
    program = replace(program, operations=tuple(_amplified(program.operations, strength)))
    if device is None and not measurement.sampled and not measurement.readouts:
        yield Part(simplify(replace(program, readout=program.expectations.scaled(survival))))
        return
    for group, (setting, members) in enumerate(qubitwise_groups(program.expectations)):
        qubits = tuple(np.flatnonzero(setting).tolist())
        ending, errors = _ending(program, group, setting, device, measurement, strength)
        in_z = program.expectations.in_z(members)
        rotated = replace(program, operations=(*program.operations, *ending), readout=in_z)
        if not measurement.sampled:
            yield Part(simplify(replace(rotated, readout=in_z.scaled(survival))))
        elif len(members) == 1 and measurement.sent_circuit is None and not measurement.corrects_readout:
            yield Part(simplify(rotated.reading(in_z.strings)), np.outer([1, -1], in_z.combination), survival)
        else:
            values = _outcome_values(rotated, qubits, errors if measurement.corrects_readout else {})
            circuit = measurement.sent_circuit
            sent = None if circuit is None else sent_program(circuit, program, ending, qubits, strength)
            yield Part(simplify(replace(rotated, readout=Probabilities(qubits))), values, survival, sent)


def measure(program: Program, survival: float, noise: Noise | None, measurement: Measurement) -> list[Part]:
    """The parts whose results add up to the outputs, less the observables' constants."""
    if not program.term_count:
        return []
    device = noise if isinstance(noise, DeviceNoise) else None
    parts: list[Part] = []
    for strength, weight in measurement.strengths.items():
        weighted = replace(program, readout=program.expectations.scaled(weight))
        parts += _parts_at(weighted, survival**strength, device, measurement, strength)
    return parts


def measure_outcomes(
    program: Program, qubits: tuple[int, ...], survival: float, noise: Noise | None, measurement: Measurement
) -> Iterator[Part]:
    """The parts whose results add up to the probabilities of these qubits' outcomes."""
    device, circuit = noise if isinstance(noise, DeviceNoise) else None, measurement.sent_circuit
    if circuit is not None and len(qubits) > MOST_SAMPLED_QUBITS:
        raise ValueError(
            f"A cirq.Sampler can read at most {MOST_SAMPLED_QUBITS} qubits jointly. Received {len(qubits)}. "
            "Name fewer in `readout_qubits`."
        )
    for strength, weight in measurement.strengths.items():
        ending, errors = _ending(program, 0, program.terms.max(axis=0), device, measurement, strength)
        operations = (*_amplified(program.operations, strength), *ending)
        measured = simplify(replace(program, operations=operations, readout=Probabilities(qubits)))
        sent = None if circuit is None else sent_program(circuit, program, ending, qubits, strength)
        undone = tuple(map(errors.__getitem__, qubits)) if measurement.sampled and measurement.corrects_readout else ()
        yield Part(measured, None, survival**strength, sent, weight, undone)


def read_density_matrix(
    program: Program, qubits: tuple[int, ...], survival: float, measurement: Measurement
) -> Iterator[Part]:
    """The parts whose results add up to these qubits' state before any measurement, and so without its errors."""
    for strength, weight in measurement.strengths.items():
        operations = tuple(_amplified(program.operations, strength))
        read = simplify(replace(program, operations=operations, readout=DensityMatrix(qubits)))
        yield Part(read, survival=survival**strength, weight=weight)
