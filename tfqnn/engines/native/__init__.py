"""The `"native"` engine: compiled loops with NumPy arrays in and out. Only `bridge` imports TensorFlow."""
