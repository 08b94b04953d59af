"""Charts of a whole model's spectrum, capacity and tangent kernel. Each draws on `ax`, or on new axes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfqnn.analysis.fourier import FourierSpectrum
from tfqnn.analysis.plots import axes_for, check_result
from tfqnn.analysis.tangents import EffectiveDimension
from tfqnn.checks import integer


def plot_fourier_spectrum(result: FourierSpectrum, ax: Axes | None = None, *, output: int = 0) -> Axes:
    """Shows the size of one output's coefficient at each frequency from 0 up. The negative ones mirror them.

    Args:
        result: What `fourier_spectrum` returned.
        ax: Where to draw. By default, a new figure.
        output: Which of the model's outputs to show.
    """
    check_result(result, FourierSpectrum, "fourier_spectrum")
    output = integer(output, "output", 0, result.coefficients.shape[1] - 1)
    title = f"Fourier spectrum of output {output} in feature {result.feature}"
    ax, shown = axes_for(ax, title=title, xlabel="frequency", ylabel="size of the coefficient"), result.frequencies >= 0
    ax.stem(result.frequencies[shown], abs(result.coefficients[shown, output]), basefmt="0.6")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_effective_dimension(result: EffectiveDimension, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Shows the effective dimension per weight against the size of the data set. Share `ax` to compare models.

    Args:
        result: What `effective_dimension` returned.
        ax: Where to draw. By default, a new figure.
        label: The model's name in the legend.
    """
    check_result(result, EffectiveDimension, "effective_dimension")
    ax = axes_for(ax, title="Effective dimension", xlabel="size of the data set", xscale="log")
    ax.set_ylabel("effective dimension per weight")
    weights = f"{result.weights} weights"
    ax.plot(result.data_sizes, result.normalized, marker="o", label=f"{label}, {weights}" if label else weights)
    ax.set_ylim(0, 1.05 * max(1, ax.dataLim.ymax))
    ax.legend()
    return ax


def plot_neural_tangent_kernel(kernel: Any, ax: Axes | None = None, *, labels: Any = None) -> Axes:
    """Shows a matrix from `neural_tangent_kernel`. With `labels`, the rows of each class stand together.

    Args:
        kernel: A square matrix.
        ax: Where to draw. By default, a new figure.
        labels: Each row's class.

    Example:
        >>> plot_neural_tangent_kernel(np.eye(3), labels=["b", "a", "b"]).get_xlabel()
        'class'
    """
    kernel = np.asarray(kernel)
    if kernel.ndim != 2 or not kernel.size:
        raise ValueError(f"`kernel` must be a matrix, as made without `per_output`. Received shape {kernel.shape}")
    if labels is not None and kernel.shape != np.shape(labels) * 2:
        raise ValueError(f"`labels` must hold one label per row of a square kernel. Received shape {np.shape(labels)}")
    unit = "row" if labels is None else "class"
    ax = axes_for(ax, title="Neural tangent kernel", xlabel=unit, ylabel=unit)
    order = slice(None) if labels is None else np.argsort(labels, kind="stable")
    ax.figure.colorbar(ax.imshow(kernel[order][:, order]), ax=ax)
    ax.locator_params(integer=True)
    if labels is not None:
        classes, counts = np.unique(labels, return_counts=True)
        ends = np.cumsum(counts) - 0.5
        for axis, draw_line in ((ax.xaxis, ax.axvline), (ax.yaxis, ax.axhline)):
            axis.set_ticks(ends - counts / 2, list(map(str, classes)))
            for end in ends[:-1]:
                draw_line(end, color="white", linewidth=1)
    return ax
