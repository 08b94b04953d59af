"""Placing and routing circuits that are too wide for a search. On bits, CNOTs can be followed at any width."""

from itertools import pairwise

import cirq
import numpy as np
import pytest

from tfqnn import noise


def followed(circuit, bits):
    bits = dict(bits)
    for operation in circuit.all_operations():
        assert operation.gate == cirq.CNOT
        control, target = (qubit.x for qubit in operation.qubits)
        bits[target] = bits[target] ^ bits[control]
    return bits


def transpiled(pairs, width, device):
    """The number of swaps, once the routed circuit is known to compute what the given one does."""
    qubits = cirq.LineQubit.range(width)
    circuit = cirq.Circuit(cirq.CNOT(qubits[a], qubits[b]) for a, b in pairs)
    routed = device.transpile(circuit, qubits)
    couplings = set(device.calibration.couplings)
    assert all(tuple(sorted(q.x for q in op.qubits)) in couplings for op in routed.circuit.all_operations())
    expected = followed(circuit, {qubit: 1 << qubit for qubit in range(width)})
    found = followed(routed.circuit, {node: 1 << qubit for qubit, node in enumerate(routed.initial)})
    assert [found[node] for node in routed.final] == list(expected.values())
    return (len(list(routed.circuit.all_operations())) - len(pairs)) // 3


@pytest.mark.parametrize("coupling", ["line", "ring", "grid"])
def test_a_shuffled_chain_needs_no_swap(coupling):
    order = np.random.default_rng(0).permutation(150).tolist()
    assert transpiled(list(pairwise(order)), 150, noise.generic(160, coupling)) == 0


def test_a_device_that_is_coupled_as_the_circuit_needs_no_swap():
    pairs = [(child, (child - 1) // 2) for child in range(1, 255)]
    assert transpiled(pairs, 255, noise.generic(255, pairs)) == 0


def test_rings_on_a_line_take_swaps_in_proportion_to_their_gates():
    pairs = [(i, (i + 1) % 140) for i in range(140)] * 4
    assert transpiled(pairs, 140, noise.generic(140)) <= 2 * len(pairs)


@pytest.mark.parametrize(("width", "layout"), [(140, None), (40, range(40))])
def test_random_pairs_are_routed(width, layout):
    rng = np.random.default_rng(0)
    pairs = [tuple(rng.permutation(width)[:2].tolist()) for _ in range(100)]
    pairs += [(i, i + 1) for i in range(width - 1)]
    assert transpiled(pairs, width, noise.generic(width, "grid", layout=layout)) > 0


def test_a_wide_circuit_that_no_part_of_the_device_holds_is_refused():
    device = noise.generic(200, [(i, i + 1) for i in range(199) if i != 99])
    with pytest.raises(ValueError, match="Found no place"):
        transpiled([(i, i + 1) for i in range(149)], 150, device)
