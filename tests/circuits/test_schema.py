import copy
import functools
import json

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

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

t = sympy.Symbol("t")
QUBITS = p, q, r = cirq.LineQubit.range(3)
THIRD = 1 / 3
POWER = {"exponent": THIRD, "global_shift": 0.2}
FAMILIES = ["X", "Y", "Z", "H", "CZ", "CX", "XX", "YY", "ZZ", "Swap", "ISwap", "CCZ", "CCX"]
GATES = [
    *(cirq.X, cirq.Y, cirq.Z, cirq.CSWAP, cirq.ResetChannel(), cirq.IdentityGate(2)),
    *(getattr(cirq, f"{family}PowGate")(**POWER) for family in FAMILIES),
    *(cirq.rx(t), cirq.ry(sympy.acos(t**2)), cirq.rz(5e-324), cirq.ms(0.3)),
    cirq.PhasedXPowGate(phase_exponent=t, **POWER),
    cirq.PhasedISwapPowGate(phase_exponent=-t, **POWER),
    cirq.PhasedXZGate(x_exponent=0.1, z_exponent=t, axis_phase_exponent=0.3),
    cirq.FSimGate(0.5, t),
    cirq.PhasedFSimGate(0.5, t, 0.25, 0.75, 1.0),
    cirq.GlobalPhaseGate(np.exp(0.3j)),
    cirq.DiagonalGate([0.1, t]),
    cirq.TwoQubitDiagonalGate([0.1, t, 2, 3]),
    cirq.ThreeQubitDiagonalGate(list(range(8))),
    cirq.WaitGate(cirq.Duration(nanos=3.5), num_qubits=2),
    cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=0)),
    cirq.DensePauliString("XZY", coefficient=-1j),
    cirq.PauliStringPhasorGate(cirq.DensePauliString("XIY"), exponent_neg=t, exponent_pos=0.25),
    *(cirq.depolarize(0.1, 2), cirq.bit_flip(0.1), cirq.phase_flip(0.1), cirq.asymmetric_depolarize(0.1, 0.2, 0.3)),
    *(cirq.amplitude_damp(0.1), cirq.phase_damp(0.1), cirq.generalized_amplitude_damp(0.1, 0.2)),
    cirq.KrausChannel.from_channel(cirq.amplitude_damp(0.3)),
    cirq.MixedUnitaryChannel.from_mixture(cirq.bit_flip(0.3)),
]
repeated = functools.partial(
    cirq.CircuitOperation, cirq.FrozenCircuit(cirq.rx(t)(p), cirq.CNOT(p, q)), use_repetition_ids=False
)
OPERATIONS = [
    *(gate.on(*QUBITS[::-1][: cirq.num_qubits(gate)]) for gate in GATES),
    cirq.rx(t)(p).controlled_by(r, q, control_values=[0, (0, 1)]),
    cirq.H(p).controlled_by(q, r, control_values=cirq.SumOfProducts([[0, 1], [1, 0]])),
    cirq.H(p).with_tags("a long note" * 100, cirq.VirtualTag()),
    repeated(repetitions=-3),
]


class Opaque(cirq.Gate):
    def __init__(self, width=1):
        self.width = width

    def _num_qubits_(self):
        return self.width


class Ladder(Opaque):
    def _decompose_(self, qubits):
        return cirq.H(qubits[0]), map(cirq.CNOT, qubits[:-2], qubits[1:])


class Endless(Opaque):
    def _decompose_(self, qubits):
        return Endless(self.width).on(*qubits)

    def _has_unitary_(self):
        return False


class DisguisedX(cirq.XPowGate):
    def _unitary_(self):
        return cirq.unitary(cirq.H)


class Site(cirq.Qid):
    dimension = 2

    def __init__(self, *key):
        self.key = key

    def _comparison_key(self):
        return self.key

    def __repr__(self):
        return f"Site{self.key}"


def through_json(config):
    text = json.dumps(config, allow_nan=False)
    assert '"class_name"' not in text and '"config"' not in text
    assert json.loads(text) == config
    return json.loads(text)


def reloaded(circuit):
    return circuits.circuit_from_config(through_json(circuits.circuit_to_config(circuit)))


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


OBSERVABLES = [THIRD * cirq.X(r) * cirq.Y(p) - 1e-20 * cirq.Z(q) + 2, cirq.PauliSum(), cirq.PauliSum.wrap(cirq.Z(q))]
TEMPLATE = circuits.assemble(3, encoding="arcsin", ansatz="sim4", depth=1, qubits=2, input_scaling=True)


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


def holding(op, wrap=None, levels=0):
    for _ in range(levels):
        op = wrap(op)
    return {"moments": [[op]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade tfqnn"),
        ({"qubits": [0, 0]}, "listed twice"),
        ({"qubits": list(range(10_001))}, "more than 10000 qubits"),
        ({"moments": None}, "moments must be of type list"),
        ({"input_symbols": ["x0"]}, "'x1', 'x2'.* neither inputs nor weights"),
        ({"input_symbols": ["w0"]}, "listed twice"),
        ({"scale_symbols": ["w0"]}, "must be the last"),
        ({"preparation_moments": 1000}, "does not fit"),
        (holding(["system", [0]]), "gate 'system' is unknown"),
        (holding(["x", [-1]]), "distinct and below 2"),
        (holding(["x_pow", [0], [1], 0]), "'x_pow' cannot take"),
        (holding(["depolarize", [0], 0.1, 50]), "'depolarize' cannot take"),
        (holding(["matrix", [0], {"array": [[2, 2], "A" * 86 + "=="]}]), "Not a unitary"),
        (holding(["kraus", [0], [{"array": [[2, 2], "A" * 86 + "=="]}]]), "do not preserve the trace"),
        (holding({"repeated": [[], 10**18]}), "more than 1000000 operations"),
        (holding(["x", [0]], lambda op: {"repeated": [[[op]], -10]}, 7), "more than 1000000 operations"),
        (holding(["x", [0]], lambda op: {"tagged": [op, []]}, 5000), "nested more than 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_loading_names_the_cause(change, message):
    with pytest.raises(ValueError, match=f"Cannot load the circuit.*{message}"):
        template_from_config(template_to_config(TEMPLATE) | change)


FORMS = [
    *((circuits.circuit_to_config, circuits.circuit_from_config, cirq.Circuit(op)) for op in OPERATIONS),
    (template_to_config, template_from_config, TEMPLATE),
    (observables_to_config, observables_from_config, OBSERVABLES),
    (qubits_to_config, qubits_from_config, [Site(1, p), Site(2, q), cirq.GridQubit(0, 0)]),
]
WORDS = st.sampled_from(["angle", "phase", "complex", "array", "qid", "tagged", "repeated", "pow", "add", "x", "rx"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 4) | st.integers() | st.floats() | st.text(max_size=3) | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=1),
    max_leaves=5,
)


def slots(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [slot for key in keys for slot in [(node, key), *slots(node[key])]]


@settings(max_examples=600, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(FORMS), st.data())
def test_a_damaged_config_is_refused_or_loads_as_something_valid(form, data):
    save, load, original = form
    config = copy.deepcopy(save(original))
    container, key = data.draw(st.sampled_from(slots(config)[::-1]))
    if data.draw(st.integers(0, 4)) == 4:
        del container[key]
    else:
        container[key] = data.draw(JSON)
    try:
        loaded = load(config)
    except ValueError as error:
        assert str(error).startswith("Cannot load")
    else:
        through_json(save(loaded))
