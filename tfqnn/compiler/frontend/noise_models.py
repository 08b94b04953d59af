"""Applies a `cirq.NoiseModel` to a circuit, and to the measurements that read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import cirq
import numpy as np

from tfqnn.circuits.cirq_internals import device_properties
from tfqnn.circuits.decomposition import TO_Z
from tfqnn.compiler.frontend.rewriting import Translator
from tfqnn.noise.transpiler.natives import is_channel

# The two-qubit gates that circuits can be lowered to, best first.
_GATESETS = {cirq.CZPowGate: cirq.CZTargetGateset, cirq.ISwapPowGate: cirq.SqrtIswapTargetGateset}


def misreading(confusion: np.ndarray) -> np.ndarray:
    """The Kraus operators that turn a qubit's bit i into j with probability `confusion[i, j]`."""
    return np.sqrt(confusion.T.ravel())[:, None, None] * np.eye(4, dtype=complex).reshape(4, 2, 2)


def in_device_gates(circuit: cirq.Circuit, noise: cirq.NoiseModel, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """A model of a device, as Google's are, has noise for the device's own gates only. So it must get no others."""
    if (device := device_properties(noise)) is None:
        return circuit
    if strangers := sorted(set(qubits).difference(device.qubits)):
        raise ValueError(
            f"`noise` models a device that lacks the qubits {strangers}. Put the circuit on its qubits, such as "
            f"{device.qubits[:2]}. A layer with a named ansatz takes them as `qubits`."
        )

    def is_native(operation: cirq.Operation) -> bool:
        if isinstance(operation.gate, cirq.WaitGate | cirq.IdentityGate) or is_channel(operation):
            return True
        if len(operation.qubits) == 1:
            return isinstance(operation.gate, tuple(device.single_qubit_gates()))
        return any(operation in calibrated for calibrated in device.gate_pauli_errors)

    calibrated_types = {calibrated.gate_type for calibrated in device.gate_pauli_errors}
    gateset = next((gateset for kind, gateset in _GATESETS.items() if kind in calibrated_types), cirq.CZTargetGateset)
    native = Translator(gateset(), is_native)(circuit)
    for operation in native.all_operations():
        if not is_native(operation):
            raise ValueError(
                f"`noise` has no figures for {operation.gate} on {list(operation.qubits)}, and would leave it without "
                "noise. Use qubits that the device couples, or route the circuit first with cirq.RouteCQC."
            )
    return native


def with_noise(circuit: cirq.Circuit, noise: cirq.NoiseModel, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """As `circuit.with_noise`, but qubits that no gate touches get noise too."""
    noisy = cirq.Circuit()
    for moment in noise.noisy_moments(circuit, qubits):
        noisy += cirq.Circuit(moment)
    return noisy


def _errors_within(measurement: cirq.Operation) -> list[cirq.Operation]:
    """A model may put its error into the measurement gate itself."""
    gate = measurement.gate
    if not isinstance(gate, cirq.MeasurementGate) or any(len(indices) > 1 for indices in gate.confusion_map):
        raise ValueError(
            f"`noise` turns a measurement into {measurement}, which cannot be simulated. Have it put channels before "
            "the measurement instead."
        )
    qubits = measurement.qubits
    errors = [cirq.KrausChannel(list(misreading(matrix))).on(qubits[i]) for (i,), matrix in gate.confusion_map.items()]
    return errors + [cirq.X(qubit) for qubit, flips in zip(qubits, gate.full_invert_mask(), strict=True) if flips]


def _until_measured(noisy: cirq.Circuit, read: Sequence[cirq.Qid]) -> list[cirq.Operation]:
    """The operations that act before the qubits are measured."""
    operations: list[cirq.Operation] = []
    measured: set[cirq.Qid] = set()
    for operation in noisy.all_operations():
        if cirq.is_measurement(operation):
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
        ending = turns + cirq.Circuit(cirq.Moment(cirq.measure(qubit, key=str(i)) for i, qubit in enumerate(read)))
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
