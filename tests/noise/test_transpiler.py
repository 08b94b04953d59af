import itertools

import cirq
import numpy as np
import pytest
import sympy

from tests.noise.devices import gate, load, path_edges, properties, record
from tfqnn import noise

X, Y = sympy.symbols("x y")
VALUES = {"x": 0.7, "y": -1.9}
Q = cirq.LineQubit.range(15)
SX = cirq.X**0.5


def phasor(string, angle):
    return cirq.PauliStringPhasor(string, exponent_neg=angle / (2 * sympy.pi), exponent_pos=-angle / (2 * sympy.pi))


def random_circuit(seed, qubits):
    rng = np.random.default_rng(seed)
    gates = [cirq.H, cirq.T, cirq.X, cirq.Y, SX, cirq.I, cirq.CNOT, cirq.CZ, cirq.SWAP, cirq.ISWAP**0.3, cirq.TOFFOLI]
    gates += [cirq.rx(X * Y), cirq.ry(sympy.sin(X) + 1), cirq.rz(2 * Y), cirq.CZ**-1, cirq.rx(0.4).controlled()]
    gates += [cirq.MatrixGate(cirq.testing.random_unitary(2**n, random_state=seed)) for n in (1, 2)]
    gates += [phasor(cirq.DensePauliString("XYZ").on(*qubits[:3]), X + Y).gate, cirq.GlobalPhaseGate(1j)]
    return cirq.Circuit(gates[i].on(*rng.permutation(qubits)[: gates[i].num_qubits()]) for i in rng.permutation(20))


def ring(n_qubits, layers=1):
    layer = [cirq.ry(X).on_each(Q[:n_qubits]), [cirq.CNOT(Q[i], Q[(i + 1) % n_qubits]) for i in range(n_qubits)]]
    return cirq.Circuit([layer] * layers)


def count(circuit, wanted):
    return sum(op.gate == wanted for op in circuit.all_operations())


def touched(routed):
    return {qubit.x for qubit in routed.circuit.all_qubits()}


def assert_equivalent(circuit, qubits, routed):
    """Compares the unitaries up to a phase, with any borrowed device qubits starting and ending in |0>."""
    n, nodes = len(qubits), touched(routed) | set(routed.initial)
    before, after = ([*ends, *sorted(nodes - set(ends))] for ends in (routed.initial, routed.final))
    order = [cirq.LineQubit(node) for node in before]
    native = cirq.resolve_parameters(routed.circuit, VALUES).unitary(order, order)
    native = native.reshape([2] * len(nodes) + [-1]).transpose([*map(before.index, after), len(nodes)])
    actual = native.reshape(2**n, -1, 2**n, 2 ** (len(nodes) - n))[:, 0, :, 0]
    expected = cirq.resolve_parameters(circuit, VALUES).unitary(qubits, qubits)
    cirq.testing.assert_allclose_up_to_global_phase(actual, expected, atol=1e-6)


@pytest.mark.parametrize("entangler", ["cx", "ecr", "cz"])
@pytest.mark.parametrize(("seed", "layout"), [(0, None), (1, None), (2, [2, 0, 3, 1]), (3, [5, 0, 1, 3])])
def test_transpiling_keeps_the_unitary(tmp_path, entangler, seed, layout):
    device = load(tmp_path, properties([(0, 1), (2, 1), (2, 3), (4, 3), (4, 5)], entangler), layout)
    qubits = cirq.NamedQubit.range(4, prefix="q")
    circuit = random_circuit(seed, qubits)
    routed = device.transpile(circuit, qubits)
    assert_equivalent(circuit, qubits, routed)
    assert device.scaled(0).add_noise(routed.circuit) == routed.circuit  # raises unless every gate is native
    assert [type(op.gate) for op in routed.circuit.all_operations() if cirq.is_parameterized(op)] == [cirq.Rz] * 4


