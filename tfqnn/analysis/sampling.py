"""An ansatz on its own, and random weights for it."""

from __future__ import annotations

from collections.abc import Iterator

import cirq
import numpy as np
import tensorflow as tf

from tfqnn.circuits import Template, assemble
from tfqnn.circuits.checks import check_count
from tfqnn.circuits.placement import choose_qubits
from tfqnn.circuits.registry import ANSATZ_REGISTRY

Ansatz = str | cirq.AbstractCircuit
_USUAL_QUBITS = 4
# A chunk holds a state per sample, and also each sample's gate matrices, which dominate on few qubits.
_CHUNK_AMPLITUDES, _CHUNK_SAMPLES = 2**21, 2000


def bare_template(ansatz: Ansatz, qubits: int | None, depth: int) -> Template:
    """A layer's circuit for one feature. At `blank_feature()` its encoding does nothing, which leaves the ansatz."""
    register = choose_qubits(qubits, "ry", ANSATZ_REGISTRY.resolve(ansatz), _USUAL_QUBITS)
    return assemble(1, encoding="ry", ansatz=ansatz, depth=depth, qubits=register)


def blank_feature(rows: int) -> tf.Tensor:
    return tf.zeros([1, 1, rows])


def random_generator(seed: int | None) -> np.random.Generator:
    if seed is not None:
        check_count("seed", seed, minimum=0)
    return np.random.default_rng(seed)


def random_weights(template: Template, samples: int, rng: np.random.Generator) -> Iterator[tf.Tensor]:
    """Chunks of shape (weights, 1, samples in the chunk), uniform in [0, 2 pi)."""
    chunk = max(1, min(_CHUNK_AMPLITUDES >> len(template.qubits), _CHUNK_SAMPLES))
    for start in range(0, samples, chunk):
        weights = rng.uniform(0, 2 * np.pi, (min(chunk, samples - start), len(template.weight_symbols)))
        yield tf.constant(weights.T[:, None], tf.float32)
