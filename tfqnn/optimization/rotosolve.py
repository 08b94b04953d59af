"""Rotosolve (Ostaszewski, Grant and Benedetti), for weights of any finite spectrum (Wierichs et al.).

If a weight w turns rotations by r1 w, r2 w, ..., and all rates are multiples of b, then an expectation is a Fourier
series in b w of degree (r1 + r2 + ...) / b. Its square has twice that degree. A series of degree d is known from
2 d + 1 values, and so is its lowest point.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.optimize import OptimizeResult

from tfqnn.checks import check_count, number
from tfqnn.engines.probe import Probe
from tfqnn.layers import QuantumLayer
from tfqnn.layers.rows import DenseLike
from tfqnn.models.weights import quantum_layers
from tfqnn.optimization.objective import Objective

_MOST_DEGREE, _MOST_DENOMINATOR = 64, 1000
_USUAL_SWEEPS, _USUAL_TOLERANCE = 100, 1e-6
# As a share of the period, a point that lies on no grid of samples.
_OFF_GRID = (math.sqrt(5) - 1) / 2
# In rounding errors of the loss: how far it may miss a series, and how little it may vary and count as constant.
_MISFIT, _FLATNESS = 500, 4
_REMEDY = 'Use method="L-BFGS-B" or "COBYLA".'


class Spectrum(NamedTuple):
    """An expectation holds the frequencies `base` times 0, 1, ..., `degree` in this weight."""

    symbol: str
    base: float
    degree: int


def _spectrum(layer: QuantumLayer, position: int) -> Spectrum:
    probe, symbol = Probe(layer.simulation), layer.weight_symbols[position]
    rates = probe.rates(probe.template.weight_symbols[position], {})
    if rates is None:
        raise ValueError(
            f"Rotosolve needs angles that are a constant times a weight, and one that holds {symbol!r} is not. "
            + _REMEDY
        )
    every = np.array([rate for program in rates for rate in program])
    if not every.size:
        return Spectrum(symbol, 1.0, 0)
    ratios = [Fraction(ratio).limit_denominator(_MOST_DENOMINATOR) for ratio in every / every.min()]
    base = every.min() / math.lcm(*(ratio.denominator for ratio in ratios))
    degree = round(max(map(sum, rates)) / base)
    if degree > _MOST_DEGREE or not np.allclose(every / base, np.rint(every / base), rtol=1e-9):
        raise ValueError(
            f"Rotosolve takes up to {_MOST_DEGREE} evenly spaced frequencies per weight, and {symbol!r} turns "
            f"{every.size} rotations, at the rates {np.unique(every).round(6).tolist()}. {_REMEDY}"
        )
    return Spectrum(symbol, float(base), degree)


def _spectra(objective: Objective) -> list[Spectrum]:
    """One for each entry of the weight vector."""
    by_variable: dict[int, list[Spectrum]] = {}
    for layer in quantum_layers(objective.model):
        for variable, positions in layer.variables_and_positions() if layer.built else ():
            if variable.trainable:
                spectra = [_spectrum(layer, position) for position in positions]
                by_variable[id(variable)] = spectra * math.prod(variable.shape[:-1])
    variables = objective.weights.variables
    if others := [variable.path for variable in variables if id(variable) not in by_variable]:
        raise ValueError(
            f"Rotosolve moves only the angles of quantum layers, and {others} are trainable too. Freeze them with "
            f"`trainable = False`. Or else: {_REMEDY}"
        )
    return [spectrum for variable in variables for spectrum in by_variable[id(variable)]]


def _known_power(objective: Objective) -> int | None:
    """1 if the objective is plainly a layer's expectation, 2 if it is its squared error, and None if it is unknown."""
    model = objective.model
    layer = model.layers[0] if type(model) is keras.Sequential and len(model.layers) == 1 else model
    if not isinstance(layer, DenseLike) or model.losses:
        return None
    if layer.readout not in ("expectations", "probabilities") or (
        layer.options.mitigation and layer.readout != "expectations"
    ):
        return None  # mitigated probabilities are clipped
    if not objective.uses_loss:
        return 1
    return (
        2 if model.loss in ("mse", "mean_squared_error") or type(model.loss) is keras.losses.MeanSquaredError else None
    )


