"""`Stack`, which builds every model, and the checks of its shapes."""

from collections.abc import Sequence
from typing import Any

import keras

from tfqnn.checks import check_count, is_positive
from tfqnn.layers.precision import angle_dtype

Widths = int | Sequence[int]
CHANNELS_LAST = "channels_last"  # whatever Keras's global setting is


def as_widths(argument: str, widths: Widths, at_least: int = 0) -> tuple[int, ...]:
    """One width or several, as a tuple."""
    values = tuple(widths) if isinstance(widths, Sequence) else (widths,)
    for width in values:
        check_count(argument, width)
    if len(values) < at_least:
        raise ValueError(f"`{argument}` needs at least {at_least} entry. Received: {argument}={widths!r}")
    return tuple(map(int, values))


def as_image_shape(argument: str, shape: Widths) -> tuple[int, ...]:
    """Checks for (height, width, channels)."""
    lengths = as_widths(argument, shape)
    if len(lengths) != 3:
        raise ValueError(f"`{argument}` must be (height, width, channels), such as (28, 28, 1). Received: {shape!r}")
    return lengths


class Stack:
    """A Sequential model in the making, whose layers share a dtype and each get a seed of their own.

    Args:
        name: The model's name, unless `options` has one.
        input_shape: The shape of one sample. Images have their channels last.
        options: The model's `name`, `dtype` and `seed`, and the other arguments of its quantum layers.
    """

    def __init__(self, name: str, input_shape: Sequence[int], options: dict[str, Any]) -> None:
        self._options = dict(options)
        self._name, self._seed = self._options.pop("name", name), self._options.pop("seed", None)
        if self._seed is not None:
            check_count("seed", self._seed, minimum=0)
        self._dtype = keras.dtype_policies.get(self._options.pop("dtype", None))
        self._input_dtype = angle_dtype(self._dtype.compute_dtype)
        self._input_shape = tuple(input_shape)
        self._sides = self._input_shape[:2]
        self._layers: list[keras.layers.Layer] = []
        self._seeds_drawn = 0

    def _next_seed(self) -> int | None:
        """The model's seed first. Layers with equal seeds would start alike and draw the same shots."""
        if self._seed is None:
            return None
        self._seeds_drawn += 1
        # A long stride keeps the models of neighbouring seeds from sharing any.
        return int(self._seed) + 1_000_003 * (self._seeds_drawn - 1)

    def add_scaling(self, scaling: keras.layers.Layer | None) -> None:
        if scaling is None:
            return
        if not isinstance(scaling, keras.layers.Layer):
            raise TypeError(f"`scaling` must be an adapted tfqnn.layers.AngleScaling. Received: scaling={scaling!r}")
        self._layers.append(scaling)

    def add(self, kind: type[keras.layers.Layer], *args: Any, **kwargs: Any) -> None:
        self._layers.append(kind(*args, **{"dtype": self._dtype, **kwargs}))

    def add_quantum(
        self,
        kind: type[keras.layers.Layer],
        *args: Any,
        weight_range: tuple[float, float] | None = None,
        **defaults: Any,
    ) -> None:
        """Adds a quantum layer, for which the user's options override `defaults` and the initial `weight_range`."""
        seed = self._next_seed()
        if weight_range is not None:
            defaults["kernel_initializer"] = keras.initializers.RandomUniform(*weight_range, seed=seed)
        self.add(kind, *args, seed=seed, **defaults | self._options)

    def add_classical(self, kind: type[keras.layers.Layer], *args: Any, **kwargs: Any) -> None:
        """Adds a layer with a seeded kernel."""
        self.add(kind, *args, kernel_initializer=keras.initializers.GlorotUniform(self._next_seed()), **kwargs)

    def add_pixels(self, pixel_max: float, top: float, crop: int | None = None) -> None:
        """Cuts the sides that are longer than `crop` around the centre, and scales `pixel_max` to `top`."""
        if not is_positive(pixel_max):
            raise ValueError(f"`pixel_max` must be the positive value of white. Received: pixel_max={pixel_max!r}")
        if crop is not None:
            check_count("crop", crop)
            if any(excess := [max(side - crop, 0) for side in self._sides]):
                margins = tuple((extra // 2, extra - extra // 2) for extra in excess)
                self.add(keras.layers.Cropping2D, margins, data_format=CHANNELS_LAST, dtype=self._input_dtype)
        self.add(keras.layers.Rescaling, top / float(pixel_max), dtype=self._input_dtype)

    def add_pooling(self, padding: str = "valid") -> None:
        self.add(keras.layers.MaxPooling2D, 2, padding=padding, data_format=CHANNELS_LAST)

    def add_flattening(self) -> None:
        if len(self._input_shape) > 1:
            self.add(keras.layers.Flatten, data_format=CHANNELS_LAST)

    def add_head(self, units: Sequence[int], outputs: int, activation: str = "softmax") -> None:
        """Adds hidden ReLU layers and an output layer."""
        self.add_flattening()
        for width in units:
            self.add_classical(keras.layers.Dense, width, activation="relu")
        self.add_classical(keras.layers.Dense, outputs, activation=activation)

    def model(self) -> keras.Sequential:
        return keras.Sequential(
            [keras.Input(self._input_shape, dtype=self._input_dtype), *self._layers], name=self._name
        )

    def image_model(self) -> keras.Sequential:
        """Builds a model that takes `padding`, `filters` and `crop`, or says which layer the image is too small for."""
        shape = (1, *self._input_shape)
        for layer in self._layers:
            window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
            if window and layer.padding == "valid" and (shape[1] < window[0] or shape[2] < window[1]):
                raise ValueError(
                    f"Images of shape {self._input_shape} have shrunk to {shape[1]}x{shape[2]} before a "
                    f"{window[0]}x{window[1]} {type(layer).__name__}. "
                    'Pass padding="same", fewer entries in `filters`, or larger images and `crop`.'
                )
            shape = layer.compute_output_shape(shape)
        return self.model()
