"""The formulas of a program's outputs. They are built once, and depend on neither weights nor inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple
from itertools import pairwise
from weakref import WeakValueDictionary

import numpy as np

from tfqnn.compiler.program import Program, Rotation
from tfqnn.engines.native.threads import share
from tfqnn.engines.propagation import tuning
from tfqnn.engines.propagation.budget import Budget
from tfqnn.engines.propagation.limits import PauliPropagation
from tfqnn.engines.propagation.loops.evaluation import TRACE
from tfqnn.engines.propagation.loops.tables import Arithmetic, Formula, Rules
from tfqnn.engines.propagation.route import Route
from tfqnn.engines.propagation.transfers import ONE
from tfqnn.engines.propagation.walker import NO_LIMIT, Observable, Walk, Walker

# This many outputs tell how large the others will be.
_TELLING_OUTPUTS = 8


def trace(products: np.ndarray, is_needed: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The products behind the needed values. It completes `is_needed` and `depths`, as `evaluation` describes."""
    arguments = products, is_needed, depths, np.empty(len(products), np.int32)
    TRACE.prepare("float64", lambda: arguments)
    return arguments[3][len(products) - TRACE.by_dtype["float64"](*arguments) :]


def _formula(route: Route, walk: Walk) -> Formula:
    """Leaves out what only led to dropped strings, and parts the rest by whether it depends on the data."""
    is_needed, depths = np.zeros(walk.values, bool), np.zeros(walk.values, np.int32)
    is_needed[[ONE, walk.value]], depths[route.data_waves.start : route.data_waves.stop] = True, 1
    kept = trace(walk.notes.products, is_needed, depths)
    products, scales, varies = walk.notes.products.take(kept, 0), walk.notes.scales[kept], depths > 0
    is_by_row = varies[products[:, 0]]
    by_row = np.concatenate([products[is_by_row], np.array([[ONE, ONE, walk.value]], np.uint32)])
    is_read = np.zeros(walk.values, bool)
    is_read[by_row] = True
    shared, handed_on, own = map(np.flatnonzero, (is_needed & ~varies, is_read & ~varies, is_needed & varies))
    numbers = np.empty(walk.values, np.uint32)
    numbers[shared] = np.arange(len(shared))
    first_stage, handed_numbers = Arithmetic(numbers[products[~is_by_row]], scales[~is_by_row]), numbers[handed_on]
    numbers[np.concatenate([handed_on, own])] = np.arange(output := len(handed_on) + len(own))
    second_stage = Arithmetic(numbers[by_row], np.append(scales[is_by_row], walk.scale))
    second_stage.products[-1, 0] = output
    shared_waves, data_waves = (
        np.flatnonzero(is_needed[waves.start : waves.stop]) for waves in (route.shared_waves, route.data_waves)
    )
    return Formula(first_stage, shared_waves, len(shared), second_stage, handed_numbers, data_waves, output + 1)


def observables_of(program: Program) -> list[Observable]:
    factors, by_output = program.expectations.factors, program.expectations.sparse_combination.tocsc()
    found: list[Observable] = []
    for first, end in pairwise(by_output.indptr):
        sums: defaultdict[tuple[tuple[int, int], ...], float] = defaultdict(float)
        for term, coefficient in zip(by_output.indices[first:end], by_output.data[first:end].tolist(), strict=True):
            sums[tuple(sorted(factors[term]))] += coefficient  # absorbing a reset can make two terms one
        found.append(tuple((coefficient, term) for term, coefficient in sums.items() if coefficient))
    return found


def products_in(formula: Formula) -> int:
    return len(formula.shared.scales) + len(formula.by_row.scales)


def spread_out(count: int) -> list[int]:
    """The numbers below `count`, in an order in which any first few lie far apart."""
    return np.argsort((np.arange(count) * (np.sqrt(5) - 1) / 2 + 0.5) % 1).tolist()


class Structure:
    """A program under some limits. Raises `TooLargeError` as soon as it is clear that the machine cannot hold it.

    Attributes:
        route: The program's.
        observables: One for each output.
        formulas: Likewise.
        most_alive: For each output, the most strings that it held.
        is_whole: For each output, whether the limits took nothing.
    """

    def __init__(self, program: Program, observables: list[Observable], limits: PauliPropagation, threads: int) -> None:
        self.route, self.observables = Route(program), observables
        self.most_alive, self.is_whole = np.zeros(len(observables), int), np.zeros(len(observables), bool)
        rules = Rules(min(limits.max_weight or NO_LIMIT, NO_LIMIT), min(limits.max_terms or NO_LIMIT, NO_LIMIT), 0)
        found: dict[int, Formula] = {}
        sizes: list[int] = []
        order, budget = spread_out(len(observables)), Budget(threads)

        def build(tasks: Iterator[int]) -> None:
            walker = Walker(self.route, self.route.mean_squares, budget)
            for output in (order[task] for task in tasks):
                with walker.walk(observables[output], np.array(tuning.ODDS), rules) as walk:
                    found[output] = _formula(self.route, walk)
                self.most_alive[output], self.is_whole[output] = walk.most_alive, walk.is_whole
                sizes.append(_bytes_of(found[output]))
                budget.check(sum(sizes) * max(1, len(order) / max(len(sizes), _TELLING_OUTPUTS)))

        share(build, len(order), threads)
        self.formulas, self.bytes = [found[output] for output in range(len(order))], sum(sizes)


def _bytes_of(formula: Formula) -> int:
    return sum(array.nbytes for array in (*formula.shared, *formula.by_row, formula.handed_on))


# Every size of call has a plan and perhaps a program of its own, so they are told by their content.
_BUILT: WeakValueDictionary[tuple[object, ...], Structure] = WeakValueDictionary()


def structure_of(program: Program, limits: PauliPropagation, threads: int) -> Structure:
    """Built only if no plan holds it yet."""
    operations = tuple(
        (op.qubits, op.kind, *((program.holds_data(op), program.position(op)) if isinstance(op, Rotation) else ()))
        for op in program.operations
    )
    observables = observables_of(program)
    key = (program.width, operations, tuple(observables), astuple(limits)[:2])
    if (structure := _BUILT.get(key)) is None:
        structure = _BUILT[key] = Structure(program, observables, limits, threads)
    return structure
