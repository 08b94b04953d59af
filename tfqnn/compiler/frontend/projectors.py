"""Projectors as observables: as sums of Z strings where those are few, and else as weights on the probabilities."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod

import cirq
import numpy as np

from tfqnn.compiler.paulis import parity_signs

Observable = cirq.PauliSum | cirq.ProjectorSum

# A projector on k qubits is 2**k Pauli strings.
MOST_STRINGS, _FEW_STRINGS = 4096, 32
# About how many probabilities cost as much as one Pauli string.
_OUTCOMES_PER_STRING = 64
_MOST_TABLE_ENTRIES = 2**22


def _string_count(observables: Sequence[Observable]) -> int:
    projectors = (term for total in observables if isinstance(total, cirq.ProjectorSum) for term in total)
    return sum(2 ** len(projector.projector_dict) for projector in projectors)


def tabulated_qubits(observables: Sequence[Observable]) -> tuple[cirq.Qid, ...]:
    """The qubits from whose probabilities the observables are best read, or none if Pauli strings are better.

    Raises:
        ValueError: If neither way is within its limit.
    """
    if (strings := _string_count(observables)) <= _FEW_STRINGS:
        return ()
    qubits = tuple(sorted({qubit for observable in observables for qubit in observable.qubits}))
    paulis = {p for total in observables if isinstance(total, cirq.PauliSum) for term in total for p in term.values()}
    fits_table = paulis <= {cirq.Z} and 2 ** len(qubits) * len(observables) <= _MOST_TABLE_ENTRIES
    if fits_table and (strings > MOST_STRINGS or 2 ** len(qubits) <= _OUTCOMES_PER_STRING * strings):
        return qubits
    if strings > MOST_STRINGS:
        raise ValueError(
            f"The projectors in `observables` are too wide. One on k qubits is 2**k Pauli strings, of which a layer "
            f"takes {MOST_STRINGS:,}. More are read from the probabilities, but only if no observable holds X or Y, "
            f"and if 2**qubits times the observables is at most {_MOST_TABLE_ENTRIES:,}: here {len(observables):,} "
            f'read {len(qubits)} qubits. Use narrower projectors, or readout="probabilities".'
        )
    return ()


def pauli_terms(observable: Observable) -> Iterator[tuple[Mapping[cirq.Qid, cirq.Gate], float]]:
    """Each Pauli string, and its coefficient."""
    for term in observable:
        if isinstance(term, cirq.PauliString):
            yield dict(term.items()), complex(term.coefficient).real
            continue
        # |0><0| is (I + Z) / 2, and |1><1| is (I - Z) / 2.
        bits = term.projector_dict
        for has_z in product((False, True), repeat=len(bits)):
            qubits = [qubit for qubit, is_z in zip(bits, has_z, strict=True) if is_z]
            sign = prod(1 - 2 * bits[qubit] for qubit in qubits)
            yield dict.fromkeys(qubits, cirq.Z), sign * term.coefficient.real / 2 ** len(bits)


def outcome_table(observables: Sequence[Observable], qubits: Sequence[cirq.Qid]) -> np.ndarray:
    """Each diagonal observable's value on each outcome of the qubits, shape (outcomes, observables)."""
    table = np.zeros((len(observables), *[2] * len(qubits)))
    for values, observable in zip(table, observables, strict=True):
        for term in observable:
            if isinstance(term, cirq.PauliString):
                signs = parity_signs(np.array([[qubit in term for qubit in qubits]]))
                values += term.coefficient.real * signs.reshape(values.shape)
            else:
                values[tuple(term.projector_dict.get(qubit, slice(None)) for qubit in qubits)] += term.coefficient.real
    return table.reshape(len(observables), -1).T
