"""Observables with X and Y, read from state vectors."""

from dataclasses import replace
from itertools import product

import cirq
import numpy as np
import pytest

from tests.engines.tensor.forcing import read_by, starve_memory
from tests.oracle import assert_case, layered_case, random_case, random_observables
from tfqnn.planning import tuning


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize("method", ["matrices", "cosets"])
def test_hamiltonians_of_many_terms(monkeypatch, method, starved):
    read_by(monkeypatch, method)
    if starved:
        starve_memory(monkeypatch)
        monkeypatch.setattr(tuning, "SUMMED_AXES", 5)
    case = layered_case(6)
    qubits = sorted(case.circuit.all_qubits())
    terms = random_observables(np.random.default_rng(0), qubits, count=24)
    # Strings with the same flips, some of which anticommute, and strings that leave no qubit alone.
    alike = [
        cirq.DensePauliString(paulis).on(*qubits)
        for paulis in ("XXIIII", "XYIIII", "YYIIIZ", "YXZIII", "XYZXYZ", "YYYYYY")
    ]
    uneven = [sum(terms[:15]), *terms[15:20], cirq.PauliString() * 2, sum(terms[20:]), *alike]
    layer = assert_case(replace(case, observables=uneven), engine="state_vector")
    assert layer(np.zeros((0, 6))).shape == (0, len(uneven))


@pytest.mark.parametrize("method", ["matrices", "cosets"])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_every_pauli_string(monkeypatch, width, method):
    read_by(monkeypatch, method)
    case = random_case(0, gates=["rx", "ry", "rz", "rx"] + ["crx"] * (width > 1), width=width)
    qubits = sorted(case.circuit.all_qubits())
    strings = [cirq.DensePauliString(paulis).on(*qubits) for paulis in product("IXYZ", repeat=len(qubits))]
    assert_case(replace(case, observables=strings), engine="state_vector")


def test_hamiltonians_that_share_their_terms():
    case, rng = layered_case(5), np.random.default_rng(0)
    terms = random_observables(rng, sorted(case.circuit.all_qubits()), count=6)
    sums = [sum(rng.normal() * term for term in terms) for _ in range(4)]
    assert_case(replace(case, observables=sums), engine="state_vector")
