"""Makes the native engine's functions on arrays differentiable functions on tensors."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfqnn.compiler.program import Program
from tfqnn.engines.graph.gradients import custom_gradient, recomputed_gradients
from tfqnn.engines.graph.tensorflow_internals import refuse_export
from tfqnn.engines.graph.threads import threads
from tfqnn.engines.native.averaging import TrajectoryRunner
from tfqnn.engines.native.fold import FoldRunner
from tfqnn.engines.native.runner import Runner
from tfqnn.planning.cost import Workload

# Takes the features, the weights and, if it is random, a seed. Gives the outputs. All are as for a `plan.Run`.
Function = Callable[..., tf.Tensor]
# Takes the same. Gives the outputs, and a function from their gradient to those of the features and the weights.
_WithSlopes = Callable[..., tuple[tf.Tensor, Callable[[tf.Tensor], Sequence[tf.Tensor]]]]
_THREAD = threading.local()
_NOT_EXPORTABLE = (
    "The function was traced for tfqnn's native engine, which TensorFlow alone cannot serve. Use model.export(), "
    'or save the tf.function itself and not a concrete function, or give the layers engine="state_vector" or "pauli".'
)


def _keeping_thread_state(function: Callable[..., Any], *arrays: np.ndarray) -> Any:
    """Python makes a state for one of TensorFlow's threads in every call, which takes longer than a small circuit does.

    It keeps one for as long as someone has asked for it and not given it back.
    """
    if not hasattr(_THREAD, "has_state"):
        _THREAD.has_state = True
        ctypes.pythonapi.PyGILState_Ensure()
    return function(*arrays)


def _call(
    function: Callable[..., Any], inputs: Sequence[tf.Tensor], results: Sequence[tf.TensorSpec]
) -> list[tf.Tensor]:
    if tf.executing_eagerly():  # on the caller's thread, where Ctrl-C reaches it
        found = function(*(tensor.numpy() for tensor in inputs))
        return [tf.convert_to_tensor(array, spec.dtype) for array, spec in zip(found, results, strict=True)]
    refuse_export(_NOT_EXPORTABLE)
    # Not stateful, so that TensorFlow skips a gradient that nobody uses.
    tensors = tf.numpy_function(
        partial(_keeping_thread_state, function), inputs, [spec.dtype for spec in results], stateful=False
    )
    for tensor, spec in zip(tensors, results, strict=True):
        tensor.set_shape(spec.shape)
    return tensors


def _like(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def _forward_results(features: tf.Tensor, weights: tf.Tensor, outputs: int) -> list[tf.TensorSpec]:
    """The outputs and a ticket."""
    return [tf.TensorSpec([*weights.shape[1:], outputs, features.shape[2]], weights.dtype), tf.TensorSpec([], tf.int64)]


def _differentiable(function: _WithSlopes, on_tensors: Function) -> Function:
    """Second derivatives come from `on_tensors`, the same function, which is traced only if they are asked for."""

    def with_own_gradient(slopes: tf.Tensor, position: int, *inputs: tf.Tensor) -> tf.Tensor:
        @custom_gradient
        def attached(features: tf.Tensor, weights: tf.Tensor, upstream: tf.Tensor, *seed: tf.Tensor) -> Any:
            def same_slopes(*own: tf.Tensor) -> tf.Tensor:
                found = recomputed_gradients(lambda x, w: on_tensors(x, w, *seed), own[:2], own[2])
                return tf.convert_to_tensor(found[position])

            def gradient(outer_upstream: tf.Tensor) -> list[tf.Tensor | None]:
                found = recomputed_gradients(same_slopes, [features, weights, upstream], outer_upstream)
                return [*found, *[None] * len(seed)]

            return tf.identity(slopes), gradient

        return attached(*map(tf.identity, inputs))  # a further gradient can capture only tensors of this graph

    def run(*inputs: tf.Tensor) -> tf.Tensor:
        @custom_gradient
        def outputs_of(features: tf.Tensor, weights: tf.Tensor, *seed: tf.Tensor) -> tuple[tf.Tensor, Any]:
            outputs, slopes_of = function(features, weights, *seed)

            def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
                upstream = tf.convert_to_tensor(upstream)
                given, found = (features, weights, upstream, *seed), enumerate(slopes_of(upstream))
                return [
                    *(with_own_gradient(slopes, position, *given) for position, slopes in found),
                    *[None] * len(seed),
                ]

            return outputs, gradient

        return outputs_of(*map(tf.identity, inputs))  # likewise

    return run


def on_arrays(forward: Callable[..., Any], backward: Callable[..., Any], count: int, on_tensors: Function) -> Function:
    """For two functions on arrays that take `threads`, and keep nothing between them. There are `count` outputs."""

    def function(features: tf.Tensor, weights: tf.Tensor, *seed: tf.Tensor) -> tuple[tf.Tensor, Any]:
        both, results, own = [features, weights], _forward_results(features, weights, count)[:1], threads()
        (outputs,) = _call(lambda *arrays: [forward(*arrays, threads=own)], [*both, *seed], results)
        slopes = [*map(_like, both)]
        return outputs, lambda upstream: _call(partial(backward, threads=own), [*both, upstream, *seed], slopes)

    return _differentiable(function, on_tensors)


def _with_starts(
    program: Program, features: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A runner's inputs: the features that bind symbols, the weights, and each row's first values."""
    if program.takes_state:
        return features[program.start.size :], weights, features[: program.start.size]
    return features, weights, np.ones((1, *features.shape[1:]), features.dtype)


