"""Puts a circuit and the simulation options together into one differentiable function."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from itertools import chain

import cirq
import tensorflow as tf

from tfqnn.circuits.expressions import symbols_of
from tfqnn.compiler.frontend.evolution import evolution
from tfqnn.compiler.frontend.measurement import (
    Measurement,
    Part,
)
from tfqnn.compiler.frontend.measuring.deferral import needs_deferral
from tfqnn.compiler.frontend.realization import (
    Realization,
    check_realization,
    noisy_circuit,
    readouts_by_group,
    realize,
)
from tfqnn.compiler.frontend.sending import without_final_depolarization
from tfqnn.compiler.frontend.source import Source
from tfqnn.compiler.program import Gate, GivenState, Program, Rotation
from tfqnn.compiler.readouts import StateVector
from tfqnn.engines.capabilities import check_served, mixed_state_error
from tfqnn.engines.graph.devices import without_tf32
from tfqnn.engines.graph.tensorflow_internals import free_gradients_with_graph
from tfqnn.engines.graph.tensors import size_of
from tfqnn.engines.options import SPSA, NaturalGradient, Options
from tfqnn.engines.outputs import Outputs
from tfqnn.engines.plan import Plan, add_plans
from tfqnn.engines.refusals import way_forward
from tfqnn.engines.selection import within_memory
from tfqnn.engines.table import EngineChoice
from tfqnn.engines.wrappers import amplitudes
from tfqnn.engines.wrappers.metric import weights_as_features, with_natural_gradient
from tfqnn.engines.wrappers.outcomes import mitigated, mixed
from tfqnn.engines.wrappers.parameter_shift import with_parameter_shift
from tfqnn.engines.wrappers.shots import averaged, depolarized, sampled
from tfqnn.engines.wrappers.spsa import with_spsa
from tfqnn.engines.wrappers.states import with_density_matrices, with_phases
from tfqnn.noise import DeviceNoise
from tfqnn.planning.cost import Workload

_ENDLESS_SHOTS = 2**48


class Simulation:
    """A compiled circuit.

    Args:
        source: The circuit and its observables.
        options: How to simulate it.
        realization: The noisy circuit, if it was decided earlier.
    """

    def __init__(self, source: Source, options: Options, realization: Realization | None = None) -> None:
        check_served(options, source.reading, source.takes_state)
        if options.noise is not None and realization is None:
            realization = realize(source, options.noise)
        elif options.noise is not None and realization is not None:
            check_realization(realization, source, options.noise)
        self.source, self.options, self.realization = source, options, realization
        program, survival = evolution(source, options.noise, realization)
        readouts = readouts_by_group(source, realization)
        misreads = not all(map(cirq.has_unitary, readouts))
        self.is_noisy = program.is_noisy or misreads or isinstance(options.noise, DeviceNoise)
        is_mixed = self.is_noisy or survival < 1 or needs_deferral(source.unmeasured)
        if source.reading.kind == "state_vector" and is_mixed:
            raise mixed_state_error("channels, resets and measurements inside the circuit do not leave")
        options.check_channels(self.is_noisy, is_mixed or options.noise is not None)
        template = source.template
        self._amplitude_qubits = len(template.qubits) if template.preparation_moments else 0
        self._loads_amplitudes = (
            self._amplitude_qubits > 0
            and options.row.takes_states
            and (options.gradient == "auto" or source.reading.kind == "state_vector")
            and not (self.is_noisy or options.noise)
        )
        if self._loads_amplitudes:
            prepared = template.circuit[template.preparation_moments :]
            rest = replace(template, circuit=prepared, input_symbols=(), preparation_moments=0)
            program, survival = evolution(replace(source, template=rest, takes_state=True), None, None)
            program = replace(program, start=GivenState(tuple(map(program.labels.index, template.qubits))))
        if isinstance(options.gradient, NaturalGradient):
            program = weights_as_features(program)
        sent_circuit = None
        if options.row.draws_shots:
            sent_circuit, survival = noisy_circuit(source, options.noise, realization), 1.0
            if not readouts:
                sent_circuit, survival = without_final_depolarization(sent_circuit, program.width)
        measurement = Measurement(
            sampled=options.shots is not None,
            corrects_readout="readout" in options.mitigation,
            extrapolates="zne" in options.mitigation,
            readouts=readouts,
            sent_circuit=sent_circuit,
        )
        self._outputs = Outputs(source, options)
        self.parts = list(self._outputs.parts(program, survival, realization, measurement))
        self._plans: dict[Workload, Plan] = {}

    @property
    def ideal(self) -> Program:
        """The whole circuit as written, without any noise."""
        source, template = self.source, self.source.template
        operations = tuple(operation for operation in source.operations if isinstance(operation, Gate | Rotation))
        ideal = Program(source.qubits, operations, template.input_symbols, template.weight_symbols, StateVector())
        if not source.takes_state:
            return ideal
        return replace(ideal, start=GivenState(tuple(map(source.qubits.index, template.qubits)), is_complex=True))

    def seen_symbols(self) -> set[str]:
        """The symbols that can reach an output."""
        rotations = chain(self._outputs.phases, *(part.program.rotations for part in self.parts))
        return {name for rotation in rotations for name in symbols_of(rotation.angle)}

    def _plan_part(self, part: Part, program: Program, work: Workload) -> Plan:
        engine, shots = self.options.row, self.options.shots
        gives_states = StateVector in engine.readouts
        plan = with_density_matrices(engine.planner(self.options), program, work, gives_states=gives_states)
        if shots is None or (self.source.reading.kind == "samples" and not engine.draws_shots):
            plan = mixed(plan, part)
        else:
            plan = depolarized(plan, part, shots) if engine.draws_shots else sampled(plan, part, shots, work)
        return mitigated(plan, part) if part.values is None else averaged(plan, part, work)

    def _plan_parts(self, work: Workload) -> Plan:
        planners = [(partial(self._plan_part, part), part.sent or part.program) for part in self.parts]
        if self.options.shifts_parameters:
            shifted = partial(with_parameter_shift, is_external=not self.options.row.exports)
            return add_plans([shifted(planner, program, work) for planner, program in planners])
        return add_plans([planner(program, work) for planner, program in planners])

    def _plan_from_angles(self, work: Workload) -> Plan:
        if isinstance(self.options.gradient, NaturalGradient):
            return with_natural_gradient(self._plan_parts, self.ideal, work, self.options.gradient)
        if isinstance(self.options.gradient, SPSA):
            return with_spsa(self._plan_parts, work, self.options.gradient, self.parts[0].program.start.size)
        return self._plan_parts(work)

    def _plan_of_any_size(self, work: Workload) -> Plan:
        for_outputs = self._outputs.memory(work.rows * work.weight_sets, work.itemsize)
        if not self.parts:
            plan = Plan(self._zeros, "none, as every observable is a constant", 0, 0)
        elif self._loads_amplitudes:
            plan = amplitudes.loaded(self._plan_parts(work), work, self._amplitude_qubits)
        elif self._amplitude_qubits:
            plan = amplitudes.prepared(self._plan_from_angles, work, self._amplitude_qubits, self.is_noisy)
        else:
            plan = self._plan_from_angles(work)
        if self._outputs.phases:
            program = replace(self.parts[0].program, operations=self._outputs.phases)
            if self._loads_amplitudes:  # which are not yet padded, and bind no symbol
                program = program.from_zero()
            plan = with_phases(plan, program)
        return plan.needing(for_outputs)

    def plan(self, work: Workload) -> Plan:
        """How a call of this size runs. Raises ValueError if it cannot."""
        if work not in self._plans:
            programs = [part.program for part in self.parts]
            remedy = partial(way_forward, self._plan_of_any_size, work, programs, self.options)
            self._plans[work] = within_memory(self._plan_of_any_size(work), remedy)
        return self._plans[work]

    def _zeros(self, features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        return tf.zeros([*weights.shape[1:], len(self.source.observables), size_of(features, 2)], weights.dtype)

    def run(self, work: Workload, features: tf.Tensor, weights: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        """The outputs, as `plan.Run` describes them. Complex ones are their real parts, then their imaginary parts."""
        free_gradients_with_graph()  # even if the plan has none: the optimizer's would hold this graph too

        def planned(features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
            plan = self.plan(replace(work, dtype=weights.dtype.name))
            return self._outputs.finished(plan.run(features, weights, seed), seed)

        outputs = without_tf32(planned, features, weights)
        if self.source.reading.kind == "samples":
            return tf.stop_gradient(outputs)
        seen, template = self.seen_symbols(), self.source.template
        sees_features = not seen.isdisjoint(template.input_symbols) or (self.source.takes_state and self.parts)
        for tensor, is_seen in ((features, sees_features), (weights, not seen.isdisjoint(template.weight_symbols))):
            if not is_seen:
                outputs += tf.reduce_sum(tensor[:0])  # a gradient of zero, where it would be None
        return outputs

    def averages(self, engine: EngineChoice, work: Workload, features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The outputs of these same parts on another engine, free of shot noise. For samples, their probabilities."""
        other, seed = copy.copy(self), tf.zeros([2], tf.int64)
        other.options = replace(self.options, engine=engine, shots=self.options.shots and _ENDLESS_SHOTS)
        other._plans = {}
        results = other.plan(work).run(features, weights, seed)
        return results if self.source.reading.kind == "samples" else self._outputs.finished(results, seed)

    def circuit_inputs(self, features: tf.Tensor) -> tf.Tensor:
        """The values of the circuit's input symbols, which for amplitude encoding are not the features."""
        if not self._amplitude_qubits:
            return features
        return amplitudes.preparation_angles(amplitudes.normalized(features, self._amplitude_qubits))
