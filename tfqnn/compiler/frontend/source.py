"""What a layer asks to be simulated, checked and in arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cirq
import numpy as np
import sympy
from scipy import sparse

from tfqnn.checks import shortened
from tfqnn.circuits.assembly import Template
from tfqnn.circuits.measurements import split_terminal
from tfqnn.circuits.symbols import symbol_names
from tfqnn.compiler.frontend.lowering import Lowered, lower
from tfqnn.compiler.frontend.measuring.deferral import deferred
from tfqnn.compiler.frontend.measuring.terminal import check_measurements, measures_midway, terminal_misreadings
from tfqnn.compiler.frontend.projectors import Observable, pauli_terms, tabulated_qubits
from tfqnn.compiler.frontend.reading import Reading
from tfqnn.compiler.paulis import PAULI_GATES
from tfqnn.compiler.readouts import Expectations, Factors, SparseTerms

_HERMITIAN_TOLERANCE = 1e-12


def check_ordered(values: Any, argument: str) -> None:
    if isinstance(values, Set):
        raise TypeError(f"`{argument}` must be an ordered list: a set's order changes from one run to the next.")


def _as_observable(observable: Any, argument: str) -> Observable:
    if isinstance(observable, cirq.Operation) and isinstance(observable.gate, cirq.IdentityGate):
        observable = cirq.PauliString()
    if not isinstance(observable, cirq.PauliString | cirq.ProjectorString | Observable):
        raise TypeError(
            f"`{argument}` takes Cirq Pauli strings or sums, such as cirq.Z(q), or projectors. "
            f"Received: {shortened(observable)}"
        )
    strings: list[Any] = list(observable) if isinstance(observable, Observable) else [observable]
    if any(cirq.is_parameterized(string.coefficient) for string in strings):
        raise ValueError(
            f"`{argument}` cannot hold symbols: give numbers as coefficients. Received: {shortened(observable)}"
        )
    coefficients = np.array([complex(string.coefficient) for string in strings])
    if not np.isfinite(coefficients).all() or (abs(coefficients.imag) > _HERMITIAN_TOLERANCE).any():
        raise ValueError(
            f"`{argument}` must be Hermitian: give finite, real coefficients. Received: {shortened(observable)}"
        )
    if isinstance(observable, cirq.PauliString | cirq.PauliSum):
        return cirq.PauliSum.from_pauli_strings(strings)
    pairs = [pair for string in strings for pair in string.projector_dict.items()]
    if not all(isinstance(qubit, cirq.Qid) and qubit.dimension == 2 and bit in (0, 1) for qubit, bit in pairs):
        raise ValueError(f"A projector in `{argument}` must map qubits to 0 or 1. Received: {shortened(dict(pairs))}")
    return cirq.ProjectorSum.from_projector_strings(
        [cirq.ProjectorString({q: int(bit) for q, bit in s.projector_dict.items()}, s.coefficient) for s in strings]
    )


def as_observables(observables: Any, argument: str = "observables") -> tuple[Observable, ...]:
    """One Pauli string, projector or sum, or several, as Hermitian sums."""
    check_ordered(observables, argument)
    single = (cirq.PauliString, cirq.PauliSum, cirq.ProjectorSum, cirq.Operation, str)
    is_many = isinstance(observables, Iterable) and not isinstance(observables, single)
    sums = tuple(_as_observable(observable, argument) for observable in (observables if is_many else [observables]))
    if not sums:
        raise ValueError(f"`{argument}` is empty. Give at least one, such as cirq.Z(q).")
    tabulated_qubits(sums)  # refuses projectors that are too wide
    return sums


def as_names(symbols: Any, argument: str) -> tuple[str, ...]:
    if isinstance(symbols, str | sympy.Symbol):
        symbols = [symbols]
    check_ordered(symbols, argument)
    if not isinstance(symbols, Iterable):
        raise TypeError(f"`{argument}` must be an ordered list of symbols or names. Received: {shortened(symbols)}")
    names = []
    for symbol in symbols:
        if not isinstance(symbol, str | sympy.Symbol):
            raise TypeError(f"`{argument}` must hold SymPy symbols or their names. Received: {shortened(symbol)}")
        names.append(str(symbol) if isinstance(symbol, str) else symbol.name)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"`{argument}` repeats {shortened(repeated)}. Name each symbol once.")
    return tuple(names)


def template_of(circuit: Any, input_symbols: Any, weight_symbols: Any) -> Template:
    """A user's whole circuit, with its symbols sorted into features and weights."""
    if isinstance(circuit, str):
        raise TypeError(
            "`circuit` must be a cirq.Circuit, not text. For OpenQASM, pass tfqnn.circuits.from_qasm(text). "
            f"Received: {shortened(circuit)}"
        )
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"`circuit` must be a cirq.Circuit. Received: {shortened(circuit)}")
    names, inputs = symbol_names(circuit), as_names(input_symbols, "input_symbols")
    bound = set(inputs)
    weights = tuple(name for name in names if name not in bound)
    if weight_symbols is not None:
        weights = as_names(weight_symbols, "weight_symbols")
    for argument, given in (("input_symbols", inputs), ("weight_symbols", weights)):
        if unknown := sorted(set(given).difference(names)):
            raise ValueError(
                f"`{argument}` names {shortened(unknown)}, which the circuit does not use. "
                f"Its symbols are {shortened(names)}."
            )
    if both := sorted(bound.intersection(weights)):
        raise ValueError(
            f"{shortened(both)} stand in both `input_symbols` and `weight_symbols`. Remove each from one of them."
        )
    if unbound := sorted(set(names).difference(inputs, weights)):
        raise ValueError(
            f"The symbols {shortened(unbound)} are unbound. Add each to `input_symbols` or `weight_symbols`."
        )
    return Template(circuit.unfreeze(copy=True), tuple(sorted(circuit.all_qubits())), inputs, weights)


