"""Pauli propagation with each layer, readout and option."""

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.engines.propagation.cases import rms, rows
from tests.oracle import assert_each_close, step_of, value_and_gradients, z
from tfqnn import PauliPropagation
from tfqnn.engines.propagation import tuning
from tfqnn.layers import PQC, QENN, QFEConv2D

pytestmark = pytest.mark.filterwarnings("ignore:The truncation error is large")
FEW = PauliPropagation(max_terms=12)


def test_a_device_with_readout_errors_is_exact_without_limits():
    observables = [z(0) * z(2), cirq.X(cirq.LineQubit(1)) + 0.5]
    exact, x = QENN("sim14", 1, observables=observables, noise=tfqnn.noise.melbourne(), seed=0), rows(3, 3)
    exact.build(x.shape)
    layer = tfqnn.reconfigure(exact, engine=PauliPropagation())
    assert_each_close(*(value_and_gradients(each, x, x[:, :2]) for each in (layer, exact)), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"readout": "probabilities", "readout_qubits": cirq.LineQubit.range(2), "shots": 10},
        {"readout": "density_matrix", "readout_qubits": cirq.LineQubit.range(1)},
        {"noise": cirq.amplitude_damp(0.02), "mitigation": "zne", "observables": z(1)},
        {"encoding": "amplitude", "gradient": tfqnn.SPSA()},
    ],
    ids=lambda options: str(next(iter(options.values())))[:20],
)
def test_the_error_is_that_of_the_layers_own_outputs(options):
    """On few qubits the reference drops nothing, so the estimate is the error itself."""
    layer, x = PQC("sim14", engine=PauliPropagation(max_terms=6), seed=0, **options), rows(5, 4)
    estimate = layer.truncation_error(x)
    own, exact = (tfqnn.reconfigure(layer, engine=each, shots=None)(x) for each in (layer.options.engine, "auto"))
    np.testing.assert_allclose(estimate, np.sqrt(np.mean(abs(own - exact) ** 2, 0)), atol=1e-5)
    assert estimate.max() > 1e-3


def test_truncated_probabilities_are_a_distribution_that_samples_follow():
    options = {"engine": PauliPropagation(max_weight=1), "seed": 0}
    shares = PQC("sim14", readout="probabilities", **options)(x := rows(8, 3)).numpy()
    assert shares.min() == 0
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-6)
    sampler = PQC("sim14", readout="samples", shots=4000, **options)
    np.testing.assert_allclose(np.mean(sampler(x)[:, :, 0], 1), shares[:, 4:].sum(1), atol=0.04)
    assert sampler.truncation_error(x).shape == (8,)


def test_a_convolution_sums_its_channels_and_their_errors():
    images = rows(24, 3).reshape(2, 4, 3, 3)
    exact = QFEConv2D(2, 2, ansatz="sim14", observable=[z(0), z(1) * z(3)], seed=0)
    expected = value_and_gradients(exact, images, upstream := np.cos(exact(images)))
    found = value_and_gradients(tfqnn.reconfigure(exact, engine=PauliPropagation()), images, upstream)
    assert_each_close(found, expected, atol=1e-4)
    layer = tfqnn.reconfigure(exact, engine=FEW)
    errors = np.sqrt(np.mean((layer(images) - expected[0]) ** 2, (0, 1, 2)))
    np.testing.assert_allclose(layer.truncation_error(images), errors, atol=1e-5)
    assert exact.truncation_error(images).tolist() == [0] * 4


def test_a_5x5_kernel_keeps_the_string_that_matters_at_zero_weights():
    """At random angles the product of all Zs, which every gate turns, is among the smallest. At zero it is all."""
    layer = QFEConv2D(1, 5, ansatz="sim14", kernel_initializer="zeros", engine=PauliPropagation(max_terms=50))
    images = rows(10, 5).reshape(2, 5, 5, 1) / 10
    np.testing.assert_allclose(layer(images)[:, 0, 0, 0], np.cos(images).prod((1, 2, 3)), atol=1e-5)


def test_a_trained_model_loads_with_the_same_outputs(tmp_path, monkeypatch):
    x, limits = rows(16, 6), PauliPropagation(3, 12)
    model = keras.Sequential([keras.Input((6,)), QENN(noise=tfqnn.noise.generic(6), engine=limits, seed=0)])
    model.compile(keras.optimizers.Adam(0.1), "mse")
    losses = model.fit(x, np.cos(x), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    monkeypatch.setattr("tfqnn.engines.propagation.structure._BUILT", {})
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].options.engine == limits
    np.testing.assert_array_equal(loaded(x), model(x))


def test_tensorflow_ops_and_parameter_shift_give_the_same_truncated_function():
    layer, x = PQC("qaoa", 2, engine=PauliPropagation(max_terms=4), seed=0), rows(2, 4)
    expected = value_and_gradients(layer, x, np.ones((2, 4)))
    shifted = value_and_gradients(tfqnn.reconfigure(layer, gradient="parameter_shift"), x, np.ones((2, 4)))
    compiled = tf.function(step_of(layer, layer.kernel), jit_compile=True, autograph=False)(tf.constant(x))
    for found in (shifted, compiled):
        assert_each_close(found, expected, atol=1e-5)
    assert rms(layer.truncation_error(x)) > 1e-3


def test_a_structure_too_large_for_a_graph_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_INDICES_IN_A_GRAPH", 100)
    with pytest.raises(ValueError, match="too much for one graph"):
        keras.Sequential([keras.Input((4,)), PQC(engine=FEW)]).export(tmp_path, verbose=False)


def test_a_nan_stays_in_its_row_and_an_empty_batch_runs():
    layer, x = QENN(engine=FEW), rows(3, 4)
    x[1] = np.nan
    assert np.isnan(layer(x)).any(1).tolist() == [False, True, False]
    assert layer(x[:0]).shape == (0, 4)


def built_on_two_features():
    layer = PQC(engine=FEW)
    layer.build((1, 2))
    return layer


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: PQC(engine=FEW, readout="state_vector"), 'PauliPropagation cannot give readout="state_vector"'),
        (lambda: PQC(engine=FEW, encoding="state"), "PauliPropagation cannot start from an input state"),
        (lambda: PQC(engine=FEW, trajectories=5), "`trajectories` needs"),
        (lambda: PQC(engine=PauliPropagation), r"a tfqnn.PauliPropagation\(...\)"),
        (lambda: PQC(engine=FEW).truncation_error(np.zeros((0, 3))), "`x` must be a batch"),
        (lambda: built_on_two_features().truncation_error(rows(2, 3)), "does not fit"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_the_choice_of_strings_stays_what_saved_models_were_trained_with():
    """A file holds only the limits. These outputs, up to 0.1 from the exact ones, are those of format 2."""
    layer = QENN("sim14", noise=cirq.amplitude_damp(0.01), engine=PauliPropagation(3, 20))
    layer.build((1, 4))
    layer.kernel.assign(np.cos(np.arange(32)))
    outputs = layer(np.array([[0.1, 0.7, 1.3, 1.9]]))
    np.testing.assert_allclose(outputs, [[0.614146, 0.451118, 0.100187, -0.555203]], atol=1e-5)
