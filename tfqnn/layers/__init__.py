"""Keras layers that hold a quantum circuit, and one that prepares their inputs.

What Keras sees belongs here: arguments, weights, shapes and configs. How a circuit is simulated does not.
"""

from tfqnn.layers.base import QuantumLayer
from tfqnn.layers.convolution import QFEConv2D
from tfqnn.layers.dense import PQC, QENN, CircuitLayer
from tfqnn.layers.scaling import AngleScaling

__all__ = ["PQC", "QENN", "AngleScaling", "CircuitLayer", "QFEConv2D", "QuantumLayer"]
