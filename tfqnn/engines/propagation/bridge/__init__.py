"""Joins Pauli propagation to TensorFlow."""
