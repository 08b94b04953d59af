"""What must hold however the library is driven: repeatable runs, no leaks, no global changes, bounded loading."""

import gc
import sys
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import ops

import tfqnn
from tests.engines.tensor.forcing import starve_memory
from tests.oracle import step_of
from tests.processes import in_fresh_process
from tfqnn.planning import tuning

X = np.linspace(0, 3, 28, dtype="float32").reshape(7, 4)


def test_the_same_seed_gives_the_same_run_in_another_process():
    first, second = (in_fresh_process("seeded_run", PYTHONHASHSEED=hashing) for hashing in "12")
    assert first == second
    assert first["0"] != first["1"]


def test_importing_changes_no_global_setting():
    before, after = in_fresh_process("global_settings")
    assert after == before


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
def test_hostile_files_are_refused_under_caps_on_memory_and_time(tmp_path):
    outcomes = in_fresh_process("hostile_files", tmp_path)
    assert len(outcomes) > 20
    assert {name: found for name, (wanted, found) in outcomes.items() if wanted not in found} == {}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from Linux")
def test_memory_estimates_are_near_the_real_peaks():
    # Otherwise a case could reuse what malloc, or the pool that comes with oneDNN, has kept from the last one.
    found = in_fresh_process("memory_peaks", MALLOC_MMAP_THRESHOLD_=str(2**17), TF_ENABLE_ONEDNN_OPTS="0")
    del found["warm-up"]
    graph = 48 * 2**20  # no estimate counts the graph itself
    misses = {
        name: (estimate, peak)
        for name, (estimate, peak) in found.items()
        if not estimate / 3 < peak < 1.5 * estimate + graph
    }
    assert misses == {}


@pytest.mark.parametrize(
    "options", [{}, {"gradient": "parameter_shift", "shots": 10}, {"gradient": tfqnn.NaturalGradient("full")}], ids=str
)
def test_a_finished_model_leaves_no_graph_behind(monkeypatch, options):
    starve_memory(monkeypatch)
    monkeypatch.setattr(tuning, "FEWEST_SPARED", 4)
    graphs, trace = [], tf.Graph.__init__

    def spy(graph):
        trace(graph)
        graphs.append(weakref.ref(graph))

    def gradients():
        gc.collect()
        return {name for name in ops._gradient_registry.list() if name.startswith("CustomGradient")}

    keras.Sequential([keras.layers.Dense(1)]).predict(X, verbose=0)  # Keras and TensorFlow make a few graphs once
    before = gradients()
    monkeypatch.setattr(tf.Graph, "__init__", spy)
    model = keras.Sequential([keras.Input((4,)), tfqnn.layers.QENN("sim2", 6, engine="state_vector", **options)])
    model.compile("adam", "mse")
    model.fit(X, X, verbose=0)
    model(X)
    assert gradients() - before
    del model
    gc.collect()
    assert not gradients() - before
    assert graphs and not [graph().name for graph in graphs if graph()]


def test_a_layer_still_has_gradients_and_exports_once_its_model_is_gone(tmp_path):
    layer = tfqnn.layers.QENN(engine="state_vector")
    model = keras.Sequential([keras.Input((4,)), layer])
    model.compile("adam", "mse")
    # The eager call leaves a graph in the layer, whose gradient is first asked for after the model is gone.
    model.fit(X, X, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: layer(X))], verbose=0)
    del model
    keras.backend.clear_session()
    gc.collect()

    def slope(function):
        return step_of(function)(tf.constant(X))[1]

    expected = slope(tfqnn.reconfigure(layer, engine="qsim"))
    np.testing.assert_allclose(slope(layer), expected, atol=1e-5)
    keras.Sequential([keras.Input((4,)), layer]).export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    gc.collect()
    np.testing.assert_allclose(slope(served.serve), expected, atol=1e-5)
