"""What all quantum layers share: weights, options, seeds and the saved configuration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cirq
import keras
import numpy as np
import tensorflow as tf

from tfqnn.circuits import Template
from tfqnn.circuits.qasm import to_qasm
from tfqnn.circuits.symbols import substitute
from tfqnn.compiler.frontend.realization import Realization
from tfqnn.compiler.frontend.shown import circuit_to_run, shown_circuit
from tfqnn.compiler.frontend.source import Source
from tfqnn.engines.graph.tensorflow_internals import refuse_export
from tfqnn.engines.options import SPSA, NaturalGradient, Options
from tfqnn.engines.plan import Plan
from tfqnn.engines.simulation import Simulation
from tfqnn.engines.table import EngineChoice
from tfqnn.engines.truncation import truncation_errors
from tfqnn.layers.calling.complex_values import check_casts_by_keras, check_real
from tfqnn.layers.calling.dispatch import Dispatcher
from tfqnn.layers.calling.draws import SeedSequence
from tfqnn.layers.calling.samples import samples_of
from tfqnn.layers.explanation import explain, warn_of_idle_parts, warn_of_slow_steps
from tfqnn.layers.named_weights import NamedWeights
from tfqnn.layers.precision import angle_dtype
from tfqnn.layers.saving import configs, weight_files
from tfqnn.layers.saving.configs import Built, Config
from tfqnn.layers.saving.exporting import export_under_way
from tfqnn.layers.saving.versions import LAYER_FORMAT
from tfqnn.planning.cost import Workload

Shape = Sequence[int | None]
# An unknown batch is planned for as Keras's default one, and must stay within memory up to the larger size.
_USUAL_BATCH, _LARGE_BATCH = 32, 4096


@dataclass
class _Compiled:
    """Kept in one plain object, as Keras and TensorFlow copy and track the containers that a layer holds."""

    simulation: Simulation
    features: int
    input_shape: Shape
    dispatcher: Dispatcher

    @cached_property
    def circuit_mark(self) -> np.ndarray:
        return weight_files.mark_of(self.simulation.source.template)


class QuantumLayer(NamedWeights):
    """The base of the quantum layers, and the arguments that each of them takes.

    Args:
        kernel_initializer: As in Keras. By default, uniform in [-pi, pi].
        kernel_regularizer: As in Keras.
        kernel_constraint: As in Keras.
        weight_groups: `{name: symbols}`. Each group is a variable of its own, and the other weights stay in `kernel`.
        engine: `"auto"` (the fastest of the next three), `"native"`, `"state_vector"`, `"pauli"`, `"tfq"`, `"qsim"`,
            a `tfqnn.PauliPropagation` or a `cirq.Sampler`.
        noise: A `tfqnn.noise.DeviceNoise`, a `cirq.NoiseModel`, or a one-qubit channel to follow every moment.
        shots: Estimates each output from this many measurements. By default outputs are exact.
        trajectories: Samples the noise, and averages this many runs of a state vector for each row.
        gradient: `"auto"`, `"parameter_shift"`, a `tfqnn.NaturalGradient` or a `tfqnn.SPSA`.
        mitigation: `"readout"`, `"zne"`, or a list of them.
        seed: Seeds the default initializer, the shots and the trajectories.
        **kwargs: The arguments of `keras.layers.Layer`, such as `name`, `dtype` and `trainable`.
    """

    input_spec: Any

    def __init__(
        self,
        *,
        kernel_initializer: Any = None,
        kernel_regularizer: Any = None,
        kernel_constraint: Any = None,
        weight_groups: Mapping[str, Any] | None = None,
        engine: EngineChoice = "auto",
        noise: Any = None,
        shots: int | None = None,
        trajectories: int | None = None,
        gradient: str | NaturalGradient | SPSA = "auto",
        mitigation: str | Sequence[str] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError("tfqnn needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow before importing.")
        saved: Built | None = kwargs.pop("_saved", None)
        super().__init__(weight_groups=weight_groups, autocast=False, **kwargs)  # angles need single precision at least
        self._saved = saved
        self._compiled: _Compiled | None = None
        self._adopt(Options(engine, noise, shots, trajectories, gradient, mitigation, seed))  # type: ignore[arg-type]
        if kernel_initializer is None:
            kernel_initializer = keras.initializers.RandomUniform(-np.pi, np.pi, seed=self.options.seed)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.seed_generator = SeedSequence(self.options.seed)

    def _adopt(self, options: Options) -> None:
        if "float" not in self.compute_dtype:
            raise ValueError(f"`dtype` must be a floating-point policy. Received: {self.compute_dtype}")
        options.check_dtype(self.simulation_dtype)
        options.row.load()
        configs.save_options(options)  # refuses now what `save` would, when it has already emptied the file
        self.options = options
        self.supports_jit = options.row.exports and not options.is_random

    @property
    def simulation_dtype(self) -> str:
        return angle_dtype(self.compute_dtype)

    @property
    def simulation(self) -> Simulation:
        """The compiled circuit."""
        return self._built.simulation

    @property
    def _built(self) -> _Compiled:
        if self._compiled is None:
            raise self._not_built()
        return self._compiled

    def _source(self, features: int, template: Template | None) -> Source:
        """The circuit for this many features, from the saved template if there is one."""
        raise NotImplementedError

    def _workload(self, input_shape: Shape) -> Workload:
        raise NotImplementedError

    def _expectations(self, inputs: tf.Tensor, kernel: tf.Tensor, seed: tf.Tensor | None, work: Workload) -> tf.Tensor:
        raise NotImplementedError

    def _columns(self, inputs: Any, kernel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The features and the weights, as the simulation takes them."""
        raise NotImplementedError

    def _check_plan(self, plan: Plan) -> None:
        """Raises if the layer has a reason of its own not to run the plan."""

    def _work(self, batch_shape: Shape, rows_per_sample: int = 1, groups: int = 1, filters: int = 1) -> Workload:
        rows = rows_per_sample * int(np.prod([length for length in batch_shape if length is not None]))
        if None in batch_shape:
            return Workload(max(rows, 1) * _USUAL_BATCH, groups, filters, self.simulation_dtype, rows * _LARGE_BATCH)
        return Workload(max(rows, 1), groups, filters, self.simulation_dtype)

    def _compile(self, source: Source, features: int, input_shape: Shape, realization: Realization | None) -> None:
        simulation = Simulation(source, self.options, realization)
        dispatcher = Dispatcher(simulation)
        # Refuses now what would fail in the first call.
        self._check_plan(simulation.plan(dispatcher.usual(self._workload(input_shape))))
        if simulation.realization is not None and realization is None:
            configs.check_noisy_circuits(simulation.realization)
        self._compiled = _Compiled(simulation, features, tuple(input_shape), dispatcher)

    def _build_circuit(self, features: int, input_shape: Shape, kernel_sets: tuple[int, ...] = ()) -> None:
        saved = self._saved if self._saved and self._saved.features == features else Built(features, None, None)
        self._compile(self._source(features, saved.template), features, input_shape, saved.realization)
        warn_of_idle_parts(self.name, self.simulation)
        warn_of_slow_steps(self.name, self.simulation, self._built.dispatcher.usual(self._workload(input_shape)))
        template = self.simulation.source.template
        scales = len(template.scale_symbols)

        def initializer(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
            angles = (
                self.kernel_initializer((*shape[:-1], shape[-1] - scales), dtype=dtype) if shape[-1] > scales else []
            )
            angles = tf.reshape(tf.cast(angles, dtype), (*shape[:-1], shape[-1] - scales))
            return tf.concat([angles, tf.ones((*shape[:-1], scales), dtype)], -1)

        self._add_circuit_weights(
            template, kernel_sets, initializer, regularizer=self.kernel_regularizer, constraint=self.kernel_constraint
        )

    def _switch_to(self, options: Options) -> None:
        """Makes the layer simulate the same circuit under other options, and start its draws afresh."""
        keeps_noise = options.noise is self.options.noise
        self._adopt(options)
        self.seed_generator.restart(options.seed)
        if self._saved is not None and not keeps_noise:
            self._saved = replace(self._saved, realization=None)
        if (built := self._compiled) is not None:
            realization = built.simulation.realization if keeps_noise else None
            self._compile(built.simulation.source, built.features, built.input_shape, realization)

    def _refuse_export(self) -> None:
        """Called while a graph is traced, to keep a file from being written that could not be served."""
        export = export_under_way()
        if not self.options.row.exports:
            runs_on = "trajectories" if self.options.trajectories else f"engine={self.options.engine!r}"
            refusal = (
                f"The layer {self.name!r} runs on {runs_on}, which no export can hold. "
                'Export a copy on the exact engines: tfqnn.reconfigure(model, engine="auto").export(...).'
            )
            if export is not None:
                raise ValueError(refusal)
            refuse_export(refusal)  # the graph may yet reach `tf.saved_model.save`
        elif self.options.is_random and export not in (None, "tf_saved_model"):
            drawn = "SPSA's steps" if isinstance(self.options.gradient, SPSA) else "shots"
            raise ValueError(
                f"The layer {self.name!r} draws {drawn}, which format={export!r} cannot. Export a SavedModel, or an "
                'exact copy: tfqnn.reconfigure(model, shots=None, gradient="auto").export(...).'
            )

    @tf.autograph.experimental.do_not_convert
    def _simulate(self, inputs: tf.Tensor, training: bool | None) -> tf.Tensor:
        check_real(self, inputs.dtype)
        check_casts_by_keras()
        inputs, kernel = (tf.cast(t, self.simulation_dtype) for t in (inputs, self.joined_weights()))
        if not tf.executing_eagerly():
            self._refuse_export()
        seed = self.seed_generator.next() if self.options.is_random else None
        dispatcher = self._built.dispatcher.with_frozen(self._frozen_positions())
        outputs = dispatcher.run(self._expectations, self._workload, inputs, kernel, seed, training)
        return outputs if outputs.dtype.is_complex else tf.cast(outputs, self.compute_dtype)

    def explain(self) -> str:
        """Says how the layer runs: engine, qubits simulated, placement, memory, and what reaches no output."""
        work = self._built.dispatcher.usual(self._workload(self._built.input_shape))
        lines = explain(self.simulation, work, self.weight_symbols)
        return "\n  ".join([f"{type(self).__name__} {self.name!r}", *lines])

    def truncation_error(self, x: Any = None) -> np.ndarray:
        """Estimates how far `tfqnn.PauliPropagation` leaves each output from the circuit's, at the current weights.

        Args:
            x: A batch of the layer's own inputs, if it has any. Of its rows, or a convolution's patches, 32 are used.

        Returns:
            The RMS error over the rows, in the shape of one row's output. It leaves out shot noise, and is 0 on every
            other engine. A convolution has one for each channel, before its activation; samples have one for the
            probability of each outcome.
        """
        inputs = samples_of(self, x)
        columns = self._columns(inputs, self.joined_weights())
        return truncation_errors(self.simulation, *(tf.cast(tensor, self.simulation_dtype) for tensor in columns))

    def _bound_circuit(self, x: Any, *weight_set: int) -> cirq.Circuit:
        circuit = shown_circuit(self.simulation.source, self.options.noise, self.simulation.realization)
        return self._bind(circuit, x, weight_set)

    def _bound_qasm(self, x: Any, *weight_set: int) -> str:
        circuit, register = circuit_to_run(self.simulation.source, self.options.noise, self.simulation.realization)
        return to_qasm(self._bind(circuit, x, weight_set), register)

    def _bind(self, circuit: cirq.Circuit, x: Any, weight_set: tuple[int, ...]) -> cirq.Circuit:
        if np.iscomplexobj(x):
            raise TypeError("`x` must be real features. A circuit does not include its input state.")
        simulation, features = self.simulation, np.asarray(x, float).reshape(-1, 1, 1)
        count = len(simulation.source.template.input_symbols) if simulation.source.takes_state else self._built.features
        if len(features) != count:
            raise ValueError(f"`x` must be one input of {count} features. Received shape {np.shape(x)}")
        template, weights = simulation.source.template, self.joined_weights().numpy()[weight_set]
        values = [*simulation.circuit_inputs(tf.constant(features)).numpy().ravel().tolist(), *weights.tolist()]
        return substitute(circuit, dict(zip((*template.input_symbols, *template.weight_symbols), values, strict=True)))

    def _weights_mark(self) -> np.ndarray:
        return weight_files.with_groups(self._built.circuit_mark, self._grouping.positions[1:])

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self._compiled is not None:
            store[weight_files.CIRCUIT] = self._weights_mark()
            store[weight_files.DRAWS] = np.array(self.seed_generator.position, np.int64)

    def load_own_variables(self, store: Any) -> None:
        variables = {name: store[name] for name in store.keys()}  # noqa: SIM118, as Keras's store is not iterable
        mark, position = variables.pop(weight_files.CIRCUIT, None), variables.pop(weight_files.DRAWS, None)
        if mark is not None and self._compiled is not None and not np.array_equal(mark, self._weights_mark()):
            raise ValueError(
                f"The weights in the file belong to another circuit than that of the layer {self.name!r}: its ansatz, "
                "encoding, depth, qubits, order of symbols or `weight_groups` differs. Give the layer the arguments "
                "that the saved one had. To take the numbers anyway, load them into such a layer and pass them on with "
                "`set_weights` or `set_values`."
            )
        super().load_own_variables(variables)
        if position is not None:
            self.seed_generator.position = int(position)

    def _saved_template(self) -> Template | None:
        return self.simulation.source.template

    def _save_arguments(self) -> Config:
        """The layer's own arguments, as plain data."""
        raise NotImplementedError

    def get_config(self) -> Config:
        built = self._saved
        if self._compiled is not None:
            built = Built(self._compiled.features, self._saved_template(), self.simulation.realization)
        config = {
            **super().get_config(),
            **self._save_arguments(),
            **configs.save_options(self.options),
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "kernel_constraint": keras.constraints.serialize(self.kernel_constraint),
            LAYER_FORMAT.field: LAYER_FORMAT.version,
        }
        return config | {"built": built and configs.save_built(built, config)}

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        """The layer's own arguments that are not plain data."""
        raise NotImplementedError

    @classmethod
    def from_config(cls, config: Config) -> Self:
        with configs.reading(cls.__name__):
            config = configs.upgraded(config)
            arguments = {name: value for name, value in config.items() if name not in ("built", LAYER_FORMAT.field)}
            arguments["_saved"] = configs.load_built(config["built"])
            arguments |= configs.load_options(config) | cls._load_arguments(config)
        # Not through Keras's own method, whose errors would print the whole circuit.
        return cls(**arguments)
