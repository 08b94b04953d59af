"""The gates that a QASM text may use without defining them, with the matrices that Qiskit gives them.

Cirq's own table lacks many that Qiskit writes, and its `cu3` has the wrong sign for some angles.
"""

import cmath
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cirq
import sympy

from tfqnn.circuits.library.ansatzes import half_turns, xx, yy, zz


class StandardGate(NamedTuple):
    n_angles: int
    n_qubits: int
    build: Callable[..., cirq.OP_TREE]  # takes the angles, then the qubits


def _fixed(gate: cirq.Gate) -> StandardGate:
    return StandardGate(0, gate.num_qubits(), gate.on)


def _rotation(gate: Callable[[Any], cirq.Gate], controls: int = 0) -> StandardGate:
    def build(angle: Any, *qubits: cirq.Qid) -> cirq.Operation:
        return gate(angle).on(*qubits[controls:]).controlled_by(*qubits[:controls])

    return StandardGate(1, controls + gate(0.0).num_qubits(), build)


def _phase(angle: Any) -> cirq.Gate:
    return cirq.ZPowGate(exponent=half_turns(angle))


def _u(theta: Any, phi: Any, lam: Any, qubit: cirq.Qid) -> list[cirq.Operation]:
    return [_phase(lam).on(qubit), cirq.ry(theta).on(qubit), _phase(phi).on(qubit)]


def _cu3(theta: Any, phi: Any, lam: Any, control: cirq.Qid, target: cirq.Qid) -> list[cirq.Operation]:
    return [operation.controlled_by(control) for operation in _u(theta, phi, lam, target)]


def _cu(theta: Any, phi: Any, lam: Any, gamma: Any, control: cirq.Qid, target: cirq.Qid) -> list[cirq.Operation]:
    return [_phase(gamma).on(control), *_cu3(theta, phi, lam, control, target)]


def _relative_toffoli(n_qubits: int, if_last_is_0: cirq.Gate, if_last_is_1: cirq.Gate) -> StandardGate:
    """When the other controls are 1, the last control chooses between two gates."""

    def build(*qubits: cirq.Qid) -> Iterator[cirq.Operation]:
        for last, gate in enumerate([if_last_is_0, if_last_is_1]):
            yield gate.on(qubits[-1]).controlled_by(*qubits[:-1], control_values=[*[1] * (n_qubits - 2), last])

    return StandardGate(0, n_qubits, build)


def _global_phase(angle: Any) -> cirq.Operation:
    factor = sympy.exp(sympy.I * angle) if isinstance(angle, sympy.Basic) else cmath.exp(1j * angle)
    return cirq.global_phase_operation(factor)


_FIXED: dict[str, cirq.Gate] = {
    **{"id": cirq.I, "x": cirq.X, "y": cirq.Y, "z": cirq.Z, "h": cirq.H},
    **{"s": cirq.S, "sdg": cirq.S**-1, "t": cirq.T, "tdg": cirq.T**-1, "sx": cirq.X**0.5, "sxdg": cirq.X**-0.5},
    **{"cx": cirq.CNOT, "CX": cirq.CNOT, "cy": cirq.Y.controlled(), "cz": cirq.CZ, "ch": cirq.H.controlled()},
    **{"csx": cirq.CNOT**0.5, "swap": cirq.SWAP, "iswap": cirq.ISWAP, "cswap": cirq.CSWAP, "ccx": cirq.CCX},
    **{"c3x": cirq.X.controlled(3), "c4x": cirq.X.controlled(4), "c3sqrtx": (cirq.X**0.5).controlled(3)},
}
_AXES = {"rx": cirq.rx, "ry": cirq.ry, "rz": cirq.rz, "p": _phase, "phase": _phase, "u1": _phase}

STANDARD_GATES = {
    **{name: _fixed(gate) for name, gate in _FIXED.items()},
    **{name: _rotation(gate) for name, gate in (_AXES | {"rxx": xx, "ryy": yy, "rzz": zz}).items()},
    **{f"c{name}": _rotation(gate, controls=1) for name, gate in _AXES.items()},
    **dict.fromkeys(["U", "u", "u3"], StandardGate(3, 1, _u)),
    "u2": StandardGate(2, 1, lambda phi, lam, qubit: _u(math.pi / 2, phi, lam, qubit)),
    "u0": StandardGate(1, 1, lambda _, qubit: cirq.I(qubit)),
    "r": StandardGate(2, 1, lambda theta, phi, qubit: _u(theta, phi - math.pi / 2, math.pi / 2 - phi, qubit)),
    "cu3": StandardGate(3, 2, _cu3),
    "cu": StandardGate(4, 2, _cu),
    "rccx": _relative_toffoli(3, cirq.Z, cirq.Y),
    "rc3x": _relative_toffoli(4, cirq.rz(-math.pi), cirq.ry(-math.pi)),
    "gphase": StandardGate(1, 0, _global_phase),
}
