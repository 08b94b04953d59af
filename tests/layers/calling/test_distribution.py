"""Several devices and several workers, each of which needs processes of its own."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack

import keras
import numpy as np
import pytest

import tfqnn
from tests.paths import ROOT

TIMEOUT = 240

MIRRORED = """
import json
import keras, numpy as np, tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tfqnn.layers import PQC, QENN, QFEConv2D

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
rng = np.random.default_rng(0)
x, y = rng.uniform(0, 3, (8, 3, 2, 1)).astype("float32"), rng.normal(size=(8, 2)).astype("float32")


def gradients():
    # One step of plain descent at rate 1 moves the weights by the gradient.
    layers = [QFEConv2D(1, 2, seed=1), keras.layers.Flatten(), QENN(seed=2)]
    model = keras.Sequential([keras.Input(x.shape[1:]), *layers])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    before = [layer.kernel.numpy() for layer in layers[::2]]
    model.fit(x, y, batch_size=len(x), verbose=0)
    return [(old - layer.kernel.numpy()).ravel().tolist() for old, layer in zip(before, layers[::2])]


results = {"one": gradients()}
with strategy.scope():
    results["two"] = gradients()
    sampled = keras.Sequential([keras.Input((1,)), PQC(shots=1, seed=3, kernel_initializer="zeros")])
coins = tf.function(lambda: strategy.run(lambda: sampled(tf.fill((400, 1), np.pi / 2))))
steps = [strategy.experimental_local_results(coins()) for _ in range(2)]
results["coins"] = [replica.numpy().ravel().tolist() for step in steps for replica in step]
print(json.dumps(results))
"""

SEARCH = """
import json, os, pathlib, time
import keras, keras_tuner, numpy as np
from tfqnn.tuning import TabularHyperModel

name = os.environ["KERASTUNER_TUNER_ID"]
if name == "chief":  # it would check on its workers only every 20 s
    time.sleep = lambda seconds, sleep=time.sleep: sleep(min(seconds, 0.2))


class Meet(keras.callbacks.Callback):
    # Holds a trial until the other worker has one too, so that the faster cannot take them all.
    def on_train_begin(self, logs=None):
        with open(f"{name}.trials", "a") as log:
            log.write("x")
        while len(list(pathlib.Path().glob("*.trials"))) < 2:
            time.sleep(0.05)


x = np.random.default_rng(0).uniform(0, 50, (16, 2))
y = (x[:, 0] > 25).astype(int)
tuner = keras_tuner.RandomSearch(TabularHyperModel(2, 2, depth=1), "val_loss", max_trials=3, seed=1)
tuner.search(x, y, validation_data=(x, y), callbacks=[Meet()], verbose=0)
if name == "chief":
    trials = tuner.oracle.get_best_trials(3)
    loss = tuner.get_best_models()[0].evaluate(x, y, verbose=0)[0]
    print(json.dumps({"statuses": [t.status for t in trials], "score": trials[0].score, "loss": loss}))
"""


def start(stack, script, directory, name, **environment):
    """Starts a script that logs to files, and that the stack kills if it is still running."""
    streams = [stack.enter_context((directory / f"{name}.{kind}").open("w")) for kind in ("out", "err")]
    process = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=streams[0],
        stderr=streams[1],
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def finish(process, directory, name):
    """Waits for a script, and returns the lines that it printed."""
    assert process.wait(TIMEOUT) == 0, (directory / f"{name}.err").read_text()
    return (directory / f"{name}.out").read_text().splitlines()


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mirrored")
    with ExitStack() as stack:
        return json.loads(finish(start(stack, MIRRORED, directory, "run"), directory, "run")[-1])


def test_two_devices_give_the_gradient_of_one(mirrored):
    for one, two in zip(mirrored["one"], mirrored["two"], strict=True):
        assert np.abs(one).max() > 1e-2
        np.testing.assert_allclose(two, one, atol=2e-6)


def test_shots_are_independent_between_replicas_and_steps(mirrored):
    correlations = np.corrcoef(mirrored["coins"])
    assert correlations.shape == (4, 4)
    np.testing.assert_allclose(correlations, np.eye(4), atol=4 / np.sqrt(400))


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def test_two_workers_train_natively_as_one_would(tmp_path):
    """They run the manual's script."""
    (script,) = re.findall(
        r'(?ms)^```python title="train.py"\n(.*?)^```', (ROOT / "docs/engines.md").read_text("utf-8")
    )
    script += "\nprint('PyFunc' in str(train.get_concrete_function(batch).graph.as_graph_def()))"
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(2)]}
    configs = {f"worker{i}": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in (0, 1)}
    with ExitStack() as stack:
        processes = {
            name: start(stack, script, tmp_path, name, TF_CONFIG=config, no_grpc_proxy="127.0.0.1")
            for name, config in configs.items()
        }
        printed = [finish(process, tmp_path, name)[-2:] for name, process in processes.items()]
    x = np.random.default_rng(0).uniform(0, np.pi, (64, 4)).astype("float32")
    alone = keras.Sequential([keras.Input((4,)), tfqnn.layers.QENN("sim14", seed=0, engine="state_vector")])
    alone.compile(keras.optimizers.SGD(0.1), "mse")
    alone.fit(x, np.cos(x), batch_size=16, shuffle=False, verbose=0)
    for weights, is_native in printed:
        assert is_native == "True"
        np.testing.assert_allclose(json.loads(weights), alone.layers[0].kernel, atol=1e-5)


def test_two_workers_share_a_search(tmp_path):
    (port,) = free_ports(1)
    # gRPC would otherwise send even loopback traffic through a configured proxy.
    oracle = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": str(port), "no_grpc_proxy": "127.0.0.1"}
    with ExitStack() as stack:
        names = ("tuner0", "tuner1", "chief")
        processes = {name: start(stack, SEARCH, tmp_path, name, KERASTUNER_TUNER_ID=name, **oracle) for name in names}
        printed = {name: finish(process, tmp_path, name) for name, process in processes.items()}
    result = json.loads(printed["chief"][-1])
    assert sorted(len(log.read_text()) for log in tmp_path.glob("*.trials")) == [1, 2]
    assert result["statuses"] == ["COMPLETED"] * 3
    assert result["loss"] == pytest.approx(result["score"], rel=1e-5)
