"""Runs `Program`s on tensors: the table of engines, `Plan`, and the choice among plans. Nothing here imports Keras."""
