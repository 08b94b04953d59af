"""Fast, exact quantum neural network layers for Keras 3."""

from tfqnn import circuits, layers, noise
from tfqnn.engines.options import NaturalGradient
from tfqnn.layers.reconfiguration import reconfigure

__all__ = ["NaturalGradient", "circuits", "layers", "noise", "reconfigure"]
