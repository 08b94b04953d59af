"""If one of these fails after an upgrade, Cirq has changed a private name that tfqnn relies on."""

import cirq
import networkx as nx
import numpy as np
import pytest
import sympy

from tfqnn.circuits import cirq_internals
from tfqnn.circuits.saving.qubits import load_qubit, save_qubit


@pytest.mark.parametrize("gate", [cirq.rx(0.3), cirq.H**0.2, cirq.ISWAP**0.7, cirq.CCZ**0.4])
def test_eigen_components_add_up_to_the_gate(gate):
    components = cirq_internals.eigen_components(gate)
    matrix = sum(np.exp(1j * np.pi * gate.exponent * (v + gate.global_shift)) * p for v, p in components)
    np.testing.assert_allclose(matrix, cirq.unitary(gate), atol=1e-12)


def test_with_exponent_keeps_the_class():
    t = sympy.Symbol("t")
    assert cirq_internals.with_exponent(cirq.CZ**0.5, t) == cirq.CZ**t
    turned = cirq_internals.with_exponent(cirq.ry(0.1), t)
    assert (type(turned), turned.exponent) == (cirq.Ry, t)


def test_private_constructor_arguments():
    assert cirq_internals.constructor_argument(cirq.rx(0.3), "rads") == 0.3


def test_a_qubit_is_compared_by_its_identity():
    qubit = cirq.testing.NoIdentifierQubit()
    assert cirq_internals.qubit_identity(qubit) == ("NoIdentifierQubit", repr(type(qubit)), (), 2)
    assert qubit == load_qubit(save_qubit(qubit))


def test_a_device_model_gives_its_properties():
    class OneQubit(cirq.devices.SuperconductingQubitsNoiseProperties):
        single_qubit_gates = symmetric_two_qubit_gates = asymmetric_two_qubit_gates = classmethod(lambda cls: set())

    times = {cirq.LineQubit(0): 1e4}
    properties = OneQubit({}, times, times, {}, {})
    assert cirq_internals.device_properties(cirq.NoiseModelFromNoiseProperties(properties)) is properties


def test_the_router_still_calls_the_method_that_is_overridden(monkeypatch):
    offered = []
    choose = cirq_internals.Router._choose_optimal_swap

    def spy(*args):
        offered.append(args[-1])
        return choose(*args)

    monkeypatch.setattr(cirq_internals.Router, "_choose_optimal_swap", staticmethod(spy))
    a, b, c = line = cirq.LineQubit.range(3)
    mapper = cirq.HardCodedInitialMapper({qubit: qubit for qubit in line})
    routed = cirq_internals.Router(nx.path_graph(line))(cirq.Circuit(cirq.CZ(a, c)), initial_mapper=mapper)
    assert all(b in operation.qubits for operation in routed.all_operations())
    assert len(offered[0]) == 2  # the last argument holds the candidates: here, either swap
    assert choose(None, [], 0, 1, []) is None
