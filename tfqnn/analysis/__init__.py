"""Diagnostics of circuits and of their training, and plots of them.

What inspects a circuit or a model without changing it belongs here. It reaches the engines through `engines.probe`.
"""

from tfqnn.analysis.capacity import RandomizationTest, randomization_test
from tfqnn.analysis.circuit_drawing import plot_circuit
from tfqnn.analysis.feature_maps import plot_feature_maps
from tfqnn.analysis.fourier import FourierSpectrum, fourier_spectrum
from tfqnn.analysis.geometry import metric_tensor
from tfqnn.analysis.model_plots import plot_effective_dimension, plot_fourier_spectrum, plot_neural_tangent_kernel
from tfqnn.analysis.plateaus import GradientVariance, gradient_variance
from tfqnn.analysis.plots import (
    plot_entangling_capability,
    plot_expressibility,
    plot_generalization_gap,
    plot_gradient_norm,
    plot_gradient_variance,
    plot_metric_tensor,
    plot_randomization_test,
)
from tfqnn.analysis.states import EntanglingCapability, Expressibility, entangling_capability, expressibility
from tfqnn.analysis.tangents import EffectiveDimension, effective_dimension, neural_tangent_kernel

__all__ = [
    "EffectiveDimension",
    "EntanglingCapability",
    "Expressibility",
    "FourierSpectrum",
    "GradientVariance",
    "RandomizationTest",
    "effective_dimension",
    "entangling_capability",
    "expressibility",
    "fourier_spectrum",
    "gradient_variance",
    "metric_tensor",
    "neural_tangent_kernel",
    "plot_circuit",
    "plot_effective_dimension",
    "plot_entangling_capability",
    "plot_expressibility",
    "plot_feature_maps",
    "plot_fourier_spectrum",
    "plot_generalization_gap",
    "plot_gradient_norm",
    "plot_gradient_variance",
    "plot_metric_tensor",
    "plot_neural_tangent_kernel",
    "plot_randomization_test",
    "randomization_test",
]
