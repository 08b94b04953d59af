"""A workload's training step on tfqnn and on TensorFlow Quantum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import compress, product
from typing import Any

import cirq
import numpy as np
import scipy.linalg
import sympy
import tensorflow as tf

import tfqnn
from experiments.benchmarks.timing import TRAJECTORIES, Steps
from experiments.benchmarks.workloads import ERROR_RATE, WARM_UPS, Term, Workload

_GATES: dict[str, Callable[[Any], cirq.Gate]] = {
    "rx": cirq.rx,
    "ry": cirq.ry,
    "rz": cirq.rz,
    "zz": lambda angle: cirq.ZZPowGate(exponent=angle / np.pi, global_shift=-0.5),
    "xx": lambda angle: cirq.XXPowGate(exponent=angle / np.pi, global_shift=-0.5),
    "yy": lambda angle: cirq.YYPowGate(exponent=angle / np.pi, global_shift=-0.5),
    "cry": lambda angle: cirq.ry(angle).controlled(),
    "crx": lambda angle: cirq.rx(angle).controlled(),
    "crz": lambda angle: cirq.rz(angle).controlled(),
    "cnot": lambda _: cirq.CNOT,
    "h": lambda _: cirq.H,
    "t": lambda _: cirq.T,
    "cz": lambda _: cirq.CZ,
    "swap": lambda _: cirq.SWAP,
    "damp": lambda _: cirq.amplitude_damp(ERROR_RATE),
    "depolarize": lambda _: cirq.depolarize(ERROR_RATE),
}


def to_cirq(work: Workload) -> tuple[cirq.Circuit, list[Any], list[Any], list[cirq.PauliSum]]:
    """The circuit, its feature symbols, its weight symbols, and the observables."""
    line, angles = cirq.LineQubit.range(work.qubits), 0 if work.amplitudes or work.states else work.features
    symbols = {"x": list(sympy.symbols(f"x:{angles}")), "w": list(sympy.symbols(f"w:{work.weights}"))}
    circuit = cirq.Circuit(
        _GATES[name](angle and symbols[angle[0]][angle[1]]).on(*(line[qubit] for qubit in qubits))
        for name, qubits, angle in work.gates
    )
    observables = [
        cirq.PauliSum.from_pauli_strings(
            [cirq.DensePauliString(t.paulis, coefficient=t.coefficient).on(*(line[q] for q in t.qubits)) for t in terms]
        )
        for terms in work.observables
    ]
    return circuit, symbols["x"], symbols["w"], observables


def layer_steps(
    model: Callable[[tf.Tensor], tf.Tensor], x: np.ndarray, weights: Any, *, xla: bool = False, learns: bool = True
) -> Steps:
    @tf.function(jit_compile=xla)
    def steps(rows: tf.Tensor, count: tf.Tensor, learning_rate: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        loss, gradient = 0.0, tf.zeros(weights.shape)
        for _ in tf.range(count):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(rows) - 1) ** 2)
            gradient = tf.reshape(tape.gradient(loss, weights) if learns else gradient + loss, weights.shape)
            weights.assign_sub(learning_rate * gradient)  # so that no compiler can lift the work out of the loop
        return loss, gradient

    rows = tf.constant(x)
    return lambda count: steps(rows, tf.constant(count), tf.constant(0.0))


def batch_of(work: Workload, x: np.ndarray) -> np.ndarray:
    """What a layer takes: a convolution cuts its own patches."""
    return np.random.default_rng(0).uniform(0, np.pi, work.images).astype("float32") if work.images else x


def tfqnn_layer(work: Workload, w: np.ndarray, *, natural: bool = False, **options: Any) -> tfqnn.layers.QuantumLayer:
    if natural:
        options["gradient"] = tfqnn.NaturalGradient()
    circuit, features, weights, observables = to_cirq(work)
    layer: tfqnn.layers.QuantumLayer
    if work.images:
        layer = tfqnn.layers.QFEConv2D(
            work.filters,
            round(work.qubits**0.5),
            encoding=work.gates[0].name,
            ansatz=to_cirq(replace(work, gates=work.gates[work.qubits :]))[0],
            weight_symbols=weights,
            observable=observables[0],
            use_bias=False,
            **options,
        )
    elif work.amplitudes:
        layer = tfqnn.layers.PQC(circuit, encoding="amplitude", observables=observables, **options)
        order_of_appearance = [name for op in circuit.all_operations() for name in cirq.parameter_names(op)]
        w = w[[weights.index(sympy.Symbol(name)) for name in order_of_appearance]]
    elif work.measured:
        options |= {"readout": "probabilities", "readout_qubits": list(map(cirq.LineQubit, work.measured))}
        layer = tfqnn.layers.CircuitLayer(circuit, features, weight_symbols=weights, **options)
    else:
        options |= {"input_state": True} if work.states else {}
        layer = tfqnn.layers.CircuitLayer(circuit, features, observables, weight_symbols=weights, **options)
    layer.build(work.images or (work.rows, work.features))
    layer.kernel.assign(np.broadcast_to(w, layer.kernel.shape))
    return layer


def tfqnn_steps(work: Workload, x: np.ndarray, w: np.ndarray, *, xla: bool = False, **options: Any) -> Steps:
    layer = tfqnn_layer(work, w, **options)
    model = (lambda rows: work.scale * layer(rows)) if work.measured else layer
    return layer_steps(model, batch_of(work, x), layer.kernel, xla=xla)


def warm_up() -> None:
    """Has the native loops compiled, which happens once per machine and so belongs to no first step."""
    for work in WARM_UPS:
        try:
            steps = tfqnn_steps(work, *work.inputs(work.rows), engine="native")
        except ValueError:
            continue  # what the engine refuses needs no loop
        steps(1)


def tfq_steps(work: Workload, x: np.ndarray, w: np.ndarray, *, learns: bool = True) -> Steps:
    import tensorflow_quantum as tfq

    # It has no gradient of probabilities. They are a Walsh transform of the expectations of all strings of Z.
    subsets = [tuple(compress(work.measured, bits)) for bits in product((0, 1), repeat=len(work.measured))][1:]
    if subsets:
        work = replace(work, observables=[[Term("Z" * len(subset), subset)] for subset in subsets])
    signs = scipy.linalg.hadamard(work.scale, np.float32)[1:]
    circuit, features, weight_symbols, observables = to_cirq(work)
    if work.is_noisy:
        op = tfq.differentiators.ParameterShift().generate_differentiable_op(sampled_op=tfq.noise.expectation)
    else:
        op = tfq.differentiators.Adjoint().generate_differentiable_op(analytic_op=tfq.get_expectation_op())
    repetitions = [tf.fill([len(x), len(observables)], TRAJECTORIES)] * work.is_noisy
    programs = tf.tile(tfq.convert_to_tensor([circuit]), [len(x)])
    sums = tf.tile(tfq.convert_to_tensor([observables]), [len(x), 1])
    names, weights = tf.constant([str(symbol) for symbol in (*features, *weight_symbols)]), tf.Variable(w)

    def model(rows: tf.Tensor) -> tf.Tensor:
        values = op(programs, names, tf.concat([rows, tf.tile(weights[None], [len(x), 1])], 1), sums, *repetitions)
        return 1 + values @ signs if subsets else values

    return layer_steps(model, x, weights, learns=learns)
