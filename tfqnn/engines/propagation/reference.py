"""Outputs that differ from the truncated ones about as much as the exact outputs would.

The observable is pulled back again, with the actual coefficients of some rows, no limit on weight, and room for more
strings. Those that matter at these weights are all kept, so what they add up to is exact, however training has aligned
them. The small ones are thinned at random in a way that keeps the sum of their squares, so they add as much scatter as
all of them would. Without any thinning the result is the exact output.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tfqnn.engines.native.threads import share
from tfqnn.engines.propagation.budget import Budget
from tfqnn.engines.propagation.loops.evaluation import EVALUATE
from tfqnn.engines.propagation.loops.tables import Arithmetic, Rules
from tfqnn.engines.propagation.route import Route
from tfqnn.engines.propagation.structure import Structure
from tfqnn.engines.propagation.walker import NO_LIMIT, Walker


def _gains(route: Route, data: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Each branch's entry of its transfer matrix, for each row."""
    values = np.ones((data.shape[1], route.values))
    values[:, route.shared_waves], values[:, route.data_waves] = shared, data.T
    arguments = Arithmetic(route.products, route.scales), values, route.data_waves.stop
    EVALUATE.prepare("float64", lambda: arguments)
    EVALUATE.by_dtype["float64"](*arguments)
    branches = route.steps.branches
    return np.ascontiguousarray((values[:, branches["factor"]] * branches["scale"]).T)


def reference_outputs(
    structure: Structure, outputs: Sequence[int], strings: int, waves: tuple[np.ndarray, np.ndarray], threads: int
) -> np.ndarray:
    """Shape (outputs, rows). Raises `TooLargeError` if that many strings do not fit.

    Args:
        structure: The program.
        outputs: Which of its outputs.
        strings: About how many each keeps.
        waves: The cosines and sines of a few rows and one set of weights: (data waves, rows) and (shared waves,).
        threads: The most to use.
    """
    gains = _gains(structure.route, *waves)
    found, shares = np.zeros((len(outputs), gains.shape[1])), np.ones(gains.shape[1])
    budget = Budget(threads)

    def work(tasks: Iterator[int]) -> None:
        walker = Walker(structure.route, gains, budget)
        for task in tasks:
            rules = Rules(NO_LIMIT, strings, seed=1 + int(outputs[task]))
            with walker.walk(structure.observables[outputs[task]], shares, rules) as walk:
                found[task] = walk.amounts

    if len(outputs):
        share(work, len(outputs), threads)
    return found
