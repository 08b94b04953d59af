"""The settings of Python and of the libraries, before and after all of tfqnn is imported."""

import importlib
import json
import logging
import os
import random
import sys
import warnings


def settings():
    import keras
    import matplotlib as mpl
    import numpy as np
    import tensorflow as tf
    from tensorflow.python.eager import context

    found = {
        "environment": os.environ,
        "warnings": warnings.filters,
        "logging": (logging.root.level, logging.root.handlers, tf.get_logger().level),
        "recursion": sys.getrecursionlimit(),
        "random": (hash(random.getstate()[1]), np.random.get_state()[1].sum(), np.random.get_state()[2]),
        "numpy": (np.geterr(), np.get_printoptions()),
        "matplotlib": dict.items(mpl.rcParams),
        "keras": (keras.config.floatx(), keras.config.dtype_policy().name, keras.config.image_data_format()),
        "safe mode": keras.src.saving.serialization_lib.in_safe_mode(),
        "tensorflow": (tf.config.functions_run_eagerly(), tf.config.optimizer.get_experimental_options()),
        "threads": tf.config.threading.get_intra_op_parallelism_threads(),
        # Once it has started, users can no longer choose devices or threads.
        "runtime started": context.context()._initialized,
    }
    return {name: repr(value) for name, value in found.items()}


if __name__ == "__main__":
    # What these change on import is their own doing.
    for name in ("cirq", "keras", "keras_tuner", "matplotlib.pyplot", "sklearn.datasets", "sklearn.model_selection"):
        importlib.import_module(name)
    before = settings()
    tfqnn = importlib.import_module("tfqnn")
    for name in tfqnn.__all__:
        getattr(tfqnn, name)
    print(json.dumps([before, settings()]))
