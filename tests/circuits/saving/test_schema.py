"""What is saved comes back, and what cannot be saved is refused."""

import json

import cirq
import numpy as np
import pytest
import sympy

from tests.circuits.saving.cases import (
    GATES,
    OBSERVABLES,
    OPERATIONS,
    QUBITS,
    TEMPLATE,
    Ladder,
    Opaque,
    Site,
    p,
    q,
    r,
    reloaded,
    repeated,
    t,
    through_json,
)
from tfqnn import circuits
from tfqnn.circuits.saving import gate_table, operations
from tfqnn.circuits.saving.schema import (
    check_savable,
    observables_from_config,
    observables_to_config,
    qubits_from_config,
    qubits_to_config,
    template_from_config,
    template_to_config,
)


class Endless(Opaque):
    def _decompose_(self, qubits):
        return Endless(self.width).on(*qubits)

    def _has_unitary_(self):
        return False


class DisguisedX(cirq.XPowGate):
    def _unitary_(self):
        return cirq.unitary(cirq.H)


def test_every_row_of_the_gate_table_has_a_case():
    assert {type(gate) for gate in GATES} == {row.cls for row in gate_table._BUILT_IN}


@pytest.mark.parametrize("op", OPERATIONS, ids=lambda op: type(op.gate).__name__)
def test_known_operations_come_back_as_themselves(op):
    circuit = cirq.Circuit.from_moments([], op, [])
    loaded = reloaded(circuit)
    assert loaded == circuit
    check_savable(circuit)
    assert type(loaded[1].operations[0].gate) is type(op.gate)
    assert circuits.circuit_to_config(loaded) == circuits.circuit_to_config(circuit)


