"""What a layer says: its explanation, its warnings and its errors."""

import sys
import warnings

import cirq
import numpy as np
import pytest
import sympy

from tests.layers.cases import CASE, data
from tfqnn.layers import PQC, QENN, CircuitLayer

QUBIT, OTHER = cirq.LineQubit.range(2)
X, W = sympy.symbols("x w")
ROTATIONS = cirq.Circuit(cirq.ry(X)(QUBIT), cirq.rx(W)(QUBIT))
MANY_TURNS = cirq.CircuitOperation(ROTATIONS.freeze(), 10**6, use_repetition_ids=False)


def test_explain_names_what_reaches_no_output():
    layer = PQC(depth=1, observables=cirq.Z(cirq.LineQubit(0)))
    layer.build((None, 13))
    text = layer.explain()
    assert "Qubits simulated: 1 of 13" in text
    assert "Features that reach no output: 12 of 13 (1-12)" in text
    assert "Weights that reach no output: 37 of 39" in text


@pytest.mark.parametrize(
    ("observables", "fault"),
    [
        ([cirq.Z(QUBIT)], "no weight reaches any output"),
        ([cirq.Z(OTHER)], "no feature reaches any output"),
        ([cirq.Z(cirq.q(2))], "no weight and no feature reaches any output"),
        ([cirq.Z(QUBIT) * cirq.Z(OTHER), cirq.Z(cirq.q(2))], r"outputs \[1\] are constant"),
    ],
)
def test_a_layer_that_cannot_learn_warns_when_it_is_built(observables, fault):
    layer = CircuitLayer(cirq.Circuit(cirq.ry(X)(QUBIT), cirq.rx(W)(OTHER)), [X], observables)
    with pytest.warns(UserWarning, match=fault):
        layer.build((None, 1))


def test_a_layer_without_weights_or_with_amplitudes_does_not_warn():
    with warnings.catch_warnings(action="error", category=UserWarning):
        CircuitLayer(ROTATIONS, [X, W], cirq.Z(cirq.LineQid(0, 2))).build((None, 2))
        PQC(encoding="amplitude").build((None, 4))


class _Opaque(cirq.testing.SingleQubitGate):
    pass


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: CASE.layer().build((None, 5)), ValueError, "5 features, but `input_symbols` names 2"),
        (lambda: PQC().build((None, None)), ValueError, "known number of features"),
        (lambda: CircuitLayer(ROTATIONS, ["y"], cirq.Z(QUBIT)), ValueError, r"`input_symbols` names \['y'\]"),
        (lambda: CircuitLayer(ROTATIONS, [X, X], cirq.Z(QUBIT)), ValueError, "`input_symbols` repeats"),
        (lambda: CircuitLayer(ROTATIONS, {X}, cirq.Z(QUBIT)), TypeError, "ordered list"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(QUBIT), weight_symbols=[]), ValueError, r"\['w'\] are unbound"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(QUBIT), weight_symbols=[X, W]), ValueError, "stand in both"),
        (lambda: PQC(cirq.Circuit(cirq.KrausChannel([np.eye(2)], key="k")(QUBIT))), ValueError, "`ansatz`.*no `key`"),
        (lambda: CircuitLayer(ROTATIONS + _Opaque().on(QUBIT), [X], cirq.Z(QUBIT)), ValueError, "Cannot simulate"),
        (lambda: CircuitLayer(ROTATIONS, [X], 1j * cirq.Z(QUBIT)), ValueError, "`observables` must be Hermitian"),
        (lambda: CircuitLayer(ROTATIONS, [X], []), ValueError, "`observables` is empty"),
        (lambda: CircuitLayer(ROTATIONS, [X], "Z"), TypeError, "Pauli strings or sums"),
        (lambda: CircuitLayer("circuit", [X], cirq.Z(QUBIT)), TypeError, "`circuit` must be"),
        (lambda: PQC(observables=cirq.Z(cirq.LineQubit(5))).build((1, 2)), ValueError, "the circuit does not have"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(cirq.q("a"))), ValueError, "a kind of qubit that the circuit"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(QUBIT) + cirq.Z(cirq.q(0, 0))), ValueError, "GridQubit.*a kind"),
        (lambda: PQC(observables=cirq.Z(cirq.q("a"))).build((1, 127)), ValueError, r"LineQubit\(7\), \.\.\.\]\.$"),
        (lambda: PQC("sim20"), ValueError, "sim19"),
        (lambda: PQC(observables={cirq.Z(QUBIT), cirq.Z(OTHER)}), TypeError, "`observables` must be an ordered list"),
        (lambda: PQC(qubits=QUBIT), TypeError, "`qubits` must be a number or a list"),
        (lambda: PQC(noise=cirq.X**W), ValueError, "`noise` cannot hold symbols"),
        (lambda: PQC(noise=cirq.ConstantQubitNoiseModel(cirq.X**W)).build((1, 2)), ValueError, "`noise` holds"),
        (lambda: PQC(dtype="int32"), ValueError, "`dtype` must be"),
        (lambda: PQC()([data((2,))] * 2), ValueError, "takes one tensor"),
        (lambda: PQC(encoding="amplitude")(np.array([[1, 1j]])), TypeError, "takes real features"),
        (lambda: PQC(depth=0), ValueError, "`depth`"),
        (lambda: PQC(depth=200_000).build((1, 2)), ValueError, "at most 1,000,000 operations"),
        (lambda: PQC(encoding="iqp").build((1, 2000)), ValueError, "at most 1,000,000 operations"),
        (lambda: PQC().build((1, 10_001)), ValueError, "at most 10,000 qubits"),
        (
            lambda: CircuitLayer(cirq.Circuit(MANY_TURNS), [X], cirq.Z(QUBIT)),
            ValueError,
            "at most 1,000,000 operations",
        ),
        (lambda: PQC(engine="aer"), ValueError, "`engine` must be one of"),
        (lambda: PQC(engine="qsim", dtype="float64"), ValueError, "float32 only"),
        (lambda: PQC(gradient="finite"), ValueError, "`gradient` must be"),
        (lambda: PQC().explain(), ValueError, "not built yet"),
        (lambda: PQC().to_circuit([0.0]), ValueError, "not built yet"),
        (lambda: QENN("sim15", depth=4).build((None, 40)), ValueError, r"too large: it needs about [\d.]+ [GT]iB"),
        (lambda: QENN("sim15", depth=4, engine="qsim").build((None, 40)), ValueError, "too large"),
    ],
)
def test_bad_input_names_its_cause(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_missing_tfq_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_quantum", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[tfq\]"'):
        PQC(engine="tfq")


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (cirq.rx(sympy.Add(*sympy.symbols("a:300")))(QUBIT).controlled_by(*cirq.LineQubit.range(1, 10)), "controls"),
        (cirq.rx(sympy.gamma(sympy.Add(*sympy.symbols("a:300"))))(QUBIT), "`gamma`"),
    ],
    ids=["gate", "angle"],
)
def test_a_refusal_cuts_a_long_operation_short(operation, message):
    with pytest.raises(ValueError, match=message) as refusal:
        CircuitLayer(cirq.Circuit(operation))
    assert len(str(refusal.value)) < 600
