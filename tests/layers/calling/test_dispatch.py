"""Which calls reach the native engine, and that nothing which needs plain TensorFlow does."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.oracle import assert_each_close, assert_each_equal, step_of
from tfqnn.engines.native.runner import Runner

X = np.linspace(0, 3, 28, dtype="float32").reshape(7, 4)
SPEC = tf.TensorSpec([None, 4])


@pytest.fixture
def native_calls(monkeypatch):
    """Gives what the native engine has done since it was last asked."""
    seen = []
    for name in ("forward", "backward"):

        def spy(*arguments, name=name, method=getattr(Runner, name), **options):  # noqa: B008
            seen.append(name)
            return method(*arguments, **options)

        monkeypatch.setattr(Runner, name, spy)

    def since_last():
        found, seen[:] = list(seen), []
        return found

    return since_last


def model_on(engine, depth=2, **options):
    return keras.Sequential([keras.Input((4,)), tfqnn.layers.QENN("sim14", depth, engine=engine, seed=0, **options)])


def test_auto_is_native_in_keras_in_eager_calls_and_in_training_loops(native_calls):
    model = model_on("auto")
    model.compile("sgd", "mse")
    model.fit(X, X, batch_size=4, verbose=0)
    assert native_calls() == ["forward", "backward"] * 2  # the last, partial batch too is computed once
    for call in (lambda: model.evaluate(X, X, verbose=0), lambda: model.predict(X, verbose=0), lambda: model(X)):
        call()
        assert native_calls() == ["forward"]
    step = step_of(model, model.layers[0].kernel)
    for own_loop in (step, tf.function(step, input_signature=[SPEC])):
        own_loop(tf.constant(X))
        assert native_calls() == ["forward", "backward"]
    explanation = model.layers[0].explain()
    assert 'Engine: "native"' in explanation
    assert 'Engine in exports, under XLA and for second derivatives: "state_vector"' in explanation


@pytest.mark.parametrize("engine", ["auto", "native"])
def test_exports_and_xla_hold_no_callback_even_after_training(native_calls, tmp_path, engine):
    model = model_on(engine)
    model.compile("sgd", "mse")
    model.fit(X, X, verbose=0)
    expected = model.predict(X, verbose=0)
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.serve = tf.function(lambda x: model(x), input_signature=[SPEC])
    module.serve(X)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x), [SPEC])
    native_calls()
    writers = [lambda path: model.export(path, verbose=False), lambda path: tf.saved_model.save(module, path)]
    for number, write in enumerate([*writers, lambda path: archive.write_out(path, verbose=False)]):
        write(path := str(tmp_path / str(number)))
        assert b"PyFunc" not in (tmp_path / str(number) / "saved_model.pb").read_bytes()
        served = tf.saved_model.load(path)
        np.testing.assert_allclose(served.serve(X), expected, atol=1e-5)
    model.compile("sgd", "mse", jit_compile=True)
    np.testing.assert_allclose(model.predict(X, verbose=0), expected, atol=1e-5)
    assert native_calls() == []


def test_a_concrete_function_can_be_saved_or_is_refused(native_calls, tmp_path):
    for engine in ("auto", "native"):
        model, module = model_on(engine), tf.Module()
        module.weights = [weight.value for weight in model.weights]
        module.serve = tf.function(partial(model.call, training=False)).get_concrete_function(SPEC)
        module.serve(tf.constant(X))
        assert native_calls() == ["forward"] * (engine == "native")
        if engine == "auto":
            tf.saved_model.save(module, str(tmp_path))
            continue
        with pytest.raises(ValueError, match="traced for tfqnn's native engine"):
            tf.saved_model.save(module, str(tmp_path))


def test_derivatives_of_every_kind_agree_with_the_tensor_engines():
    def derivatives(model):
        x, kernel = tf.constant(X[:2]), model.layers[0].kernel.value

        @tf.function
        def penalty_gradient():
            with tf.GradientTape() as outer:
                penalty = tf.reduce_sum(step_of(lambda x: model(x) ** 2)(x)[1] ** 2)
            return outer.gradient(penalty, kernel)

        with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
            tape.watch(x)
            y = model(x)
        return penalty_gradient(), tape.batch_jacobian(y, x), forward.jvp(y)

    assert_each_close(derivatives(model_on("native", 1)), derivatives(model_on("state_vector", 1)), atol=1e-4)


@pytest.mark.parametrize(
    "gradient", ["parameter_shift", tfqnn.NaturalGradient(), tfqnn.NaturalGradient("full")], ids=str
)
def test_other_gradients_run_natively(native_calls, gradient):
    found, expected = (
        step_of(model, model.layers[0].kernel)(tf.constant(X[:2]))[2]
        for model in (model_on("native", gradient=gradient), model_on("state_vector", gradient=gradient))
    )
    assert native_calls().count("forward") > 1
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_diagnostics_run_natively(native_calls):
    for diagnostic in (
        lambda: tfqnn.analysis.expressibility("sim14", samples=10),
        lambda: tfqnn.analysis.gradient_variance("sim14", 5, 3, samples=4),
        lambda: tfqnn.analysis.metric_tensor(model_on("auto").layers[0], X),
    ):
        diagnostic()
        assert native_calls()


def test_threads_train_one_model_at_once():
    model = model_on("native")
    step = tf.function(step_of(model, model.layers[0].kernel), input_signature=[SPEC])
    batches = [np.tile(X, (rows, 1)) + rows for rows in range(1, 200, 5)]
    expected = list(map(step, batches))
    with ThreadPoolExecutor(4) as pool:
        for found, wanted in zip(pool.map(step, batches), expected, strict=True):
            assert_each_equal(found, wanted)