class _Series:
    """The real Fourier series through an odd number of values, evenly spaced over one period from phase 0."""

    def __init__(self, values: np.ndarray) -> None:
        self._coefficients = np.fft.fftshift(np.fft.fft(values)) / len(values)
        self._orders = np.arange(len(values)) - len(values) // 2

    def __call__(self, phase: Any) -> Any:
        return (np.exp(1j * np.multiply.outer(phase, self._orders)) @ self._coefficients).real

    def lowest_phase(self) -> float:
        """The slope is a polynomial in exp(i phase), so its roots hold every turning point."""
        turning_points = np.angle([1, *np.roots((self._orders * self._coefficients)[::-1])])
        return float(turning_points[np.argmin(self(turning_points))])


class _Solver:
    """Moves one weight at a time to its best value."""

    def __init__(self, objective: Objective, start: np.ndarray) -> None:
        self._objective, self.weights, self.value = objective, start, objective.value(start)
        self._spectra, known = _spectra(objective), _known_power(objective)
        self._checks_fit, self._power = known is None, known or 1
        self._scale = abs(self.value)
        layers = quantum_layers(objective.model)
        is_random = any(layer.options.shots or layer.options.trajectories for layer in layers)
        if is_random and self._checks_fit:
            raise ValueError(
                "With shots or trajectories, Rotosolve cannot check that the loss is a Fourier series. It then takes "
                'one dense quantum layer without a regularizer, and its output or the loss "mse". Use method="COBYLA".'
            )

    def _try_to_move(self, index: int) -> bool:
        """False if the loss is no series of the expected degree."""
        _, base, degree = self._spectra[index]

        def moved(phase: float) -> np.ndarray:
            return self.weights + np.eye(1, len(self.weights), index)[0] * phase / base

        def value_at(phase: float) -> float:
            return self._objective.value(moved(phase))

        phases = np.linspace(0, 2 * np.pi, 2 * degree * self._power + 1, endpoint=False)
        values = np.array([self.value, *map(value_at, phases[1:])])
        self._scale = max(self._scale, abs(values).max())
        series, rounding = _Series(values), self._objective.precision * self._scale
        best = series.lowest_phase() if np.ptp(values) > _FLATNESS * rounding else 0.0
        lowest = value_at(best) if best else self.value
        if self._checks_fit:
            elsewhere = 2 * np.pi * _OFF_GRID
            if max(abs(lowest - series(best)), abs(value_at(elsewhere) - series(elsewhere))) > _MISFIT * rounding:
                return False
        self.weights, self.value = moved(best), lowest
        return True

    def sweep(self) -> None:
        for index, spectrum in enumerate(self._spectra):
            while not self._try_to_move(index):
                if self._power == 2:
                    raise ValueError(
                        "Rotosolve needs a loss that is linear or quadratic in the expectations, such as an energy or "
                        f'"mse". This one is no such Fourier series in {spectrum.symbol!r}. {_REMEDY}'
                    )
                self._power = 2


def rotosolve(
    objective: Objective,
    start: np.ndarray,
    tol: float | None = None,
    options: Mapping[str, Any] | None = None,
    callback: Callable[[np.ndarray], object] | None = None,
) -> OptimizeResult:
    """Sweeps over the weights until a sweep lowers the loss by no more than `tol`."""
    options = {"maxiter": _USUAL_SWEEPS, **(options or {})}
    if len(options) > 1:
        raise ValueError(f'Rotosolve\'s `options` hold only "maxiter", the most sweeps. Received: {list(options)}')
    check_count("maxiter", options["maxiter"])
    tol = _USUAL_TOLERANCE if tol is None else number(tol, "tol", 0, math.inf)
    solver, sweeps, success = _Solver(objective, start), 0, False
    while sweeps < options["maxiter"] and not success:
        before = solver.value
        solver.sweep()
        sweeps, success = sweeps + 1, before - solver.value <= tol
        if callback is not None:
            callback(solver.weights.copy())
    message = (
        "A sweep lowered the loss by no more than `tol`." if success else "The number of sweeps reached `maxiter`."
    )
    counts = {"nit": sweeps, "nfev": objective.evaluations}
    return OptimizeResult(x=solver.weights, fun=solver.value, success=success, message=message, **counts)
