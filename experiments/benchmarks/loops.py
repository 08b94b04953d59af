"""Times each of the native engine's loops on one core, against that core's peak arithmetic.

This is the one benchmark that reaches below the public API. Its times are the source of `engines/native/tuning.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from experiments import markdown
from experiments.benchmarks.ratios import figure
from experiments.benchmarks.timing import median_seconds
from experiments.store import Row, rounded

_BITS, _REPEATS, _SECONDS = 10, 40, 0.3


class Loop(NamedTuple):
    """`operations` counts the products, fused with a sum or not, per cell in a forward and a backward pass."""

    seconds: Callable[[], float]  # per cell
    operations: float


def _step_seconds(course: Any) -> float:
    from tfqnn.engines.native.assembly.tape import lanes_for
    from tfqnn.engines.native.runner import Runner

    runner, rows = Runner(course, "float32"), 4 * lanes_for("float32")
    runner.prepare()
    starts = np.random.default_rng(0).normal(size=(course.start.size, 1, rows)).astype("float32")
    inputs = np.zeros((0, 1, rows), "float32"), np.full((1, 1, 1), 0.3, "float32"), starts

    def step() -> None:
        outputs, ticket = runner.forward(*inputs, threads=1, keeps=True)
        runner.backward(*inputs, outputs, ticket, threads=1)

    return median_seconds(step, _SECONDS) / 4


def _instruction_seconds(kind: str, *, scales: bool = False) -> float:
    """What further instructions add, on a state that fits one tile."""
    from tfqnn.engines.native.assembly.moves import AXES, Course, Entries, Factor, Instruction, Move, Squares, cells_of
    from tfqnn.engines.native.loops import tables

    factors, imaginary = [Factor(0, 1.0, axis) for axis in AXES], _BITS if kind == "amplitudes" else None
    bits = _BITS + (imaginary is not None)

    def move(first: int, second: int) -> Move:
        cells = cells_of((first, second))
        action = {
            "amplitudes": Instruction(tables.TURN_AMPLITUDES, cells[::2], factors),
            "paulis": Instruction(tables.TURN_PAULIS, cells[1:], factors),
            "planes": Instruction(tables.TURN_PLANES, cells, factors[:1]),
            "diagonal": Instruction(tables.DIAGONAL, cells, matrix=np.diag([1, -1, -1, 1])),
            "matrix": Instruction(tables.MULTIPLY, cells, matrix=np.eye(4)[[0, 3, 1, 2]]),
        }[kind]
        return Move((first,) if kind == "amplitudes" else (first, second), [action])

    everything = Entries.spanned_by(range(bits), bits)
    moves = [move(bit, (bit + 1) % _BITS) for bit in range(_BITS)]
    short, long = (
        _step_seconds(Course(bits, everything, moves * count, Squares([0]) if scales else everything, imaginary))
        for count in (1, 1 + _REPEATS)
    )
    return (long - short) / (_REPEATS * len(moves) * 2**bits * (0.75 if kind == "paulis" else 1))


def _string_seconds() -> float:
    from tfqnn.engines.native.assembly.moves import Course, Entries, Strings

    terms = np.random.default_rng(0).integers(0, 4, (1 + 10 * _REPEATS, _BITS))
    start = Entries.spanned_by(range(_BITS + 1), _BITS + 1)
    short, long = (_step_seconds(Course(_BITS + 1, start, [], Strings(own), _BITS)) for own in (terms[:1], terms))
    return (long - short) / (10 * _REPEATS * start.size)


def _fold_seconds() -> float:
    """Per coefficient, for a vector of rows: what further rows add to a 3x3 convolution."""
    import tfqnn
    from tfqnn.compiler.encodings import split_encodings
    from tfqnn.engines.native.assembly.folding import fold
    from tfqnn.engines.native.assembly.tape import lanes_for
    from tfqnn.engines.native.fold import FoldRunner

    layer, lanes = tfqnn.layers.QFEConv2D(4, 3, depth=3), lanes_for("float32")
    layer.build((1, 3, 3, 1))
    program, weights = layer.simulation.parts[0].program, layer.kernel.numpy().transpose(2, 0, 1)
    split = split_encodings(program)
    folding = split and fold(program, *split, 4, lanes)
    assert folding
    runner = FoldRunner(folding, program.combination, 4, "float32")
    runner.prepare()

    def seconds(rows: int) -> float:
        features = np.ones((9, 1, rows), "float32")

        def step() -> None:
            outputs, ticket, _ = runner.forward(features, weights, threads=1, keeps=True)
            runner.weight_slopes(features, weights, outputs, ticket, threads=1)

        return median_seconds(step, _SECONDS)

    return (seconds(2400 * lanes) - seconds(12 * lanes)) / (2388 * 4 * runner.coefficients)


def _peak_seconds() -> float:
    """For one multiply-add of vectors, among so many that none waits for another."""
    import numba

    from tfqnn.engines.native.loops.vectors import filled, total

    @numba.njit
    def chains(array: np.ndarray, count: int) -> float:
        x, y = filled(array, array[0]), filled(array, array[1])
        a, b, c, d, e, f = x + 1, x + 2, x + 3, x + 4, x + 5, x + 6
        g, h, i, j, k, m = y + 1, y + 2, y + 3, y + 4, y + 5, y + 6
        for _ in range(count):
            a, b, c, d, e, f = a * x + y, b * x + y, c * x + y, d * x + y, e * x + y, f * x + y
            g, h, i, j, k, m = g * x + y, h * x + y, i * x + y, j * x + y, k * x + y, m * x + y
        return total(a + b + c + d + e + f + g + h + i + j + k + m)

    array = np.array([0.5, 0.25], "float32")
    chains(array, 1)
    return median_seconds(lambda: chains(array, 10**6), _SECONDS) / 12e6


LOOPS = {
    "Multiply-adds alone (the peak)": Loop(_peak_seconds, 1),
    "A turn of amplitudes": Loop(lambda: _instruction_seconds("amplitudes"), 15),
    "The same, scaled": Loop(lambda: _instruction_seconds("amplitudes", scales=True), 11.5),
    "A rotation about one axis": Loop(lambda: _instruction_seconds("planes"), 7),
    "A turn of Pauli expectations": Loop(lambda: _instruction_seconds("paulis"), 8),
    "A fixed matrix with one entry per row": Loop(lambda: _instruction_seconds("matrix"), 3),
    "A fixed diagonal": Loop(lambda: _instruction_seconds("diagonal"), 3),
    "A Pauli string with X or Y": Loop(_string_seconds, 2),
    "A coefficient of the fold": Loop(_fold_seconds, 2),
}


def measure(name: str) -> Row:
    return rounded({"nanoseconds": 1e9 * LOOPS[name].seconds()})


def table(rows: Sequence[Row]) -> str:
    times = {row["name"]: row["nanoseconds"] for row in rows}
    peak = times.get(next(iter(LOOPS)), np.nan)
    lines = [
        [name, figure(time), figure(LOOPS[name].operations), figure(100 * peak * LOOPS[name].operations / time, 2, "%")]
        for name, time in times.items()
    ]
    return markdown.table(["Loop", "ns per vector", "Multiply-adds per vector", "Share of the peak"], lines)
