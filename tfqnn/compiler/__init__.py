"""Turns a Cirq circuit into frozen programs, and plans how to run them. Nothing here imports TensorFlow."""
