"""Quantum kernels: Gram matrices of the states that a dense quantum layer prepares, and their training.

Each row's state is simulated once, and the matrix is a product of those, so no circuit is run for a pair of rows.
"""

from tfqnn.kernels.matrices import fidelity, projected
from tfqnn.kernels.training import TrainableKernel, alignment

__all__ = ["TrainableKernel", "alignment", "fidelity", "projected"]
