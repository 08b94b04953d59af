"""Noise models: calibrated IBM devices, and the global depolarizing channel."""

from tfqnn.noise.depolarizing import GlobalDepolarizing, GlobalDepolarizingChannel, global_depolarizing
from tfqnn.noise.device import DeviceNoise, from_ibm_properties, melbourne
from tfqnn.noise.transpiler.pipeline import Routed

__all__ = [
    "DeviceNoise",
    "GlobalDepolarizing",
    "GlobalDepolarizingChannel",
    "Routed",
    "from_ibm_properties",
    "global_depolarizing",
    "melbourne",
]
