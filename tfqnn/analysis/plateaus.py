"""Barren plateaus: how the variance of the gradient falls with width and depth."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import cirq
import numpy as np

from tfqnn.analysis.sampling import Ansatz, bare_template, random_generator, random_weights
from tfqnn.checks import check_count, shortened
from tfqnn.circuits import Template
from tfqnn.engines.probe import Probe

_OBSERVABLES = {
    "global": lambda qubits: cirq.PauliString(map(cirq.Z, qubits)),
    "local": lambda qubits: cirq.Z(qubits[0]),
}


@dataclass(frozen=True, eq=False)
class GradientVariance:
    """The result of `gradient_variance`.

    Attributes:
        qubits: The widths.
        depths: The depths.
        variance: Shape (widths, depths).
        standard_error: Of each variance, from the finite number of samples.
    """

    qubits: tuple[int, ...]
    depths: tuple[int, ...]
    variance: np.ndarray
    standard_error: np.ndarray


def _counts(argument: str, values: Any) -> tuple[int, ...]:
    counts = tuple(values) if isinstance(values, Iterable) else (values,)
    if not counts:
        raise ValueError(f"`{argument}` is empty. Give at least one number, as in {argument}=(2, 4).")
    for count in counts:
        check_count(argument, count)
    return tuple(map(int, counts))


def _probe(template: Template, observable: Any) -> Probe:
    if isinstance(observable, str):
        if observable not in _OBSERVABLES:
            raise ValueError(
                f"`observable` must be one of {tuple(_OBSERVABLES)}, a Pauli string or sum, or a function from the "
                f"qubits to one. Received: observable={observable!r}"
            )
        observable = _OBSERVABLES[observable]
    if callable(observable):
        observable = observable(list(template.qubits))
    probe = Probe.of(template, observable)
    if outside := sorted(set(probe.qubits) - set(template.qubits)):
        raise ValueError(
            f"`observable` acts on {shortened(outside)}, outside the ansatz's {len(template.qubits)} qubit(s). "
            "Give a function of the qubits, such as lambda qubits: cirq.Z(qubits[-1])."
        )
    return probe


def _checked_template(ansatz: Ansatz, qubits: int, depth: int, weight: int | None) -> Template:
    template = bare_template(ansatz, qubits, depth)
    if not (count := len(template.weight_symbols)):
        raise ValueError("`ansatz` has no weights, so it has no gradient. Give its angles as SymPy symbols.")
    if weight is not None and not (isinstance(weight, Integral) and -count <= weight < count):
        raise ValueError(
            f"`weight` must be None or an index into the {count} weights at qubits={qubits}, depth={depth}. "
            f"Received: weight={weight!r}"
        )
    return template


def _gradients(probe: Probe, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Shape (weights, samples)."""
    chunks = [probe.gradients(np.zeros(1), weights) for weights in random_weights(probe.template, samples, rng)]
    return np.concatenate(chunks, dtype=float).T


def gradient_variance(
    ansatz: Ansatz,
    qubits: int | Sequence[int] = (2, 4, 6, 8),
    depths: int | Sequence[int] = (1, 4),
    *,
    observable: Any = "global",
    weight: int | None = None,
    samples: int = 200,
    seed: int | None = None,
) -> GradientVariance:
    """The variance of an expectation's partial derivatives over random weights, for each width and depth.

    The ansatz acts on |0...0>, with no encoding and with weights uniform in [0, 2 pi). A variance that falls
    exponentially with the width is a barren plateau.

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit, which has only its own width.
        qubits: The widths to try.
        depths: The numbers of repeats to try.
        observable: `"global"` (the product of all Zs), `"local"` (Z on the first qubit), a Pauli string or sum, or
            a function from the list of qubits to one.
        weight: The index of one weight to differentiate by. By default, the variances of all weights are averaged.
        samples: The number of weight sets for each width and depth.
        seed: Fixes the weights.

    Example:
        >>> gradient_variance("sim1", qubits=(1, 3), depths=1, weight=0, samples=1000, seed=0).variance.round(1)
        array([[0.5],
               [0.1]])
    """
    qubits, depths, rng = _counts("qubits", qubits), _counts("depths", depths), random_generator(seed)
    check_count("samples", samples, minimum=2)
    # Everything is checked before anything is simulated.
    probes = [_probe(_checked_template(ansatz, n, depth, weight), observable) for n in qubits for depth in depths]
    squares = np.empty((len(probes), samples))
    for row, probe in zip(squares, probes, strict=True):
        gradients = _gradients(probe, samples, rng)[slice(None) if weight is None else [weight]]
        row[:] = np.mean((gradients - gradients.mean(1, keepdims=True)) ** 2, axis=0) * samples / (samples - 1)
    grid = squares.reshape(len(qubits), len(depths), samples)
    return GradientVariance(qubits, depths, grid.mean(-1), grid.std(-1, ddof=1) / np.sqrt(samples))
