"""The Fubini-Study metric of a layer's weights."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.compiler.cost import Workload
from tfqnn.engines.division import CHUNK_ELEMENTS
from tfqnn.engines.options import NaturalGradient
from tfqnn.layers import QFEConv2D, QuantumLayer
from tfqnn.layers.dense import DenseLike


def metric_tensor(layer: QuantumLayer, x: Any, approximation: str = "full") -> np.ndarray:
    """The Fubini-Study metric at the layer's current weights, for each row of `x`.

    It is that of the whole circuit as written, without noise or shots: a quarter of the quantum Fisher information.

    Args:
        layer: A `CircuitLayer`, `PQC` or `QENN`. It is built for `x` if it is not built yet.
        x: The layer's input, of shape (rows, features). Further leading axes are kept.
        approximation: `"full"`, or `"block_diagonal"` as in `tfqnn.NaturalGradient`.

    Returns:
        An array of shape (rows, weights, weights), in the order of `layer.kernel`.

    Example:
        >>> from tfqnn.layers import PQC
        >>> metric_tensor(PQC("qaoa"), [[0.0]]).round(3).tolist()
        [[[0.25]]]
    """
    if isinstance(layer, QFEConv2D):
        raise ValueError(
            "`layer` is a QFEConv2D, whose weights prepare another state for every patch, so a sample has no one "
            "metric. For the metric of single patches, give a PQC with the same circuit and one filter's weights."
        )
    if not isinstance(layer, DenseLike):
        raise TypeError(f"`layer` must be a CircuitLayer, PQC or QENN, such as model.layers[0]. Received: {layer!r}")
    NaturalGradient(approximation)  # checks the name
    x = np.asarray(x, float)
    if x.ndim < 2:
        raise ValueError(f"`x` must have shape (rows, features); for one row, give x[None]. Received shape {x.shape}")
    if not layer.built:
        layer.build((None, *x.shape[1:]))
    if x.shape[-1] != (features := layer.input_spec.axes[-1]):
        raise ValueError(f"`x` must have the layer's {features} features on its last axis. Received shape {x.shape}")

    dtype, count = "float64" if layer.compute_dtype == "float64" else "float32", layer.kernel.shape[0]
    rows, weights = x.reshape(-1, features), tf.cast(layer.kernel.value, dtype)[:, None, None]
    metrics = np.empty((len(rows), count, count), dtype)
    chunk = max(1, CHUNK_ELEMENTS // max(count, 1) ** 2)
    for start in range(0, len(rows), chunk):
        inputs = tf.constant(rows[start : start + chunk].T[:, None], dtype)
        work = Workload(inputs.shape[2], dtype=dtype)
        metrics[start : start + chunk] = layer.simulation.metric(work, inputs, weights, approximation)
    return metrics.reshape(*x.shape[:-1], count, count)
