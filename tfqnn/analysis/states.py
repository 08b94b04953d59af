"""The states that an ansatz prepares, by the two measures of Sim, Johnson and Aspuru-Guzik (arXiv:1905.10876)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cirq
import numpy as np

from tfqnn.analysis.sampling import Ansatz, bare_template, random_generator, random_weights
from tfqnn.checks import check_count
from tfqnn.circuits import Template
from tfqnn.engines.probe import Probe


@dataclass(frozen=True, eq=False)
class Expressibility:
    """The result of `expressibility`.

    Attributes:
        value: The KL divergence of `observed` from `haar`, in nats. Lower is more expressive.
        observed: The share of the sampled fidelities in each of the equal bins of [0, 1].
        haar: The same for Haar-random states.
    """

    value: float
    observed: np.ndarray
    haar: np.ndarray


@dataclass(frozen=True, eq=False)
class EntanglingCapability:
    """The result of `entangling_capability`.

    Attributes:
        value: The mean of `measures`: 0 if every state is a product, and at most 1.
        measures: The Meyer-Wallach measure of each sampled state.
        haar: The mean for Haar-random states of the same width.
    """

    value: float
    measures: np.ndarray
    haar: float


def _pure_probe(template: Template) -> Probe:
    probe = Probe.of(template, cirq.Z(template.qubits[0]))
    if probe.has_channels:
        raise ValueError("`ansatz` holds noise channels, but this measure is defined for pure states. Remove them.")
    return probe


def _random_states(probe: Probe, samples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for weights in random_weights(probe.template, samples, rng):
        yield probe.states(np.zeros((len(weights), 1)), weights).astype(complex)


def _log_haar_masses(qubits: int, bins: int) -> np.ndarray:
    """P(F > f) = (1 - f)^(2^n - 1). In logarithms, since from 8 qubits on the last bins underflow."""
    log_tails = (2.0**qubits - 1) * np.log1p(-np.arange(bins) / bins)
    return log_tails + np.log(-np.expm1(np.diff(log_tails, append=-np.inf)))


def expressibility(
    ansatz: Ansatz,
    qubits: int | None = None,
    depth: int = 1,
    *,
    samples: int = 5000,
    bins: int = 75,
    seed: int | None = None,
) -> Expressibility:
    """How far the fidelities between an ansatz's states are from those between Haar-random states.

    The ansatz acts on |0...0>, with no encoding and with weights uniform in [0, 2 pi).

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit without channels.
        qubits: By default 4 for a name, and its own qubits for a circuit.
        depth: How often the ansatz is repeated, with fresh weights.
        samples: The number of pairs of states.
        bins: The number of bins of the fidelities. Compare only values that share `qubits`, `samples` and `bins`.
        seed: Fixes the weights.

    Example:
        >>> round(expressibility("sim1", samples=1000, seed=0).value, 1)
        0.3
    """
    check_count("samples", samples)
    check_count("bins", bins, minimum=2)
    template, rng = bare_template(ansatz, qubits, depth), random_generator(seed)
    probe = _pure_probe(template)
    pairs = zip(_random_states(probe, samples, rng), _random_states(probe, samples, rng), strict=True)
    fidelities = np.concatenate([np.abs(np.vecdot(first, second)) ** 2 for first, second in pairs])
    # Rounding can put a fidelity just above 1, outside the last bin.
    observed = np.histogram(np.minimum(fidelities, 1), bins, (0, 1))[0] / samples
    log_haar, seen = _log_haar_masses(len(template.qubits), bins), observed > 0
    return Expressibility(float(observed[seen] @ (np.log(observed[seen]) - log_haar[seen])), observed, np.exp(log_haar))


def _meyer_wallach(states: np.ndarray, qubits: int) -> np.ndarray:
    """The mean over the qubits of 2 (1 - tr rho^2), which for one qubit's state rho is 4 det rho."""
    total = np.zeros(len(states))
    for qubit in range(qubits):
        zero, one = np.moveaxis(states.reshape(len(states), 2**qubit, 2, -1), 2, 0).reshape(2, len(states), -1)
        total += np.vecdot(zero, zero).real * np.vecdot(one, one).real - np.abs(np.vecdot(zero, one)) ** 2
    return np.clip(4 * total / qubits, 0, 1)


def entangling_capability(
    ansatz: Ansatz, qubits: int | None = None, depth: int = 1, *, samples: int = 1000, seed: int | None = None
) -> EntanglingCapability:
    """The mean Meyer-Wallach entanglement of an ansatz's states.

    The ansatz acts on |0...0>, with no encoding and with weights uniform in [0, 2 pi).

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit without channels.
        qubits: By default 4 for a name, and its own qubits for a circuit.
        depth: How often the ansatz is repeated, with fresh weights.
        samples: The number of states.
        seed: Fixes the weights.

    Example:
        >>> round(entangling_capability("sim9", samples=10).value, 3)
        1.0
    """
    check_count("samples", samples)
    template = bare_template(ansatz, qubits, depth)
    width, states = len(template.qubits), _random_states(_pure_probe(template), samples, random_generator(seed))
    measures = np.concatenate([_meyer_wallach(chunk, width) for chunk in states])
    return EntanglingCapability(float(measures.mean()), measures, (2**width - 2) / (2**width + 1))
