"""`Program`, the form of a circuit that every engine runs, and exact passes over it. No TensorFlow."""
