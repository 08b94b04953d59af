"""Keras layers that hold a quantum circuit."""

from tfqnn.layers.base import QuantumLayer
from tfqnn.layers.convolution import QFEConv2D
from tfqnn.layers.dense import PQC, QENN, CircuitLayer

__all__ = ["PQC", "QENN", "CircuitLayer", "QFEConv2D", "QuantumLayer"]
