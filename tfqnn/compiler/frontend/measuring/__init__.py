"""The measurements, resets and classical controls that a user writes into a circuit."""
