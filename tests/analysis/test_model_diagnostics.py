import cirq
import keras
import numpy as np
import pytest
import sympy

import tfqnn
from tfqnn import analysis
from tfqnn.layers import PQC, QENN, AngleScaling, CircuitLayer, QFEConv2D

q = cirq.LineQubit(0)
x0, w0, w1 = sympy.symbols("x0 w0 w1")
X = np.linspace(0.2, 2.9, 5)[:, None]


def test_parallel_uploads_have_the_binomial_spectrum_of_a_power_of_cosine():
    qubits = cirq.LineQubit.range(3)
    circuit = cirq.Circuit(cirq.rx(x0 + 0.5).on_each(qubits))
    layer = CircuitLayer(circuit, [x0], cirq.PauliString(map(cirq.Z, qubits)))
    spectrum = analysis.fourier_spectrum(layer, [0.0])
    orders = np.arange(-3, 4)
    np.testing.assert_allclose(spectrum.frequencies, orders)
    expected = np.array([1, 0, 3, 0, 3, 0, 1]) / 8 * np.exp(0.5j * orders)
    np.testing.assert_allclose(spectrum.coefficients[:, 0], expected, atol=1e-6)
    drawn = analysis.plot_fourier_spectrum(spectrum).containers[0].markerline
    np.testing.assert_allclose(drawn.get_ydata(), abs(expected[3:]), atol=1e-6)


def test_trained_scales_give_uneven_frequencies_and_the_series_is_the_model():
    layer = QENN(depth=2, input_scaling=True, seed=0)
    scaling = AngleScaling(0, 1, data_range=(0, 10))
    model = keras.Sequential([keras.Input((2,)), scaling, layer, keras.layers.Dense(3)])
    layer.kernel.assign([*layer.kernel.numpy()[:-4], 1, 0.7, 1, 2**0.5])
    spectrum = analysis.fourier_spectrum(model, [4.0, 0.0], feature=1)
    np.testing.assert_allclose(spectrum.frequencies[4:], [0, 0.7, 2**0.5 - 0.7, 2**0.5, 2**0.5 + 0.7], atol=1e-6)
    np.testing.assert_allclose(spectrum(X[:, 0]), model(np.hstack([np.full_like(X, 4), 10 * X])), atol=1e-5)


def test_the_tangent_kernel_of_a_convolution_is_that_of_its_cosines():
    # The output is the mean over pixels of cos(pixel + w), plus a bias.
    convolution = QFEConv2D(1, 1, ansatz=cirq.Circuit(cirq.ry(w0).on(q)))
    model = keras.Sequential([keras.Input((2, 2, 1)), convolution, keras.layers.GlobalAveragePooling2D()])
    images = np.random.default_rng(0).uniform(0, 3, (5, 2, 2, 1))
    slopes = np.sin(images + convolution.kernel.numpy().item()).mean((1, 2, 3))
    kernel = analysis.neural_tangent_kernel(model, images)
    np.testing.assert_allclose(kernel, np.outer(slopes, slopes) + 1, atol=1e-5)
    drawn = analysis.plot_neural_tangent_kernel(kernel, labels=list("babab")).images[0].get_array()
    np.testing.assert_allclose(drawn[0], kernel[1, [1, 3, 0, 2, 4]])


def test_the_tangent_kernel_keeps_outputs_apart_and_takes_the_plain_gradient():
    circuit = cirq.Circuit(cirq.ry(x0 + w0).on(q))
    layer = CircuitLayer(circuit, [x0], [cirq.Z(q), cirq.X(q)], kernel_initializer="zeros", gradient=tfqnn.SPSA())
    slopes = np.hstack([-np.sin(X), np.cos(X)])
    kernel = analysis.neural_tangent_kernel(layer, X, X[:2], per_output=True)
    np.testing.assert_allclose(kernel, np.multiply.outer(slopes, slopes[:2]), atol=1e-5)


def test_two_weights_on_one_axis_have_one_effective_dimension():
    # P(0) = cos((x + w0 + w1) / 2) ** 2, so the Fisher information is [[1, 1], [1, 1]] everywhere.
    circuit = cirq.Circuit(cirq.ry(x0).on(q), cirq.ry(w0).on(q), cirq.ry(w1).on(q))
    layer = CircuitLayer(circuit, [x0], (1 + cirq.Z(q)) / 2, kernel_initializer="ones")
    result = analysis.effective_dimension(layer, X, [100, 1e6], draws=3, weight_range=(-0.05, 0.05), seed=0)
    scales = np.array([100, 1e6]) / (2 * np.pi * np.log([100, 1e6]))
    np.testing.assert_allclose(result.dimensions, np.log1p(2 * scales) / np.log(scales), rtol=1e-4)
    assert layer.kernel.numpy().tolist() == [1, 1]
    np.testing.assert_allclose(analysis.plot_effective_dimension(result).lines[0].get_ydata(), result.dimensions / 2)


def test_linear_regression_on_white_inputs_uses_every_weight():
    layer = keras.layers.Dense(1, use_bias=False)
    result = analysis.effective_dimension(layer, 5 * np.eye(3), 1000, draws=2, likelihood="gaussian")
    scale = 1000 / (2 * np.pi * np.log(1000))
    np.testing.assert_allclose(result.dimensions, [3 * np.log1p(scale) / np.log(scale)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.fourier_spectrum(PQC(encoding="arcsin"), [0.0]), "not linear in the feature 0"),
        (lambda: analysis.fourier_spectrum(keras.Sequential([PQC(), keras.layers.Dense(1, "tanh")]), [0]), "after"),
        (lambda: analysis.fourier_spectrum(PQC(), [0.0], feature=1), "`feature` must be"),
        (lambda: analysis.fourier_spectrum(PQC()), "Give one row"),
        (lambda: analysis.fourier_spectrum(QFEConv2D(1, 2)), "`model` must be a CircuitLayer"),
        (lambda: analysis.effective_dimension(keras.layers.Dense(2), X), "must be probabilities"),
        (lambda: analysis.effective_dimension(PQC(), X, 10), "`data_sizes` must be"),
        (lambda: analysis.neural_tangent_kernel(PQC(), X[:, 0]), "`x` must be an array of shape"),
        (lambda: analysis.neural_tangent_kernel(keras.layers.Identity(), X), "must have trainable weights"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
