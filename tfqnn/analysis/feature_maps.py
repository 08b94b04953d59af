"""Shows what convolutions make of an image."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from tfqnn.arithmetic import divided_up
from tfqnn.layers import QFEConv2D

_CONVOLUTIONS = (QFEConv2D, keras.layers.Conv2D)
_COLUMNS, _PANEL_INCHES = 8, 1.25
Maps = list[tuple[keras.layers.Layer, Any]]


def _run(layer: keras.layers.Layer, inputs: Any, found: Maps) -> Any:
    """Calls a layer or model, and adds each convolution in it to `found`, with its output."""
    if isinstance(layer, keras.Sequential):
        for inner in layer.layers:
            inputs = _run(inner, inputs, found)
        return inputs
    if isinstance(layer, keras.Function):
        inner = [operation for operation in layer.operations if isinstance(operation, _CONVOLUTIONS)]
        outputs, maps = keras.Function(layer.input, (layer.output, [each.output for each in inner]))(inputs)
        found += zip(inner, maps, strict=True)
        return outputs
    outputs = layer(inputs)
    if isinstance(layer, _CONVOLUTIONS):
        found.append((layer, outputs))
    return outputs


def _channels(batch: Any, layer: keras.layers.Layer) -> np.ndarray:
    image = np.asarray(batch, float)[0]
    return np.moveaxis(image, -1, 0) if layer.data_format == "channels_last" else image


def _in_colour(channels: np.ndarray) -> np.ndarray:
    """Red, green and blue on one scale from 0 to 1, since pixels may run to 1, to 255 or to pi."""
    low = min(np.nanmin(channels), 0)
    return np.moveaxis((channels - low) / (np.nanmax(channels) - low or 1), 0, -1)


def _described(maps: np.ndarray) -> str:
    channels = "RGB" if maps.ndim == 4 else "1 channel" if len(maps) == 1 else f"{len(maps)} channels"
    return f"{maps.shape[1]} x {maps.shape[2]}, {channels}"


def plot_feature_maps(model_or_layer: keras.layers.Layer, image: Any) -> Figure:
    """Shows an image, and below it every filter's output for each convolution. A layer's maps share a colour scale.

    Args:
        model_or_layer: A `QFEConv2D` or `Conv2D`, or a Sequential or functional model that holds some.
        image: One input, without the batch axis. An array of (height, width) is given one channel.
            Three channels are drawn as red, green and blue.

    Example:
        >>> figure = plot_feature_maps(QFEConv2D(3, 2), np.eye(6))
        >>> sum(len(ax.images) for ax in figure.axes)
        4
    """
    if not isinstance(model_or_layer, keras.layers.Layer):
        raise TypeError(f"`model_or_layer` must be a Keras model or layer. Received: {model_or_layer!r}")
    image = np.asarray(image, "float32")
    if image.ndim not in (2, 3):
        raise ValueError(f"`image` must be one image without a batch axis, such as x[0]. Received shape {image.shape}")
    batch, found = image[None], Maps()
    # A model may itself take images without a channel axis.
    if image.ndim == 2 and len(getattr(model_or_layer, "input_shape", ())) != 3:
        data_format = getattr(model_or_layer, "data_format", keras.config.image_data_format())
        batch = np.expand_dims(batch, -1 if data_format == "channels_last" else 1)
    _run(model_or_layer, keras.ops.convert_to_tensor(batch), found)
    if not found:
        raise ValueError(
            "`model_or_layer` shows no QFEConv2D or Conv2D. If one is inside a subclassed model, give that layer."
        )

    pixels = image[None] if image.ndim == 2 else _channels(batch, found[0][0])
    groups = [("input", _in_colour(pixels)[None] if len(pixels) == 3 else pixels, "gray")]
    groups += [(layer.name, _channels(outputs, layer), "viridis") for layer, outputs in found]
    columns = min(_COLUMNS, max(len(maps) for _, maps, _ in groups))
    rows = [divided_up(len(maps), columns) for _, maps, _ in groups]
    heights = [count * _PANEL_INCHES + 0.35 for count in rows]
    figure = pyplot.figure(figsize=(columns * _PANEL_INCHES + 1, sum(heights)), layout="constrained")
    panels = figure.subfigures(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for panel, count, (name, maps, palette) in zip(panels, rows, groups, strict=True):
        panel.suptitle(f"{name}: {_described(maps)}", x=0.01, ha="left", fontsize=10)
        axes = panel.subplots(count, columns, squeeze=False).ravel()
        for ax in axes:
            ax.set_axis_off()
        for ax, values in zip(axes, maps, strict=False):
            shown = ax.imshow(values, cmap=palette, vmin=maps.min(), vmax=maps.max())
        if maps.ndim == 3:  # a picture in colour has no scale
            panel.colorbar(shown, ax=axes, aspect=12 * count).ax.tick_params(labelsize=8)
    return figure
