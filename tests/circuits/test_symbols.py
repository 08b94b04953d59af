import math

import cirq
import numpy as np
import pytest
import sympy

from tfqnn.circuits.symbols import natural_key, substitute, symbol_names

a, b = sympy.symbols("a b")
p, q, r = cirq.LineQubit.range(3)


def subcircuit(*operations, **options):
    return cirq.CircuitOperation(cirq.FrozenCircuit(operations), use_repetition_ids=False, **options)


OPERATIONS = {
    "rotation": lambda t: cirq.rx(t)(p),
    "controlled": lambda t: cirq.ry(t)(p).controlled_by(q, r, control_values=[0, 1]),
    "tagged": lambda t: cirq.rz(t)(p).with_tags("note"),
    "phasor": lambda t: cirq.PauliStringPhasor(-cirq.X(p) * cirq.Y(r), exponent_neg=t, exponent_pos=2 * t),
    "shifted": lambda t: cirq.PhasedISwapPowGate(phase_exponent=t, exponent=t, global_shift=0.3)(p, q),
    "diagonal": lambda t: cirq.DiagonalGate([t, 0, 1, -t])(p, q),
    "phase": lambda t: cirq.global_phase_operation(1j**t),
    "not in the table": lambda t: cirq.PhaseGradientGate(num_qubits=2, exponent=t)(p, q),
    "subcircuit": lambda t: subcircuit(cirq.rx(t)(p), cirq.CNOT(p, q), repetitions=-2, qubit_map={p: r}),
    "inner resolver": lambda t: subcircuit(cirq.rx(2 * b)(p), cirq.ry(b)(p), param_resolver={b: t}),
    "controlled subcircuit": lambda t: subcircuit(cirq.rx(t)(p)).controlled_by(q),
}


@pytest.mark.parametrize("make", OPERATIONS.values(), ids=OPERATIONS)
def test_renaming_then_binding_equals_building_with_the_number(make):
    circuit = cirq.Circuit(make(sympy.asin(sympy.Symbol("a", real=True))))
    assert symbol_names(circuit) == ["a"]
    renamed = substitute(circuit, {"a": b / 2, "b": a})
    assert symbol_names(renamed) == ["b"]
    bound = substitute(renamed, {"b": 0.6})
    assert not cirq.is_parameterized(bound)
    np.testing.assert_allclose(cirq.unitary(bound), cirq.unitary(cirq.Circuit(make(math.asin(0.3)))), atol=1e-12)


def test_substitution_is_simultaneous_and_keeps_moments_and_tags():
    def make(first, second):
        return cirq.Circuit.from_moments(cirq.rx(first)(p).with_tags("t"), [], cirq.ry(second - 2 * first)(q))

    assert substitute(make(a, b), {"a": b, "b": a}) == make(b, a)
    assert substitute(make(a, b), {"a": a + 1}) == make(a + 1, b)


@pytest.mark.parametrize(("angle", "value"), [(a**0.5, 2.0), (sympy.pi / 2, math.pi / 2), (sympy.gamma(a), 6.0)])
def test_an_angle_without_symbols_becomes_a_float(angle, value):
    (op,) = substitute(cirq.Circuit(cirq.X(p) ** angle), {"a": 4}).all_operations()
    assert type(op.gate.exponent) is float
    assert op.gate.exponent == pytest.approx(value)


@pytest.mark.parametrize("angle", [sympy.asin(a), sympy.asin(a) * sympy.gamma(a)])
def test_an_angle_may_not_turn_complex(angle):
    with pytest.raises(ValueError, match=r"finite real number, but .*asin"):
        substitute(cirq.Circuit(cirq.rx(angle)(p)), {"a": 2.0})


def test_natural_key_orders_any_names():
    assert sorted(["x10", "x2", "x02", "3", "x", "x2b", "²"], key=natural_key) == [
        "3", "x", "x02", "x2", "x2b", "x10", "²",
    ]  # fmt: skip
