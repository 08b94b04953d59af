"""Takes a few samples from a batch that a layer is asked about, with the checks that a call would make."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.engines.propagation.limits import some_rows


def samples_of(layer: keras.layers.Layer, x: Any) -> Any:
    """As tensors, for a layer that is then built. `x` is an array, [state, features], or None for no input."""
    is_pair = isinstance(x, list | tuple) and getattr(layer, "input_state", False) and len(x) == 2 == np.ndim(x[0])
    arrays = [np.asarray(part) for part in (x if is_pair else [np.zeros((1, 0)) if x is None else x])]
    shapes = [array.shape for array in arrays]
    if any(len(shape) < 2 or 0 in shape[:-1] for shape in shapes):
        raise ValueError(f"`x` must be a batch of inputs, and not be empty. Received shape {shapes[0]}")
    if not layer.built:
        unbatched = [(None, *shape[1:]) for shape in shapes]
        layer.build(unbatched if is_pair else unbatched[0])
    specs = keras.tree.flatten(layer.input_spec)
    for shape, spec in zip(shapes, specs, strict=False):
        ((axis, length),) = spec.axes.items()
        if len(shapes) != len(specs) or len(shape) != (spec.ndim or len(shape)) or shape[axis] != length:
            raise ValueError(f"`x` does not fit the layer {layer.name!r}, which takes {spec}. Received shape {shape}")
    tensors = [tf.constant(array[some_rows(len(array))]) for array in arrays]
    return tensors if is_pair else tensors[0]