def _without_starts(
    program: Program, for_symbols: np.ndarray, for_weights: np.ndarray, for_start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From a runner's gradients to those of the features and the weights."""
    if not program.takes_state:
        return for_symbols, for_weights
    return np.concatenate([for_start, for_symbols]) if len(for_symbols) else for_start, for_weights


def row_by_row(runner: Runner, program: Program, work: Workload, on_tensors: Function) -> Function:
    """For a runner of the program's own course."""

    def forward(threads: int, features: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
        return runner.forward(*_with_starts(program, features, weights), threads=threads, keeps=work.is_training)

    def backward(threads: int, features: np.ndarray, weights: np.ndarray, upstream: np.ndarray, ticket: int) -> Any:
        inputs = _with_starts(program, features, weights)
        return _without_starts(program, *runner.backward(*inputs, upstream, int(ticket), threads=threads))

    def function(features: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Any]:
        runner.prepare()
        both, results = [features, weights], _forward_results(features, weights, program.outputs)
        outputs, ticket = _call(partial(forward, threads()), both, results)
        return outputs, lambda upstream: _call(
            partial(backward, threads()), [*both, upstream, ticket], [*map(_like, both)]
        )

    return _differentiable(function, on_tensors)


def averaged(runner: TrajectoryRunner, program: Program, by_shifts: Function) -> Function:
    """The mean of the trajectories that a seed draws. Second derivatives come from `by_shifts`."""

    def forward(features: np.ndarray, weights: np.ndarray, seed: np.ndarray, *, threads: int) -> np.ndarray:
        runner.prepare()
        return runner.forward(*_with_starts(program, features, weights), seed, threads=threads)

    def backward(features: np.ndarray, weights: np.ndarray, *upstream_and_seed: np.ndarray, threads: int) -> Any:
        runner.prepare()
        inputs = _with_starts(program, features, weights)
        return _without_starts(program, *runner.backward(*inputs, *upstream_and_seed, threads=threads))

    return on_arrays(forward, backward, program.outputs, by_shifts)


def folded(fold: FoldRunner, program: Program, work: Workload, on_tensors: Function) -> Function:
    def function(features: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Any]:
        fold.prepare()
        count = threads()
        results = [*_forward_results(features, weights, program.outputs), tf.TensorSpec([None, None], weights.dtype)]
        forward = partial(fold.forward, threads=count, keeps=work.is_training)
        outputs, ticket, coefficients = _call(forward, [features, weights], results)

        def for_features(*arrays: np.ndarray) -> list[np.ndarray]:
            return [fold.feature_slopes(*arrays, threads=count)]

        def for_weights(
            features: np.ndarray, weights: np.ndarray, upstream: np.ndarray, ticket: int
        ) -> list[np.ndarray]:
            return [fold.weight_slopes(features, weights, upstream, int(ticket), threads=count)]

        def slopes_of(upstream: tf.Tensor) -> list[tf.Tensor]:
            return [
                *_call(for_features, [features, coefficients, upstream], [_like(features)]),
                *_call(for_weights, [features, weights, upstream, ticket], [_like(weights)]),
            ]

        return outputs, slopes_of

    return _differentiable(function, on_tensors)
