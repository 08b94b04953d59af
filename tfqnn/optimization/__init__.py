"""Optimizers that need the whole loss as a function of the weights, and so cannot run inside `fit`."""

from tfqnn.optimization.methods import minimize

__all__ = ["minimize"]
