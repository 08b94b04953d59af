"""Estimates of one forward and backward pass, in microseconds on a two-core CPU. Only their ratios matter."""

from __future__ import annotations

from dataclasses import dataclass

from tfqnn.arithmetic import divided_up

OP = 4.0  # any TensorFlow op with its gradient, however small
WAKE = 40.0  # each op, forward or backward, that threads share: they have to be woken and waited for
ELEMENTWISE = 0.0008  # per element
MULTIPLY_ADD = 0.00005  # within a matrix product
SINE = 0.0015
GATHER = 0.006  # per element moved on its own
_BATCHED_MATRIX = 0.5
# Beyond this, the rows of a product lie so far apart that they evict each other from the cache.
_LONG_STRIDE = 8192
_CACHED_GATHER = 2**20  # elements; a larger gather waits for memory
# Up to these sizes an op runs on the calling thread. A batch of products does only if its matrices are not small.
_UNSHARED_GATHER, UNSHARED_PRODUCT, _SMALL_MATRIX = 2**16, 2**21, 2**14


@dataclass(frozen=True)
class Workload:
    """The size of a call.

    Attributes:
        rows: How many rows to plan for.
        groups: Sets of rows, each with weights of its own: a convolution's input channels.
        filters: Sets of weights per group.
        dtype: What to compute in.
        most_rows: How many rows to allow for, where the number is not known in advance.
        is_training: A backward pass is to be expected. One works either way.
        may_call_python: The graph will be neither exported nor compiled by XLA, so the native engine can run in it.
        frozen: The positions of the weights that do not train, which a natural gradient leaves out of its metric.
    """

    rows: int
    groups: int = 1
    filters: int = 1
    dtype: str = "float32"
    most_rows: int | None = None
    is_training: bool = True
    may_call_python: bool = False
    frozen: tuple[int, ...] = ()

    @property
    def weight_sets(self) -> int:
        """How many sets of weights run side by side."""
        return self.groups * self.filters

    @property
    def itemsize(self) -> int:
        return 8 if self.dtype == "float64" else 4


def product(matrices: int, inputs: int, outputs: int, before: int, after: int, *, turns: bool = False) -> float:
    """Each of `matrices` (outputs, inputs) matrices applied to its own (before, inputs, after) tensor.

    If it `turns`, the result is (before, after, outputs).
    """
    calls, vectors = matrices * (before if after > 1 else 1), matrices * before * after
    arithmetic = vectors * ((inputs + outputs) * ELEMENTWISE * 0.6 + inputs * outputs * MULTIPLY_ADD)
    if after >= _LONG_STRIDE or (calls == 1 and after > 1):
        arithmetic *= 2 if turns or after >= _LONG_STRIDE else 1.3
    multiply_adds = vectors * inputs * outputs
    is_shared = multiply_adds > (UNSHARED_PRODUCT if multiply_adds > calls * _SMALL_MATRIX else 4 * _SMALL_MATRIX)
    overhead = 3 * OP + calls * (_BATCHED_MATRIX + inputs * outputs * ELEMENTWISE / 2)
    return arithmetic + overhead + 3 * WAKE * (is_shared and calls > 1)


def transposition(elements: int, runs: int, innermost: int) -> float:
    """Reordering `runs` runs of axes, where the `innermost` last elements stay together."""
    return 3 * OP + 2 * WAKE + elements * ELEMENTWISE * (1.2 if innermost >= 16 else 1 + runs / 2)


def building(batch: int, dimension: int, rotations: int) -> float:
    """Building a block's matrix from its factors, for each of `batch` weight sets or rows."""
    per_entry = batch * (2 * ELEMENTWISE + (16 + dimension) * MULTIPLY_ADD) + 3 * ELEMENTWISE  # the last for its table
    return divided_up(rotations, 4) * dimension**2 * per_entry


def gathering(elements: int, length: int) -> float:
    """Moving the elements in pieces of that length."""
    is_shared = elements > _UNSHARED_GATHER
    per_piece = GATHER * (3.5 if elements > _CACHED_GATHER else 2 if is_shared else 1)
    return 3 * OP + elements * (per_piece / length + ELEMENTWISE / 2) + 2 * WAKE * is_shared
