"""The Fubini-Study metric of a layer's weights."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from tfqnn.engines.probe import Probe
from tfqnn.layers import QFEConv2D, QuantumLayer
from tfqnn.layers.rows import DenseLike


def metric_tensor(layer: QuantumLayer, x: Any, approximation: str = "full") -> np.ndarray:
    """The Fubini-Study metric at the layer's current weights, for each row of `x`.

    It is that of the whole circuit as written, without noise or shots: a quarter of the quantum Fisher information.

    Args:
        layer: A `CircuitLayer`, `PQC` or `QENN`. It is built for `x` if it is not built yet.
        x: The layer's input, of shape (rows, features). Further leading axes are kept.
        approximation: `"full"`, or `"block_diagonal"` as in `tfqnn.NaturalGradient`.

    Returns:
        An array of shape (rows, weights, weights), in the order of `layer.weight_symbols`.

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
    if layer.input_state:
        layer(x)  # builds it, and checks the shapes
        return _metrics(layer, layer.real_rows(x).numpy(), approximation)
    x = np.asarray(layer.real_rows(np.asarray(x)), float)
    if x.ndim < 2:
        raise ValueError(f"`x` must have shape (rows, features); for one row, give x[None]. Received shape {x.shape}")
    if not layer.built:
        layer.build((None, *x.shape[1:]))
    if x.shape[-1] != (features := layer.input_spec.axes[-1]):
        raise ValueError(f"`x` must have the layer's {features} features on its last axis. Received shape {x.shape}")
    return _metrics(layer, x, approximation)


def _metrics(layer: DenseLike, x: np.ndarray, approximation: str) -> np.ndarray:
    probe = Probe(layer.simulation, layer.simulation_dtype)
    metrics = probe.metrics(x.reshape(prod(x.shape[:-1]), x.shape[-1]), layer.joined_weights().numpy(), approximation)
    return metrics.reshape(*x.shape[:-1], *metrics.shape[1:])