@pytest.mark.filterwarnings("ignore:In cirq 1.6:FutureWarning")  # from inside Cirq 1.5's decompositions
@pytest.mark.parametrize("n_qubits", [3, 4])
def test_wide_matrix_gates_are_lowered(n_qubits):
    circuit = cirq.Circuit(cirq.MatrixGate(cirq.testing.random_unitary(2**n_qubits, random_state=1)).on(*Q[:n_qubits]))
    assert_equivalent(circuit, Q[:n_qubits], noise.melbourne().transpile(circuit, Q[:n_qubits]))


def test_ecr_is_ibms_gate(tmp_path):
    native = load(tmp_path, properties([(0, 1)], "ecr")).transpile(cirq.Circuit(cirq.CZ(*Q[:2])), Q[:2]).circuit
    (ecr,) = (op for op in native.all_operations() if len(op.qubits) == 2)
    zx = cirq.Z(Q[0]) * cirq.X(Q[1])
    echo = cirq.Circuit(phasor(zx, np.pi / 4), cirq.X(Q[0]), phasor(zx, -np.pi / 4))
    cirq.testing.assert_allclose_up_to_global_phase(cirq.Circuit(ecr).unitary(), echo.unitary(), atol=1e-9)


def test_a_layout_keeps_native_gates_as_written():
    circuit = cirq.Circuit([cirq.X(Q[0]), SX(Q[0]), cirq.rz(0).on(Q[1]), cirq.rz(X).on(Q[1]), cirq.CNOT(*Q[:2])] * 2)
    routed = noise.melbourne([4, 10]).transpile(circuit, Q[:2])
    assert routed == noise.Routed(circuit.transform_qubits({Q[0]: Q[4], Q[1]: Q[10]}), (4, 10), (4, 10))


@pytest.mark.parametrize(
    ("gates", "merged", "as_written"),
    [([cirq.H, cirq.H], 0, 2), ([cirq.rx(0.3), cirq.ry(0.4)], 2, 4), ([cirq.rz(X), cirq.ry(Y), cirq.rz(X + Y)], 2, 2)],
)
def test_runs_are_merged_only_without_a_layout(gates, merged, as_written):
    circuit = cirq.Circuit(gate.on(Q[0]) for gate in gates)
    pulses = [count(noise.melbourne(layout).transpile(circuit, Q[:1]).circuit, SX) for layout in (None, [0])]
    assert pulses == [merged, as_written]


def test_placement_is_the_best_embedding_and_seats_idle_qubits(tmp_path):
    document = properties(path_edges(7), errors={(0, 1): 0.012, (4, 5): 0.015})
    document["qubits"][0][2]["value"] = 0.2
    document["qubits"][2][2]["value"] = 0
    routed = load(tmp_path, document).transpile(cirq.Circuit([cirq.CNOT(*Q[:2])] * 3), Q[:3])
    assert (sorted(routed.initial[:2]), routed.initial[2]) == ([4, 5], 2)


def test_placement_and_routing_avoid_dead_edges_and_qubits(tmp_path):
    document = properties([*path_edges(5), (4, 0), (4, 5), (0, 6)], errors={(1, 2): 1, (4, 5): 0, (0, 6): 0})
    document["gates"][5] = gate("sx", [5], 1, 40)
    document["qubits"][6].append(record("operational", 0))
    device = load(tmp_path, document).scaled(0.5)
    routed = device.transpile(ring(5), Q[:5])
    assert touched(routed) == set(range(5))
    assert all(set(op.qubits) != {Q[1], Q[2]} for op in routed.circuit.all_operations())
    with pytest.raises(ValueError, match="needs 6 qubits, but toy has 5 that work"):
        device.transpile(ring(6), Q[:6])


def test_a_layout_on_a_dead_edge_is_obeyed(tmp_path):
    device = load(tmp_path, properties(path_edges(2), errors={(0, 1): 1}), layout=[0, 1])
    noisy = device.add_noise(device.transpile(cirq.Circuit(cirq.CNOT(*Q[:2])), Q[:2]).circuit)
    assert cirq.final_density_matrix(noisy)[0, 0].real < 0.25


