"""Diagnostics of circuits and of their training, and plots of them.

What inspects a circuit or a model without changing it belongs here. It reaches the engines through `engines.probe`.
"""

from tfqnn.analysis.capacity import RandomizationTest, randomization_test
from tfqnn.analysis.circuit_drawing import plot_circuit
from tfqnn.analysis.feature_maps import plot_feature_maps
from tfqnn.analysis.geometry import metric_tensor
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

__all__ = [
    "EntanglingCapability",
    "Expressibility",
    "GradientVariance",
    "RandomizationTest",
    "entangling_capability",
    "expressibility",
    "gradient_variance",
    "metric_tensor",
    "plot_circuit",
    "plot_entangling_capability",
    "plot_expressibility",
    "plot_feature_maps",
    "plot_generalization_gap",
    "plot_gradient_norm",
    "plot_gradient_variance",
    "plot_metric_tensor",
    "plot_randomization_test",
    "randomization_test",
]
