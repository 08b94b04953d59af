"""The `"tfq"` engine: qsim through TensorFlow Quantum's ops, with its adjoint gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfqnn.circuits.decomposition import smaller_operations
from tfqnn.compiler.paulis import about_z
from tfqnn.compiler.program import Gate, Program, Rotation
from tfqnn.compiler.readouts import X
from tfqnn.engines.external.common import column_of, on_qsim, pauli_sums
from tfqnn.engines.graph.gradients import custom_gradient
from tfqnn.engines.graph.tensors import constant, size_of, take
from tfqnn.engines.graph.threads import threads
from tfqnn.engines.plan import Plan
from tfqnn.planning.cost import Workload

# Gates that TensorFlow Quantum takes as they are, if their exponent survives its rounding to six decimals.
_NATIVE = (cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate, cirq.HPowGate, cirq.CZPowGate, cirq.CXPowGate, cirq.SwapPowGate)
# Up to this width each thread takes circuits of its own, and so holds states of its own.
_WIDEST_PER_THREAD = 25


def import_tfq() -> ModuleType:
    try:
        import tensorflow_quantum
    except (ImportError, tf.errors.NotFoundError) as error:
        raise ImportError(
            'engine="tfq" needs TensorFlow Quantum, which runs on x86-64 Linux with TensorFlow 2.18. Install it with '
            '`pip install ".[tfq]"` in the tfqnn checkout, or use engine="qsim", which runs the same simulator.'
        ) from error
    return tensorflow_quantum


def _is_native(operation: cirq.Operation) -> bool:
    gate = operation.gate
    return isinstance(gate, _NATIVE) and round(float(gate.exponent), 6) == gate.exponent


def _by_matrix(operation: cirq.Operation) -> list[cirq.Operation]:
    if len(operation.qubits) == 2:
        return cirq.two_qubit_matrix_to_cz_operations(*operation.qubits, cirq.unitary(operation), False, atol=1e-10)
    return smaller_operations(operation)


class _Translation:
    """The program as gates that each take one bare symbol, since only those are neither rounded nor refused."""

    def __init__(self, program: Program) -> None:
        self.qubits: list[cirq.Qid] = list(cirq.GridQubit.rect(1, program.width))
        self.columns: list[int] = []  # for each symbol, its place among the angles followed by the constants
        self.constants: list[float] = []
        self._program = program
        # TensorFlow Quantum does not know a qubit that has no gate.
        self.circuit = cirq.Circuit(cirq.I.on_each(self.qubits), self._operations())

    def _symbol(self, column: int) -> sympy.Symbol:
        self.columns.append(column)
        return sympy.Symbol(f"s{len(self.columns) - 1}")

    def _fixed(self, operation: cirq.Operation) -> Iterator[cirq.Operation]:
        if _is_native(operation):
            assert isinstance(operation.gate, cirq.EigenGate)
            family = next(family for family in _NATIVE if isinstance(operation.gate, family))
            yield family(exponent=float(operation.gate.exponent)).on(*operation.qubits)
        elif len(operation.qubits) == 1:
            first = len(self._program.data_angles) + len(self._program.shared_angles)
            turns = cirq.deconstruct_single_qubit_matrix_into_angles(cirq.unitary(operation))
            for axis, angle in zip((cirq.Z, cirq.Y, cirq.Z), turns, strict=True):
                yield axis.on(*operation.qubits) ** self._symbol(first + len(self.constants))
                self.constants.append(angle)
        elif operation.qubits:
            for part in _by_matrix(operation):
                yield from self._fixed(part)

    def _operations(self) -> Iterator[cirq.Operation]:
        for whole in self._program.operations:
            for operation in about_z(whole) if isinstance(whole, Rotation) and len(whole.qubits) > 1 else [whole]:
                qubits = [self.qubits[qubit] for qubit in operation.qubits]
                if isinstance(operation, Rotation):
                    gate = cirq.ZZ if len(qubits) > 1 else (cirq.X, cirq.Y, cirq.Z)[operation.paulis[0] - X]
                    yield gate.on(*qubits) ** self._symbol(column_of(self._program, operation))
                else:
                    assert isinstance(operation, Gate)
                    source = operation.source or cirq.MatrixGate(operation.matrix, unitary_check=False)
                    yield from self._fixed(source.on(*qubits))


def plan_tfq(program: Program, work: Workload) -> Plan:
    tfq = import_tfq()
    translation = _Translation(program)
    with tf.init_scope():
        circuit = tfq.convert_to_tensor([translation.circuit]).numpy()
        observables = tfq.convert_to_tensor([pauli_sums(program, translation.qubits)]).numpy()
    expectation, adjoint = tfq.get_expectation_op(), tfq.differentiators.Adjoint()
    names = [f"s{index}" for index in range(len(translation.columns))]

    def expectations(angles: tf.Tensor, seed: tf.Tensor | None) -> tf.Tensor:
        count = size_of(angles, 0)
        fixed = tf.tile(constant(np.reshape(translation.constants, [-1, 1]), angles), [1, count])
        exponents = tf.transpose(take(tf.concat([tf.transpose(angles), fixed], 0), translation.columns)) / np.pi
        # One more circuit, as its ops fail on an empty batch.
        exponents, copies = tf.pad(exponents, [[0, 1 - tf.minimum(count, 1)], [0, 0]]), tf.maximum(count, 1)
        circuits, sums = tf.tile(circuit, [copies]), tf.tile(observables, [copies, 1])
        symbols = tf.constant(names, tf.string)

        # TensorFlow Quantum's own gradient holds on to the op's result, which a persistent tape then fails to
        # differentiate. The adjoint method does not read it.
        @custom_gradient
        def simulate(exponents: tf.Tensor) -> tuple[tf.Tensor, Any]:
            def gradient(upstream: tf.Tensor) -> tf.Tensor:
                return adjoint.differentiate_analytic(circuits, symbols, exponents, sums, None, upstream)

            return expectation(circuits, symbols, exponents, sums), gradient

        return simulate(exponents)[:count]

    summary = f'"tfq", one circuit of {program.width} qubits per row'
    plan = on_qsim(program, expectations, summary)
    side_by_side = min(threads(), work.rows * work.weight_sets) if program.width <= _WIDEST_PER_THREAD else 1
    return replace(plan, memory=side_by_side * plan.memory)
