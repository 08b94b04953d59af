"""Applies a `cirq.NoiseModel` to a circuit, and to the measurements that read it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import cirq

from tfqnn.checks import shortened
from tfqnn.circuits.cirq_internals import device_properties
from tfqnn.circuits.decomposition import TO_Z
from tfqnn.circuits.limits import check_size
from tfqnn.circuits.measurements import Terminal
from tfqnn.compiler.frontend.measuring.terminal import misreadings
from tfqnn.compiler.frontend.rewriting import Translator
from tfqnn.noise.transpiler.natives import is_channel

# The two-qubit gates that circuits can be lowered to, best first.
_GATESETS = {cirq.CZPowGate: cirq.CZTargetGateset, cirq.ISwapPowGate: cirq.SqrtIswapTargetGateset}
# Starts the keys of the measurements that read a circuit, to tell them from those inside it.
_READOUT_KEY = "tfqnn readout "


def in_device_gates(circuit: cirq.Circuit, noise: cirq.NoiseModel, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """A model of a device, as Google's are, has noise for the device's own gates only. So it must get no others."""
    if (device := device_properties(noise)) is None:
        return circuit
    if strangers := sorted(set(qubits).difference(device.qubits)):
        raise ValueError(
            f"`noise` models a device that lacks the qubits {shortened(strangers)}. Put the circuit on its qubits, "
            f"such as {device.qubits[:2]}. A layer with a named ansatz takes them as `qubits`."
        )

    def is_native(operation: cirq.Operation) -> bool:
        if isinstance(operation.gate, cirq.WaitGate | cirq.IdentityGate | cirq.MeasurementGate) or is_channel(
            operation
        ):
            return True
        if len(operation.qubits) == 1:
            return isinstance(operation.gate, tuple(device.single_qubit_gates()))
        return any(operation in calibrated for calibrated in device.gate_pauli_errors)

    calibrated_types = {calibrated.gate_type for calibrated in device.gate_pauli_errors}
    gateset = next((gateset for kind, gateset in _GATESETS.items() if kind in calibrated_types), cirq.CZTargetGateset)
    native = Translator(gateset(), is_native)(circuit)
    for operation in native.all_operations():
        if operation.classical_controls:
            raise ValueError(
                f"`noise` has no figures for classically controlled gates, and would leave {shortened(operation)} "
                "without noise. Use a tfqnn.noise.DeviceNoise, or a quantum control in place of the classical one."
            )
        if not is_native(operation):
            raise ValueError(
                f"`noise` has no figures for {operation.gate} on {list(operation.qubits)}, and would leave it without "
                "noise. Use qubits that the device couples, or route the circuit first with cirq.RouteCQC."
            )
    return native


def with_noise(circuit: cirq.Circuit, noise: cirq.NoiseModel, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """As `circuit.with_noise`, but qubits that no gate touches get noise too."""
    if isinstance(noise, cirq.ConstantQubitNoiseModel):
        check_size(len(circuit) * len(qubits))  # before Cirq makes them all
    noisy = cirq.Circuit()
    for moment in noise.noisy_moments(circuit, qubits):
        noisy += cirq.Circuit(moment)
    return noisy


def without_noise_after(
    terminals: Sequence[Terminal], noisy: cirq.Circuit, noisy_until: Callable[[int], cirq.Circuit]
) -> cirq.Circuit:
    """Takes away what happens to a qubit alone once it has been measured, while other qubits still have gates.

    Args:
        terminals: The measurements, which the noisy circuit does not hold.
        noisy: The whole circuit with its noise.
        noisy_until: Gives that many of the circuit's first moments with their noise.
    """

    def is_lone(operation: cirq.Operation) -> bool:  # a subcircuit may be what led up to the measurement
        return len(operation.qubits) == 1 and not isinstance(operation.untagged, cirq.CircuitOperation)

    @cache
    def counts(moment: int) -> Counter[cirq.Qid]:
        return Counter(operation.qubits[0] for operation in noisy_until(moment).all_operations() if is_lone(operation))

    allowed = {qubit: counts(moment)[qubit] for moment, measurement in terminals for qubit in measurement.qubits}

    def is_in_time(operation: cirq.Operation) -> bool:
        if not is_lone(operation) or operation.qubits[0] not in allowed:
            return True
        allowed[operation.qubits[0]] -= 1
        return allowed[operation.qubits[0]] >= 0

    return cirq.Circuit.from_moments(*([op for op in moment if is_in_time(op)] for moment in noisy))


def _errors_within(measurement: cirq.Operation) -> list[cirq.Operation]:
    """A model may put its error into the measurement gate itself."""
    gate = measurement.gate
    if not isinstance(gate, cirq.MeasurementGate) or any(len(indices) > 1 for indices in gate.confusion_map):
        raise ValueError(
            f"`noise` turns a measurement into {shortened(measurement)}, which cannot be simulated. Have it put "
            "channels before the measurement instead."
        )
    return misreadings(measurement)


def _until_measured(noisy: cirq.Circuit, read: Sequence[cirq.Qid]) -> list[cirq.Operation]:
    """The operations that act before the qubits are measured."""
    operations: list[cirq.Operation] = []
    measured: set[cirq.Qid] = set()
    for operation in noisy.all_operations():
        if any(key.startswith(_READOUT_KEY) for key in cirq.measurement_key_names(operation)):
            operations += _errors_within(operation)
            measured.update(operation.qubits)
            if measured.issuperset(read):
                break
        elif measured.isdisjoint(operation.qubits):
            operations.append(operation)
    return operations


def _outline(operations: Sequence[cirq.Operation]) -> list[tuple[type, tuple[cirq.Qid, ...]]]:
    """Enough to tell whether two runs of a model agree. Its gates may be random, or lack an `__eq__`."""
    return [(type(operation.gate), operation.qubits) for operation in operations]


def noisy_readouts(
    circuit: cirq.Circuit,
    noisy: cirq.Circuit,
    noise: cirq.NoiseModel,
    qubits: Sequence[cirq.Qid],
    settings: Sequence[Mapping[cirq.Qid, str]],
) -> list[cirq.Circuit]:
    """For each setting, all that happens between the noisy circuit and the measurement of those Paulis.

    That is one moment that turns X and Y to Z, its noise, and the noise of the measurement. The list is empty if
    the model has no noise for measurements: the observables are then read from the noisy state itself.
    """
    unmeasured = _outline(list(noisy.all_operations()))

    def before_measurement(turns: cirq.Circuit, read: Sequence[cirq.Qid]) -> list[cirq.Operation]:
        # One gate per qubit, as a model may hold its errors by qubit.
        measurements = (cirq.measure(qubit, key=f"{_READOUT_KEY}{i}") for i, qubit in enumerate(read))
        ending = turns + cirq.Circuit(cirq.Moment(measurements))
        operations = _until_measured(with_noise(circuit + ending, noise, qubits), read)
        if _outline(operations)[: len(unmeasured)] == unmeasured[: len(operations)]:
            return operations[len(unmeasured) :]
        # The model treated the circuit otherwise this time, so its part cannot be cut off.
        return _until_measured(with_noise(ending, noise, qubits), read)

    read = sorted({qubit for setting in settings for qubit in setting})
    if not read or not before_measurement(cirq.Circuit(), read):
        return []
    readouts = []
    for setting in settings:
        turns = cirq.Circuit(TO_Z[pauli].on(qubit) for qubit, pauli in setting.items() if pauli != "Z")
        readouts.append(cirq.Circuit(before_measurement(in_device_gates(turns, noise, qubits), list(setting))))
    return readouts
