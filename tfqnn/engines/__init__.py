"""Runs compiled programs on tensors. Nothing here imports Keras."""
