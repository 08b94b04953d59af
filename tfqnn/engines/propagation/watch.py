"""Tells the user, unasked, when the truncation error is large."""

from __future__ import annotations

import warnings
from contextlib import suppress

import numpy as np

from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.budget import TooLargeError
from tfqnn.engines.propagation.limits import PauliPropagation, some_rows
from tfqnn.engines.propagation.reference import reference_outputs
from tfqnn.engines.propagation.structure import Structure, spread_out

# From one check to the next, the count of the weights that have been seen grows by this factor.
_WHILE_TRAINING, _OTHERWISE = 4.0, 1.25


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


class Watch:
    """Checks a plan's first call, and then ever more rarely the calls that come with new weights.

    A check is a small `truncation_error`, on a few of the call's own rows and outputs. It changes no result.
    """

    def __init__(self, structure: Structure, limits: PauliPropagation, is_training: bool) -> None:
        self._structure, self._limits = structure, limits
        self._truncated = [output for output in spread_out(len(structure.formulas)) if not structure.is_whole[output]]
        self._growth = _WHILE_TRAINING if is_training else _OTHERWISE
        self._weights: np.ndarray | None = None
        self._changes, self._due, self._checks, self._reported = 0, 1.0, 0, 0.0

    def see(self, data: np.ndarray, shared: np.ndarray, outputs: np.ndarray, threads: int) -> None:
        """Takes the arrays of a `Runner`."""
        if not self._truncated or not outputs.size:
            return
        # Without weights, as under a natural gradient, any call may bring a change.
        if self._weights is None or not shared.size or not np.array_equal(shared, self._weights):
            self._weights, self._changes = shared.copy(), self._changes + 1
        if self._changes >= self._due:
            self._due = self._changes * self._growth
            with suppress(TooLargeError):  # no reason to fail the call
                self._check(data, shared, outputs, threads)

    def _check(self, data: np.ndarray, shared: np.ndarray, outputs: np.ndarray, threads: int) -> None:
        turn, self._checks = self._checks, self._checks + 1
        chosen = np.roll(self._truncated, -turn * tuning.WATCHED_OUTPUTS)[: tuning.WATCHED_OUTPUTS]
        group, filter = divmod(turn % (shared.shape[1] * shared.shape[2]), shared.shape[2])
        rows = some_rows(data.shape[2], tuning.WATCHED_ROWS)
        strings = max(int(self._structure.most_alive[chosen].max()), tuning.FEWEST_WATCHED_STRINGS)
        waves = data[:, group, rows], shared[:, group, filter]
        reference = reference_outputs(self._structure, chosen.tolist(), strings, waves, threads)
        truncated = outputs[group, filter][np.ix_(chosen, rows)]
        # A large constant, as from readout errors, must not hide that all that depends on the input is wrong.
        errors = reference - truncated
        for error, size, kind in (
            (_rms(errors), _rms(truncated), "of about"),
            (_rms(errors.std(1)), _rms(truncated.std(1)), "that vary from row to row by about"),
        ):
            if error > max(tuning.LARGE_ERROR * size, tuning.ROUNDING, 2 * self._reported):
                self._reported = _rms(errors)
                warnings.warn(
                    f"The truncation error is large: about {error:.2g}, on expectations {kind} {size:.2g}. So the "
                    f"outputs of {self._limits} are not the circuit's. Raise the limits, and check "
                    "`layer.truncation_error(x)`.",
                    stacklevel=2,
                )
