"""The image models: the QCNN of Qian et al. (arXiv:2106.04975), and models 1 and 2 of Dou et al. (arXiv:2201.01246)."""

import math
from collections.abc import Sequence
from typing import Any

import cirq
import keras
import sympy

from tfqnn.activations import centered_angle, polar_angle
from tfqnn.checks import check_count
from tfqnn.layers import QFEConv2D
from tfqnn.layers.blueprint import Choice
from tfqnn.models.stack import Stack, Widths, as_image_shape, as_widths
from tfqnn.models.tabular import WEIGHT_RANGE

# (control, target). Qubit 0 is read, so it must be a target: as a control, no weight could affect its Z.
_QCNN_PAIRS = [(1, 0), (3, 2), (2, 0)]
_KERNEL_SIZE = 3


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
        data_format="channels_last",
        weight_range=WEIGHT_RANGE,
    )
    stack.add_head([32], classes)
    return stack.image_model()


def _mean_z(kernel_size: Widths) -> cirq.PauliSum:
    sides = as_widths("kernel_size", kernel_size, at_least=1)
    qubits = cirq.LineQubit.range(sides[0] * sides[-1])
    return cirq.PauliSum.from_pauli_strings([cirq.Z(qubit) / len(qubits) for qubit in qubits])


def _qfe_stack(
    name: str, input_shape: Sequence[int], classes: int, crop: int | None, pixel_max: float, options: dict[str, Any]
) -> Stack:
    check_count("classes", classes, minimum=2)
    layer_options = {"kernel_size": _KERNEL_SIZE, "data_format": "channels_last", **options}
    stack = Stack(name, as_image_shape("input_shape", input_shape), layer_options)
    stack.add_pixels(pixel_max, math.pi, crop)
    return stack


def qfe_dense(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    *,
    filters: Widths = (4, 8),
    units: Widths = (120, 84),
    ansatz: Choice = "qaoa",
    depth: int = 3,
    observable: Any = None,
    activation: Any = centered_angle,
    padding: str = "valid",
    crop: int | None = 22,
    pixel_max: float = 255,
    **options: Any,
) -> keras.Sequential:
    """Model 1 of Dou et al.: 3x3 quantum convolutions, each with max pooling, then dense layers and a softmax.

    Args:
        input_shape: (height, width, channels).
        classes: The number of output probabilities.
        filters: The width of each convolution.
        units: The width of each hidden dense layer.
        ansatz: See `layers.QFEConv2D`.
        depth: How often each filter repeats the ansatz.
        observable: A Pauli string or sum on the nine `cirq.LineQubit`s. By default the product of all Zs.
        activation: Follows each convolution. With the paper's range, `activations.angle`, the model barely trains.
        padding: `"valid"`, or `"same"` for small images.
        crop: Sides longer than this are cut around the centre. `None` keeps the whole image.
        pixel_max: The value of white, which becomes a rotation by π.
        **options: The model's `name`, and further arguments of `layers.QFEConv2D`, such as `kernel_size`, `noise`
            and `seed`.

    Example:
        >>> qfe_dense((8, 8, 1), filters=2, units=16, kernel_size=2, depth=1).output_shape
        (None, 10)
    """
    options |= {"ansatz": ansatz, "depth": depth, "observable": observable, "padding": padding}
    stack = _qfe_stack("qfe_dense", input_shape, classes, crop, pixel_max, options)
    for width in as_widths("filters", filters, at_least=1):
        stack.add_quantum(QFEConv2D, width, activation=activation)
        stack.add_pooling()
    stack.add_head(as_widths("units", units), classes)
    return stack.image_model()


def qfe_gap(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    *,
    filters: Widths = (4, 8),
    ansatz: Choice = "qaoa",
    depth: int = 3,
    observable: Any = None,
    activation: Any = centered_angle,
    padding: str = "valid",
    crop: int | None = 22,
    pixel_max: float = 255,
    **options: Any,
) -> keras.Sequential:
    """Model 2 of Dou et al., which has no dense layer.

    It is 3x3 quantum convolutions with max pooling after the first, a last one with a filter per class, global
    average pooling and a softmax.

    Args:
        input_shape: See `qfe_dense`.
        classes: See `qfe_dense`.
        filters: The width of each convolution before the last.
        ansatz: See `qfe_dense`.
        depth: See `qfe_dense`.
        observable: A Pauli string or sum on the nine `cirq.LineQubit`s. By default the mean of the Zs, since with
            their product this model stays at chance for long.
        activation: See `qfe_dense`.
        padding: See `qfe_dense`.
        crop: See `qfe_dense`.
        pixel_max: See `qfe_dense`.
        **options: See `qfe_dense`.

    Example:
        >>> qfe_gap((8, 8, 1), 3, filters=2, kernel_size=2, depth=1).output_shape
        (None, 3)
    """
    if observable is None:
        observable = _mean_z(options.get("kernel_size", _KERNEL_SIZE))
    options |= {"ansatz": ansatz, "depth": depth, "observable": observable, "padding": padding}
    stack = _qfe_stack("qfe_gap", input_shape, classes, crop, pixel_max, options)
    for position, width in enumerate([*as_widths("filters", filters, at_least=1), classes]):
        stack.add_quantum(QFEConv2D, width, activation=activation)
        if position == 0:
            stack.add_pooling()
    stack.add(keras.layers.GlobalAveragePooling2D, data_format="channels_last")
    stack.add(keras.layers.Activation, "softmax")
    return stack.image_model()
