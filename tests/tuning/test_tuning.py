import gc
import os
import signal
import subprocess
import sys
import weakref

import cirq
import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf
from keras_tuner.errors import FailedTrialError, FatalValueError

from tests.paths import ROOT
from tfqnn.tuning import ImageHyperModel, TabularHyperModel

X = np.random.default_rng(0).uniform(100, 900, (16, 2)).astype("float32")
Y = (X[:, 0] > 500).astype(int)
# Its range is not that of X, so that adapting to it would show.
VALIDATION = (X[:8] * 1.5, Y[:8])
TUNERS = {
    "RandomSearch": {"max_trials": 2},
    "BayesianOptimization": {"max_trials": 3, "num_initial_points": 2},
    "Hyperband": {"max_epochs": 2, "factor": 2},
}


def small(classes=2, **arguments):
    settings = {"ansatz": "qaoa", "depth": 1, "encoding": "ry", "observable": "z", "reupload": False, "batch_size": 16}
    return TabularHyperModel(2, classes, **settings | arguments)


def make_tuner(kind, directory, hypermodel=None, **arguments):
    arguments = TUNERS[kind] | arguments
    return getattr(keras_tuner, kind)(hypermodel or small(), "val_loss", directory=directory, seed=1, **arguments)


def search(tuner, *callbacks):
    tuner.search(X, Y, validation_data=VALIDATION, callbacks=list(callbacks), verbose=0)


def statuses(tuner):
    return [trial.status for _, trial in sorted(tuner.oracle.trials.items())]


