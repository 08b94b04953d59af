"""Takes one observable at a time back along a route, in memory that grows as it is needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tfqnn.arithmetic import divided_up
from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL
from tfqnn.engines.propagation.budget import Budget, TooLargeError
from tfqnn.engines.propagation.loops import tables
from tfqnn.engines.propagation.loops.pulling import PLACES_PER_WORD, PULL_BACK
from tfqnn.engines.propagation.loops.tables import Arithmetic, Heirs, Rules, Strings
from tfqnn.engines.propagation.route import Route, outlooks_of
from tfqnn.engines.propagation.transfers import ONE

# Each term's coefficient, and its (qubit, Pauli) pairs.
Observable = Sequence[tuple[float, Sequence[tuple[int, int]]]]
NO_LIMIT = 2**62
_FIRST_ROOM = 2**12
# A product and its scale, the copies that pruning makes of them, and their share of the values of a vector of rows.
_BYTES_PER_PRODUCT = 100
_MOST_INDICES = 2**31 - 1


class Walk(NamedTuple):
    """What is left of an observable at the start of the circuit.

    Attributes:
        amounts: Those of the identity, as `Rules.seed` describes them. Every other string has gone by then.
        value: With `scale`, its coefficient among the values.
        scale: 0 if no string was left.
        notes: The arithmetic for those values, beginning with the route's own. It lasts until the next walk.
        values: How many there are.
        most_alive: The most strings that there were between two blocks.
        is_whole: The limits took nothing.
    """

    amounts: np.ndarray
    value: int
    scale: float
    notes: Arithmetic
    values: int
    most_alive: int
    is_whole: bool


def _grown(array: np.ndarray, length: int, used: int) -> np.ndarray:
    larger = np.empty((length, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


class Walker:
    """Serves one thread.

    Args:
        route: The way back.
        gains: By how much each branch multiplies each column of a string's amounts.
        budget: The memory of all threads.
    """

    def __init__(self, route: Route, gains: np.ndarray, budget: Budget) -> None:
        self._route, self._gains, self._budget = route, gains, budget
        self._start_small()
        PULL_BACK.prepare("float64", lambda: self._arguments(Rules(0, 0, 0)))

    def _start_small(self) -> None:
        route, gains, self._has_turn = self._route, self._gains, False
        self._state = np.zeros(1, tables.PROGRESS)
        self._progress = self._state[0]
        self._notes = Arithmetic(route.products, route.scales)
        qubits, columns = len(route.reach), gains.shape[1]
        self._strings = Strings(
            np.empty((divided_up(qubits, PLACES_PER_WORD), 0), np.int64),
            np.empty(0, tables.FACTS),
            np.empty(0, np.int16),
            np.empty((0, columns)),
            np.empty(0, np.int32),
            np.empty(0, np.int16),
            np.empty(tables.LEVELS, np.int64),
            np.empty(qubits, np.int32),
        )
        self._make_room_for_strings(_FIRST_ROOM)

    def _arguments(self, rules: Rules) -> tuple[Any, ...]:
        return self._route.steps, self._gains, self._strings, self._heirs, self._notes, rules, self._state

    def _make_room_for_strings(self, slots: int) -> None:
        old, end = self._strings, self._progress["end"]
        paulis = np.empty((len(old.paulis), slots), np.int64)
        paulis[:, :end] = old.paulis[:, :end]
        by_slot = (_grown(array, slots, end) for array in (old.facts, old.levels, old.amounts, old.free, old.locals))
        self._strings = Strings(paulis, *by_slot, old.census, old.places)  # type: ignore[call-arg]
        self._heirs = Heirs(
            np.empty(slots, tables.HEIR),
            np.empty((slots, self._gains.shape[1])),
            np.empty(slots, tables.LINK),
            np.empty(2 * slots, np.int32),
            np.empty(4**WIDEST_CHANNEL, np.uint64),
        )

    def _expected_products(self) -> float:
        """Few strings ever leave before the start, and each takes a product for every block that turns it."""
        progress, strings = self._progress, self._strings
        weights = strings.facts["weight"][: progress["end"]][strings.levels[: progress["end"]] >= 0]
        ahead = self._route.steps.blocks[progress["step"] :]
        turns_per_qubit = ahead["width"][~ahead["never_merges"]].sum() / len(strings.places)
        return progress["products"] + progress["wanted"] + weights.sum() * turns_per_qubit

    def _make_room(self, rules: Rules) -> None:
        end, products, wanted = (int(self._progress[name]) for name in ("end", "products", "wanted"))
        per_slot = 8 * (len(self._strings.paulis) + 2 * self._gains.shape[1]) + 3 * tables.HEIR.itemsize
        expected = 0 if rules.seed else self._expected_products()
        size = per_slot * (end + wanted) + _BYTES_PER_PRODUCT * expected
        if size > self._budget.share and not self._has_turn:
            self._has_turn = self._budget.turn.acquire()
        self._budget.check(size)
        if 4 * (max(end, products) + 2 * wanted) > _MOST_INDICES:
            raise TooLargeError(size)
        if end + 2 * wanted > len(self._strings.levels):
            self._make_room_for_strings(2 * (end + 2 * wanted))
        if products + 2 * wanted > len(self._notes.scales):
            self._notes = Arithmetic(*(_grown(array, 2 * (products + 2 * wanted), products) for array in self._notes))
        self._progress["wanted"] = 0

    def _start(self, observable: Observable, shares: np.ndarray, rules: Rules) -> None:
        route, progress = self._route, self._progress
        reached = [term for term in observable if all(pauli in route.reach[qubit] for qubit, pauli in term[1])]
        terms = [term for term in reached if len(term[1]) <= rules.max_weight]
        self._state[:] = 0
        if len(terms) > len(self._strings.levels):
            self._make_room_for_strings(2 * len(terms))
        strings, places = self._strings, dict[int, int]()
        paulis = strings.paulis.view(np.uint64)
        paulis[:, : len(terms)], strings.census[:], strings.places[:] = 0, 0, -1
        for slot, (coefficient, factors) in enumerate(terms):
            key, outlook = np.uint64(0), 0
            for qubit, pauli in factors:
                word, position = divmod(places.setdefault(qubit, len(places)), PLACES_PER_WORD)
                paulis[word, slot] |= np.uint64(pauli << 2 * position)
                key, outlook = key ^ route.steps.keys[qubit, pauli], outlook + outlooks_of(route.reach[qubit])[pauli]
            strings.facts[slot] = key, coefficient, ONE, len(factors), outlook
            strings.amounts[slot] = shares * (coefficient if rules.seed else coefficient**2)
        if terms:  # only differences matter, and a long string's outlook would be below the lowest level
            strings.facts["outlook"][: len(terms)] -= strings.facts["outlook"][: len(terms)].max()
        strings.places[list(places)] = list(places.values())
        progress["step"], progress["end"], progress["places"] = -1, len(terms), len(places)
        progress["values"], progress["products"] = route.values, len(route.scales)
        progress["dropped"] = len(reached) - len(terms)

    @contextmanager
    def walk(self, observable: Observable, shares: np.ndarray, rules: Rules) -> Iterator[Walk]:
        """`shares` are the first amounts of a string with coefficient 1."""
        try:
            yield self._walk(observable, shares, rules)
        finally:
            if self._has_turn:
                self._budget.turn.release()
                self._start_small()

    def _walk(self, observable: Observable, shares: np.ndarray, rules: Rules) -> Walk:
        self._start(observable, shares, rules)
        progress = self._progress
        while progress["step"] < len(self._route.steps.blocks):
            PULL_BACK.by_dtype["float64"](*self._arguments(rules))
            if progress["wanted"]:
                self._make_room(rules)
        strings, notes = self._strings, Arithmetic(*(array[: progress["products"]] for array in self._notes))
        totals = notes, int(progress["values"]), int(progress["most_alive"]), not progress["dropped"]
        for slot in np.flatnonzero(strings.levels[: progress["end"]] >= 0):
            facts = strings.facts[slot]
            return Walk(strings.amounts[slot].copy(), int(facts["value"]), float(facts["scale"]), *totals)
        return Walk(0 * shares, ONE, 0.0, *totals)
