"""All that depends on a layer's `readout`: the parts to run for it, its memory, and how their sum becomes it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfqnn.compiler.frontend.evolution import read_positions
from tfqnn.compiler.frontend.lowering import global_phase
from tfqnn.compiler.frontend.measurement import Measurement, Part, measure, measure_outcomes, read_density_matrix
from tfqnn.compiler.frontend.projectors import outcome_table
from tfqnn.compiler.frontend.realization import Realization
from tfqnn.compiler.frontend.source import Source
from tfqnn.compiler.passes import reordered
from tfqnn.compiler.program import Gate, Program, Rotation
from tfqnn.compiler.readouts import StateVector
from tfqnn.engines.graph.tensors import constant, matmul
from tfqnn.engines.machine import MACHINE
from tfqnn.engines.options import Options
from tfqnn.engines.plan import subseed
from tfqnn.engines.selection import describe_bytes
from tfqnn.engines.wrappers.outcomes import as_distribution, drawn
from tfqnn.engines.wrappers.states import matrices_from_paulis

# An output is turned from columns to rows and perhaps made complex, and so is its gradient.
_COPIES_OF_AN_OUTPUT = 4
# The plans number their draws from 0, and never reach this one.
_SAMPLES_DRAW = 2**30


class Outputs:
    """A source's readout under some options."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options, self._reading = source, options, source.simulated
        # With shots, a density matrix is estimated from the expectations of all Pauli strings.
        self._is_tomography = self._reading.kind == "density_matrix" and options.shots is not None
        self._reads_terms = self._reading.kind == "expectations" or self._is_tomography

    def parts(
        self, program: Program, survival: float, realization: Realization | None, measurement: Measurement
    ) -> Iterable[Part]:
        """For the program and the survival that `evolution` gives."""
        noise = self._options.noise
        if self._reads_terms:
            return measure(program, survival, noise, measurement)
        qubits = read_positions(self._source, noise, realization, program)
        if self._reading.has_outcomes:
            return measure_outcomes(program, qubits, survival, noise, measurement)
        if self._reading.kind == "density_matrix":
            return read_density_matrix(program, qubits, survival, measurement)
        # Not simplified: an operation that changes no Pauli may still change the phase.
        if (factor := self._global_phase[0]) != 1:
            program = replace(program, operations=(Gate((0,), factor * np.eye(2)), *program.operations))
        return [Part(reordered(replace(program, readout=StateVector()), qubits))]

    @cached_property
    def _global_phase(self) -> tuple[complex, list[Rotation]]:
        if self._reading.kind != "state_vector":
            return 1, []
        self.memory(rows=1, itemsize=4)  # checked first, since finding the phase of a wide gate takes its state
        return global_phase(self._source.unmeasured[self._source.template.preparation_moments :])

    @property
    def phases(self) -> tuple[Rotation, ...]:
        """The global phases that hold symbols, if the readout shows them. The parts lack these."""
        return tuple(self._global_phase[1])

    def memory(self, rows: int, itemsize: int) -> float:
        """The bytes that outputs other than expectations take. Raises if the machine cannot hold them."""
        reading = self._reading
        if reading.kind == "expectations":
            return 0
        entries = 2**reading.index_bits
        if reading.kind == "samples":
            entries += (self._options.shots or 0) * len(reading.qubits)
        if (size := _COPIES_OF_AN_OUTPUT * entries * rows * itemsize) > (limit := MACHINE.memory):
            raise reading.too_large(
                f"about {describe_bytes(size)} for {rows:,} rows, and the limit here is {describe_bytes(limit)}"
            )
        return size

    def finished(self, results: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        """From the sum of the parts to the outputs."""
        source, options = self._source, self._options
        if self._reads_terms:
            if source.constants.any():
                results += constant(source.constants[:, None], results)
            return matrices_from_paulis(results) if self._is_tomography else results
        if source.observables:  # wide projectors
            return matmul(constant(outcome_table(source.observables, self._reading.qubits).T, results), results)
        if self._reading.kind == "samples":
            assert options.shots is not None
            return drawn(results, options.shots, subseed(seed, _SAMPLES_DRAW), are_counted=options.row.draws_shots)
        return as_distribution(results) if self._reading.has_outcomes and options.mitigation else results
