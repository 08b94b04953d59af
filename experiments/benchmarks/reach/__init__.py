"""Circuits past one state vector: wide exact ones, trajectories, and Pauli propagation."""