@pytest.mark.parametrize(
    "op",
    [
        cirq.qft(r, p, q),
        DisguisedX()(p),
        Ladder(6).on(*cirq.LineQubit.range(6)),
        Ladder(3).on(*QUBITS).controlled_by(cirq.LineQubit(3)),
        cirq.PhaseGradientGate(num_qubits=2, exponent=t)(q, p),
        cirq.global_phase_operation(1j**t),
        cirq.global_phase_operation(sympy.exp(sympy.I * (t + 1))),
        cirq.rx(2 * sympy.pi * t + sympy.pi / 3)(p),
        cirq.ControlledOperation([r], cirq.ControlledOperation([q], cirq.H(p), [0]).with_tags("note")),
        repeated(repetitions=2, qubit_map={p: r}, param_resolver={t: 2 * t}),
        cirq.X.with_probability(0.3)(p),
    ],
    ids=lambda op: type(op.gate).__name__,
)
def test_other_operations_keep_their_effect_and_their_place(op):
    (moment,) = reloaded(cirq.Circuit(op))
    (loaded,) = moment
    assert set(loaded.qubits) == set(op.qubits)
    actual, expected = (cirq.Circuit(cirq.resolve_parameters(item, {"t": 0.3})) for item in (loaded, op))
    if cirq.has_unitary(op) or cirq.is_parameterized(op):
        expected = cirq.Circuit(cirq.H(p)) if isinstance(op.gate, DisguisedX) else expected
        np.testing.assert_allclose(actual.unitary(), expected.unitary(), atol=1e-12)
    else:
        np.testing.assert_allclose(cirq.kraus(loaded), cirq.kraus(op))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (Opaque()(p), "Opaque.*no small unitary"),
        (Endless()(p), "nested more than"),
        (cirq.KrausChannel([np.eye(2)], key="k")(p), "is a measurement"),
        (cirq.X(p).with_classical_controls(2**t > 1), "must be made of keys"),
        (cirq.rx(sympy.gamma(t))(p), "`gamma`"),
        (cirq.rx(np.inf)(p), "finite number"),
        (cirq.rx(sympy.Symbol("t" * 1001))(p), "longer than"),
        (cirq.IdentityGate(qid_shape=(3,))(cirq.LineQid(0, 3)), "dimension 3"),
        (repeated(repetitions=t), "fixed number of repetitions"),
        (repeated(repetitions=10**6), "more than 1000000 operations"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_saving_explains_a_refusal(op, message):
    for save in (circuits.circuit_to_config, check_savable):
        with pytest.raises(ValueError, match=f"Cannot save the circuit.*{message}"):
            save(cirq.Circuit(op))


def test_the_quick_check_counts_as_the_saver_does(monkeypatch):
    monkeypatch.setattr(operations, "MAX_OPERATIONS", 6)
    full = cirq.Circuit.from_moments(
        [cirq.H(p), cirq.H(q)], [], [cirq.H(p), cirq.CSWAP(q, r, cirq.q(3)).with_tags("a")]
    )
    for save in (circuits.circuit_to_config, check_savable):
        save(full + cirq.Moment(cirq.H(p)))
        with pytest.raises(ValueError, match="more than 6 operations"):
            save(full + cirq.Moment(cirq.H(p), cirq.H(q)))


def test_a_registered_gate_comes_back_as_itself(monkeypatch):
    monkeypatch.setitem(gate_table.ROWS_BY_NAME, "opaque", None)  # so that the rows are removed afterwards
    monkeypatch.setitem(gate_table.ROWS_BY_CLASS, Opaque, None)
    circuits.register_gate("opaque", Opaque, lambda gate: [gate.width], Opaque)
    (op,) = reloaded(cirq.Circuit(Opaque(2)(q, p))).all_operations()
    assert (type(op.gate), op.qubits) == (Opaque, (q, p))
    with pytest.raises(ValueError, match="built in"):
        circuits.register_gate("rx", Opaque, list, Opaque)


def test_qubits_of_any_class_keep_their_order_and_match_between_files():
    named = [cirq.NamedQubit("q10"), cirq.NamedQid("q9", 2), cirq.GridQubit(-1, 2), cirq.LineQid(5, 2)]
    qubits = [Site(10, "a"), Site(9, "b"), Site(9, "a"), *named, cirq.ops.CleanQubit(0)]
    loaded = qubits_from_config(through_json(qubits_to_config(qubits)))
    assert loaded == qubits
    assert [str(qubit) for qubit in loaded[:3]] == ["Site(10, 'a')", "Site(9, 'b')", "Site(9, 'a')"]
    assert sorted(range(8), key=loaded.__getitem__) == sorted(range(8), key=qubits.__getitem__)
    assert qubits_to_config(loaded) == qubits_to_config(qubits)
    (observable,) = observables_from_config(observables_to_config([cirq.Z(qubits[1])]))
    assert set(observable.qubits) < reloaded(cirq.Circuit(cirq.H.on_each(qubits))).all_qubits()


def test_observables_round_trip():
    assert observables_from_config(through_json(observables_to_config(OBSERVABLES))) == OBSERVABLES
    with pytest.raises(ValueError, match="must be a number"):
        observables_to_config([cirq.PauliString(cirq.Z(p), coefficient=t)])


@pytest.mark.parametrize(
    "template",
    [
        TEMPLATE,
        circuits.assemble(3, encoding="amplitude", ansatz="sim9", depth=1),
        circuits.Template(cirq.Circuit(cirq.rx(t)(q)), (p, q, r), ("unused",), ("t",)),
    ],
)
def test_templates_round_trip(template):
    assert template_from_config(through_json(template_to_config(template))) == template


def test_version_1_still_loads():
    text = """{"version": 1, "qubits": [0, [1, 2], "a"], "moments": [
        [["ry", [0], {"angle": ["asin", "t"]}], {"tagged": [["x", [1]], ["note", null]]}],
        [{"controlled": [["h_pow", [2], 0.5, 0.0], [0], "product", [[0]]]}],
        [{"repeated": [[[["fsim", [1, 2], 0.25, "t"]]], 2]}, ["global_phase", [], {"complex": [0.0, 1.0]}]]]}"""
    grid, named = cirq.GridQubit(1, 2), cirq.NamedQubit("a")
    body = cirq.FrozenCircuit(cirq.FSimGate(theta=0.25, phi=t)(grid, named))
    assert circuits.circuit_from_config(json.loads(text)) == cirq.Circuit.from_moments(
        [cirq.ry(sympy.asin(t))(p), cirq.X(grid).with_tags("note", cirq.VirtualTag())],
        cirq.ControlledOperation([p], cirq.H(named) ** 0.5, [0]),
        [cirq.CircuitOperation(body, 2, use_repetition_ids=False), cirq.global_phase_operation(1j)],
    )
