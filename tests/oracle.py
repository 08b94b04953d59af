"""Slow, independent answers from Cirq's simulators, and random circuits to ask them about."""

import importlib.util
from dataclasses import dataclass

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tfqnn.circuits.symbols import symbol_names
from tfqnn.engines import table

HAS_TFQ = importlib.util.find_spec("tensorflow_quantum") is not None
TFQ = pytest.param("tfq", marks=pytest.mark.skipif(not HAS_TFQ, reason="needs the tfq extra"))
ENGINES = list(table.ENGINES)  # `conftest.py` skips those that are not installed
NAMED_ENGINES = [engine for engine in ENGINES if engine != table.AUTO.name]


def _random_unitary(rng, qubits):
    return cirq.testing.random_unitary(2**qubits, random_state=int(rng.integers(2**31)))


# Each takes two angles and a generator.
GATES = {
    "rx": lambda a, b, rng: cirq.rx(a),
    "ry": lambda a, b, rng: cirq.ry(a),
    "rz": lambda a, b, rng: cirq.rz(a),
    "x_pow": lambda a, b, rng: cirq.X**a,
    "h_pow": lambda a, b, rng: cirq.H**a,
    "phased_x": lambda a, b, rng: cirq.PhasedXPowGate(exponent=a, phase_exponent=b, global_shift=0.3),
    "phased_xz": lambda a, b, rng: cirq.PhasedXZGate(x_exponent=a, z_exponent=b, axis_phase_exponent=0.2),
    "xx": lambda a, b, rng: cirq.XX**a,
    "yy": lambda a, b, rng: cirq.YY**a,
    "zz": lambda a, b, rng: cirq.ZZ**a,
    "cz_pow": lambda a, b, rng: cirq.CZ**a,
    "cnot_pow": lambda a, b, rng: cirq.CNOT**a,
    "swap_pow": lambda a, b, rng: cirq.SWAP**a,
    "iswap_pow": lambda a, b, rng: cirq.ISWAP**a,
    "phased_iswap": lambda a, b, rng: cirq.PhasedISwapPowGate(exponent=a, phase_exponent=b),
    "fsim": lambda a, b, rng: cirq.FSimGate(a, b),
    "phased_fsim": lambda a, b, rng: cirq.PhasedFSimGate(a, 0.3, b, 0.1, 0.7),
    "ms": lambda a, b, rng: cirq.MSGate(rads=a),
    "crx": lambda a, b, rng: cirq.rx(a).controlled(),
    "cry_on_zero": lambda a, b, rng: cirq.ry(a).controlled(control_values=[0]),
    "ccrz": lambda a, b, rng: cirq.rz(a).controlled(2, control_values=[1, 0]),
    "controlled_h_pow": lambda a, b, rng: (cirq.H**a).controlled(),
    "controlled_fsim": lambda a, b, rng: cirq.FSimGate(a, b).controlled(),
    "controlled_phased_fsim": lambda a, b, rng: cirq.PhasedFSimGate(a, 0.3, b, 0.1, 0.7).controlled(),
    "controlled_phased_xz": lambda a, b, rng: GATES["phased_xz"](a, b, rng).controlled(),
    "controlled_phased_x": lambda a, b, rng: cirq.ControlledGate(GATES["phased_x"](a, b, rng)),
    "ccz_pow": lambda a, b, rng: cirq.CCZ**a,
    "toffoli_pow": lambda a, b, rng: cirq.TOFFOLI**a,
    "phasor": lambda a, b, rng: cirq.PauliStringPhasorGate(
        cirq.DensePauliString("XYZ"), exponent_neg=a, exponent_pos=b
    ),
    "diagonal": lambda a, b, rng: cirq.DiagonalGate([a, b, 0.3, a + b]),
    "controlled_diagonal": lambda a, b, rng: cirq.ControlledGate(cirq.DiagonalGate([a, b])),
    "h": lambda a, b, rng: cirq.H,
    "t": lambda a, b, rng: cirq.T,
    "cnot": lambda a, b, rng: cirq.CNOT,
    "cz": lambda a, b, rng: cirq.CZ,
    "swap": lambda a, b, rng: cirq.SWAP,
    "toffoli": lambda a, b, rng: cirq.TOFFOLI,
    "fredkin": lambda a, b, rng: cirq.FREDKIN,
    "qft": lambda a, b, rng: cirq.QuantumFourierTransformGate(4),
    "matrix_1": lambda a, b, rng: cirq.MatrixGate(_random_unitary(rng, 1)),
    "matrix_2": lambda a, b, rng: cirq.MatrixGate(_random_unitary(rng, 2)),
    "controlled_matrix": lambda a, b, rng: cirq.MatrixGate(_random_unitary(rng, 2)).controlled(2),
    "matrix_3": lambda a, b, rng: cirq.MatrixGate(_random_unitary(rng, 3)),
}
CHANNELS = [
    lambda rng: cirq.depolarize(0.1),
    lambda rng: cirq.depolarize(0.1, n_qubits=2),
    lambda rng: cirq.amplitude_damp(0.2),
    lambda rng: cirq.generalized_amplitude_damp(0.3, 0.2),
    lambda rng: cirq.phase_damp(0.3),
    lambda rng: cirq.asymmetric_depolarize(0.1, 0.02, 0.05),
    lambda rng: cirq.ResetChannel(),
    lambda rng: cirq.KrausChannel(list(_random_unitary(rng, 3)[:, :4].reshape(2, 4, 4))),
]


