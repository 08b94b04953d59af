"""Measurements and conditions that cannot run, and saved ones that cannot be trusted."""

import cirq
import numpy as np
import pytest
import sympy

import tfqnn
from tests.layers.measuring.cases import (
    CONFUSION,
    FORMS,
    ROUND,
    ROW,
    START,
    A,
    C,
    M,
    X,
    circuit_of,
    layer_of,
    reloaded,
    turn,
)
from tfqnn import circuits
from tfqnn.layers import PQC


@pytest.mark.parametrize(
    ("operations", "options", "message"),
    [
        ([turn("m")], {}, "has measured 0 times"),
        ([cirq.KrausChannel([np.eye(2)], key="k")(A)], {}, "give a channel no `key`"),
        ([cirq.measure_single_paulistring(cirq.X(A), key="m")], {}, "give its Pauli string as an observable"),
        ([cirq.measure(A, key="m", confusion_map={(0,): 2 * CONFUSION})], {}, "sum to 1"),
        ([cirq.measure(*cirq.LineQubit.range(9), key="m"), turn("m")], {}, "at most 8 measured bits"),
        ([cirq.measure(A, key="m"), turn(2**M > 1)], {}, "must be made of keys"),
        (
            [cirq.CircuitOperation(ROUND, use_repetition_ids=False, repeat_until=cirq.SympyCondition(M > 0))],
            {},
            "a fixed number of",
        ),
        ([cirq.CircuitOperation(ROUND, 10**9, use_repetition_ids=False)], {}, "at most 1,000,000 operations"),
        (FORMS["key"], {"readout": "state_vector"}, "needs a pure state"),
        (FORMS["key"], {"gradient": tfqnn.NaturalGradient()}, "no one state"),
        ([cirq.measure(A, invert_mask=(True,))], {"noise": tfqnn.noise.melbourne()}, "invert mask"),
    ],
)
def test_refusals(operations, options, message):
    with pytest.raises(ValueError, match=message):
        layer_of(START + cirq.Circuit(operations), **options)


def test_an_encoding_cannot_end_in_a_measurement():
    with pytest.raises(ValueError, match="the ansatz is still to follow"):
        PQC(encoding=cirq.Circuit(cirq.ry(X)(A), cirq.measure(A))).build((None, 1))


@pytest.mark.parametrize("formula", [["pow", 2, "m"], {"eval": "m"}, ["bit", "m", "0"], ["+", *["m"] * 1001]])
def test_a_damaged_condition_is_refused(formula):
    saved = {"conditioned": [["x", [0]], [{"formula": formula}]]}
    with pytest.raises(ValueError, match="Cannot load the circuit"):
        circuits.circuit_from_config({"version": 1, "qubits": [0], "moments": [[saved]]})


def test_a_saved_key_is_never_evaluated(tmp_path):
    key = f"open({str(tmp_path / 'made')!r}, 'w')"
    circuit = START + cirq.Circuit(cirq.measure(A, key=key), turn(sympy.Eq(sympy.Symbol(key), 1)))
    outputs = reloaded(layer_of(circuit, cirq.Z(C)))(ROW)
    np.testing.assert_allclose(outputs, layer_of(circuit_of("key"), cirq.Z(C))(ROW), atol=1e-6)
    assert not (tmp_path / "made").exists()
