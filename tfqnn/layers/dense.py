"""The layers that act on the last axis, as `Dense` does."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Integral
from typing import Any

import cirq
import keras
import tensorflow as tf

from tfqnn import circuits
from tfqnn.circuits import Template
from tfqnn.circuits.saving.schema import check_savable, observables_from_config, observables_to_config
from tfqnn.compiler.frontend.source import Source, as_observables, check_qubit_kinds, template_of
from tfqnn.engines.graph.tensors import size_of, transpose_narrow
from tfqnn.layers.base import QuantumLayer, Shape
from tfqnn.layers.blueprint import Blueprint, Choice
from tfqnn.layers.saving.configs import Config
from tfqnn.planning.cost import Workload


class DenseLike(QuantumLayer):
    """A circuit per row of the input, for any leading axes."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) < 2 or not isinstance(input_shape[-1], Integral):
            raise ValueError(
                f"{type(self).__name__} takes one tensor of shape (batch, ..., features), with a known number of "
                f"features. Received shape {tuple(input_shape)}"
            )
        self._build_circuit(int(input_shape[-1]), input_shape)
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: input_shape[-1]})

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if self._compiled is None:
            return (*input_shape[:-1], len(self._source(input_shape[-1] or 0, None).observables))
        return (*input_shape[:-1], len(self.simulation.source.observables))

    def _workload(self, input_shape: Shape) -> Workload:
        return self._work(tuple(input_shape)[:-1])

    def _expectations(self, inputs: tf.Tensor, kernel: tf.Tensor, seed: tf.Tensor | None, work: Workload) -> tf.Tensor:
        leading = [size_of(inputs, axis) for axis in range(inputs.shape.rank - 1)]
        rows, outputs = prod(leading), len(self.simulation.source.observables)
        features = transpose_narrow(tf.reshape(inputs, [rows, inputs.shape[-1]]), 1, work.rows)[:, None]
        results = self.simulation.run(work, features, kernel[:, None, None], seed)
        return tf.reshape(transpose_narrow(tf.reshape(results, [outputs, rows]), 0, work.rows), [*leading, outputs])

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return self._simulate(inputs, training)

    def to_circuit(self, x: Any) -> cirq.Circuit:
        """The circuit for one row of features and the current weights: routed and noisy, if the layer is."""
        return self._bound_circuit(x)


@keras.saving.register_keras_serializable("tfqnn")
class CircuitLayer(DenseLike):
    """Any Cirq circuit as a layer.

    Args:
        circuit: Unitary gates and channels, whose angles may be any expressions of symbols.
        input_symbols: Feature `i` binds `input_symbols[i]`.
        observables: Cirq Pauli strings or sums. Output `j` is the expectation of `observables[j]`.
        weight_symbols: The order of the other symbols in `kernel`. By default, that of first appearance.
        **kwargs: See `QuantumLayer`.

    Example:
        >>> import numpy as np, sympy
        >>> qubit, (x, w) = cirq.LineQubit(0), sympy.symbols("x w")
        >>> circuit = cirq.Circuit(cirq.ry(x + w).on(qubit))
        >>> layer = CircuitLayer(circuit, [x], [cirq.Z(qubit)], kernel_initializer="zeros")
        >>> layer(np.array([[0.0], [np.pi]])).numpy().round(4).tolist()
        [[1.0], [-1.0]]
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        input_symbols: Sequence[Any],
        observables: Any,
        *,
        weight_symbols: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._given = Source(template_of(circuit, input_symbols, weight_symbols), as_observables(observables))
        check_qubit_kinds(self._given.observables, self._given.template.qubits)
        if self._saved is None:  # refuses now what `save` would, when it has already emptied the file
            check_savable(circuit, "`circuit`")
            observables_to_config(self._given.observables)

    def _source(self, features: int, template: Template | None) -> Source:
        expected = len(self._given.template.input_symbols)
        if features != expected:
            raise ValueError(
                f"The input has {features} features, but `input_symbols` names {expected}. Give one symbol per "
                f"feature, or put Dense({expected}) before the layer."
            )
        return self._given

    def _saved_template(self) -> None:
        return None

    def _save_arguments(self) -> Config:
        template = self._given.template
        return {
            "circuit": circuits.circuit_to_config(template.circuit),
            "input_symbols": list(template.input_symbols),
            "weight_symbols": list(template.weight_symbols),
            "observables": observables_to_config(self._given.observables),
        }

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        return {
            "circuit": circuits.circuit_from_config(config["circuit"]),
            "observables": observables_from_config(config["observables"]),
        }


class _Assembled(DenseLike):
    """A circuit made of an encoding and an ansatz, for however many features the input has."""

    def __init__(self, blueprint: Blueprint, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blueprint = blueprint.checked(knows_names=self._saved is None)

    def _source(self, features: int, template: Template | None) -> Source:
        template = template or self.blueprint.assemble(features)
        return self.blueprint.source(template, [cirq.Z(qubit) for qubit in template.qubits], "observables")

    def _save_arguments(self) -> Config:
        return self.blueprint.to_config("qubits", "observables")

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        return Blueprint.load_arguments(config)


@keras.saving.register_keras_serializable("tfqnn")
class PQC(_Assembled):
    """Embeds the features once, then applies a trainable ansatz.

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit. Each repeat gets fresh weights.
        depth: How often the ansatz is repeated.
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the features.
        qubits: A number or a list of qubits. By default one per feature. More features are uploaded in turns.
        observables: Cirq Pauli strings or sums. By default Z on every qubit.
        **kwargs: See `QuantumLayer`.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), PQC("qaoa", depth=2), keras.layers.Dense(1)])
        >>> model.layers[0].kernel.shape
        TensorShape([16])
    """

    def __init__(
        self,
        ansatz: Choice = "rot_cnot",
        depth: int = 1,
        *,
        encoding: Choice = "ry",
        qubits: int | Sequence[cirq.Qid] | None = None,
        observables: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(Blueprint(ansatz, depth, encoding, qubits, observables), **kwargs)


@keras.saving.register_keras_serializable("tfqnn")
class QENN(_Assembled):
    """Uploads the features again before each repeat of the ansatz.

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit. Each repeat gets fresh weights.
        depth: The number of uploads and repeats.
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the features.
        qubits: A number or a list of qubits. By default one per feature. More features are uploaded in turns.
        observables: Cirq Pauli strings or sums. By default Z on every qubit.
        input_scaling: Trains a factor for each feature in each upload. These start at 1, and end the `kernel`.
        **kwargs: See `QuantumLayer`.

    Example:
        >>> QENN(depth=3, qubits=2)(keras.ops.zeros((5, 4))).shape
        TensorShape([5, 2])
    """

    def __init__(
        self,
        ansatz: Choice = "rot_cnot",
        depth: int = 2,
        *,
        encoding: Choice = "rx",
        qubits: int | Sequence[cirq.Qid] | None = None,
        observables: Any = None,
        input_scaling: bool = False,
        **kwargs: Any,
    ) -> None:
        blueprint = Blueprint(
            ansatz, depth, encoding, qubits, observables, reupload=True, input_scaling=bool(input_scaling)
        )
        super().__init__(blueprint, **kwargs)

    def _save_arguments(self) -> Config:
        return super()._save_arguments() | self.blueprint.to_config("input_scaling")
