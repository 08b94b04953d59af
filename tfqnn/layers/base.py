"""What all quantum layers share: weights, options, seeds and the saved configuration."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import cirq
import keras
import numpy as np
import tensorflow as tf

from tfqnn.circuits import Template
from tfqnn.circuits.symbols import substitute
from tfqnn.compiler.frontend.realization import Realization, noisy_circuit
from tfqnn.compiler.frontend.source import Source
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.plan import Plan, subseed
from tfqnn.engines.simulation import Simulation
from tfqnn.layers import saving
from tfqnn.layers.explanation import explain
from tfqnn.layers.saving import Built, Config
from tfqnn.layers.versions import LAYER_FORMAT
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
    functions: dict[Hashable, Callable[..., tf.Tensor]] = field(default_factory=dict)


class QuantumLayer(keras.layers.Layer):
    """The base of the quantum layers, and the arguments that each of them takes.

    Args:
        kernel_initializer: As in Keras. By default, uniform in [-pi, pi].
        kernel_regularizer: As in Keras.
        kernel_constraint: As in Keras.
        engine: `"auto"` (the faster of the next two), `"state_vector"`, `"pauli"`, `"tfq"`, `"qsim"`, or a
            `cirq.Sampler`.
        noise: A `tfqnn.noise.DeviceNoise`, a `cirq.NoiseModel`, or a one-qubit channel to follow every moment.
        shots: Estimates each output from this many measurements. By default outputs are exact.
        trajectories: With `engine="qsim"`, the number of noisy runs to average.
        gradient: `"auto"`, `"parameter_shift"`, or a `tfqnn.NaturalGradient`.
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
        engine: str | cirq.Sampler = "auto",
        noise: Any = None,
        shots: int | None = None,
        trajectories: int | None = None,
        gradient: str | NaturalGradient = "auto",
        mitigation: str | Sequence[str] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError("tfqnn needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow before importing.")
        saved: Built | None = kwargs.pop("_saved", None)
        super().__init__(autocast=False, **kwargs)  # angles need single precision at least
        self._saved = saved
        self._compiled: _Compiled | None = None
        self._adopt(Options(engine, noise, shots, trajectories, gradient, mitigation, seed))  # type: ignore[arg-type]
        if kernel_initializer is None:
            kernel_initializer = keras.initializers.RandomUniform(-np.pi, np.pi, seed=self.options.seed)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.seed_generator = keras.random.SeedGenerator(self.options.seed)

    def _adopt(self, options: Options) -> None:
        if "float" not in self.compute_dtype:
            raise ValueError(f"`dtype` must be a floating-point policy. Received: {self.compute_dtype}")
        options.check_dtype(self.simulation_dtype)
        options.row.load()
        self.options = options
        self.supports_jit = options.row.exports and not options.is_random

    @property
    def simulation_dtype(self) -> str:
        return "float64" if self.compute_dtype == "float64" else "float32"

    @property
    def simulation(self) -> Simulation:
        """The compiled circuit."""
        return self._built.simulation

    @property
    def _built(self) -> _Compiled:
        if self._compiled is None:
            raise ValueError(
                f"The layer {self.name!r} is not built yet. Call it once, or give its model a keras.Input."
            )
        return self._compiled

    def _source(self, features: int, template: Template | None) -> Source:
        """The circuit for this many features, from the saved template if there is one."""
        raise NotImplementedError

    def _workload(self, input_shape: Shape) -> Workload:
        raise NotImplementedError

    def _expectations(self, inputs: tf.Tensor, kernel: tf.Tensor, seed: tf.Tensor | None, work: Workload) -> tf.Tensor:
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
        self._check_plan(simulation.plan(self._workload(input_shape)))  # refuses now what would fail in the first call
        self._compiled = _Compiled(simulation, features, tuple(input_shape))

    def _build_circuit(self, features: int, input_shape: Shape, kernel_sets: tuple[int, ...] = ()) -> None:
        saved = self._saved if self._saved and self._saved.features == features else Built(features, None, None)
        self._compile(self._source(features, saved.template), features, input_shape, saved.realization)
        template = self.simulation.source.template
        scales = len(template.scale_symbols)

        def initializer(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
            angles = (
                self.kernel_initializer((*shape[:-1], shape[-1] - scales), dtype=dtype) if shape[-1] > scales else []
            )
            angles = tf.reshape(tf.cast(angles, dtype), (*shape[:-1], shape[-1] - scales))
            return tf.concat([angles, tf.ones((*shape[:-1], scales), dtype)], -1)

        self.kernel = self.add_weight(
            name="kernel",
            shape=(*kernel_sets, len(template.weight_symbols)),
            initializer=initializer,
            regularizer=self.kernel_regularizer,
            constraint=self.kernel_constraint,
            autocast=False,
        )

    def _take_over(self, original: QuantumLayer, options: Options) -> None:
        """Makes this copy of a layer simulate the same circuit under other options."""
        self._adopt(options)
        self.seed_generator.state.assign(keras.random.SeedGenerator(options.seed).state)
        keeps_noise = options.noise is original.options.noise
        if original._compiled is not None:
            built = original._compiled
            realization = built.simulation.realization if keeps_noise else None
            self._compile(built.simulation.source, built.features, built.input_shape, realization)
        elif original._saved is not None:
            self._saved = (
                original._saved if keeps_noise else Built(original._saved.features, original._saved.template, None)
            )

    def _traced(self, inputs: tf.Tensor) -> Callable[..., tf.Tensor]:
        """A graph for eager calls. A power of two has its own; other batch sizes share one up to a power of four."""
        exact = inputs.shape[0] if inputs.shape[0].bit_count() == 1 else None
        batch = exact or 4 ** ((max(inputs.shape[0], 1) - 1).bit_length() + 1 >> 1)
        shape, functions = (batch, *inputs.shape[1:]), self._built.functions
        key = (shape, exact, inputs.dtype)
        if key not in functions:
            work = self._workload(shape)
            specs = [tf.TensorSpec([exact, *shape[1:]], inputs.dtype), tf.TensorSpec(self.kernel.shape, inputs.dtype)]
            specs += [tf.TensorSpec([2], tf.int64)] * self.options.is_random

            def forward(inputs: tf.Tensor, kernel: tf.Tensor, *seed: tf.Tensor) -> tf.Tensor:
                return self._expectations(inputs, kernel, seed[0] if seed else None, work)

            functions[key] = tf.function(forward, autograph=False).get_concrete_function(*specs)
        return functions[key]

    def _next_seed(self) -> tf.Tensor:
        # Replicas share the generator's state, and must not share their draws.
        replica = tf.distribute.get_replica_context()
        return subseed(
            tf.cast(self.seed_generator.next(), tf.int64), replica.replica_id_in_sync_group if replica else 0
        )

    @tf.autograph.experimental.do_not_convert
    def _simulate(self, inputs: tf.Tensor, training: bool | None) -> tf.Tensor:
        if inputs.dtype.is_complex:
            raise TypeError(f"{type(self).__name__} takes real features. Received dtype {inputs.dtype.name}")
        inputs, kernel = (tf.cast(tf.convert_to_tensor(t), self.simulation_dtype) for t in (inputs, self.kernel))
        seed = [self._next_seed()] if self.options.is_random else []
        if tf.executing_eagerly():
            return tf.cast(self._traced(inputs)(inputs, kernel, *seed), self.compute_dtype)
        graph = tf.compat.v1.get_default_graph()
        if not self.options.row.exports and hasattr(graph, "mark_as_unsaveable"):
            graph.mark_as_unsaveable(
                f"The layer {self.name!r} runs on engine={self.options.engine!r}, which TensorFlow alone cannot serve. "
                'Export a copy on the exact engines: tfqnn.reconfigure(model, engine="auto").export(...).'
            )
        work = self._workload(inputs.shape)
        if work.most_rows is not None and training is not True:  # a known batch has one plan for both
            work = replace(work, is_training=False)
        outputs = self._expectations(inputs, kernel, seed[0] if seed else None, work)
        return tf.cast(outputs, self.compute_dtype)

    def explain(self) -> str:
        """Says how the layer runs: engine, qubits simulated, placement, memory, and what reaches no output."""
        lines = explain(self.simulation, self._workload(self._built.input_shape))
        return "\n  ".join([f"{type(self).__name__} {self.name!r}", *lines])

    def _bound_circuit(self, x: Any, *weight_set: int) -> cirq.Circuit:
        simulation, features = self.simulation, np.asarray(x, float).reshape(-1, 1, 1)
        if len(features) != self._built.features:
            raise ValueError(f"`x` must be one input of {self._built.features} features. Received shape {np.shape(x)}")
        template, weights = simulation.source.template, self.kernel.numpy()[weight_set]
        values = [*simulation.circuit_inputs(tf.constant(features)).numpy().ravel().tolist(), *weights.tolist()]
        circuit = noisy_circuit(simulation.source, self.options.noise, simulation.realization)
        return substitute(circuit, dict(zip((*template.input_symbols, *template.weight_symbols), values, strict=True)))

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
            **saving.save_options(self.options, is_built=built is not None and built.realization is not None),
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "kernel_constraint": keras.constraints.serialize(self.kernel_constraint),
            LAYER_FORMAT.field: LAYER_FORMAT.version,
        }
        return config | {"built": built and saving.save_built(built, config)}

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        """The layer's own arguments that are not plain data."""
        raise NotImplementedError

    @classmethod
    def from_config(cls, config: Config) -> Self:
        with saving.reading(cls.__name__):
            config = saving.upgraded(config)
            arguments = {name: value for name, value in config.items() if name not in ("built", LAYER_FORMAT.field)}
            arguments["_saved"] = saving.load_built(config["built"])
            arguments |= saving.load_options(config) | cls._load_arguments(config)
        # Not through Keras's own method, whose errors would print the whole circuit.
        return cls(**arguments)
