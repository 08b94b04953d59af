"""Noise models: calibrated IBM devices, made-up ones, and the global depolarizing channel.

What decides which channels a Cirq circuit gets belongs here. Simulating them does not, and nothing imports TensorFlow.
"""

from tfqnn.noise.depolarizing import GlobalDepolarizing, GlobalDepolarizingChannel, global_depolarizing
from tfqnn.noise.device import DeviceNoise, from_ibm_properties, melbourne
from tfqnn.noise.generic_device import generic
from tfqnn.noise.transpiler.pipeline import Routed

__all__ = [
    "DeviceNoise",
    "GlobalDepolarizing",
    "GlobalDepolarizingChannel",
    "Routed",
    "from_ibm_properties",
    "generic",
    "global_depolarizing",
    "melbourne",
]
