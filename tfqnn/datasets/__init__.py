"""The papers' data, and quantum data that is computed on the spot. Whatever makes or loads samples belongs here.

A loader of labelled data returns `(x_train, y_train), (x_test, y_test)` as NumPy arrays. Tables and states have labels
±1. Images have shape (samples, height, width, 1), pixels from 0 to 255, and class numbers as labels.
"""

from tfqnn.datasets.images import digits, mnist
from tfqnn.datasets.quantum import bars_and_stripes, excited_cluster_states, ising_chain, xxz_chain
from tfqnn.datasets.sampling import random_labels
from tfqnn.datasets.spin_chains import ising_ground_state, xxz_ground_state
from tfqnn.datasets.tabular import quantum_synthetic, wine

__all__ = [
    "bars_and_stripes",
    "digits",
    "excited_cluster_states",
    "ising_chain",
    "ising_ground_state",
    "mnist",
    "quantum_synthetic",
    "random_labels",
    "wine",
    "xxz_chain",
    "xxz_ground_state",
]
