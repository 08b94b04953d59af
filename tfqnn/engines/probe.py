"""The one entry through which diagnostics ask about a circuit. NumPy arrays go in and out, with rows first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfqnn.circuits.assembly import Template
from tfqnn.circuits.expressions import Tree, from_tree, symbols_of
from tfqnn.compiler.frontend.source import Source, as_observables
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.selection import within_memory
from tfqnn.engines.simulation import Simulation
from tfqnn.engines.wrappers.metric import as_matrices, plan_exact, plan_metric, weights_as_features
from tfqnn.planning.cost import Workload

# Metrics are computed this many entries at a time.
_METRIC_ENTRIES = 2**22


class Probe:
    """Asks about a layer's simulation, or through `Probe.of` about a circuit that no layer holds."""

    def __init__(self, simulation: Simulation, dtype: str = "float32") -> None:
        self._simulation, self._dtype = simulation, dtype

    @classmethod
    def of(cls, template: Template, observable: Any) -> Probe:
        """For a circuit and one observable, which only `gradients` reads."""
        return cls(Simulation(Source(template, as_observables([observable], "observable")), Options()))

    @property
    def template(self) -> Template:
        return self._simulation.source.template

    @property
    def qubits(self) -> tuple[cirq.Qid, ...]:
        """Those of the circuit and of the observables."""
        return self._simulation.source.qubits

    @property
    def has_channels(self) -> bool:
        """The circuit as written holds noise."""
        return len(self._simulation.ideal.operations) < len(self._simulation.source.operations)

    def rates(self, symbol: str, values: Mapping[str, float]) -> list[list[float]] | None:
        """For each program that is run, how fast each of its rotations turns with a symbol.

        None if that is not constant: an angle is not linear in the symbol, or its rate holds one without a value.
        """
        slopes: dict[Tree, sympy.Expr] = {}
        angles = [
            [turn.angle for turn in part.program.rotations if symbol in symbols_of(turn.angle)]
            for part in self._simulation.parts
        ]
        others = {sympy.Symbol(name): value for name, value in values.items() if name != symbol}
        for angle in {angle for program in angles for angle in program}:
            slopes[angle] = sympy.diff(from_tree(angle), sympy.Symbol(symbol)).xreplace(others)
        if not all(sympy.sympify(slope).is_number for slope in slopes.values()):
            return None
        return [[abs(float(slopes[angle])) for angle in program if slopes[angle] != 0] for program in angles]

    def _columns(self, rows: np.ndarray) -> tf.Tensor:
        return tf.constant(np.transpose(rows)[:, None], self._dtype)

    def _work(self, rows: int, filters: int = 1, *, is_training: bool = False) -> Workload:
        return Workload(rows, filters=filters, dtype=self._dtype, is_training=is_training, may_call_python=True)

    def states(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The ideal circuit's state for each row of features and of weights, up to a phase: (rows, 2**qubits)."""
        plan = within_memory(plan_exact(weights_as_features(self._simulation.ideal), self._work(len(features))))
        inputs = tf.concat([self._simulation.circuit_inputs(self._columns(features)), self._columns(weights)], 0)
        real, imaginary = np.split(plan.run(inputs, tf.zeros([0, 1, 1], self._dtype), None).numpy()[0, 0], 2)
        return (real + 1j * imaginary).T

    def gradients(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The slopes of the outputs' sum on one row of features, for each row of weights: (rows, weights)."""
        filters = self._columns(weights)
        work = self._work(1, len(weights), is_training=True)
        with tf.GradientTape() as tape:
            tape.watch(filters)
            outputs = self._simulation.run(work, self._columns(features[None]), filters, None)
        return tf.convert_to_tensor(tape.gradient(outputs, filters)).numpy()[:, 0].T

    def metrics(self, features: np.ndarray, weights: np.ndarray, approximation: str) -> np.ndarray:
        """The ideal circuit's Fubini-Study metric at one set of weights: (rows, weights, weights)."""
        NaturalGradient(approximation)  # checks the name
        count = len(weights)
        metrics = np.empty((len(features), count, count), self._dtype)
        chunk = max(1, _METRIC_ENTRIES // max(count, 1) ** 2)
        for start in range(0, len(features), chunk):
            rows = features[start : start + chunk]
            plan = within_memory(plan_metric(self._simulation.ideal, self._work(len(rows)), approximation))
            inputs = self._simulation.circuit_inputs(self._columns(rows))
            metrics[start : start + chunk] = as_matrices(plan.run(inputs, self._columns(weights[None]), None))
        return metrics
