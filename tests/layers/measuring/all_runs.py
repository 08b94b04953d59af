"""Exact means over every run that Cirq's simulator could make of a circuit that measures."""

import cirq
import numpy as np


class Branch:
    """Stands in for Cirq's random generator: takes the given choices, then the first that can happen."""

    def __init__(self, choices):
        self.choices, self.taken, self.untried, self.probability = choices, [], [], 1.0

    def choice(self, count, p):
        possible = [outcome for outcome in range(count) if p[outcome] > 1e-14]
        if len(self.taken) < len(self.choices):
            possible = [self.choices[len(self.taken)]]
        self.untried += [[*self.taken, outcome] for outcome in possible[1:]]
        self.taken.append(possible[0])
        self.probability *= p[possible[0]]
        return possible[0]


def all_runs(circuit, noise=None, **options):
    def decomposed(operation):  # on a whole Pauli measurement, this simulator departs from cirq.Simulator
        return cirq.decompose_once(operation) if isinstance(operation.gate, cirq.PauliMeasurementGate) else operation

    circuit, waiting = circuit.map_operations(decomposed), [[]]
    while waiting:
        branch = Branch(waiting.pop())
        simulator = cirq.DensityMatrixSimulator(
            dtype=np.complex128, noise=noise, seed=branch, split_untangled_states=False
        )
        *_, last = simulator.simulate_moment_steps(circuit, **options)
        yield branch.probability, last
        waiting += branch.untried


def mean_state(circuit, noise=None, **options):
    return sum(probability * run.density_matrix() for probability, run in all_runs(circuit, noise, **options))


def outcome_probabilities(circuit, keys, noise=None):
    found = {}
    for probability, run in all_runs(circuit, noise):
        bits = tuple(bit for key in keys for bit in run.measurements[key])
        found[bits] = found.get(bits, 0) + probability
    return [found.get(outcome, 0) for outcome in np.ndindex(*[2] * len(bits))]
