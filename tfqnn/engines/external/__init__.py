"""Engines that hand each circuit to another library: qsim, TensorFlow Quantum and Cirq's samplers."""
