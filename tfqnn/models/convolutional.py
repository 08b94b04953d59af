"""The QCNN of Qian et al. (arXiv:2106.04975)."""

import math
from collections.abc import Sequence
from typing import Any

import cirq
import keras
import sympy

from tfqnn.activations import polar_angle
from tfqnn.checks import check_count
from tfqnn.layers import QFEConv2D
from tfqnn.models.stack import CHANNELS_LAST, Stack, as_image_shape
from tfqnn.models.tabular import WEIGHT_RANGE

# (control, target). Qubit 0 is read, so it must be a target: as a control, no weight could affect its Z.
_QCNN_PAIRS = [(1, 0), (3, 2), (2, 0)]


def qcnn(
    input_shape: Sequence[int] = (10, 10, 1),
    classes: int = 10,
    *,
    filters: int = 8,
    pixel_max: float = 255,
    **options: Any,
) -> keras.Sequential:
    """The QCNN of Qian et al.: a 2x2 quantum convolution with 6 weights per filter, then Dense(32) and a softmax.

    Args:
        input_shape: (height, width, channels). The expectations of several channels are averaged.
        classes: The number of output probabilities.
        filters: The number of quantum filters.
        pixel_max: The value of white, which becomes a rotation by π.
        **options: The model's `name`, and the arguments of `layers.QuantumLayer`, such as `noise` and `seed`.

    Example:
        >>> qcnn(filters=2).layers[1].kernel.shape
        TensorShape([1, 2, 6])
    """
    check_count("classes", classes, minimum=2)
    shape = as_image_shape("input_shape", input_shape)
    qubits, weights = cirq.LineQubit.range(4), sympy.symbols("w:6")
    gates = [(rotation, pair) for pair in _QCNN_PAIRS for rotation in (cirq.rz, cirq.rx)]
    ansatz = cirq.Circuit(
        rotation(weight).controlled().on(qubits[control], qubits[target])
        for weight, (rotation, (control, target)) in zip(weights, gates, strict=True)
    )
    stack = Stack("qcnn", shape, options)
    stack.add_pixels(pixel_max, math.pi)
    stack.add_quantum(
        QFEConv2D,
        filters,
        2,
        ansatz=ansatz,
        weight_symbols=weights,
        encoding="rx",
        observable=cirq.Z(qubits[0]) / shape[2],  # the layer sums over channels, and acos needs [-1, 1]
        use_bias=False,
        activation=polar_angle,
        data_format=CHANNELS_LAST,
        weight_range=WEIGHT_RANGE,
    )
    stack.add_head([32], classes)
    return stack.image_model()
