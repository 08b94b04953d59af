"""The natural gradient, against finite differences of Cirq's state vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.oracle import NAMED_ENGINES, assert_each_close
from tfqnn.analysis import metric_tensor
from tfqnn.layers import PQC, QENN, CircuitLayer, QFEConv2D

A, B, C = cirq.LineQubit.range(3)
DAMPING = 0.05
APPROXIMATIONS = ["block_diagonal", "full"]
# Single-precision errors of about 1e-6 in the metric grow by up to 1 / DAMPING in the solve.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


def zz(angle):
    return cirq.ZZPowGate(exponent=angle / (sympy.pi if cirq.is_parameterized(angle) else np.pi), global_shift=-0.5)


def slopes(function, point, step=1e-5):
    shifts = step * np.eye(len(point))
    return np.array([(function(point + shift) - function(point - shift)) / (2 * step) for shift in shifts])


@dataclass(frozen=True)
class Case:
    """`blocks(x, w)` lists the circuit's gates, with one list for each block of the block-diagonal metric."""

    blocks: Callable
    features: int
    weights: int
    observables: tuple = (cirq.Z(A), cirq.Z(B))
    make: Callable | None = None
    qubits: tuple = (A, B)
    start: Callable = lambda x: 0

    def layer(self, approximation=None, **options):
        if approximation:
            options["gradient"] = tfqnn.NaturalGradient(approximation, DAMPING)
        x, w = sympy.symbols(f"x:{self.features}"), sympy.symbols(f"w:{self.weights}")
        if self.make:
            layer = self.make(**options)
        else:
            layer = CircuitLayer(cirq.Circuit(self.blocks(x, w)), x, self.observables, weight_symbols=w, **options)
        layer.build((None, self.features))
        layer.kernel.assign(self.w)
        return layer

    @property
    def w(self):
        return np.random.default_rng(0).uniform(-3, 3, self.weights)

    def data(self, rows=3):
        rng = np.random.default_rng(1)
        return rng.uniform(-2, 2, (rows, self.features)), rng.normal(size=(rows, len(self.observables)))

    def state(self, x, blocks):
        return cirq.Circuit(blocks).final_state_vector(
            initial_state=self.start(x), qubit_order=self.qubits, dtype=np.complex128
        )

    def outputs(self, x, w):
        state = self.state(x, self.blocks(x, w))
        return np.array([np.vdot(state, o.matrix(self.qubits) @ state).real for o in self.observables])

    def metric(self, x, w, approximation):
        blocks = self.blocks(x, w)
        state = self.state(x, blocks)

        def moving(start, stop):
            d = slopes(lambda v: self.state(x, blocks[:start] + self.blocks(x, v)[start:stop] + blocks[stop:]), w)
            along = d.conj() @ state
            return (d.conj() @ d.T - np.outer(along, along.conj())).real

        return moving(0, len(blocks)) if approximation == "full" else sum(moving(i, i + 1) for i in range(len(blocks)))

    def natural(self, x, upstream, approximation, w=None):
        w = self.w if w is None else w
        gradient = slopes(lambda v: self.outputs(x, v), w) @ upstream
        return np.linalg.solve(self.metric(x, w, approximation) + DAMPING * np.eye(len(w)), gradient)


def qaoa(w):
    return [[zz(w[0])(A, B)], [cirq.rx(w[1])(A), cirq.rx(w[2])(B)]]


def upload(first, second):
    return [[cirq.ry(first)(A), cirq.ry(second)(B)]]