@pytest.mark.parametrize(
    "circuit",
    [ring(6, layers=2), ring(14), cirq.Circuit(cirq.CNOT(a, b) for a, b in itertools.pairwise(Q) if a != Q[6])],
    ids=["ring of 6", "ring of 14", "two paths that fill the device"],
)
def test_no_swaps_when_the_circuit_embeds(circuit):
    routed = noise.melbourne().transpile(circuit, sorted(circuit.all_qubits()))
    assert count(routed.circuit, cirq.CNOT) == count(circuit, cirq.CNOT)


def test_an_odd_ring_needs_few_swaps_and_no_extra_qubits():
    routed = noise.melbourne().transpile(ring(9, layers=3), Q[:9])
    assert count(routed.circuit, cirq.CNOT) <= 27 + 3 * 6
    assert touched(routed) == set(routed.initial) == set(routed.final)


def test_a_layout_borrows_qubits_only_when_it_must():
    circuit = cirq.Circuit(cirq.CNOT(Q[0], Q[4]))
    assert touched(noise.melbourne([1, 13, 12, 11, 3]).transpile(circuit, Q[:5])) == {1, 13, 12, 11, 3}
    assert touched(noise.melbourne([1, 6, 7, 8, 3]).transpile(circuit, Q[:5])) == {1, 2, 3}


def test_leading_gates_come_before_swaps():
    circuit = cirq.Circuit(cirq.CNOT(Q[0], Q[2]), cirq.Moment(cirq.rz(X).on(Q[1])), cirq.CNOT(Q[1], Q[2]))
    assert noise.melbourne([0, 1, 2]).transpile(circuit, Q[:3]).circuit[0][Q[1]].gate == cirq.rz(X)


def test_channels_keep_their_place_and_follow_their_qubits():
    mixture = cirq.asymmetric_depolarize(error_probabilities={"XY": 0.3, "II": 0.7})
    circuit = ring(5) + cirq.Circuit(cirq.amplitude_damp(0.3).on(Q[3]), mixture.on(Q[0], Q[2]), cirq.CNOT(Q[2], Q[1]))
    circuit += cirq.Circuit(noise.GlobalDepolarizingChannel(0.2, 3).on(*Q[1:4])) + ring(5)
    routed = noise.melbourne([0, 2, 4, 1, 3]).transpile(circuit, Q[:5])
    actual = cirq.final_density_matrix(routed.circuit, param_resolver=VALUES, qubit_order=[Q[i] for i in routed.final])
    np.testing.assert_allclose(actual, cirq.final_density_matrix(circuit, param_resolver=VALUES), atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "circuit", "message"),
    [
        ([0, 1], ring(3), "one device qubit for each of the circuit's 3 qubits"),
        ([0, 1, 3], ring(3), "device qubits 0 and 3, which no path of working gates joins"),
        (None, ring(3), r"groups of \[3\] qubits.*connected groups have \[2, 2\]"),
        (None, ring(4), "`qubits` must list each qubit of the circuit"),
        (None, cirq.Circuit(cirq.PauliMeasurementGate([cirq.X], "m").on(Q[0])), "neither a unitary gate nor a channel"),
        (None, cirq.Circuit(cirq.ISWAP(*Q[:2]) ** X), "write it with `cirq.rx`"),
    ],
)
def test_refusals_say_why(tmp_path, layout, circuit, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, properties(path_edges(4), errors={(1, 2): 1}), layout).transpile(circuit, Q[:3])


def test_a_refusal_stays_short_on_a_large_broken_device(tmp_path):
    edges = path_edges(127)
    device = load(tmp_path, properties(edges, errors=dict.fromkeys(edges, 1)), None)
    with pytest.raises(ValueError, match=r"groups have \[(1, ){8}\.\.\.\] qubits"):
        device.transpile(ring(3), Q[:3])
