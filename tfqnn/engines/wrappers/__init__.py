"""What works on every engine by wrapping its plan: shots, parameter shift, the natural gradient, amplitudes."""
