"""There is no GPU to test on, so these read from the graphs where each matrix product is bound to run."""

from functools import partial

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.engines.tensor.forcing import force_plan
from tests.oracle import assert_each_close, step_of
from tfqnn.engines.graph import devices
from tfqnn.planning.methods import Method


def exposed_products(function):
    """The float32 matrix products that a GPU could take. A called function runs where its caller does."""
    graph = function.graph.as_graph_def()
    library = {each.signature.name: each.node_def for each in graph.library.function}

    def exposed(nodes):
        for node in nodes:
            if "CPU" not in node.device:
                if "MatMul" in node.op and any(value.type == tf.float32 for value in node.attr.values()):
                    yield node.name
                for name in (value.func.name for value in node.attr.values() if value.func.name):
                    yield from exposed(library[name])

    assert "MatMul" in str(graph)
    return list(exposed(graph.node))


def with_curvature(layer):
    def step(x):
        with tf.GradientTape() as tape:
            first = step_of(layer, layer.kernel)(x)
        return *first, tape.gradient(first[1], layer.kernel)

    return step


def rows(count):
    return tf.constant(np.random.default_rng(0).uniform(0, 1, (count, 3)), tf.float32)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_beside_a_gpu_no_product_of_any_order_meets_tf32(monkeypatch, jit_compile):
    layer, x = tfqnn.layers.QENN(depth=1, engine="state_vector"), rows(2000)  # so many are transposed by a product
    layer.build(x.shape)
    ordinary = tf.function(with_curvature(layer), autograph=False).get_concrete_function(x)
    assert exposed_products(ordinary)
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    guarded = tf.function(with_curvature(layer), autograph=False, jit_compile=jit_compile).get_concrete_function(x)
    assert not exposed_products(guarded)
    for ours, theirs in zip(guarded(x), ordinary(x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


@pytest.fixture
def tf32_off():
    tf.config.experimental.enable_tensor_float_32_execution(False)
    yield
    tf.config.experimental.enable_tensor_float_32_execution(True)


def test_a_gpu_may_simulate_once_tf32_is_off(monkeypatch, tf32_off):
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    layer = tfqnn.layers.QENN(engine="state_vector")
    assert exposed_products(tf.function(partial(layer), autograph=False).get_concrete_function(rows(2)))


@pytest.mark.parametrize("method", [Method.ROWS_FIRST, Method.FOLD, Method.CLOSED_FORM])
def test_an_export_names_the_cpu_whatever_its_own_process_has(monkeypatch, tmp_path, tf32_off, method):
    options = {"engine": force_plan(monkeypatch, method), "observables": [cirq.X(cirq.LineQubit(0))]}
    layer = tfqnn.layers.PQC(depth=1, encoding="arcsin", **options)
    keras.Sequential([keras.Input((3,)), layer]).export(tmp_path, verbose=False)
    served, x = tf.saved_model.load(tmp_path), rows(2)
    step = tf.function(step_of(served.serve, *served.trainable_variables), autograph=False).get_concrete_function(x)
    assert not exposed_products(step)
    assert_each_close(step(x), step_of(layer, layer.kernel)(x), atol=1e-5)


def test_a_model_beside_a_gpu_fits_and_exports(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    model, x = keras.Sequential([keras.Input((3,)), tfqnn.layers.PQC(depth=1, seed=0)]), rows(5)
    model.compile(keras.optimizers.SGD(0.1), "mse")
    losses = model.fit(x, tf.ones([5, 3]), batch_size=4, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(served.serve(x), model(x), atol=1e-6)
