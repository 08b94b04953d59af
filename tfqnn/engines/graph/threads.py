"""The number of threads, which every engine takes from TensorFlow's setting."""

import os

import tensorflow as tf

from tfqnn.engines.machine import MACHINE


def threads() -> int:
    """How many threads share an op."""
    chosen = tf.config.threading.get_intra_op_parallelism_threads() or int(os.getenv("TF_NUM_INTRAOP_THREADS") or 0)
    return chosen if chosen > 0 else MACHINE.cores
