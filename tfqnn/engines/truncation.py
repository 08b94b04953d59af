"""Estimates a simulation's truncation error, for any readout."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfqnn.engines.propagation.limits import PauliPropagation, Trial, some_rows
from tfqnn.engines.simulation import Simulation
from tfqnn.planning.cost import Workload


def truncation_errors(simulation: Simulation, features: tf.Tensor, weights: tf.Tensor) -> np.ndarray:
    """The RMS over some of the rows, for the sum over the groups: a row's outputs, filter by filter."""
    source, limits, (_, groups, filters) = simulation.source, simulation.options.engine, weights.shape
    shape = source.reading.row_shape(len(source.observables), None)
    length, *others = (2 ** len(source.reading.qubits),) if source.reading.kind == "samples" else shape
    if not isinstance(limits, PauliPropagation):
        return np.zeros((filters * length, *others))
    features = tf.gather(features, some_rows(features.shape[2]), axis=2)
    work = Workload(features.shape[2], groups, filters, weights.dtype.name, is_training=False, may_call_python=True)
    own, reference = (
        simulation.averages(Trial(limits.max_weight, limits.max_terms, is_reference), work, features, weights).numpy()
        for is_reference in (False, True)
    )
    squares = np.mean(np.square((own - reference).sum(0), dtype=float), -1)
    real_and_imaginary = squares.reshape(1 + source.reading.is_complex, filters * length, *others)
    return np.sqrt(real_and_imaginary.sum(0))
