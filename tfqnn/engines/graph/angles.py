"""Evaluates angle expressions, all those of one form in the same few ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.circuits.expressions import OPERATORS, Tree
from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import StateVector
from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
from tfqnn.engines.graph.tensors import constant, size_of, take

_FEATURE, _WEIGHT, _NUMBER = range(3)


def _form(tree: Tree, symbols: dict[str, tuple[int, int]], leaves: list[float]) -> Hashable:
    """The tree with each leaf reduced to its kind. The leaves' values or positions are appended to `leaves`."""
    if isinstance(tree, tuple):
        return (tree[0], *(_form(operand, symbols, leaves) for operand in tree[1:]))
    kind, value = symbols[tree] if isinstance(tree, str) else (_NUMBER, tree)
    leaves.append(value)
    return kind


def _leaf_kinds(form: Hashable) -> set[Hashable]:
    return set().union(*map(_leaf_kinds, form[1:])) if isinstance(form, tuple) else {form}


def _level_where_steep(
    function: Callable[..., tf.Tensor], is_steep: Callable[..., tf.Tensor], inside: float
) -> Callable[..., tf.Tensor]:
    """The same values, with a slope of zero on the edge of the domain, as `abs` has at its corner.

    A saturated `tanh` ahead of `asin` gets there, and one infinite slope would make every weight NaN.
    """

    @custom_gradient
    def leveled(*operands: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            steep = is_steep(*operands)

            def elsewhere(*operands: tf.Tensor) -> tf.Tensor:
                # Masking the slope afterwards would still leave 0 times infinity in the second derivative.
                return function(*(tf.where(steep, constant(inside, operand), operand) for operand in operands))

            return recomputed_gradients(elsewhere, operands, upstream)

        return function(*operands), gradient

    return leveled


def _apply(name: str, operands: list[tf.Tensor]) -> tf.Tensor:
    row = OPERATORS[name]
    function = getattr(tf.math, row.tensor_name or name)
    if row.arity is None:
        return reduce(function, operands)
    if row.is_stepwise:  # the same values, with a gradient of zero where TensorFlow gives None
        return tf.where(tf.math.is_nan(operands[0]), operands[0], function(operands[0]))
    return (_level_where_steep(function, row.is_steep, row.inside) if row.is_steep else function)(*operands)


def _evaluate(form: Hashable, columns: Iterator[np.ndarray], sources: list[tf.Tensor]) -> tf.Tensor:
    if isinstance(form, tuple):
        return _apply(form[0], [_evaluate(operand, columns, sources) for operand in form[1:]])
    column = next(columns)
    if form == _NUMBER:
        return constant(column[:, None], sources[0])
    return take(sources[form == _WEIGHT], column)


def evaluate_angles(
    trees: Iterable[Tree], program: Program, features: tf.Tensor, weights: tf.Tensor, *, wrap: bool = False
) -> tf.Tensor:
    """The angles, shape (angles, groups * rows) if they hold features, else (angles, groups * filters).

    Args:
        trees: At least one. All depend on a feature, or none does. One that mixes both needs a single filter.
        program: Names the symbols.
        features: As a `Run` takes them.
        weights: As a `Run` takes them.
        wrap: Brings the angles close to 0 by whole turns, so that sums of them keep their precision.
    """
    symbols = {name: (_FEATURE, i) for i, name in enumerate(program.features)}
    symbols |= {name: (_WEIGHT, i) for i, name in enumerate(program.weights)}
    groups: dict[Hashable, dict[int, list[float]]] = {}
    for position, tree in enumerate(trees):
        leaves: list[float] = []
        groups.setdefault(_form(tree, symbols, leaves), {})[position] = leaves
    features = features[program.start.size :] if program.takes_state else features
    if weights.shape[1] > 1 and any(_leaf_kinds(form) >= {_FEATURE, _WEIGHT} for form in groups):
        weights = tf.broadcast_to(weights, [*weights.shape[:2], size_of(features, 2)])
    sources = [tf.reshape(t, [t.shape[0], t.shape[1] * size_of(t, 2)]) for t in (features, weights)]
    if wrap or any(isinstance(form, tuple) for form in groups):
        # A large angle would lose its last digits to any arithmetic in single precision.
        sources = [tf.cast(source, tf.float64) for source in sources]
    parts = [_evaluate(form, iter(np.array(list(group.values())).T), sources) for form, group in groups.items()]
    angles = take(tf.concat(parts, 0), np.argsort([position for group in groups.values() for position in group]))
    if angles.dtype == tf.float64:
        # A turn by 2 pi negates the state, which only its amplitudes show.
        period = (4 if isinstance(program.readout, StateVector) else 2) * np.pi
        angles -= tf.stop_gradient(period * tf.math.rint(angles * (1 / period)))
    return tf.cast(angles, weights.dtype)


def program_angles(program: Program, features: tf.Tensor, weights: tf.Tensor, *, wrap: bool) -> list[tf.Tensor]:
    """The data angles (angles, groups, rows) and the shared angles (angles, weight_sets). Either may be empty."""
    return angles_of(list(program.data_angles), list(program.shared_angles), program, features, weights, wrap=wrap)


def angles_of(
    data: Sequence[Tree],
    shared: Sequence[Tree],
    program: Program,
    features: tf.Tensor,
    weights: tf.Tensor,
    *,
    wrap: bool,
) -> list[tf.Tensor]:
    """Like `program_angles`, for these angles. `wrap` is for the data angles: the few shared ones always are."""
    groups, filters = weights.shape[1:]
    rows = size_of(features, 2)
    data_angles = evaluate_angles(data, program, features, weights, wrap=wrap) if data else features[:0]
    shared_angles = evaluate_angles(shared, program, features, weights, wrap=True) if shared else weights[:0]
    return [
        tf.reshape(data_angles, [len(data), groups, rows]),
        tf.reshape(shared_angles, [len(shared), groups * filters]),
    ]


def after_start(program: Program, features: tf.Tensor, angles: tf.Tensor) -> tf.Tensor:
    """All that differs from row to row: the state that the features give, if any, followed by the data angles."""
    if not program.takes_state:
        return angles
    return tf.concat([features[: program.start.size], angles], 0) if program.features else features


def split_start(program: Program, by_row: tf.Tensor) -> tuple[tf.Tensor | None, tf.Tensor]:
    """Undoes `after_start`."""
    return (by_row[: program.start.size], by_row[program.start.size :]) if program.takes_state else (None, by_row)
