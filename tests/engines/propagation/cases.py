"""Inputs, and the size of an error."""

import numpy as np


def rows(count, features):
    return np.random.default_rng(0).uniform(0, np.pi, (count, features)).astype("float32")


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
