"""Classical baselines, which take the same inputs and labels as the quantum models."""

from collections.abc import Sequence

import keras

from tfqnn.checks import check_count
from tfqnn.models.stack import CHANNELS_LAST, Stack, Widths, as_image_shape, as_widths


def mlp(
    features: int | Sequence[int],
    outputs: int = 1,
    hidden: Widths = 5,
    *,
    scaling: keras.layers.Layer | None = None,
    pixel_max: float = 255,
    seed: int | None = None,
) -> keras.Sequential:
    """A multilayer perceptron with ReLUs.

    Args:
        features: The number of features, or (height, width, channels) for images, which are scaled and flattened.
        outputs: One output is a tanh, for labels ±1 as with `qnnn`. More are softmax probabilities.
        hidden: The width of each hidden layer. Qian et al. use 5 on Wine, 32 on MNIST and 128 on random labels.
        scaling: An adapted `AngleScaling` to put in front.
        pixel_max: For images, the value of white.
        seed: Seeds the initial weights.

    Example:
        >>> mlp(13, 1).count_params()
        76
    """
    check_count("outputs", outputs)
    shape = as_widths("features", features)
    stack = Stack("mlp", shape if len(shape) == 1 else as_image_shape("features", features), {"seed": seed})
    if len(shape) > 1:
        stack.add_pixels(pixel_max, 1.0)
    stack.add_scaling(scaling)
    stack.add_head(as_widths("hidden", hidden), outputs, "tanh" if outputs == 1 else "softmax")
    return stack.model()


def cnn(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    *,
    filters: Widths = (16, 32),
    units: Widths = (120, 84),
    kernel_size: int = 3,
    pooling: bool = True,
    padding: str = "valid",
    crop: int | None = 22,
    pixel_max: float = 255,
    seed: int | None = None,
) -> keras.Sequential:
    """`qfe_dense` with `Conv2D` and ReLU in place of each quantum convolution.

    Args:
        input_shape: See `qfe_dense`.
        classes: See `qfe_dense`.
        filters: See `qfe_dense`.
        units: See `qfe_dense`.
        kernel_size: The side of each kernel.
        pooling: Whether max pooling follows each convolution.
        padding: See `qfe_dense`.
        crop: See `qfe_dense`.
        pixel_max: The value of white, which is scaled to 1.
        seed: Seeds the initial weights.

    Example:
        >>> cnn((10, 10, 1), filters=8, units=32, kernel_size=2, pooling=False).count_params()  # shaped as `qcnn`
        21138
    """
    check_count("classes", classes, minimum=2)
    stack = Stack("cnn", as_image_shape("input_shape", input_shape), {"seed": seed})
    stack.add_pixels(pixel_max, 1.0, crop)
    for width in as_widths("filters", filters, at_least=1):
        stack.add_classical(
            keras.layers.Conv2D, width, kernel_size, padding=padding, activation="relu", data_format=CHANNELS_LAST
        )
        if pooling:
            stack.add_pooling()
    stack.add_head(as_widths("units", units), classes)
    return stack.image_model()