CASES = {
    "plain": Case(lambda x, w: upload(*x) + qaoa(w), 2, 3),
    "controlled": Case(
        lambda x, w: [
            *upload(*x),
            [cirq.rx(w[0]).controlled()(A, B)],
            [cirq.ry(w[1]).controlled()(B, A)],
            [cirq.CZ(A, B) ** w[2], cirq.rz(w[3])(A)],
            [cirq.X(A) ** w[4], cirq.ry(w[5])(B)],
        ],
        2,
        6,
    ),
    "shared": Case(lambda x, w: upload(*x) + qaoa([w[0], w[1], w[1]]) + qaoa([w[2], -2 * w[0], w[2]]), 2, 3),
    "affine": Case(lambda x, w: upload(w[0] * x[0] + w[1], w[2] * x[1] + w[1]) + qaoa(w[3:]), 2, 6),
    "repeated_generator": Case(
        lambda x, w: [*upload(*x), [cirq.CNOT(A, B)], [cirq.rx(w[0])(A), cirq.rx(w[1])(A), cirq.ry(w[2])(B)]], 2, 3
    ),
    "signed_product": Case(  # XX times ZZ is minus YY
        lambda x, w: [*upload(*x), [cirq.S(A), cirq.T(B)], [cirq.XX(A, B) ** w[0], zz(w[1])(A, B)]], 2, 2
    ),
    "input_scaling": Case(
        lambda x, w: upload(w[6] * x[0], w[7] * x[1]) + qaoa(w) + upload(w[8] * x[0], w[9] * x[1]) + qaoa(w[3:]),
        2,
        10,
        make=lambda **options: QENN("qaoa", 2, encoding="ry", input_scaling=True, **options),
    ),
    "amplitude": Case(
        lambda x, w: qaoa(w),
        4,
        3,
        make=lambda **options: PQC("qaoa", encoding="amplitude", **options),
        start=lambda x: (x / np.linalg.norm(x)).astype(complex),
    ),
    # Only w0 reaches Z on A, but the metric ties the other weights to it.
    "prunable": Case(
        lambda x, w: [
            [cirq.ry(x[0])(A), cirq.rx(x[1])(B), cirq.CNOT(A, B), cirq.ry(x[1])(C), cirq.CZ(B, C)],
            [cirq.ry(w[0])(A), cirq.ry(w[1])(B), cirq.rz(w[2])(C)],
            [cirq.rx(w[3])(C)],
        ],
        2,
        4,
        observables=(cirq.Z(A),),
        qubits=(A, B, C),
    ),
}
PLAIN = CASES["plain"]


@cache
def expected(case, approximation, rows=3):
    return sum(case.natural(x, upstream, approximation) for x, upstream in zip(*case.data(rows), strict=True))


