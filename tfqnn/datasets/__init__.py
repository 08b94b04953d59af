"""The papers' data. Each loader returns `(x_train, y_train), (x_test, y_test)` as NumPy arrays.

Tables have labels ±1. Images have shape (samples, height, width, 1), pixels from 0 to 255, and class numbers as labels.
"""

from tfqnn.datasets.images import digits, mnist
from tfqnn.datasets.sampling import random_labels
from tfqnn.datasets.tabular import quantum_synthetic, wine

__all__ = ["digits", "mnist", "quantum_synthetic", "random_labels", "wine"]
