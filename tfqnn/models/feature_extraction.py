"""Models 1 and 2 of Dou, Zhang and Cui (arXiv:2201.01246)."""

import math
from collections.abc import Sequence
from typing import Any

import cirq
import keras

from tfqnn.checks import check_count, invalid, is_positive
from tfqnn.compiler.frontend.source import as_observables
from tfqnn.layers import QFEConv2D
from tfqnn.layers.blueprint import Choice
from tfqnn.models.stack import CHANNELS_LAST, Stack, Widths, as_image_shape, as_widths

_KERNEL_SIZE = 3


def _check_gain(argument: str, gain: object) -> None:
    if gain is not None and not is_positive(gain):
        raise invalid(argument, "a positive number, or None to leave the observable as it is", gain)


def _patch_qubits(options: dict[str, Any]) -> Sequence[cirq.Qid]:
    """One per pixel, but fewer with an amplitude encoding."""
    layer = QFEConv2D(1, **{name: options[name] for name in ("kernel_size", "ansatz", "encoding") if name in options})
    return layer.blueprint.assemble(math.prod(layer.kernel_size)).qubits


def _mean_x(qubits: Sequence[cirq.Qid]) -> cirq.PauliSum:
    return cirq.PauliSum.from_pauli_strings([cirq.X(qubit) / len(qubits) for qubit in qubits])


class _ConvolutionStack(Stack):
    """Cropped pixels as angles, then quantum convolutions that read one observable, each at a scale of its own."""

    def __init__(
        self,
        name: str,
        input_shape: Sequence[int],
        crop: int | None,
        pixel_max: float,
        observable: Any,
        options: dict[str, Any],
    ) -> None:
        shape = as_image_shape("input_shape", input_shape)
        super().__init__(name, shape, {"data_format": CHANNELS_LAST, **options})
        self.add_pixels(pixel_max, math.pi, crop)
        self._observables, self._channels = as_observables(observable, "observable"), shape[2]

    def add_convolution(self, filters: int, gain: float | None, activation: Any) -> None:
        # The layer adds one expectation per channel, so the sum's spread grows with the root of their number.
        scale = 1.0 if gain is None else float(gain) / math.sqrt(self._channels)
        observables = [observable * scale for observable in self._observables]
        self.add_quantum(QFEConv2D, filters, observable=observables, activation=activation)
        self._channels = filters * len(observables)


def qfe_dense(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    *,
    filters: Widths = (16, 32),
    units: Widths = (120, 84),
    ansatz: Choice = "qaoa",
    depth: int = 3,
    observable: Any = None,
    gain: float | None = 6.0,
    activation: Any = "tanh",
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
        observable: A Pauli string or sum on the nine `cirq.LineQubit`s. By default the mean of their Xs.
        gain: Each convolution reads the observable times `gain`, over the root of its number of input channels.
            With `None` it reads the observable as it is.
        activation: Follows each convolution.
        padding: `"valid"`, or `"same"` for small images.
        crop: Sides longer than this are cut around the centre. `None` keeps the whole image.
        pixel_max: The value of white, which becomes a rotation by π.
        **options: The model's `name`, and further arguments of `layers.QFEConv2D`, such as `kernel_size`, `noise`
            and `seed`.

    Example:
        >>> qfe_dense((8, 8, 1), filters=2, units=16, kernel_size=2, depth=1).output_shape
        (None, 10)
    """
    check_count("classes", classes, minimum=2)
    _check_gain("gain", gain)
    options = {"kernel_size": _KERNEL_SIZE, "ansatz": ansatz, "depth": depth, "padding": padding, **options}
    if observable is None:
        observable = _mean_x(_patch_qubits(options))
    stack = _ConvolutionStack("qfe_dense", input_shape, crop, pixel_max, observable, options)
    for width in as_widths("filters", filters, at_least=1):
        stack.add_convolution(width, gain, activation)
        stack.add_pooling()
    stack.add_head(as_widths("units", units), classes)
    return stack.image_model()


def qfe_gap(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    *,
    filters: Widths = (16, 32),
    ansatz: Choice = "qaoa",
    depth: int = 3,
    observable: Any = None,
    gain: float | None = 2.0,
    activation: Any = None,
    last_gain: float | None = 48.0,
    last_activation: Any = None,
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
        observable: A Pauli string or sum on the nine `cirq.LineQubit`s. By default Z on the first, which the default
            ansatz and depth let see seven pixels. Give another for an ansatz that entangles less.
        gain: See `qfe_dense`. It is for the convolutions before the last.
        activation: Follows each convolution before the last. By default none: the next circuit is not linear.
        last_gain: The last convolution's `gain`. No weight can scale an expectation, so this sets how sure of a
            class the softmax can become.
        last_activation: Follows the last convolution. A bounded one bounds the logits too.
        padding: See `qfe_dense`.
        crop: See `qfe_dense`.
        pixel_max: See `qfe_dense`.
        **options: See `qfe_dense`. Unless they have a `bias_initializer`, the biases start at π/2.

    Example:
        >>> qfe_gap((8, 8, 1), 3, filters=2, kernel_size=2, depth=1).output_shape
        (None, 3)
    """
    check_count("classes", classes, minimum=2)
    _check_gain("gain", gain)
    _check_gain("last_gain", last_gain)
    options = {"kernel_size": _KERNEL_SIZE, "ansatz": ansatz, "depth": depth, "padding": padding, **options}
    # Z follows the cosine of the next layer's input, which is flat at 0 and steepest at π/2.
    options.setdefault("bias_initializer", keras.initializers.Constant(math.pi / 2))
    if observable is None:
        observable = cirq.Z(_patch_qubits(options)[0])
    stack = _ConvolutionStack("qfe_gap", input_shape, crop, pixel_max, observable, options)
    for position, width in enumerate(as_widths("filters", filters, at_least=1)):
        stack.add_convolution(width, gain, activation)
        if position == 0:
            stack.add_pooling()
    stack.add_convolution(classes, last_gain, last_activation)
    stack.add(keras.layers.GlobalAveragePooling2D, data_format=CHANNELS_LAST)
    stack.add(keras.layers.Activation, "softmax")
    return stack.image_model()
