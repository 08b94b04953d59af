"""Decides how a layer's call runs: whether it may call the native engine, and in which graph if it is eager."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import tensorflow as tf

from tfqnn.engines.graph.tensorflow_internals import is_recorded, may_be_exported, may_be_under_xla, traced_graphs
from tfqnn.engines.options import NaturalGradient
from tfqnn.engines.simulation import Simulation
from tfqnn.engines.table import Engine
from tfqnn.layers.saving.exporting import export_under_way
from tfqnn.planning.cost import Workload

# Takes the inputs, the kernel, a seed or None, and the size of the call.
Compute = Callable[[tf.Tensor, tf.Tensor, tf.Tensor | None, Workload], tf.Tensor]
# How the graphs of `fit`, `evaluate` and `predict` are named. If Keras renames them, the last two only get slower.
_KERAS_STEP = "one_step_on_data"
# In microseconds. Ctrl-C cannot stop a graph, so a longer eager call goes without one.
_LONGEST_IN_GRAPH = 1e6


def _runs_in_this_process() -> bool:
    """Other strategies send their graphs to machines that have no tfqnn to call."""
    distribute = tf.distribute
    local = (distribute.MirroredStrategy, distribute.MultiWorkerMirroredStrategy, distribute.OneDeviceStrategy)
    return not distribute.has_strategy() or isinstance(distribute.get_strategy(), local)


def _may_call_python(engine: Engine, is_learning: bool) -> bool:
    """For the graph that is being traced. A needless "no" costs time, and a wrong "yes" would cost an export."""
    if engine.native == "never" or may_be_under_xla() or not _runs_in_this_process():
        return False
    if may_be_exported() or export_under_way() is not None:
        return False
    is_keras_step = any(graph.name.startswith(_KERAS_STEP) for graph in traced_graphs())
    return engine.native == "wherever it can" or is_learning or is_keras_step


def _planned_rows(rows: int) -> tuple[int, int | None]:
    """How many rows a graph is planned for, and its fixed batch size, if it has one.

    A power of two has a graph of its own. Other sizes share one with all up to the next power of four.
    """
    if rows.bit_count() == 1:
        return rows, rows
    planned = 1
    while planned < rows:
        planned *= 4
    return planned, None


class Dispatcher:
    """Runs one built layer's calls."""

    def __init__(self, simulation: Simulation, frozen: tuple[int, ...] = ()) -> None:
        self._simulation, self._engine = simulation, simulation.options.row
        self._graphs: dict[Hashable, Callable[..., tf.Tensor]] = {}
        self._frozen, self._by_frozen = frozen, dict[tuple[int, ...], Dispatcher]()

    def with_frozen(self, frozen: tuple[int, ...]) -> Dispatcher:
        """The dispatcher for calls in which these weights do not train. Only a natural gradient depends on that."""
        if not frozen or not isinstance(self._simulation.options.gradient, NaturalGradient):
            return self
        return self._by_frozen.setdefault(frozen, Dispatcher(self._simulation, frozen))

    def usual(self, work: Workload) -> Workload:
        """The workload as `fit` would run it."""
        return replace(work, may_call_python=self._engine.native != "never", frozen=self._frozen)

    def _eager_function(
        self, compute: Compute, work: Workload, specs: list[tf.TensorSpec], is_input_recorded: bool
    ) -> Callable[..., tf.Tensor]:
        def forward(inputs: tf.Tensor, kernel: tf.Tensor, *seed: tf.Tensor) -> tf.Tensor:
            # A traced function's gradient is computed for all of its inputs, wanted or not.
            inputs = inputs if is_input_recorded else tf.stop_gradient(inputs)
            return compute(inputs, kernel, seed[0] if seed else None, work)

        # A graph would turn a sampler's own exception into one of TensorFlow's.
        if self._engine.draws_shots or (work.may_call_python and self._simulation.plan(work).cost > _LONGEST_IN_GRAPH):
            return forward
        return tf.function(forward, autograph=False).get_concrete_function(*specs)

    def run(
        self,
        compute: Compute,
        workload_of: Callable[[Sequence[int | None]], Workload],
        inputs: tf.Tensor,
        kernel: tf.Tensor,
        seed: tf.Tensor | None,
        training: bool | None,
    ) -> tf.Tensor:
        is_input_recorded = is_recorded(inputs)
        is_learning = is_input_recorded is not False or is_recorded(kernel) is not False
        if not tf.executing_eagerly():
            # Where TensorFlow no longer tells what is recorded, a graph is not known to be a training step.
            may_call_python = _may_call_python(self._engine, is_learning and is_input_recorded is not None)
            work = replace(workload_of(inputs.shape), may_call_python=may_call_python, frozen=self._frozen)
            if may_call_python or work.most_rows is not None:  # on tensors, a known batch has one plan for both
                work = replace(work, is_training=is_learning or training is True)
            return compute(inputs, kernel, seed, work)
        rows, *others = inputs.shape
        planned, fixed = _planned_rows(rows)
        tensors = [inputs, kernel] if seed is None else [inputs, kernel, seed]
        key = (planned, fixed, *others, inputs.dtype, is_learning, is_input_recorded)
        if key not in self._graphs:
            work = self.usual(workload_of((planned, *others)))
            work = replace(work, is_training=is_learning or not work.may_call_python)
            specs = [tf.TensorSpec([fixed, *others], inputs.dtype), *map(tf.TensorSpec.from_tensor, tensors[1:])]
            self._graphs[key] = self._eager_function(compute, work, specs, is_input_recorded is not False)
        return self._graphs[key](*tensors)
