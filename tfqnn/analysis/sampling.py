"""An ansatz on its own, and random weights for it."""

from __future__ import annotations

from collections.abc import Iterator

import cirq
import numpy as np

from tfqnn.checks import check_count
from tfqnn.circuits import Template, assemble
from tfqnn.circuits.library.registry import ANSATZ_REGISTRY
from tfqnn.circuits.pieces import choose_qubits

Ansatz = str | cirq.AbstractCircuit
_USUAL_QUBITS = 4
# A chunk holds a state per sample, and also each sample's gate matrices, which dominate on few qubits.
_CHUNK_AMPLITUDES, _CHUNK_SAMPLES = 2**21, 2000


def bare_template(ansatz: Ansatz, qubits: int | None, depth: int) -> Template:
    """A layer's circuit for one feature. Where that is 0, its encoding does nothing, which leaves the ansatz."""
    register = choose_qubits(qubits, "ry", ANSATZ_REGISTRY.resolve(ansatz), _USUAL_QUBITS)
    return assemble(1, encoding="ry", ansatz=ansatz, depth=depth, qubits=register)


def random_generator(seed: int | None) -> np.random.Generator:
    if seed is not None:
        check_count("seed", seed, minimum=0)
    return np.random.default_rng(seed)


def random_weights(template: Template, samples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Chunks of shape (samples in the chunk, weights), uniform in [0, 2 pi)."""
    chunk = max(1, min(_CHUNK_AMPLITUDES >> len(template.qubits), _CHUNK_SAMPLES))
    for start in range(0, samples, chunk):
        yield rng.uniform(0, 2 * np.pi, (min(chunk, samples - start), len(template.weight_symbols)))
