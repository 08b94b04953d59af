"""Runs programs on any `cirq.Sampler`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import cirq
import numpy as np
import tensorflow as tf

from tfqnn.compiler.frontend.sending import SentProgram, exponent_name
from tfqnn.compiler.paulis import as_masks
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Probabilities
from tfqnn.engines.external.common import circuit_by_circuit, column_of
from tfqnn.engines.external.target_sampler import TargetSampler
from tfqnn.engines.plan import Plan


def _bits_of(result: cirq.Result, key: str, shape: tuple[int, int], sampler_name: str) -> np.ndarray:
    try:
        measurements = result.measurements
    except ValueError:  # Cirq gives none if the user's circuit has repeated a key
        measurements = {name: records[:, -1] for name, records in result.records.items()}
    bits = measurements.get(key)
    if bits is None:
        fault = f"the keys {list(measurements)}"
    elif bits.shape != shape:
        fault = f"the shape {bits.shape}"
    elif not np.isin(bits, (0, 1)).all():
        fault = "values other than 0 and 1"
    else:
        return bits.astype(int)
    raise RuntimeError(
        f"{sampler_name} must return {shape[0]} repetitions of {shape[1]} bits under the key {key!r}. "
        f"Its result has {fault}."
    )


def _is_used(tensor: tf.Tensor) -> bool:
    """Whether a tensor of a finished graph reaches one of the graph's outputs, or an op with a side effect."""
    if not hasattr(tensor.graph, "outputs"):  # no function, so any tensor may be fetched
        return True
    outputs = {output.name for output in tensor.graph.outputs}
    waiting = [tensor]
    seen: set[tf.Operation] = set()
    while waiting:
        reached = waiting.pop()
        if reached.name in outputs or any(op.op_def.is_stateful for op in reached.consumers()):
            return True
        for op in set(reached.consumers()) - seen:
            seen.add(op)
            waiting += op.outputs
    return False


def _in_order(function: Callable[[np.ndarray], np.ndarray], angles: tf.Tensor, outputs: int) -> tf.Tensor:
    """Calls the function from a graph, in the order of the code, so that a seeded sampler repeats its draws.

    Only a stateful op keeps that order, and TensorFlow never prunes one. But a tape builds gradients that nobody
    uses, such as those of frozen layers, and a sampler's time is dear. So the op checks that for itself.
    """

    def if_used(values: np.ndarray) -> np.ndarray:
        return function(values) if _is_used(result) else np.full((len(values), outputs), np.nan, values.dtype)

    result = tf.numpy_function(if_used, [angles], angles.dtype, stateful=True)
    return result


def plan_sampler(program: Program, sampler: cirq.Sampler, shots: int) -> Plan:
    """Gives each outcome's frequency."""
    assert isinstance(program, SentProgram) and isinstance(program.readout, Probabilities)
    target = sampler if isinstance(sampler, TargetSampler) else TargetSampler(sampler)
    name, shape = type(target.sampler).__name__, (shots, len(program.readout.qubits))
    fitted = cache(lambda: target.fit(program.circuit))  # not before the first run, as plans are made for `explain` too
    columns = [column_of(program, rotation) for rotation in program.rotations]
    symbols = [exponent_name(position) for position in range(len(columns))]

    def frequencies(angles: np.ndarray) -> np.ndarray:
        exponents = angles[:, columns].astype(float) / np.pi
        sweep = cirq.ListSweep([dict(zip(symbols, row, strict=True)) for row in exponents.tolist()])
        counts = np.zeros((len(angles), program.outputs))
        for row, result in enumerate(target.run_fitted(fitted(), sweep, shots)):
            counts[row] = np.bincount(as_masks(_bits_of(result, program.key, shape, name)), minlength=program.outputs)
        return (counts / shots).astype(angles.dtype)

    def run_circuits(angles: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        if tf.executing_eagerly():  # an op would turn the sampler's exception into one of TensorFlow's
            return tf.constant(frequencies(angles.numpy()))
        return _in_order(frequencies, angles, program.outputs)

    summary = f"{name}, one batch of circuits of {program.width} qubits per call"
    return Plan(circuit_by_circuit(program, run_circuits), summary, np.inf, 8.0 * program.outputs)
