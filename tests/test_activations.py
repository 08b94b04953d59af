import numpy as np
import pytest
import tensorflow as tf

from tfqnn import activations


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_polar_angle_has_a_finite_slope_at_the_poles_and_keeps_nan(dtype):
    z = tf.constant([1, -1, 1.001, 0.5, np.nan], dtype)
    with tf.GradientTape() as tape:
        tape.watch(z)
        angles = activations.polar_angle(z)
    np.testing.assert_allclose(angles, [0, 1, 0, 1 / 3, np.nan], atol=1e-3)
    assert angles.dtype == dtype and np.isfinite(tape.gradient(angles, z)[:4]).all()
