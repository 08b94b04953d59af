"""What the layers that act on the last axis share: their inputs become rows of real numbers, and their rows outputs."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Integral
from typing import Any

import cirq
import keras
import tensorflow as tf

from tfqnn.circuits.saving.schema import qubits_from_config, qubits_to_config
from tfqnn.compiler.frontend.reading import Reading
from tfqnn.engines.capabilities import check_served
from tfqnn.engines.graph.tensors import size_of, transpose_narrow
from tfqnn.layers.base import QuantumLayer, Shape
from tfqnn.layers.calling.complex_values import check_real, check_state_dtype, complex_dtype, state_parts
from tfqnn.layers.saving.configs import Config
from tfqnn.planning.cost import Workload


class DenseLike(QuantumLayer):
    """A circuit per row of the input, for any leading axes.

    Its subclasses take these arguments:

    Args:
        readout: `"expectations"`, `"probabilities"`, `"samples"`, `"state_vector"` or `"density_matrix"`.
        readout_qubits: The qubits to read, most significant first. By default those of the circuit's terminal
            measurements, or else all, sorted.
    """

    def __init__(self, reading: Reading, input_state: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_served(self.options, reading, input_state)
        qubits_to_config(reading.qubits)  # refuses now what `save` would
        self._reading, self.input_state = reading, input_state
        self.supports_masking = True

    @property
    def readout(self) -> str:
        return self._reading.kind

    @property
    def readout_qubits(self) -> tuple[cirq.Qid, ...]:
        """Those that the built layer reads, in order. Empty if it was given `observables`."""
        return self.simulation.source.reading.qubits

    @property
    def _input_count(self) -> int:
        """Two, for a state and features."""
        return 1

    def _shapes_of(self, input_shape: Any) -> list[tuple[Any, ...]]:
        """Of the state and the features, or of the one input."""
        is_list = isinstance(input_shape, Sequence) and any(isinstance(item, Sequence) for item in input_shape)
        shapes = [tuple(shape) for shape in input_shape] if is_list else [tuple(input_shape)]
        are_known = all(len(shape) >= 2 and isinstance(shape[-1], Integral) for shape in shapes)
        if is_list == (self._input_count == 2) and len(shapes) == self._input_count and are_known:
            return shapes
        last_axis = "amplitudes" if self.input_state else "features"
        wanted = f"one tensor of shape (batch, ..., {last_axis}), with a known number of {last_axis}"
        if self._input_count == 2:
            wanted = "[state, features], of shapes (batch, ..., amplitudes) and (batch, ..., features)"
        raise ValueError(f"{type(self).__name__} takes {wanted}. Received shape {tuple(input_shape)}")

    def _features_of(self, input_shape: Any) -> int:
        """The number from which the circuit follows."""
        return int(self._shapes_of(input_shape)[0][-1])

    def build(self, input_shape: Any = (1, 0)) -> None:
        shapes = self._shapes_of(input_shape)
        row_length = sum(shape[-1] for shape in shapes) + self.input_state * shapes[0][-1]
        self._build_circuit(self._features_of(input_shape), (*shapes[0][:-1], row_length))
        specs = [keras.InputSpec(min_ndim=2, axes={-1: shape[-1]}) for shape in shapes]
        self.input_spec = specs if len(specs) > 1 else specs[0]

    def compute_output_shape(self, input_shape: Any) -> Shape:
        source = self.simulation.source if self._compiled else self._source(self._features_of(input_shape), None)
        leading = self._shapes_of(input_shape)[0][:-1]
        return (*leading, *source.reading.row_shape(len(source.observables), self.options.shots))

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        self._check_dtypes(inputs)
        shape = self.compute_output_shape(keras.tree.map_structure(lambda tensor: tensor.shape, inputs))
        dtype = complex_dtype(self.simulation_dtype) if self._reading.is_complex else self.compute_dtype
        return keras.KerasTensor(shape, dtype)

    def _is_same_for_all_rows(self, input_shape: Shape) -> bool:
        return input_shape[-1] == 0 and not self.options.is_random

    def _workload(self, input_shape: Shape) -> Workload:
        return self._work((1,) if self._is_same_for_all_rows(input_shape) else tuple(input_shape)[:-1])

    def _expectations(self, inputs: tf.Tensor, kernel: tf.Tensor, seed: tf.Tensor | None, work: Workload) -> tf.Tensor:
        source, runs_once = self.simulation.source, self._is_same_for_all_rows(inputs.shape)
        leading = [size_of(inputs, axis) for axis in range(inputs.shape.rank - 1)]
        row_shape = source.reading.row_shape(len(source.observables), self.options.shots)
        rows = 1 if runs_once else prod(leading)
        features = transpose_narrow(tf.reshape(inputs, [rows, inputs.shape[-1]]), 1, work.rows)[:, None]
        results = self.simulation.run(work, features, kernel[:, None, None], seed)
        results = tf.reshape(results, [prod(row_shape) * (1 + source.reading.is_complex), rows])
        results = transpose_narrow(results, 0, work.rows)
        if runs_once and tuple(inputs.shape) != (1, 0):
            results = tf.tile(results, [prod(leading), 1])
        if source.reading.is_complex:
            results = tf.complex(*tf.split(results, 2, axis=1))
        return tf.reshape(results, [*leading, *row_shape])

    def _columns(self, inputs: Any, kernel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        *leading, length = (rows := self.real_rows(inputs)).shape
        return tf.transpose(tf.reshape(rows, [prod(leading), length]))[:, None], kernel[:, None, None]

    def _check_dtypes(self, inputs: Any) -> None:
        for position, tensor in enumerate(keras.tree.flatten(inputs)):
            if self.input_state and position == 0:
                check_state_dtype(self, tensor.dtype, tensor.shape)
            else:
                check_real(self, tensor.dtype)

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Without inputs, runs a circuit that has none, and gives a batch of one."""
        if not args and "inputs" not in kwargs:
            args = (tf.zeros([1, 0]),)
        elif args and args[0] is None:  # on which Keras's `fit` would skip every step without a word
            raise ValueError(
                f"The layer {self.name!r} was given None. For a circuit with no input, call it with nothing, and give "
                "`fit` rows without features: np.empty((rows, 0))."
            )
        return super().__call__(*args, **kwargs)

    def real_rows(self, inputs: Any) -> tf.Tensor:
        """The checked `inputs` as the simulation takes them: a state's real and imaginary parts, then the features."""
        self._check_dtypes(inputs)
        if not self.input_state:
            return inputs
        state, *features = keras.tree.flatten(inputs)
        parts = state_parts(self, state, self.simulation_dtype)
        return tf.concat([parts, *(tf.cast(tensor, self.simulation_dtype) for tensor in features)], -1)

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        return self._simulate(self.real_rows(inputs), training)

    def to_circuit(self, x: Any = ()) -> cirq.Circuit:
        """The circuit for one row of features `x` and the current weights: routed and noisy, if the layer is."""
        return self._bound_circuit(x)

    def to_qasm(self, x: Any = ()) -> str:
        """OpenQASM 2 for one row of features `x` and the current weights: routed, if the layer has a device."""
        return self._bound_qasm(x)

    def _save_arguments(self) -> Config:
        return {"readout": self.readout, "readout_qubits": qubits_to_config(self._reading.qubits) or None}

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        saved = config.get("readout_qubits")
        return {} if saved is None else {"readout_qubits": qubits_from_config(saved)}