@dataclass
class Case:
    circuit: cirq.Circuit
    inputs: list
    weights: list
    observables: list

    def layer(self, **options):
        return tfqnn.layers.CircuitLayer(
            self.circuit, self.inputs, self.observables, weight_symbols=self.weights, **options
        )

    def expected(self, x, w, noise=None):
        circuit = self.circuit if noise is None else self.circuit.with_noise(noise)
        rows = [dict(zip([*self.inputs, *self.weights], map(float, [*row, *w]), strict=True)) for row in x]
        return np.array([expectations(resolve(circuit, row), self.observables) for row in rows])


def z(qubit):
    return cirq.Z(cirq.LineQubit(qubit))


def resolve(circuit, values):
    return cirq.resolve_parameters(circuit, {str(symbol): value for symbol, value in values.items()})


def expectations(circuit, observables):
    sums = [cirq.PauliSum.wrap(observable) for observable in observables]
    qubits = sorted({*circuit.all_qubits(), *(qubit for observable in sums for qubit in observable.qubits)})
    if cirq.has_unitary(circuit):
        state = cirq.Simulator(dtype=np.complex128).simulate(circuit, qubit_order=qubits).final_state_vector
        positions = {qubit: position for position, qubit in enumerate(qubits)}
        return np.real([each.expectation_from_state_vector(state, positions) for each in sums])
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128)
    density = simulator.simulate(circuit, qubit_order=qubits).final_density_matrix
    return np.array([np.sum(observable.matrix(qubits) * density.T).real for observable in sums])


def random_observables(rng, qubits, count=2):
    def string():
        chosen = rng.choice(len(qubits), rng.integers(1, min(3, len(qubits)) + 1), replace=False)
        return cirq.PauliString({qubits[i]: (cirq.X, cirq.Y, cirq.Z)[rng.integers(3)] for i in chosen})

    return [cirq.Z(qubits[0]), *(0.5 * string() - 0.25 * string() + 0.1 for _ in range(count))]


def random_case(seed, gates=None, width=None, noisy=False):
    """Every qubit starts rotated, so that each gate meets a generic state."""
    rng = np.random.default_rng(seed)
    width = width or int(rng.integers(1, 6))
    kinds = [cirq.LineQubit.range(width), cirq.GridQubit.rect(2, 3)[:width], cirq.NamedQubit.range(width, prefix="q")]
    qubits = kinds[rng.integers(3)]
    x, w = sympy.symbols("x:2"), sympy.symbols("w:3")
    angles = [x[0], x[1], w[0], w[1], w[2], w[0] * x[0] + w[1], sympy.asin(x[1] / 2), 0.5 - 2 * w[2], x[0] * x[1], 0.37]
    circuit = cirq.Circuit([cirq.ry(angles[i % 5] + 1)(q), cirq.rz(0.4 + i)(q)] for i, q in enumerate(qubits))
    for name in gates or rng.choice(list(GATES), 6):
        choices = angles[:-1] if gates else angles  # a gate that is asked for by name always gets symbols
        gate = GATES[name](*(choices[i] for i in rng.choice(len(choices), 2, replace=False)), rng)
        for placed in (gate, *([CHANNELS[rng.integers(len(CHANNELS))](rng)] if noisy else [])):
            if cirq.num_qubits(placed) <= width:
                circuit.append(placed.on(*(qubits[i] for i in rng.permutation(width)[: cirq.num_qubits(placed)])))
    circuit.append(cirq.rx(0.3 + i)(q) for i, q in enumerate(qubits))
    used = sympy.symbols(symbol_names(circuit))  # Cirq's own list misses those of PhasedFSimGate
    return Case(circuit, [s for s in x if s in used], [s for s in w if s in used], random_observables(rng, qubits))


