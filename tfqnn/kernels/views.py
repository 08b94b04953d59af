"""Runs a layer's circuit, with its weights and options, for another readout than the layer's own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import cirq
import keras
import numpy as np
import tensorflow as tf

from tfqnn.compiler.frontend.reading import Reading
from tfqnn.compiler.frontend.source import Source, as_observables
from tfqnn.compiler.readouts import StateVector
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.probe import Probe
from tfqnn.engines.simulation import Simulation
from tfqnn.engines.wrappers.states import MOST_DENSITY_QUBITS
from tfqnn.layers.calling.complex_values import state_parts
from tfqnn.layers.calling.dispatch import Dispatcher
from tfqnn.layers.explanation import without_idle_warning
from tfqnn.layers.rows import DenseLike
from tfqnn.noise import DeviceNoise
from tfqnn.planning.cost import Workload


def quantum_end(feature_map: Any) -> DenseLike:
    """The layer itself, or the last one of a Sequential."""
    layer = feature_map.layers[-1] if isinstance(feature_map, keras.Sequential) and feature_map.layers else feature_map
    if not isinstance(layer, DenseLike):
        raise TypeError(
            "`layer` must be a CircuitLayer, PQC or QENN, or a keras.Sequential that ends in one. "
            f"Received: {type(layer).__name__}"
        )
    return layer


def _as_tensor(data: Any) -> tf.Tensor:
    return data if tf.is_tensor(data) else tf.constant(np.asarray(data, complex if np.iscomplexobj(data) else float))


def input_rows(feature_map: Any, argument: str, data: Any) -> tf.Tensor:
    """What the circuit gets, as real numbers of shape (rows, entries). The layer is built if it is not yet."""
    layer = quantum_end(feature_map)
    is_pair = layer is feature_map and layer._input_count == 2 and isinstance(data, list | tuple)
    inputs = list(map(_as_tensor, data)) if is_pair else _as_tensor(data)
    for earlier in [] if layer is feature_map else feature_map.layers[:-1]:
        inputs = earlier(inputs)
    tensors = keras.tree.flatten(inputs)
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if any(len(shape) != 2 or shape[0] == 0 for shape in shapes):
        raise ValueError(f"`{argument}` must have shape (rows, features), and not be empty. Received shape {shapes[0]}")
    if not layer.built:
        with without_idle_warning():  # a kernel does not read the layer's own outputs
            layer.build(keras.tree.map_structure(lambda tensor: (None, tensor.shape[1]), inputs))
    widths = [spec.axes[-1] for spec in keras.tree.flatten(layer.input_spec)]
    if [shape[1] for shape in shapes] != widths:
        wanted, given = (" and ".join(map(str, each)) for each in (widths, shapes))
        raise ValueError(f"`{argument}` must have the layer's {wanted} columns. Received shape {given}")
    layer._check_dtypes(inputs)
    if layer.input_state:
        tensors[0] = state_parts(layer, tensors[0], layer.simulation_dtype)
    return tf.concat([tf.cast(tensor, layer.simulation_dtype) for tensor in tensors], 1)


class View:
    """One readout of a built layer's circuit."""

    def __init__(self, layer: DenseLike, source: Source, options: Options) -> None:
        # A device's placement and a noise model's readout errors depend on what is read, so they are decided anew.
        noisy = layer.simulation.realization
        keeps = noisy is not None and not noisy.readouts and not isinstance(options.noise, DeviceNoise)
        self.simulation = Simulation(source, options, noisy if keeps else None)
        self._dispatcher = Dispatcher(self.simulation)

    @property
    def reads_amplitudes(self) -> bool:
        return self.simulation.source.reading.kind == "state_vector"

    def _compute(self, rows: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None, work: Workload) -> tf.Tensor:
        return tf.squeeze(self.simulation.run(work, tf.transpose(rows)[:, None], weights[:, None, None], seed), [0, 1])

    def columns(self, layer: DenseLike, rows: tf.Tensor) -> tf.Tensor:
        """A column of outputs for each row. Complex ones are their real parts, then their imaginary parts."""
        weights = tf.cast(layer.joined_weights(), rows.dtype)
        seed = layer.seed_generator.next() if self.simulation.options.is_random else None
        dispatcher = self._dispatcher.with_frozen(layer._frozen_positions())
        return dispatcher.run(self._compute, lambda shape: layer._work(tuple(shape)[:-1]), rows, weights, seed, None)


def _compared_qubits(layer: DenseLike) -> tuple[cirq.Qid, ...]:
    return layer.readout_qubits if layer.readout == "density_matrix" else layer.simulation.source.template.qubits


def is_pure(layer: DenseLike) -> bool:
    """The qubits that a kernel compares have a state vector."""
    probe = Probe(layer.simulation)
    is_whole = len(_compared_qubits(layer)) == len(probe.template.qubits)
    return is_whole and layer.options.noise is None and not probe.has_channels


def _state_view(layer: DenseLike) -> View:
    options, qubits = layer.options, _compared_qubits(layer)
    if options.row.draws_shots:
        raise ValueError(
            "`fidelity` needs states, which a cirq.Sampler cannot give. Use `kernels.projected`, or simulate the "
            'shots: tfqnn.reconfigure(layer, engine="auto").'
        )
    has_vectors = StateVector in options.row.readouts and not isinstance(options.gradient, NaturalGradient)
    kind = "state_vector" if is_pure(layer) and has_vectors else "density_matrix"
    if kind == "density_matrix" and len(qubits) > MOST_DENSITY_QUBITS:
        raise ValueError(
            "With noise, a NaturalGradient, an engine without state vectors, or on a part of the qubits, `fidelity` "
            f"compares density matrices, of at most {MOST_DENSITY_QUBITS} qubits. Received {len(qubits)}. Use "
            '`kernels.projected`, or give the layer readout="density_matrix" and fewer `readout_qubits`.'
        )
    own = layer.simulation.source
    source = replace(own, observables=(), reading=Reading(kind, qubits).on(own.template))
    return View(layer, source, replace(options, shots=None))  # shots are drawn for the overlaps


def _bloch_view(layer: DenseLike) -> View:
    paulis = as_observables([pauli(qubit) for pauli in (cirq.X, cirq.Y, cirq.Z) for qubit in _compared_qubits(layer)])
    return View(layer, replace(layer.simulation.source, observables=paulis, reading=Reading()), layer.options)


_MAKERS = {"states": _state_view, "bloch vectors": _bloch_view}
# By the layer's own simulation, which is replaced when its options change.
_VIEWS: WeakKeyDictionary[Simulation, dict[str, View]] = WeakKeyDictionary()


def view_of(layer: DenseLike, kind: str) -> View:
    """The view of the layer's `"states"` or `"bloch vectors"`, compiled once."""
    views = _VIEWS.setdefault(layer.simulation, {})
    if kind not in views:
        views[kind] = _MAKERS[kind](layer)
    return views[kind]
