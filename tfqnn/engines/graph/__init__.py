"""TensorFlow helpers that every engine shares: angles, chunks, small products and custom gradients."""
