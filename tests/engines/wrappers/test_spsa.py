import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tfqnn.layers import PQC, QFEConv2D


class CountingSampler(cirq.Sampler):
    def __init__(self):
        self.circuits, self._simulator = 0, cirq.Simulator(seed=0)

    def run_sweep(self, program, params, repetitions=1):
        results = self._simulator.run_sweep(program, params, repetitions)
        self.circuits += len(results)
        return results


def mean_gradients(layer, x, draws):
    def once(_):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x) ** 2)
        return tape.gradient(loss, [x, layer.kernel.value])

    found = tf.function(lambda: tf.map_fn(once, tf.range(draws), fn_output_signature=[tf.float32] * 2))()
    return [(part.numpy().mean(0), part.numpy().std(0) / draws**0.5) for part in found]


@pytest.mark.parametrize(
    ("make", "shape", "two_sided"),
    [(PQC, (2, 2), False), (lambda **kw: QFEConv2D(2, (1, 2), **kw), (1, 1, 3, 2), True)],
)
def test_the_estimates_average_to_the_gradient(make, shape, two_sided):
    x = tf.constant(np.random.default_rng(0).uniform(0, 3, shape), tf.float32)
    layer = make(gradient=tfqnn.SPSA(0.02, two_sided), seed=0)
    exact = make(seed=0)
    np.testing.assert_allclose(layer(x), exact(x), atol=1e-6)
    for (mean, error), (true, _) in zip(mean_gradients(layer, x, 400), mean_gradients(exact, x, 1), strict=True):
        assert (abs(mean - true) < 4 * error + 1e-3).all()
        assert 0 < error.max() < abs(true).max() / 8


def test_a_step_runs_each_row_twice_on_a_sampler():
    sampler = CountingSampler()
    model = keras.Sequential([keras.Input((2,)), PQC(depth=3, engine=sampler, shots=50, gradient=tfqnn.SPSA())])
    model.compile("sgd", "mse")
    before = model.get_weights()[0]
    model.fit(np.random.default_rng(0).random((6, 2)), np.ones((6, 2)), batch_size=3, verbose=0)
    assert sampler.circuits == 2 * 6
    assert (model.get_weights()[0] != before).any()


def test_a_saved_model_trains_as_the_original_does(tmp_path):
    x = np.linspace(0, 3, 8)[:, None]
    model = keras.Sequential([keras.Input((1,)), PQC(gradient=tfqnn.SPSA(0.05), seed=1)])
    model.compile(keras.optimizers.SGD(0.3), "mse")
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].options.gradient == tfqnn.SPSA(0.05)
    first, second = (m.fit(x, np.sin(x), epochs=40, shuffle=False, verbose=0).history["loss"] for m in (model, loaded))
    assert first == second
    assert first[-1] < 0.01 < first[0]


@pytest.mark.parametrize("arguments", [{"perturbation": 0}, {"perturbation": "big"}, {"two_sided": "no"}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}` must be"):
        tfqnn.SPSA(**arguments)
