"""A model as a Fourier series in one feature (Schuld, Sweke and Meyer, arXiv:2008.08605).

A rotation by r x lets an expectation oscillate at the frequency r. Several give every sum of their rates, each taken
with a plus, a minus, or not at all. So the circuit fixes the frequencies, and a linear fit finds the coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from tfqnn.checks import integer
from tfqnn.engines.probe import Probe
from tfqnn.layers.rows import DenseLike
from tfqnn.models.weights import check_model, quantum_layers

_MOST_FREQUENCIES = 400
# Closer frequencies count as one.
_RESOLUTION = 1e-6
_POINTS_PER_FREQUENCY = 8
# As a share of the largest output, or of 1.
_MISFIT = 1e-5


@dataclass(frozen=True)
class FourierSpectrum:
    """The outputs as `sum(coefficients[k] * exp(1j * frequencies[k] * x))`. Calling it evaluates that sum.

    Attributes:
        frequencies: All that the circuit allows, ascending, and symmetric about 0.
        coefficients: Complex, of shape (frequencies, outputs).
        feature: Which input of the quantum layer `x` is.
    """

    frequencies: np.ndarray
    coefficients: np.ndarray
    feature: int

    def __call__(self, x: Any) -> np.ndarray:
        return (np.exp(1j * np.multiply.outer(x, self.frequencies)) @ self.coefficients).real


def _split(model: keras.layers.Layer) -> tuple[list[keras.layers.Layer], DenseLike, list[keras.layers.Layer]]:
    """The layers before the quantum one, that one, and those after it."""
    check_model(model)
    layers = model.layers if isinstance(model, keras.Sequential) else [model]
    places = [place for place, layer in enumerate(layers) if isinstance(layer, DenseLike)]
    if len(places) != 1 or len(quantum_layers(model)) != 1:
        raise ValueError(
            "`model` must be a CircuitLayer, PQC or QENN, or a keras.Sequential with one of them. For another model, "
            "give its quantum layer, and that layer's input as `x`."
        )
    return layers[: places[0]], layers[places[0]], layers[places[0] + 1 :]


def _through(layers: list[keras.layers.Layer], rows: np.ndarray) -> np.ndarray:
    outputs = keras.ops.convert_to_tensor(rows)
    for layer in layers:
        outputs = layer(outputs)
    return np.asarray(outputs)


def _frequencies(layer: DenseLike, row: np.ndarray, feature: int) -> np.ndarray:
    probe = Probe(layer.simulation)
    template, rates = probe.template, None
    if not template.preparation_moments:
        values = [*row.tolist(), *layer.joined_weights().numpy().tolist()]
        names = (*template.input_symbols, *template.weight_symbols)
        rates = probe.rates(template.input_symbols[feature], dict(zip(names, values, strict=True)))
    if rates is None:
        raise ValueError(
            f"The layer's angles are not linear in the feature {feature}, so it is no finite Fourier series. Use an "
            'encoding such as "rx", "ry" or "iqp".'
        )
    found = np.zeros(1)
    for program in rates:
        sums = np.zeros(1)
        for rate in program:
            sums = _distinct(np.concatenate([sums, sums + rate, abs(sums - rate)]))
        found = _distinct(np.concatenate([found, sums]))
    return np.concatenate([-found[:0:-1], found])


def _distinct(frequencies: np.ndarray) -> np.ndarray:
    ordered = np.sort(frequencies)
    kept = ordered[np.diff(ordered, prepend=-1) > _RESOLUTION]
    if len(kept) > _MOST_FREQUENCIES:
        raise ValueError(
            f"The feature has over {_MOST_FREQUENCIES} positive frequencies, which is more than can be told apart. "
            "Upload it fewer times, or at rates that are multiples of one another."
        )
    return kept


def fourier_spectrum(model: keras.layers.Layer, x: Any = None, feature: int = 0) -> FourierSpectrum:
    """The Fourier series of the outputs in one input of the quantum layer, at the current weights.

    Args:
        model: A dense quantum layer, or a `keras.Sequential` with one, after which every layer is linear.
        x: One row of the model's input, which fixes the other features. By default the quantum layer gets 0 for them.
        feature: Which input of the quantum layer varies. It is an angle, so any scaling has already been applied.

    Example:
        >>> from tfqnn.layers import QENN
        >>> fourier_spectrum(QENN(depth=2), [0.0]).frequencies.tolist()
        [-2.0, -1.0, 0.0, 1.0, 2.0]
    """
    before, layer, after = _split(model)
    if layer.input_state or layer.readout not in ("expectations", "probabilities"):
        raise ValueError('The quantum layer must take real features, and read "expectations" or "probabilities".')
    if x is None and not layer.built:
        raise ValueError("`model` is not built yet. Give one row of features as `x`.")
    row = np.zeros(layer.input_spec.axes[-1]) if x is None else _through(before, np.asarray(x, float)[None])[0]
    if row.ndim != 1 or not np.isfinite(row).all():
        raise ValueError(f"`x` must be one row of finite features, such as x_train[0]. Received shape {np.shape(x)}")
    layer(row[None])  # builds it, or checks the number of features
    feature = integer(feature, "feature", 0, len(row) - 1)
    frequencies = _frequencies(layer, row, feature)

    # It takes a stretch of 2 pi / gap to tell two frequencies apart. Random points in it leave no two aliased.
    reach = 2 * np.pi / np.diff(frequencies).min(initial=1)
    points = np.random.default_rng(0).uniform(-reach, reach, _POINTS_PER_FREQUENCY * len(frequencies))
    rows = np.tile(row.astype(float), (len(points), 1))
    rows[:, feature] = points.astype(layer.simulation_dtype)
    measured = _through([layer], rows)
    _check_linear(after, measured)
    outputs = _through(after, measured).reshape(len(rows), -1).astype(float)
    waves = np.exp(1j * np.outer(rows[:, feature], frequencies))
    return FourierSpectrum(frequencies, np.linalg.lstsq(waves, outputs)[0], feature)


def _check_linear(head: list[keras.layers.Layer], first: np.ndarray) -> None:
    """Between any two of the quantum layer's outputs, the head must give the same mixture of its own."""
    second = np.roll(first, 1, axis=0)
    ends = 0.3 * _through(head, first) + 0.7 * _through(head, second)
    if abs(_through(head, 0.3 * first + 0.7 * second) - ends).max() > _MISFIT * max(1, abs(ends).max()):
        raise ValueError(
            "The layers after the quantum one are not linear, so the model is no finite Fourier series. Give the "
            "quantum layer alone, or a keras.Sequential without the activation."
        )
