"""What the samplers of Google, IonQ and AQT need. None is imported here: whoever has its sampler has done that."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cirq
import networkx as nx

from tfqnn.circuits.cirq_internals import Router
from tfqnn.compiler.frontend.rewriting import Translator

# `MAX_TOTAL_REPETITIONS` in cirq_google.engine.engine_validator.
GOOGLE_MAX_REPETITIONS = 5_000_000


@dataclass(frozen=True)
class Needs:
    """What a sampler asks of the circuits that it gets.

    Attributes:
        translator: Puts a circuit into its gates.
        couplings: The pairs of qubits that can share a gate, if not all can.
        max_repetitions: The most that one call may ask for, over its whole sweep.
        measures_by_itself: It takes no measurement gate, and reports all of its line qubits under one key.
    """

    translator: Translator | None = None
    couplings: nx.Graph | None = None
    max_repetitions: int | None = None
    measures_by_itself: bool = False


def _google(sampler: Any) -> Needs:
    device = sampler.processor.get_device().metadata

    def is_native(operation: cirq.Operation) -> bool:
        if len(operation.qubits) == 1:  # the device takes more kinds, but its virtual twin gives those no noise
            return isinstance(operation.gate, cirq.PhasedXZGate | cirq.ZPowGate | cirq.IdentityGate)
        return operation in device.gateset

    gatesets = device.compilation_target_gatesets
    return Needs(Translator(gatesets[0], is_native) if gatesets else None, device.nx_graph, GOOGLE_MAX_REPETITIONS)


def needs_of(sampler: cirq.Sampler) -> Needs:
    google, ionq, aqt = map(sys.modules.get, ("cirq_google", "cirq_ionq", "cirq_aqt"))
    if google and isinstance(sampler, google.ProcessorSampler):
        return _google(sampler)
    if ionq and isinstance(sampler, ionq.Sampler):
        return Needs(Translator(ionq.IonQTargetGateset()))
    if aqt and isinstance(sampler, aqt.AQTSampler):
        return Needs(Translator(aqt.aqt_target_gateset.AQTTargetGateset()), measures_by_itself=True)
    return Needs()


def _split_off_measurements(circuit: cirq.Circuit) -> tuple[cirq.Circuit, list[cirq.Operation]]:
    if not circuit.are_all_measurements_terminal() or any(map(cirq.control_keys, circuit.all_operations())):
        raise ValueError(
            "For this sampler, every measurement must stand at the end of the circuit, and control no gate."
        )
    gates = cirq.Circuit(operation for operation in circuit.all_operations() if not cirq.is_measurement(operation))
    return gates, [operation for operation in circuit.all_operations() if cirq.is_measurement(operation)]


def routed(circuit: cirq.Circuit, couplings: nx.Graph) -> cirq.Circuit:
    """Adds swaps among the circuit's own qubits, if a gate needs them. What cannot be routed is left to be refused."""
    qubits = sorted(circuit.all_qubits())
    gates = (operation for operation in circuit.all_operations() if not cirq.is_measurement(operation))
    if all(couplings.has_edge(*gate.qubits) for gate in gates if len(gate.qubits) == 2):
        return circuit
    if not all(qubit in couplings for qubit in qubits) or not nx.is_connected(couplings.subgraph(qubits)):
        return circuit
    unmeasured, measurements = _split_off_measurements(circuit)
    in_place = cirq.HardCodedInitialMapper({qubit: qubit for qubit in qubits})
    swapped, _, ends = Router(couplings).route_circuit(unmeasured, initial_mapper=in_place)
    return cirq.Circuit.from_moments(*swapped, [measurement.transform_qubits(ends) for measurement in measurements])


def run_unmeasured(
    sampler: cirq.Sampler, circuit: cirq.Circuit, sweep: cirq.Sweep, repetitions: int
) -> Sequence[cirq.Result]:
    """Runs a circuit on a sampler that measures by itself, and gives the results that its measurements would have."""
    unmeasured, measurements = _split_off_measurements(circuit)
    places: dict[cirq.Qid, int] = {
        qubit: qubit.x for qubit in circuit.all_qubits() if isinstance(qubit, cirq.LineQubit) and qubit.x >= 0
    }
    if len(places) < len(circuit.all_qubits()):
        raise ValueError(f"This sampler takes cirq.LineQubit(0) and up. Received: {sorted(circuit.all_qubits())}")
    # It counts the qubits that have a gate, and takes them to be the first ones.
    idle = set(cirq.LineQubit.range(max(places.values()) + 1)).difference(unmeasured.all_qubits())
    unmeasured.append((cirq.Z**0).on_each(sorted(idle)))

    def as_measured(result: cirq.Result) -> cirq.Result:
        (bits,) = result.measurements.values()
        found = {}
        for measurement in measurements:
            assert isinstance(measurement.gate, cirq.MeasurementGate)
            columns = [places[qubit] for qubit in measurement.qubits]
            found[measurement.gate.key] = bits[:, columns] ^ measurement.gate.full_invert_mask()
        return cirq.ResultDict(params=result.params, measurements=found)

    return [as_measured(result) for result in sampler.run_sweep(unmeasured, sweep, repetitions)]
