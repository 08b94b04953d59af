"""Runs the native engine where a process's life gets in the way. It prints what it saw."""

import json
import multiprocessing
import os
import signal
import threading
import time

import joblib
import numpy as np

import tfqnn
from tfqnn.engines.native import runner

X = np.linspace(0, 3, 1000 * 10).reshape(-1, 10)


def outputs():
    return tfqnn.layers.QENN("sim14", 2, engine="native", seed=0)(X).numpy()[-1].tolist()


def in_a_fork():
    """TensorFlow's own threads do not survive a fork, so this repeats the engine's part of a call."""
    calls, forward = [], runner.Runner.forward
    runner.Runner.forward = lambda *given, **options: calls.append((given, options)) or forward(*given, **options)
    here = outputs()
    runner.Runner.forward = forward
    (given, options), fork = calls[0], multiprocessing.get_context("fork")
    results = fork.SimpleQueue()
    child = fork.Process(
        target=lambda: results.put(forward(*given, **options | {"threads": 2})[0][0, 0, :, -1].tolist())
    )
    child.start()
    child.join(60)
    return here, None if results.empty() else results.get()


def seconds_after_ctrl_c():
    layer, rows = tfqnn.layers.QENN("sim14", 6), np.zeros((2**16, 18))  # an hour's work
    layer(rows[:1])
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        layer(rows)
    except KeyboardInterrupt:
        return time.perf_counter() - start - 1


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    here, forked = in_a_fork()
    (in_worker,) = joblib.Parallel(2)([joblib.delayed(outputs)()])
    found = {"here": here, "forked": forked, "worker": in_worker, "ctrl_c": seconds_after_ctrl_c(), "after": outputs()}
    print(json.dumps(found))