def _kind_of(qubit: cirq.Qid) -> type:
    """A qubit's class, where Cirq's `LineQid` of dimension 2 equals its `LineQubit`, and so on."""
    twins = {cirq.LineQid: cirq.LineQubit, cirq.GridQid: cirq.GridQubit, cirq.NamedQid: cirq.NamedQubit}
    return twins.get(type(qubit), type(qubit))


def check_qubit_kinds(observables: Sequence[Observable], qubits: Sequence[cirq.Qid]) -> None:
    """A qubit of another kind than the circuit's is never one of them, and would read as |0> whatever they do."""
    kinds = set(map(_kind_of, qubits))
    strangers = {qubit for observable in observables for qubit in observable.qubits if _kind_of(qubit) not in kinds}
    if kinds and strangers:
        raise ValueError(
            f"`observables` acts on {shortened(sorted(strangers))}, a kind of qubit that the circuit does not have. "
            f"Use its qubits: {shortened(list(qubits))}. To read a qubit that is meant to be idle, put cirq.I on it."
        )


def check_simulable(circuit: cirq.AbstractCircuit, argument: str = "circuit") -> None:
    check_measurements(circuit, argument)
    if qudits := [qubit for qubit in sorted(circuit.all_qubits()) if qubit.dimension != 2]:
        raise ValueError(f"`{argument}` must act on qubits, of dimension 2. Received: {shortened(qudits)}")


@dataclass(frozen=True, eq=False)
class Source:
    """A circuit and what is read from it. Creating one refuses what cannot be simulated.

    Attributes:
        template: The circuit.
        observables: None, unless the outputs are expectations.
        reading: What the outputs are.
        takes_state: Each row brings a complex state for the template's qubits.
    """

    template: Template
    observables: Sequence[Observable]
    reading: Reading = Reading()  # noqa: RUF009, as it is frozen
    takes_state: bool = False

    @classmethod
    def of(
        cls, template: Template, observables: Sequence[Observable] | None, reading: Reading, takes_state: bool
    ) -> Source:
        """With the defaults: Z on each qubit that is read, and the qubits that the circuit measures, or else all."""
        if observables is None:
            reading = reading.on(template)
            observables = as_observables(map(cirq.Z, reading.qubits)) if reading.kind == "expectations" else ()
        return cls(template, observables, reading, takes_state)

    def __post_init__(self) -> None:
        check_simulable(self.template.circuit)
        if measures_midway(self.template.circuit):
            deferred(self.unmeasured, self.qubits)
        else:
            self.operations  # noqa: B018

    @cached_property
    def qubits(self) -> tuple[cirq.Qid, ...]:
        read = (qubit for observable in self.observables for qubit in observable.qubits)
        return tuple(sorted({*self.template.qubits, *read}))

    @cached_property
    def unmeasured(self) -> cirq.Circuit:
        """The circuit up to the readout: its qubits hold the bits that its terminal measurements would report."""
        return split_terminal(self.template.circuit)[0] + terminal_misreadings(self.template.circuit)

    @cached_property
    def operations(self) -> list[Lowered]:
        """Raises if the circuit measures before its end."""
        return lower(self.unmeasured, self.qubits)

    @cached_property
    def simulated(self) -> Reading:
        """What the engines read: the `reading`, or the probabilities from which wide projectors follow."""
        qubits = tabulated_qubits(self.observables)
        return Reading("probabilities", qubits) if qubits else self.reading

    @cached_property
    def _sums(self) -> tuple[Expectations, np.ndarray]:
        if self.simulated.kind != "expectations":
            return self._visible_strings()
        index = {qubit: position for position, qubit in enumerate(self.qubits)}
        rows: dict[Factors, int] = {}
        entries: list[tuple[int, int, float]] = []
        constants = np.zeros(len(self.observables))
        for output, observable in enumerate(self.observables):
            for paulis, coefficient in pauli_terms(observable):
                if term := tuple(sorted((index[qubit], PAULI_GATES.index(pauli)) for qubit, pauli in paulis.items())):
                    entries.append((rows.setdefault(term, len(rows)), output, coefficient))
                else:
                    constants[output] += coefficient
        terms, outputs, values = np.reshape(entries, (-1, 3)).T
        matrix = sparse.csr_array((values, (terms.astype(int), outputs.astype(int))), (len(rows), len(constants)))
        return Expectations(SparseTerms(list(rows), len(index)), matrix), constants

    @property
    def expectations(self) -> Expectations:
        """The observables without their constants, as sums of distinct Pauli strings.

        Where the engines read something else than expectations, each of `Reading.pauli_strings` is an output.
        """
        return self._sums[0]

    @property
    def constants(self) -> np.ndarray:
        """What each output of `expectations` lacks."""
        return self._sums[1]

    @cached_property
    def visible_paulis(self) -> np.ndarray:
        return self.expectations.visible_paulis(len(self.qubits))

    def _visible_strings(self) -> tuple[Expectations, np.ndarray]:
        strings = self.simulated.pauli_strings()
        terms = np.zeros((len(strings), len(self.qubits)), np.uint8)
        terms[:, list(map(self.qubits.index, self.simulated.qubits))] = strings
        lengths = np.count_nonzero(strings, axis=1)
        # The longest first, so that they found the groups that are measured together, and no more are needed.
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        return Expectations(terms[order], np.eye(len(terms))[order]), (lengths == 0).astype(float)
