"""No two calls draw the same shots, and a resumed run draws what it would have."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfqnn.layers import PQC

EVEN = tf.fill((64, 1), np.pi / 2)  # 64 fair coins, so that chance repeats no call


def coins(**options):
    return keras.Sequential([keras.Input((1,)), PQC("qaoa", shots=1, kernel_initializer="zeros", **options)])


def test_threads_the_export_and_datasets_draw_distinct_shots(tmp_path):
    model = coins()
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        called = list(pool.map(model, [EVEN] * 200))
        exported = list(pool.map(served.serve, [EVEN] * 200))
    mapped = list(tf.data.Dataset.from_tensors(EVEN).repeat(200).map(model, num_parallel_calls=4))
    for results in (called + mapped, exported):
        assert len({result.numpy().tobytes() for result in results}) == len(results)


def test_a_stateless_call_returns_its_state_and_changes_none():
    layer = coins(seed=0).layers[0]
    weights, state = (
        [tf.identity(v) for v in kind] for kind in (layer.trainable_variables, layer.non_trainable_variables)
    )
    first, state = layer.stateless_call(weights, state, EVEN)
    second, _ = layer.stateless_call(weights, state, EVEN)
    np.testing.assert_array_equal([first, second], [layer(EVEN), layer(EVEN)])


class _Crash(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 1:
            raise InterruptedError


def test_a_resumed_run_draws_what_the_uninterrupted_one_would(tmp_path):
    def run(*callbacks):
        keras.utils.set_random_seed(0)
        model = coins()
        model.compile("sgd", "mae", run_eagerly=True)
        history = model.fit(
            EVEN - 0.2, np.arange(64) % 2, epochs=3, callbacks=list(callbacks), shuffle=False, verbose=0
        )
        return history.history["loss"][-2:], model(EVEN).numpy()

    with pytest.raises(InterruptedError):
        run(keras.callbacks.BackupAndRestore(tmp_path), _Crash())
    np.testing.assert_equal(run(keras.callbacks.BackupAndRestore(tmp_path)), run())


def test_loaded_weights_leave_a_layer_its_own_seed(tmp_path):
    saved, other = coins(seed=0), coins(seed=1)
    saved.save_weights(tmp_path / "m.weights.h5")
    other.load_weights(tmp_path / "m.weights.h5")
    assert not np.array_equal(other(EVEN), saved(EVEN))
