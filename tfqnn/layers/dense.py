"""The layers that act on the last axis, as `Dense` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cirq
import keras
import numpy as np

from tfqnn import circuits
from tfqnn.checks import shortened
from tfqnn.circuits import Template
from tfqnn.circuits.saving.schema import check_savable, observables_from_config, observables_to_config
from tfqnn.compiler.frontend.reading import Reading
from tfqnn.compiler.frontend.source import Source, as_observables, check_qubit_kinds, template_of
from tfqnn.layers.blueprint import Blueprint, Choice
from tfqnn.layers.rows import DenseLike
from tfqnn.layers.saving.configs import Config


@keras.saving.register_keras_serializable("tfqnn")
class CircuitLayer(DenseLike):
    """Any Cirq circuit as a layer.

    Args:
        circuit: Gates, channels, measurements and classical controls. An angle may be any expression of symbols.
        input_symbols: Feature `i` binds `input_symbols[i]`.
        observables: Cirq Pauli strings, projectors or sums. Output `j` is the expectation of `observables[j]`.
            By default Z on each of `readout_qubits`.
        input_state: The input is a complex state of the sorted qubits, or `[state, features]` if there are input
            symbols too.
        weight_symbols: The order of the other symbols in `kernel`. By default, that of first appearance.
        readout: `"expectations"`, `"probabilities"`, `"samples"`, `"state_vector"` or `"density_matrix"`.
        readout_qubits: The qubits to read, in order. By default those that the circuit measures last, or else all.
        **kwargs: The options of `QuantumLayer`: `engine`, `noise`, `shots`, `trajectories`, `gradient`, `mitigation`,
            `seed`, `kernel_initializer`, `kernel_regularizer`, `kernel_constraint` and `weight_groups`.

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
        input_symbols: Sequence[Any] = (),
        observables: Any = None,
        *,
        input_state: bool = False,
        weight_symbols: Sequence[Any] | None = None,
        readout: str = "expectations",
        readout_qubits: Sequence[cirq.Qid] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(input_state, bool | np.bool_):
            raise TypeError(f"`input_state` must be True or False. Received: {shortened(input_state)}")
        super().__init__(Reading.of(readout, readout_qubits, observables is not None), bool(input_state), **kwargs)
        template = template_of(circuit, input_symbols, weight_symbols)
        given = None if observables is None else as_observables(observables)
        self._given = Source.of(template, given, self._reading, self.input_state)
        check_qubit_kinds(self._given.observables, self._given.template.qubits)
        if self._saved is None:  # refuses now what `save` would, when it has already emptied the file
            check_savable(circuit, "`circuit`")
            observables_to_config(self._given.observables)

    def _source(self, features: int, template: Template | None) -> Source:
        expected = len(self._given.template.input_symbols)
        if features != expected:
            remedy = f"put Dense({expected}) before the layer" if expected else "call the layer with no input"
            raise ValueError(
                f"The input has {features} features, but `input_symbols` names {expected}. Give one symbol per "
                f"feature, or {remedy}."
            )
        return self._given

    def _features_of(self, input_shape: Any) -> int:
        template = self._given.template
        if not self.input_state:
            return super()._features_of(input_shape)
        state, *features = self._shapes_of(input_shape)
        if state[-1] != 2 ** len(template.qubits):
            raise ValueError(
                f"The circuit has {len(template.qubits)} qubits, so an input state has {2 ** len(template.qubits):,} "
                f"amplitudes. Received shape {state}. To add a qubit that is meant to be idle, put cirq.I on it."
            )
        return features[0][-1] if features else 0

    @property
    def _input_count(self) -> int:
        return 2 if self.input_state and self._given.template.input_symbols else 1

    def _saved_template(self) -> None:
        return None

    def _save_arguments(self) -> Config:
        template = self._given.template
        has_observables = not self._given.reading.qubits  # else they are the defaults for those qubits
        return super()._save_arguments() | {
            "circuit": circuits.circuit_to_config(template.circuit),
            "input_symbols": list(template.input_symbols),
            "weight_symbols": list(template.weight_symbols),
            "observables": observables_to_config(self._given.observables) if has_observables else None,
            "input_state": self.input_state,
        }

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        return super()._load_arguments(config) | {
            "circuit": circuits.circuit_from_config(config["circuit"]),
            "observables": None if config["observables"] is None else observables_from_config(config["observables"]),
        }


