"""Puts a circuit and the simulation options together into one differentiable function."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import cirq
import numpy as np
import tensorflow as tf

from tfqnn.circuits.expressions import symbols_of
from tfqnn.compiler.cost import Workload
from tfqnn.compiler.measurement import Measurement, Part, evolution, measure
from tfqnn.compiler.program import Gate, Program, Rotation
from tfqnn.compiler.realization import Realization, check_realization, realize
from tfqnn.compiler.source import Source
from tfqnn.engines import amplitudes
from tfqnn.engines.angles import program_angles
from tfqnn.engines.gradients import free_gradients_with_graph
from tfqnn.engines.metric import plan_metric, weights_as_features, with_natural_gradient
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.parameter_shift import with_parameter_shift
from tfqnn.engines.plan import Plan, add_plans
from tfqnn.engines.qsim import plan_qsim
from tfqnn.engines.sampler import plan_sampler
from tfqnn.engines.selection import memory_limit, plan_exact, with_probabilities
from tfqnn.engines.shots import averaged, sampled
from tfqnn.engines.state_vector import plan_states
from tfqnn.engines.tensors import constant, size_of
from tfqnn.engines.tfq import plan_tfq
from tfqnn.noise import DeviceNoise


def describe_bytes(count: float) -> str:
    power = int(np.clip(np.log2(max(count, 1)) // 10, 1, 5))
    return f"{count / 1024**power:.3g} {' KMGTP'[power]}iB"


class Simulation:
    """A compiled circuit.

    Args:
        source: The circuit and its observables.
        options: How to simulate it.
        realization: The noisy circuit, if it was decided earlier.
    """

    def __init__(self, source: Source, options: Options, realization: Realization | None = None) -> None:
        if options.noise is not None and realization is None:
            realization = realize(source, options.noise)
        elif options.noise is not None and realization is not None:
            check_realization(realization, source, options.noise)
        self.source, self.options, self.realization = source, options, realization
        program, survival = evolution(source, options.noise, realization)
        self.is_noisy = program.is_noisy or isinstance(options.noise, DeviceNoise)
        options.check_channels(self.is_noisy, self.is_noisy or survival < 1 or options.noise is not None)
        template = source.template
        self._amplitude_qubits = len(template.qubits) if template.preparation_moments else 0
        self._loads_amplitudes = (
            self._amplitude_qubits > 0
            and options.engine in ("auto", "state_vector")
            and options.gradient == "auto"
            and not (self.is_noisy or options.noise)
        )
        if self._loads_amplitudes:
            skipped = sum(map(len, template.circuit[: template.preparation_moments]))
            program = replace(program, operations=program.operations[skipped:], features=(), loads_amplitudes=True)
        if isinstance(options.gradient, NaturalGradient):
            program = weights_as_features(program)
        measurement = Measurement(
            sampled=options.shots is not None,
            needs_bits=isinstance(options.engine, cirq.Sampler),
            corrects_readout="readout" in options.mitigation,
            extrapolates="zne" in options.mitigation,
        )
        self.parts = measure(program, survival, options.noise, measurement)
        self._plans: dict[Workload, Plan] = {}

    @property
    def ideal(self) -> Program:
        """The whole circuit as written, without any noise."""
        source, template = self.source, self.source.template
        operations = tuple(operation for operation in source.operations if isinstance(operation, Gate | Rotation))
        return Program(source.qubits, operations, template.input_symbols, template.weight_symbols, source.readout[0])

    def seen_symbols(self) -> set[str]:
        """The symbols that can reach an output."""
        return {name for part in self.parts for turn in part.program.rotations for name in symbols_of(turn.angle)}

    def _plan_part(self, part: Part, program: Program, work: Workload) -> Plan:
        engine, shots = self.options.engine, self.options.shots
        if isinstance(engine, cirq.Sampler):
            assert shots is not None
            return averaged(plan_sampler(program, engine, shots, part.survival), part)
        if engine == "tfq":
            plan = with_probabilities(plan_tfq, program, work)
        elif engine == "qsim":
            plan = with_probabilities(partial(plan_qsim, trajectories=self.options.trajectories), program, work)
        else:
            plan = plan_exact(program, work, engine)
        return plan if shots is None else averaged(sampled(plan, part, shots), part)

    def _plan_parts(self, work: Workload) -> Plan:
        planners = [(partial(self._plan_part, part), part.program) for part in self.parts]
        if self.options.shifts_parameters:
            shifted = partial(with_parameter_shift, is_external=self.options.leaves_tensorflow)
            return add_plans([shifted(planner, program, work) for planner, program in planners])
        return add_plans([planner(program, work) for planner, program in planners])

    def _plan_from_angles(self, work: Workload) -> Plan:
        if isinstance(self.options.gradient, NaturalGradient):
            return with_natural_gradient(self._plan_parts, self.ideal, work, self.options.gradient)
        return self._plan_parts(work)

    def _within_memory(self, plan: Plan) -> Plan:
        if plan.memory <= memory_limit():
            return plan
        remedy = "Use fewer qubits, less depth, or observables on fewer qubits, so that less of it is simulated."
        if self.is_noisy and not self.options.leaves_tensorflow:
            remedy += ' For noise on this many qubits, use engine="qsim" with `trajectories`.'
        raise ValueError(
            f"The circuit is too large: it needs about {describe_bytes(plan.memory)} of memory ({plan.summary}), and "
            f"the limit on this machine is {describe_bytes(memory_limit())}. {remedy}"
        )

    def plan(self, work: Workload) -> Plan:
        """How a call of this size runs. Raises ValueError if it cannot."""
        if work not in self._plans:
            if not self.parts:
                plan = Plan(self._zeros, "none, as every observable is a constant", 0, 0)
            elif self._loads_amplitudes:
                plan = amplitudes.loaded(self._plan_parts(work), self._amplitude_qubits)
            elif self._amplitude_qubits:
                plan = amplitudes.prepared(self._plan_from_angles, work, self._amplitude_qubits, self.is_noisy)
            else:
                plan = self._plan_from_angles(work)
            self._plans[work] = self._within_memory(plan)
        return self._plans[work]

    def _zeros(self, features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        return tf.zeros([*weights.shape[1:], len(self.source.observables), size_of(features, 2)], weights.dtype)

    def run(self, work: Workload, features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        """The expectations, as `plan.Run` describes them."""
        free_gradients_with_graph()  # even if the plan has none: the optimizer's would hold this graph too
        outputs = self.plan(work).run(features, weights, seed)
        if (constants := self.source.readout[2]).any():
            outputs += constant(constants[:, None], outputs)
        seen, template = self.seen_symbols(), self.source.template
        for tensor, names in ((features, template.input_symbols), (weights, template.weight_symbols)):
            if seen.isdisjoint(names):
                outputs += tf.reduce_sum(tensor[:0])  # a gradient of zero, where it would be None
        return outputs

    def circuit_inputs(self, features: tf.Tensor) -> tf.Tensor:
        """The values of the circuit's input symbols, which for amplitude encoding are not the features."""
        if not self._amplitude_qubits:
            return features
        return amplitudes.preparation_angles(amplitudes.normalized(features, self._amplitude_qubits))

    def metric(self, work: Workload, features: tf.Tensor, weights: tf.Tensor, approximation: str) -> tf.Tensor:
        """The ideal circuit's Fubini-Study metric, shape (rows, weights, weights)."""
        plan = self._within_memory(plan_metric(self.ideal, work, approximation))
        return plan.run(self.circuit_inputs(features), weights, None)

    def state_vectors(self, work: Workload, features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The ideal circuit's complex states (rows, 2**qubits), up to a phase. `weights` has a column per row."""
        program = weights_as_features(self.ideal)
        states, memory = plan_states(program, work)
        self._within_memory(Plan(self._zeros, f"{work.rows} state vectors of {program.width} qubits", 0, memory))
        inputs = tf.concat([self.circuit_inputs(features), weights], 0)
        angles = program_angles(program, inputs, tf.zeros([0, 1, 1], weights.dtype), wrap=True)[0]
        return tf.complex(*tf.split(states(angles), 2, axis=1))
