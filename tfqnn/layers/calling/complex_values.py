"""Checks input states, and keeps an imaginary part from being dropped, by a layer or by Keras around it."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfqnn.engines.graph.tensorflow_internals import may_be_under_xla

# Far above what single precision loses in a deep circuit.
NORM_TOLERANCE = 1e-4
_LAYER_CALL = inspect.unwrap(keras.layers.Layer.__call__).__code__
_KERAS_STEPS = (keras.Model.train_step.__code__, keras.Model.test_step.__code__)


def complex_dtype(real_dtype: str) -> str:
    return "complex128" if real_dtype == "float64" else "complex64"


def _is_complex(dtype: Any) -> bool:
    return "complex" in str(dtype)


def check_real(layer: keras.layers.Layer, dtype: Any) -> None:
    if _is_complex(dtype):
        raise TypeError(
            f"{type(layer).__name__} takes real features. Received dtype {tf.as_dtype(dtype).name}. For complex "
            'states, use PQC(encoding="state") or CircuitLayer(..., input_state=True).'
        )


def check_state_dtype(layer: keras.layers.Layer, dtype: Any, shape: Sequence[int | None]) -> None:
    if not _is_complex(dtype):
        raise ValueError(
            f"The layer {layer.name!r} takes a complex state. Received dtype {tf.as_dtype(dtype).name}. Keras drops "
            "the imaginary part of whatever it feeds to a real input, so start the model with "
            f'keras.Input({tuple(shape)[1:]}, dtype="complex64"), and give a real state as state.astype("complex64").'
        )


def state_parts(layer: keras.layers.Layer, state: tf.Tensor, dtype: str) -> tf.Tensor:
    """The real parts, then the imaginary ones, of states of norm 1. A NaN is left to its own row."""
    state = tf.cast(state, complex_dtype(dtype))
    parts = tf.concat([tf.math.real(state), tf.math.imag(state)], -1)
    norms = tf.stop_gradient(tf.sqrt(tf.reduce_sum(tf.square(parts), -1, keepdims=True)))
    is_wrong = tf.abs(norms - 1) > NORM_TOLERANCE
    message = (
        f"The layer {layer.name!r} takes normalized states: each must have the norm 1, to within {NORM_TOLERANCE}. "
        "Divide each by its norm."
    )
    if tf.executing_eagerly():
        if len(wrong := norms.numpy()[is_wrong.numpy()]):
            raise ValueError(f"{message} Received one of norm {wrong[0]:.6g}.")
        return parts
    if may_be_under_xla():  # which skips assertions
        return parts + tf.where(is_wrong, tf.constant(np.nan, dtype), tf.constant(0, dtype))
    tf.debugging.Assert(tf.logical_not(tf.reduce_any(is_wrong)), [message])
    return parts


def _check_inputs(model: keras.Model, given: Any) -> None:
    declared = getattr(model, "inputs", None) or []
    if isinstance(given, dict) and given.keys() >= {tensor.name for tensor in declared}:
        given = [given[tensor.name] for tensor in declared]
    for tensor, value in zip(declared, keras.tree.flatten(given), strict=False):
        if _is_complex(getattr(value, "dtype", None)) and not _is_complex(tensor.dtype):
            raise TypeError(
                f"The model {model.name!r} was given complex numbers for an input of dtype {tensor.dtype}, and Keras "
                "would drop their imaginary part. Give it real features. For complex states, start it with "
                f'keras.Input({tensor.shape[1:]}, dtype="complex64") and PQC(encoding="state") or '
                "CircuitLayer(..., input_state=True)."
            )


def _check_losses(model: keras.Model) -> None:
    outputs, losses = getattr(model, "outputs", None) or [], keras.tree.flatten(model.loss)
    if isinstance(model.loss, dict) and model.loss.keys() <= set(names := getattr(model, "output_names", ())):
        losses = [model.loss.get(name) for name in names]
    for output, loss in zip(outputs, losses * len(outputs) if len(losses) == 1 else losses, strict=False):
        if _is_complex(output.dtype) and loss is not None and not _is_complex(getattr(loss, "dtype", None)):
            raise TypeError(
                f"The model {model.name!r} has a complex output, whose imaginary part Keras would drop before the "
                "loss sees it. End the model with a layer that makes it real, such as a fidelity, or train it in a "
                "loop of your own."
            )


def check_casts_by_keras() -> None:
    """Raises if a model that this thread is running casts complex inputs or outputs to a real dtype.

    Keras has no hook for this, and by the time a layer gets its input, the imaginary part is gone.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is _LAYER_CALL and isinstance(model := frame.f_locals["self"], keras.Model):
            arguments, keywords = frame.f_locals["args"], frame.f_locals["kwargs"]
            _check_inputs(model, arguments[0] if arguments else keywords.get("inputs"))
        elif frame.f_code in _KERAS_STEPS:
            model = frame.f_locals["self"]
            if type(model).compute_loss is keras.Model.compute_loss:
                _check_losses(model)