def when_training(action):
    """A callback that calls `action(model)`. Tuners copy their callbacks, but not the functions in them."""

    class Callback(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            action(self.model)

    return Callback()


def stop_in_trial(number, stop):
    trials = iter(range(number + 1))
    return when_training(lambda _: next(trials) == number and stop())


def interrupt():
    raise KeyboardInterrupt


def assert_best_model_repeats_its_trial(tuner, x, y):
    model = tuner.get_best_models()[0]
    assert model.evaluate(x, y, verbose=0)[0] == tuner.oracle.get_best_trials()[0].score
    return model


def assert_exports(model, x, directory):
    model.export(str(directory / "served"), verbose=False)
    served = tf.saved_model.load(str(directory / "served"))
    np.testing.assert_allclose(served.serve(x), model(x), rtol=1e-5)


def assert_scaled_to_angles(model, x):
    angles = model.layers[0](x).numpy()
    np.testing.assert_allclose([angles.min(0), angles.max(0)], [[0, 0], [np.pi, np.pi]], atol=1e-5)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_random_search_resumes_after_sigkill(tmp_path):
    script = (
        "from tests.tuning.test_tuning import *\n"
        "search(make_tuner('RandomSearch', '.'), stop_in_trial(1, lambda: os.kill(os.getpid(), signal.SIGKILL)))"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, timeout=240
    )
    assert run.returncode == -signal.SIGKILL, run.stderr.decode()
    tuner, trained = make_tuner("RandomSearch", tmp_path), []
    assert statuses(tuner) == ["COMPLETED", "RUNNING"]
    search(tuner, when_training(trained.append))
    assert (statuses(tuner), len(trained)) == (["COMPLETED"] * 2, 1)
    model = assert_best_model_repeats_its_trial(tuner, *VALIDATION)
    assert_scaled_to_angles(model, X)
    assert_exports(model, X, tmp_path)


@pytest.mark.parametrize(("kind", "trials"), [("BayesianOptimization", 3), ("Hyperband", 5)])
def test_other_tuners_resume_and_free_old_trials(kind, trials, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        search(make_tuner(kind, tmp_path), stop_in_trial(1, interrupt))
    tuner, layers = make_tuner(kind, tmp_path), []
    search(tuner, when_training(lambda model: layers.append(weakref.ref(model.layers[1]))))
    assert (statuses(tuner), len(layers)) == (["COMPLETED"] * trials, trials - 1)
    assert_best_model_repeats_its_trial(tuner, *VALIDATION)
    gc.collect()
    assert [layer() for layer in layers] == [None] * len(layers)


def test_a_trials_graphs_are_freed():
    graphs, hypermodel, hp = [], small(), keras_tuner.HyperParameters()

    def spy(kernel):
        if not tf.executing_eagerly():
            graphs.append(weakref.ref(tf.compat.v1.get_default_graph()))
        return 0 * tf.reduce_sum(kernel)

    model = hypermodel.build(hp)
    model.layers[1].kernel.regularizer = spy
    hypermodel.fit(hp, model, X, Y, verbose=0)
    del model
    gc.collect()
    assert graphs and not any(graph() for graph in graphs)


def test_noisy_image_regression_repeats_its_trial_and_exports(tmp_path):
    images = np.random.default_rng(0).uniform(0, 255, (8, 3, 3, 1)).astype("float32")
    targets = 1000 + images.mean((1, 2, 3))
    hypermodel = ImageHyperModel((3, 3, 1), None, ansatz="qaoa", depth=1, kernel_size=2, noise=cirq.depolarize(0.01))
    tuner = make_tuner("RandomSearch", tmp_path, hypermodel, max_trials=1)
    tuner.search(images, targets, validation_data=(images, targets), verbose=0)
    model = assert_best_model_repeats_its_trial(tuner, images, targets)
    assert model.layers[1].simulation.is_noisy
    np.testing.assert_allclose(model(images)[:, 0], targets, rtol=0.2)
    assert_exports(model, images, tmp_path)


@pytest.mark.parametrize("source", ["validation_split", "dataset"])
def test_scaling_and_batches_come_from_the_training_rows(source):
    hypermodel, hp = small(batch_size=6), keras_tuner.HyperParameters()
    model = hypermodel.build(hp)
    if source == "dataset":
        hypermodel.fit(hp, model, tf.data.Dataset.from_tensor_slices((X, Y)).batch(2), epochs=2, verbose=0)
    else:
        x, y = np.concatenate([X, 10 * X]), np.tile(Y, 2)
        hypermodel.fit(hp, model, x, y, validation_split=0.5, epochs=2, verbose=0)
    assert_scaled_to_angles(model, X)
    assert model.optimizer.iterations.numpy() == 2 * 3


def test_oversized_trials_fail_alone_even_as_the_default(tmp_path):
    # A GridSearch takes the settings in order: four failures in a row, the default first.
    hypermodel = small(qubits=[60, 61, 62, 63, 2], observable="parity", engine="state_vector", learning_rate=0.1)
    tuner = keras_tuner.GridSearch(hypermodel, "val_loss", directory=tmp_path, max_consecutive_failed_trials=None)
    search(tuner)
    assert statuses(tuner) == ["FAILED"] * 4 + ["COMPLETED"]
    assert "The circuit is too large" in tuner.oracle.trials["0000"].message
    assert tuner.get_best_hyperparameters()[0]["qubits"] == 2


def test_a_model_that_could_not_be_built_says_why():
    model = ImageHyperModel((2, 2, 1), 2, kernel_size=3).build(keras_tuner.HyperParameters())
    with pytest.raises(FailedTrialError, match=r"(?s)`kernel_size`.*max_consecutive_failed_trials=None"):
        model.predict(np.zeros((1, 2, 2, 1)))


@pytest.mark.parametrize(
    ("hypermodel", "own"),
    [(TabularHyperModel(2, 2), {"reupload"}), (ImageHyperModel((3, 3, 1), 2), {"filters", "kernel_size"})],
)
def test_default_spaces_search_every_setting(hypermodel, own):
    hp = keras_tuner.HyperParameters()
    hypermodel.build(hp)
    searched = {entry.name for entry in hp.space if type(entry).__name__ != "Fixed"}
    assert searched == {"ansatz", "depth", "encoding", "observable", "learning_rate", "batch_size"} | own


def test_drawn_settings_reach_the_model():
    hp = keras_tuner.HyperParameters()
    settings = {"ansatz": "sim15", "depth": 2, "encoding": "rz", "observable": "zz", "reupload": True}
    for name, value in (settings | {"learning_rate": 0.25}).items():
        hp.Fixed(name, value)
    model = TabularHyperModel(3, 4).build(hp)
    blueprint, (a, b, c) = model.layers[1].blueprint, map(cirq.Z, cirq.LineQubit.range(3))
    assert (blueprint.ansatz, blueprint.depth, blueprint.encoding, blueprint.reupload) == ("sim15", 2, "rz", True)
    assert list(blueprint.observables) == [cirq.PauliSum.wrap(a * b), cirq.PauliSum.wrap(b * c)]
    assert (model.output_shape, model.optimizer.learning_rate.numpy()) == ((None, 4), 0.25)


@pytest.mark.parametrize("encoding", ["arcsin", "amplitude"])
def test_encodings_of_other_ranges_take_data_beyond_the_training_range(encoding):
    model = small(encoding=encoding).build(keras_tuner.HyperParameters())
    model.layers[0].adapt(X)
    assert np.isfinite(model(VALIDATION[0])).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classes": 1}, "`classes` must be"),
        ({"ansatz": ["qaoa", "qoao"]}, "qoao"),
        ({"ansatz": cirq.Circuit()}, "`ansatz` takes names.*register_ansatz"),
        ({"encoding": []}, "`encoding` is empty"),
        ({"depth": [1, 0]}, "`depth` must be"),
        ({"observable": "x"}, "`observable` must be one of"),
        ({"reupload": "yes"}, "`reupload` must be"),
        ({"learning_rate": (0.1, 0.01)}, "`learning_rate` must be"),
        ({"engine": "fast"}, "`engine` must be"),
        ({"depths": 2}, "depths"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        small(**arguments)


def test_an_image_needs_a_channel_axis():
    with pytest.raises(ValueError, match=r"`input_shape` must be \(height, width, channels\)"):
        ImageHyperModel((8, 8), 2)


def test_bad_data_ends_the_search_at_once(tmp_path):
    tuner, rows = make_tuner("RandomSearch", tmp_path), tf.data.Dataset.from_tensor_slices((X, Y))
    for arguments, message in [
        ({"x": X[:, :1], "y": Y}, "`x` must hold samples of shape"),
        ({"x": X, "y": np.eye(2)[Y]}, "`y` must hold one number"),
        ({"x": X, "y": Y + 1}, "integers from 0 to 1"),
        ({"x": X}, "`y` is missing"),
        ({"x": X, "y": Y, "batch_size": 4}, "`batch_size` is a searched setting"),
        ({"x": rows}, "must hold batches"),
        ({"x": rows.batch(4).repeat()}, "must be finite"),
    ]:
        with pytest.raises(FatalValueError, match=message):
            tuner.search(**arguments, verbose=0)
