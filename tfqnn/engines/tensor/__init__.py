"""The `"state_vector"` and `"pauli"` engines: plain TensorFlow ops, which can be exported and compiled by XLA."""
