"""The statistics of shots, and layers on a sampler."""

import cirq
import numpy as np
import pytest
import scipy.stats
import sympy

import tfqnn
from tests.layers.cases import data, sandwich, train
from tests.oracle import TFQ, Case, assert_each_close, value_and_gradients
from tfqnn.layers import PQC
from tfqnn.noise import melbourne

A, B = cirq.LineQubit.range(2)
X, W = sympy.symbols("x w")
BELL = Case(cirq.Circuit(cirq.ry(X)(A), cirq.ry(W)(A), cirq.CNOT(A, B)), [X], [W], [cirq.Z(A), cirq.Z(B)])


@pytest.mark.parametrize(
    "engine", ["state_vector", "pauli", TFQ, "qsim", pytest.param(cirq.Simulator(seed=0), id="sampler")]
)
def test_shots_are_binomial_joint_and_independent(engine):
    shots, rows, angle = 10, 400, 1.1
    layer = BELL.layer(shots=shots, engine=engine, seed=0, kernel_initializer="zeros")
    outputs = layer(np.full((rows, 1), angle)).numpy()
    np.testing.assert_array_equal(outputs[:, 0], outputs[:, 1])  # the two qubits always agree
    ones = np.rint((1 - outputs[:, 0]) * shots / 2).astype(int)
    expected = rows * scipy.stats.binom.pmf(np.arange(shots + 1), shots, np.sin(angle / 2) ** 2)
    observed = np.bincount(np.minimum(ones, 6), minlength=7)
    assert scipy.stats.chisquare(observed, [*expected[:6], expected[6:].sum()]).pvalue > 1e-3
    assert abs(np.corrcoef(outputs[:, 0], layer(np.full((rows, 1), angle))[:, 0])[0, 1]) < 4 / np.sqrt(rows)


@pytest.mark.parametrize("shots", [1, 100, 10**9])
def test_shot_noise_has_the_right_mean_and_variance(shots):
    case = Case(BELL.circuit, [X], [W], [cirq.X(A) * cirq.X(B) + 0.5 * cirq.Z(A)])
    layer, rows = case.layer(shots=shots, seed=0, kernel_initializer="zeros", dtype="float64"), 4000
    outputs = layer(np.full((rows, 1), 0.7)).numpy()
    variance = (np.cos(0.7) ** 2 + 0.25 * np.sin(0.7) ** 2) / shots
    assert outputs.mean() == pytest.approx(np.sin(0.7) + 0.5 * np.cos(0.7), abs=4 * np.sqrt(variance / rows))
    assert outputs.var() == pytest.approx(variance, rel=0.12)


def test_shots_follow_the_seed_and_keep_nan_in_its_row():
    x = np.array([[0.5], [np.nan], [1.0]])
    first, second, other = (BELL.layer(shots=1000, seed=seed, kernel_initializer="zeros")(x) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first[::2], other[::2])
    assert np.isnan(first).any(axis=1).tolist() == [False, True, False]


def test_only_the_parameter_shift_gradient_has_shot_noise():
    x, upstream, shots = np.full((2000, 1), 0.7), np.tile([1.0, 0.0], (2000, 1)), 50
    slopes = {}
    for gradient in ("auto", "parameter_shift"):
        layer = BELL.layer(shots=shots, gradient=gradient, seed=0, kernel_initializer="zeros")
        layer.build(x.shape)
        slopes[gradient] = value_and_gradients(layer, x, upstream)[1]
    np.testing.assert_allclose(slopes["auto"], -np.sin(0.7), atol=1e-5)
    variance = np.cos(0.7) ** 2 / shots / 2
    assert slopes["parameter_shift"].mean() == pytest.approx(-np.sin(0.7), abs=4 * np.sqrt(variance / 2000))
    assert slopes["parameter_shift"].var() == pytest.approx(variance, rel=0.15)


class _CountingSampler(cirq.DensityMatrixSimulator):
    batches = 0

    def run_batch(self, *arguments, **keywords):
        self.batches += 1
        return super().run_batch(*arguments, **keywords)


def test_a_sampler_gets_batches_and_honours_noise():
    sampler, x, shots = _CountingSampler(seed=0), data((1,), 3), 20_000
    exact = BELL.layer(noise=melbourne(), seed=0)
    exact.build(x.shape)
    layer = tfqnn.reconfigure(exact, engine=sampler, shots=shots)
    assert_each_close(
        *(value_and_gradients(one, x, np.ones((3, 2)) / 6) for one in (layer, exact)), atol=4 / np.sqrt(shots)
    )
    assert sampler.batches == 3  # the values, the inputs' shifts, the weights' shifts


def test_a_sampler_trains():
    losses = train(sandwich(PQC(engine=cirq.Simulator(seed=0), shots=500, seed=0), (2,)), data((2,), 4), epochs=3)
    assert losses[-1] < losses[0]