def gradients(layer, x, upstream):
    """For the kernel and for the input."""
    x = tf.constant(x, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(layer(x) * upstream.astype("float32"))
    return [gradient.numpy() for gradient in tape.gradient(loss, [layer.kernel, x])]


@pytest.mark.parametrize("approximation", APPROXIMATIONS)
@pytest.mark.parametrize("name", CASES)
def test_kernel_gradient_is_natural_and_input_gradient_ordinary(name, approximation):
    case = CASES[name]
    x, upstream = case.data()
    for_kernel, for_input = gradients(case.layer(approximation), x, upstream)
    np.testing.assert_allclose(for_kernel, expected(case, approximation), **TOLERANCE)
    ordinary = [slopes(lambda v: case.outputs(v, case.w), row) @ u for row, u in zip(x, upstream, strict=True)]
    np.testing.assert_allclose(for_input, ordinary, atol=2e-5)


@pytest.mark.parametrize("approximation", APPROXIMATIONS)
def test_metric_is_of_the_circuit_as_written(approximation):
    case = CASES["prunable"]
    x, _ = case.data()
    # With the pruned circuit's metric, the weights that reach no output would not move.
    assert np.abs(expected(case, approximation)[1:]).max() > 0.01
    metrics = [case.metric(row, case.w, approximation) for row in x]
    np.testing.assert_allclose(metric_tensor(case.layer(), x, approximation), metrics, atol=1e-6)


def test_every_position_on_the_leading_axes_is_a_row():
    x, upstream = PLAIN.data(6)
    found, _ = gradients(PLAIN.layer("full"), x.reshape(2, 3, 2), upstream.reshape(2, 3, 2))
    np.testing.assert_allclose(found, expected(PLAIN, "full", 6), **TOLERANCE)


def test_classical_weights_keep_their_gradient():
    x, found = PLAIN.data()[0].astype("float32"), []
    before, after = keras.layers.Dense(2), keras.layers.Dense(1)
    for layer in (PLAIN.layer(), PLAIN.layer("block_diagonal")):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(after(layer(before(x))))
        found.append(tape.gradient(loss, [*before.weights, *after.weights, layer.kernel]))
    assert_each_close(found[1][:-1], found[0][:-1], atol=1e-5)
    rows, upstream = before(x).numpy().astype(float), after.kernel.numpy()[:, 0]
    np.testing.assert_allclose(
        found[1][-1], sum(PLAIN.natural(r, upstream, "block_diagonal") for r in rows), **TOLERANCE
    )


@pytest.mark.parametrize("noise", [cirq.depolarize(0.05), tfqnn.noise.melbourne()], ids=["channel", "device"])
def test_noisy_gradient_is_solved_against_the_ideal_metric(noise):
    x, upstream = PLAIN.data(1)
    noisy, _ = gradients(PLAIN.layer(noise=noise), x, upstream)
    found, _ = gradients(PLAIN.layer("full", noise=noise), x, upstream)
    damped = PLAIN.metric(x[0], PLAIN.w, "full") + DAMPING * np.eye(3)
    np.testing.assert_allclose(found, np.linalg.solve(damped, noisy), **TOLERANCE)
    assert np.abs(found - expected(PLAIN, "full", 1)).max() > 0.01


def test_gradient_with_shots_is_solved_against_the_exact_metric():
    # A metric estimated from so few shots would bias the mean of many rows.
    (x, upstream), rows = PLAIN.data(1), 20_000
    layer = PLAIN.layer("block_diagonal", shots=2, seed=0)
    found, _ = gradients(layer, x.repeat(rows, 0), upstream.repeat(rows, 0) / rows)
    standard_error = np.abs(upstream).sum() / np.sqrt(2 * 2 * rows) / DAMPING  # at most
    np.testing.assert_allclose(found, expected(PLAIN, "block_diagonal", 1), atol=standard_error)


@pytest.mark.parametrize("engine", NAMED_ENGINES)
def test_every_engine(engine):
    found, _ = gradients(PLAIN.layer("full", engine=engine), *PLAIN.data())
    # TensorFlow Quantum's adjoint gradient is itself a finite difference, good to about 1e-4.
    tolerance = {"atol": 1e-4 / DAMPING} if engine == "tfq" else TOLERANCE
    np.testing.assert_allclose(found, expected(PLAIN, "full"), **tolerance)


@pytest.mark.parametrize(("approximation", "jit_compile"), [("block_diagonal", False), ("full", False), ("full", True)])
def test_fit_takes_natural_steps_with_an_uneven_last_batch(approximation, jit_compile):
    (x, y), w, rate, decay = PLAIN.data(5), PLAIN.w, 0.05, 0.1
    layer = PLAIN.layer(approximation, kernel_regularizer=keras.regularizers.L2(decay))
    model = keras.Sequential([keras.Input((2,)), layer])
    model.compile(keras.optimizers.SGD(rate), "mse", jit_compile=jit_compile)
    model.fit(x, y, batch_size=3, shuffle=False, verbose=0)
    for batch in ([0, 1, 2], [3, 4]):
        steps = [PLAIN.natural(x[i], PLAIN.outputs(x[i], w) - y[i], approximation, w) for i in batch]
        w = w - rate * (np.mean(steps, 0) + 2 * decay * w)  # the regularizer's gradient stays ordinary
    np.testing.assert_allclose(layer.kernel.numpy(), w, atol=1e-5)


def test_survives_saving(tmp_path):
    keras.Sequential([keras.Input((2,)), PLAIN.layer("full")]).save(tmp_path / "model.keras")
    layer = keras.models.load_model(tmp_path / "model.keras").layers[0]
    assert layer.options.gradient == tfqnn.NaturalGradient("full", DAMPING)
    np.testing.assert_allclose(gradients(layer, *PLAIN.data())[0], expected(PLAIN, "full"), **TOLERANCE)


def test_convolution_refuses_it():
    with pytest.raises(ValueError, match="QFEConv2D takes no NaturalGradient"):
        QFEConv2D(1, 2, gradient=tfqnn.NaturalGradient())


@pytest.mark.parametrize("arguments", [{"approximation": "diagonal"}, {"damping": 0}, {"damping": float("nan")}])
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}` must be"):
        tfqnn.NaturalGradient(**arguments)