def layered_case(width, depth=2, reupload=True, noise=None, seed=0):
    """Entanglers of several kinds between random qubits."""
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(width)
    x, weights, circuit = sympy.symbols(f"x:{width}"), [], cirq.Circuit()

    def weight():
        weights.append(sympy.Symbol(f"w{len(weights)}"))
        return weights[-1]

    entanglers = [lambda: cirq.CNOT, lambda: cirq.rx(weight()).controlled(), lambda: cirq.YY ** weight()]
    for layer in range(depth):
        if reupload or layer == 0:
            circuit.append((cirq.rx, cirq.ry)[i % 2](x[i])(q) for i, q in enumerate(qubits))
        circuit.append(cirq.ry(weight())(q) for q in qubits)
        order = rng.permutation(width) if seed else np.arange(width)
        for i in range(width):
            gate = entanglers[i % 3]()
            circuit.append(gate.on(qubits[order[i]], qubits[order[(i + 1) % width]]))
            circuit.append([] if noise is None else noise(qubits[order[i]]))
    return Case(circuit, list(x), weights, [*map(cirq.Z, qubits[::2]), cirq.Z(qubits[1]) * cirq.Z(qubits[-1])])


def step_of(function, *variables):
    """Gives the outputs for `x`, and the gradients of their sum for `x` and the variables."""

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, *tape.gradient(y, [x, *variables])

    return step


def value_and_gradients(layer, x, upstream):
    x = tf.constant(x, layer.dtype)

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return y, *tape.gradient(y, [x, layer.kernel.value], tf.constant(upstream, y.dtype))

    return [tensor.numpy() for tensor in step()]


def assert_each_close(found, expected, **tolerances):
    """For two lists of arrays that differ in shape, such as a step's values and gradients."""
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, **tolerances)


def assert_each_equal(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_matches(layer, reference, x, value_tolerance=1e-5, gradient_tolerance=1e-4, seed=0):
    """Holds a layer against `reference(x, kernel)`: its values, and its slopes along random directions."""
    rng = np.random.default_rng(seed)
    if not layer.built:
        layer.build(x.shape)
    x, w = x.astype(layer.dtype).astype(float), rng.uniform(-1, 1, layer.kernel.shape).astype(layer.dtype).astype(float)
    layer.kernel.assign(w)
    expected = reference(x, w)
    upstream = rng.uniform(-1, 1, expected.shape)
    y, x_gradient, w_gradient = value_and_gradients(layer, x, upstream)
    np.testing.assert_allclose(y, expected, atol=value_tolerance, rtol=0)
    for along_x, along_w in ((1, 0), (0, 1)):
        dx, dw = along_x * rng.choice([-1.0, 1.0], x.shape), along_w * rng.choice([-1.0, 1.0], w.shape)
        step = 1e-6
        change = reference(x + step * dx, w + step * dw) - reference(x - step * dx, w - step * dw)
        slope = np.sum(x_gradient * dx) + np.sum(w_gradient * dw)
        assert slope == pytest.approx(np.sum(change * upstream) / (2 * step), abs=gradient_tolerance)


def gradient_tolerance(engine):
    """TensorFlow Quantum's adjoint gradient is itself a finite difference."""
    return 1e-3 if engine == "tfq" else 1e-4


def assert_case(case, rows=2, noise=None, **options):
    x = np.random.default_rng(1).uniform(-1, 1, (rows, len(case.inputs)))
    tolerance = gradient_tolerance(options.get("engine"))
    layer = case.layer(noise=noise, **options)
    assert_matches(layer, lambda x, w: case.expected(x, w, noise), x, gradient_tolerance=tolerance)
    return layer
