"""Charts of the diagnostics and of the callbacks' histories. Each draws on `ax`, or on new axes, and returns them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfqnn.analysis.capacity import RandomizationTest
from tfqnn.analysis.plateaus import GradientVariance
from tfqnn.analysis.states import EntanglingCapability, Expressibility


def axes_for(ax: Axes | None, **labels: str) -> Axes:
    if ax is None:
        _, ax = pyplot.subplots(figsize=(5.6, 3.8), layout="constrained")
    ax.set(**labels)
    return ax


def check_result(result: object, kind: type, function: str) -> None:
    if not isinstance(result, kind):
        raise TypeError(f"`result` must be what `analysis.{function}` returns. Received: {type(result).__name__}")


def _recorded(history: Any, key: str, callback: str) -> np.ndarray:
    logs = history if isinstance(history, Mapping) else getattr(history, "history", {})
    if key not in logs:
        raise ValueError(
            f"`history` has no {key!r}, only {list(logs)}. Give what `fit` returned when run with "
            f"tfqnn.callbacks.{callback}."
        )
    return np.asarray(logs[key])


def _by_epoch(ax: Axes, values: np.ndarray, label: str, **style: Any) -> None:
    ax.plot(np.arange(1, len(values) + 1), values, label=label, marker="." if len(values) < 20 else "", **style)
    ax.set_xlabel("epoch")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend()


def plot_metric_tensor(metric: np.ndarray, ax: Axes | None = None) -> Axes:
    """Shows one matrix from `metric_tensor`, or the mean over its rows.

    Args:
        metric: Of shape (weights, weights), or (rows, weights, weights).
        ax: Where to draw. By default, a new figure.

    Example:
        >>> plot_metric_tensor(np.eye(3) / 4).get_title()
        'Fubini-Study metric'
    """
    metric = np.asarray(metric)
    if metric.ndim < 2 or metric.shape[-1] != metric.shape[-2] or not metric.size:
        raise ValueError(f"`metric` must have shape (..., weights, weights), and not be empty. Received {metric.shape}")
    mean = metric.reshape(-1, *metric.shape[-2:]).mean(0)
    ax, limit = axes_for(ax, title="Fubini-Study metric", xlabel="weight", ylabel="weight"), np.abs(mean).max() or 1
    ax.figure.colorbar(ax.imshow(mean, cmap="RdBu_r", vmin=-limit, vmax=limit), ax=ax)
    ax.locator_params(integer=True)
    return ax


def plot_expressibility(result: Expressibility, ax: Axes | None = None) -> Axes:
    """Shows the histogram of the ansatz's fidelities against Haar's.

    Args:
        result: What `expressibility` returned.
        ax: Where to draw. By default, a new figure.
    """
    check_result(result, Expressibility, "expressibility")
    ax = axes_for(
        ax, title=f"Expressibility: KL divergence {result.value:.3f}", xlabel="fidelity", ylabel="probability"
    )
    edges = np.linspace(0, 1, len(result.observed) + 1)
    ax.stairs(result.observed, edges, fill=True, alpha=0.6, label="ansatz")
    ax.stairs(result.haar, edges, color="black", label="Haar")
    ax.set_xlim(0, 1)
    ax.legend()
    return ax


def plot_entangling_capability(result: EntanglingCapability, ax: Axes | None = None) -> Axes:
    """Shows the histogram of the states' Meyer-Wallach measures, with their mean and Haar's.

    Args:
        result: What `entangling_capability` returned.
        ax: Where to draw. By default, a new figure.
    """
    check_result(result, EntanglingCapability, "entangling_capability")
    ax = axes_for(
        ax, title=f"Entangling capability {result.value:.3f}", xlabel="Meyer-Wallach measure", ylabel="states"
    )
    ax.hist(result.measures, bins=40, range=(0, 1), alpha=0.6)
    ax.axvline(result.value, color="C0", label="mean")
    ax.axvline(result.haar, color="black", linestyle="--", label="Haar mean")
    ax.legend()
    return ax


def plot_gradient_variance(result: GradientVariance, ax: Axes | None = None, *, against: str = "qubits") -> Axes:
    """Shows the variances and their standard errors on a log scale, against `"qubits"` or `"depth"`.

    Args:
        result: What `gradient_variance` returned.
        ax: Where to draw. By default, a new figure.
        against: What the horizontal axis shows. The other gets a line for each value.
    """
    check_result(result, GradientVariance, "gradient_variance")
    if against not in ("qubits", "depth"):
        raise ValueError(f'`against` must be "qubits" or "depth". Received: against={against!r}')
    if against == "qubits":
        ticks, labels = result.qubits, [f"depth {depth}" for depth in result.depths]
        variances, errors = result.variance.T, result.standard_error.T
    else:
        ticks, labels = result.depths, [f"{qubits} qubits" for qubits in result.qubits]
        variances, errors = result.variance, result.standard_error
    ax = axes_for(ax, xlabel=against, ylabel="variance of the gradient", yscale="log" if variances.any() else "linear")
    for label, variance, error in zip(labels, variances, errors, strict=True):
        ax.errorbar(ticks, variance, error, marker="o", markersize=4, capsize=2, label=label)
    ax.set_xticks(ticks)
    ax.legend()
    return ax


def plot_randomization_test(result: RandomizationTest, ax: Axes | None = None) -> Axes:
    """Shows the train and test curves, for true and for random labels.

    Args:
        result: What `randomization_test` returned.
        ax: Where to draw. By default, a new figure.
    """
    check_result(result, RandomizationTest, "randomization_test")
    ax = axes_for(ax, title="Randomization test", ylabel=result.metric)
    for labels, color in (("true", "C0"), ("random", "C1")):
        for part, style in (("train", "-"), ("test", "--")):
            _by_epoch(ax, getattr(result, f"{labels}_{part}"), f"{labels} labels, {part}", color=color, linestyle=style)
    return ax


def plot_gradient_norm(history: Any, ax: Axes | None = None) -> Axes:
    """Shows what `callbacks.GradientNorm` recorded, from a Keras `History` or its dictionary.

    Args:
        history: What `fit` returned.
        ax: Where to draw. By default, a new figure.

    Example:
        >>> len(plot_gradient_norm({"gradient_norm": [2, 1], "quantum_gradient_norm": [1, 0.5]}).lines)
        2
    """
    total, quantum = (_recorded(history, key, "GradientNorm") for key in ("gradient_norm", "quantum_gradient_norm"))
    ax = axes_for(ax, ylabel="norm of the gradient", yscale="log" if total.any() else "linear")
    _by_epoch(ax, total, "all weights")
    if quantum.any():
        _by_epoch(ax, quantum, "quantum kernels", linestyle="--")
    return ax


def plot_generalization_gap(history: Any, ax: Axes | None = None, *, metric: str = "loss") -> Axes:
    """Shows what `callbacks.GeneralizationGap` recorded for `metric`, from a Keras `History` or its dictionary.

    Args:
        history: What `fit` returned.
        ax: Where to draw. By default, a new figure.
        metric: The name that the callback was given.

    Example:
        >>> plot_generalization_gap({"train_loss": [2, 1], "test_loss": [2, 1.5]}).get_ylabel()
        'loss'
    """
    callback = f"GeneralizationGap(..., metric={metric!r}), or name its `metric` here"
    train, test = (_recorded(history, f"{part}_{metric}", callback) for part in ("train", "test"))
    ax = axes_for(ax, ylabel=metric)
    ax.fill_between(np.arange(1, len(train) + 1), train, test, color="0.88", label="gap")
    _by_epoch(ax, train, "train")
    _by_epoch(ax, test, "test", linestyle="--")
    return ax
