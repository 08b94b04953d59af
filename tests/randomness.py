"""For tests that a seed argument leaves the global generators alone."""

import random

import numpy as np


def global_random_state():
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), key.tolist(), position
