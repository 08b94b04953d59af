"""Estimates of one forward and backward pass, in microseconds on a two-core CPU. Only their ratios matter."""

from __future__ import annotations

from dataclasses import dataclass

OP = 4.0  # any TensorFlow op with its gradient, however small
ELEMENTWISE = 0.0008  # per element
MULTIPLY_ADD = 0.00005  # within a matrix product
SINE = 0.0015
GATHER = 0.006  # per element moved on its own
_BATCHED_MATRIX = 0.5
# Beyond this, the rows of a product lie so far apart that they evict each other from the cache.
_LONG_STRIDE = 8192


@dataclass(frozen=True)
class Workload:
    """The size of a call.

    Attributes:
        rows: How many rows to plan for.
        groups: Sets of rows, each with weights of its own: a convolution's input channels.
        filters: Sets of weights per group.
        dtype: What to compute in.
        most_rows: How many rows to allow for, where the number is not known in advance.
    """

    rows: int
    groups: int = 1
    filters: int = 1
    dtype: str = "float32"
    most_rows: int | None = None

    @property
    def kernels(self) -> int:
        return self.groups * self.filters

    @property
    def itemsize(self) -> int:
        return 8 if self.dtype == "float64" else 4


def product(matrices: int, inputs: int, outputs: int, before: int, after: int) -> float:
    """Each of `matrices` (outputs, inputs) matrices applied to its own (before, inputs, after) tensor."""
    per_vector = (inputs + outputs) * ELEMENTWISE * (1.2 if after >= _LONG_STRIDE else 0.6)
    calls = matrices * (before if after > 1 else 1)
    arithmetic = matrices * before * after * (per_vector + inputs * outputs * MULTIPLY_ADD)
    return 8 * OP + arithmetic + calls * (_BATCHED_MATRIX + inputs * outputs * ELEMENTWISE / 2)


def transposition(elements: int, runs: int, innermost: int) -> float:
    """Reordering `runs` runs of axes, where the `innermost` last elements stay together."""
    return 3 * OP + elements * ELEMENTWISE * (1.2 if innermost >= 16 else max(runs, 2.5))


def building(batch: int, dimension: int, rotations: int) -> float:
    """Building a block's matrix from its factors, for each of `batch` kernels or rows."""
    return batch * -(-rotations // 4) * dimension**2 * (2 * ELEMENTWISE + (16 + dimension) * MULTIPLY_ADD)


def gathering(pieces: int, length: int) -> float:
    """Moving pieces of `length` elements each."""
    return 3 * OP + pieces * (GATHER + length * ELEMENTWISE / 2)
