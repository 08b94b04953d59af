"""Tells a layer that it is being traced for an export."""

from __future__ import annotations

import inspect
import traceback

import keras


def export_under_way() -> str | None:
    """The `format` of the `Model.export` call that this thread is in, if any.

    Keras has no hook for this, and its converters report success for a graph whose ops they had to leave out.
    """
    export = inspect.unwrap(keras.Model.export).__code__
    return next((frame.f_locals["format"] for frame, _ in traceback.walk_stack(None) if frame.f_code is export), None)
