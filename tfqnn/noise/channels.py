"""Turns a gate's figures into channels, by the recipe of Qiskit Aer's device noise model."""

import functools
import math

import cirq

from tfqnn.noise.calibration import Calibration, GateFigures, QubitFigures

# Qubits with equal figures share their gates, each of which is then lowered only once.
_depolarize = functools.lru_cache(cirq.depolarize)
_amplitude_damp = functools.lru_cache(cirq.amplitude_damp)
_phase_damp = functools.lru_cache(cirq.phase_damp)


def gate_channels(calibration: Calibration, gate: GateFigures) -> list[cirq.Operation]:
    """Returns the noise that follows a gate: depolarizing on its qubits, then relaxation on each."""
    qubits = [cirq.LineQubit(index) for index in gate.qubits]
    channels = []
    if probability := _pauli_error_probability(calibration, gate):
        channels.append(_depolarize(probability, n_qubits=len(qubits)).on(*qubits))
    for qubit in qubits:
        population, coherence = _decay_exponents(calibration.qubits[qubit.x], gate.duration)
        if population > 0:
            channels.append(_amplitude_damp(-math.expm1(-population)).on(qubit))
        # Amplitude damping already shrinks coherences by exp(-population / 2); dephasing does the rest.
        if 2 * coherence > population:
            channels.append(_phase_damp(-math.expm1(population - 2 * coherence)).on(qubit))
    return channels


def infidelity(calibration: Calibration, gate: GateFigures) -> float:
    """Returns the error that a gate has in simulation, where relaxation alone can exceed the reported one."""
    return max(gate.error, 1 - _relaxation_fidelity(calibration, gate))


def _decay_exponents(qubit: QubitFigures, duration: float) -> tuple[float, float]:
    """Returns t / T1 and t / T2, with T2 at most 2 T1. A time that was not measured counts as infinite."""
    microseconds = duration / 1000
    population = microseconds / (qubit.t1 or math.inf)
    return population, max(microseconds / (qubit.t2 or math.inf), population / 2)


def _relaxation_fidelity(calibration: Calibration, gate: GateFigures) -> float:
    d = 2 ** len(gate.qubits)
    exponents = (_decay_exponents(calibration.qubits[qubit], gate.duration) for qubit in gate.qubits)
    process_fidelity = math.prod((1 + math.exp(-a) + 2 * math.exp(-b)) / 4 for a, b in exponents)
    return (d * process_fidelity + 1) / (d + 1)


def _pauli_error_probability(calibration: Calibration, gate: GateFigures) -> float:
    """Returns the argument of `cirq.depolarize` that tops relaxation up to the reported error."""
    d = 2 ** len(gate.qubits)
    fidelity = _relaxation_fidelity(calibration, gate)
    shortfall = min(gate.error, d / (d + 1)) - (1 - fidelity)
    if shortfall <= 0:
        return 0.0
    # rho -> (1 - p) rho + p I/d has p = d shortfall / (d F - 1), and a Pauli error with probability p (d² - 1) / d².
    numerator, denominator = shortfall * (d * d - 1) / d, d * fidelity - 1
    return numerator / denominator if numerator < denominator else 1.0