class _Assembled(DenseLike):
    """A circuit made of an encoding and an ansatz, for however many features the input has."""

    def __init__(self, blueprint: Blueprint, readout: Any, readout_qubits: Any, **kwargs: Any) -> None:
        reading = Reading.of(readout, readout_qubits, blueprint.observables is not None)
        super().__init__(reading, blueprint.takes_state, **kwargs)
        self.blueprint = blueprint.checked(knows_names=self._saved is None)

    def _source(self, features: int, template: Template | None) -> Source:
        template = template or self.blueprint.assemble(features)
        self.blueprint.check_observables(template)
        return Source.of(template, self.blueprint.observables, self._reading, self.input_state)

    def _save_arguments(self) -> Config:
        return super()._save_arguments() | self.blueprint.to_config("qubits", "observables")

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        return super()._load_arguments(config) | Blueprint.load_arguments(config)


@keras.saving.register_keras_serializable("tfqnn")
class PQC(_Assembled):
    """Embeds the features once, then applies a trainable ansatz.

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit. Each repeat gets fresh weights.
        depth: How often the ansatz is repeated.
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the features.
            With `"state"`, the input is the complex state that the ansatz starts from.
        qubits: A number or a list of qubits. By default one per feature. Further features follow on the same qubits.
        observables: Cirq Pauli strings, projectors or sums. By default Z on each of `readout_qubits`.
        readout: `"expectations"`, `"probabilities"`, `"samples"`, `"state_vector"` or `"density_matrix"`.
        readout_qubits: The qubits to read, in order. By default those that the circuit measures last, or else all.
        **kwargs: The options of `QuantumLayer`: `engine`, `noise`, `shots`, `trajectories`, `gradient`, `mitigation`,
            `seed`, `kernel_initializer`, `kernel_regularizer`, `kernel_constraint` and `weight_groups`.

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
        readout: str = "expectations",
        readout_qubits: Sequence[cirq.Qid] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(Blueprint(ansatz, depth, encoding, qubits, observables), readout, readout_qubits, **kwargs)


@keras.saving.register_keras_serializable("tfqnn")
class QENN(_Assembled):
    """Uploads the features again before each repeat of the ansatz.

    Args:
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit. Each repeat gets fresh weights.
        depth: The number of uploads and repeats.
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the features.
        qubits: A number or a list of qubits. By default one per feature. Further features follow on the same qubits.
        observables: Cirq Pauli strings, projectors or sums. By default Z on each of `readout_qubits`.
        readout: `"expectations"`, `"probabilities"`, `"samples"`, `"state_vector"` or `"density_matrix"`.
        readout_qubits: The qubits to read, in order. By default those that the circuit measures last, or else all.
        input_scaling: Trains a factor for each feature in each upload. These start at 1, and come last in `kernel`.
        **kwargs: The options of `QuantumLayer`: `engine`, `noise`, `shots`, `trajectories`, `gradient`, `mitigation`,
            `seed`, `kernel_initializer`, `kernel_regularizer`, `kernel_constraint` and `weight_groups`.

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
        readout: str = "expectations",
        readout_qubits: Sequence[cirq.Qid] | None = None,
        input_scaling: bool = False,
        **kwargs: Any,
    ) -> None:
        blueprint = Blueprint(
            ansatz, depth, encoding, qubits, observables, reupload=True, input_scaling=bool(input_scaling)
        )
        super().__init__(blueprint, readout, readout_qubits, **kwargs)

    def _save_arguments(self) -> Config:
        return super()._save_arguments() | self.blueprint.to_config("input_scaling")
