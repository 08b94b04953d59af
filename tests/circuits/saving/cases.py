"""One of everything that a file can hold."""

import functools
import json

import cirq
import numpy as np
import sympy

from tfqnn import circuits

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
OBSERVABLES = [THIRD * cirq.X(r) * cirq.Y(p) - 1e-20 * cirq.Z(q) + 2, cirq.PauliSum(), cirq.PauliSum.wrap(cirq.Z(q))]
TEMPLATE = circuits.assemble(3, encoding="arcsin", ansatz="sim4", depth=1, qubits=2, input_scaling=True)


class Opaque(cirq.Gate):
    def __init__(self, width=1):
        self.width = width

    def _num_qubits_(self):
        return self.width


class Ladder(Opaque):
    def _decompose_(self, qubits):
        return cirq.H(qubits[0]), map(cirq.CNOT, qubits[:-2], qubits[1:])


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
