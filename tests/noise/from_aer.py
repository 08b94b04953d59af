"""Circuits on the Melbourne device, with the expectations that Qiskit Aer found for them."""

import json

import cirq
import pytest
import sympy

from tests.paths import REFERENCE

_CASES = json.loads((REFERENCE / "melbourne_aer.json").read_text())
_FIXED_GATES = {"sx": cirq.X**0.5, "x": cirq.X, "cx": cirq.CNOT}
every_aer_case = pytest.mark.parametrize("case", _CASES, ids=lambda case: str(case["layout"]))


def circuit_of(case):
    """Gives it with its qubits, and with a symbol for each column of the case's angles."""
    qubits, symbols = cirq.LineQubit.range(len(case["layout"])), sympy.symbols(f"a:{len(case['angles'][0])}")
    circuit = cirq.Circuit(
        (_FIXED_GATES.get(name) or cirq.rz(symbols[column])).on(*(qubits[i] for i in targets))
        for name, targets, column in case["gates"]
    )
    return circuit, qubits, symbols
