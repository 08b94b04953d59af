"""Rewrites any Cirq operation as fixed gates, Pauli rotations and channels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import combinations
from math import prod
from typing import Any, cast

import cirq
import numpy as np
import scipy.linalg
import sympy

from tfqnn.checks import shortened
from tfqnn.circuits.cirq_internals import eigen_components
from tfqnn.circuits.decomposition import parts_of
from tfqnn.circuits.expressions import Tree, from_tree, to_tree
from tfqnn.circuits.limits import check_size
from tfqnn.circuits.measurements import touches_keys
from tfqnn.circuits.pauli_strings import as_controlled, parity_ladder, tightened
from tfqnn.circuits.saving.gate_table import ROWS_BY_CLASS
from tfqnn.circuits.symbols import body_of, names_in_order
from tfqnn.compiler.paulis import PAULI_GATES, ZERO, all_bits, parity_signs, pauli_basis, pauli_matrix
from tfqnn.compiler.program import Channel, Gate, GlobalDepolarization, Operation, Rotation
from tfqnn.compiler.readouts import IDENTITY, PAULI_NAMES, X, Z
from tfqnn.noise import GlobalDepolarizingChannel

# Wider fixed gates are decomposed if they can be, since fusion finds better blocks among the parts.
WIDEST_KEPT_WHOLE = 3
WIDEST_MATRIX = 10
WIDEST_CHANNEL = 5
MOST_CONTROLS = 8
# What a matrix typed in single precision can miss its defining property by.
TOLERANCE = 1e-6

Lowered = Operation | GlobalDepolarization
Qubits = tuple[int, ...]


def scaled(angle: Tree, factor: float) -> Tree:
    """factor * angle, with constants gathered so that `rx(x)` comes out as the bare symbol."""
    if isinstance(angle, float):
        return angle * factor
    parts = angle[1:] if isinstance(angle, tuple) and angle[0] == "mul" else (angle,)
    factor *= float(np.prod([part for part in parts if isinstance(part, float)]))
    symbolic = [part for part in parts if not isinstance(part, float)]
    if abs(factor - 1) > 4e-15:  # more than rounding
        return ("mul", factor, *symbolic)
    return symbolic[0] if len(symbolic) == 1 else ("mul", *symbolic)


def rotation(qubits: Qubits, paulis: Iterable[int], angle: Tree) -> Operation:
    """exp(-i angle P / 2), without the qubits on which P is the identity. On no qubit it is a global phase."""
    acting = [(qubit, int(pauli)) for qubit, pauli in zip(qubits, paulis, strict=True) if pauli != IDENTITY]
    qubits, paulis = tuple(qubit for qubit, _ in acting), tuple(pauli for _, pauli in acting)
    if isinstance(angle, float) and len(qubits) <= 2:
        return Gate(qubits, scipy.linalg.expm(-0.5j * angle * pauli_matrix(paulis)))
    return Rotation(qubits, paulis, angle)


@lru_cache(maxsize=256)
def _commuting_terms(generator: bytes, width: int) -> tuple[np.ndarray | None, list[tuple[Qubits, float]]]:
    """A Hermitian matrix as a sum of commuting Pauli strings: in its eigenbasis, if they do not commute as is."""
    matrix = np.frombuffer(generator, complex).reshape(2**width, -1)
    basis = pauli_basis(width)
    weights = np.einsum("pab,ba->p", basis, matrix).real / 2**width
    present = np.flatnonzero(abs(weights) > ZERO)
    if all(np.allclose(a @ b, b @ a) for a, b in combinations(basis[present], 2)):
        return None, [(tuple(map(int, np.unravel_index(p, [4] * width))), float(weights[p])) for p in present]
    values, vectors = np.linalg.eigh(matrix)
    return vectors, _commuting_terms(np.diag(values).astype(complex).tobytes(), width)[1]


def _eigen_gate(gate: cirq.EigenGate, qubits: Qubits) -> list[Operation]:
    # The gate is exp(i pi exponent G).
    generator = sum((value + gate.global_shift) * projector for value, projector in eigen_components(gate))
    vectors, terms = _commuting_terms(np.asarray(generator, complex).tobytes(), len(qubits))
    exponent = to_tree(gate.exponent)
    rotations = [rotation(qubits, paulis, scaled(exponent, -2 * np.pi * weight)) for paulis, weight in terms]
    return rotations if vectors is None else [Gate(qubits, vectors.conj().T), *rotations, Gate(qubits, vectors)]


def _phased_x(gate: cirq.PhasedXPowGate, qubits: Qubits) -> list[Operation]:
    phase = to_tree(gate.phase_exponent)
    turn = _eigen_gate(cirq.XPowGate(exponent=gate.exponent, global_shift=gate.global_shift), qubits)
    return [rotation(qubits, [Z], scaled(phase, -np.pi)), *turn, rotation(qubits, [Z], scaled(phase, np.pi))]


def _phased_iswap(gate: cirq.PhasedISwapPowGate, qubits: Qubits) -> list[Operation]:
    def twist(sign: float) -> list[Operation]:
        phase = to_tree(gate.phase_exponent)
        return [rotation((q,), [Z], scaled(phase, s * np.pi)) for q, s in zip(qubits, (sign, -sign), strict=True)]

    swap = cirq.ISwapPowGate(exponent=gate.exponent, global_shift=gate.global_shift)
    return [*twist(1), *_eigen_gate(swap, qubits), *twist(-1)]


def _phasor(gate: cirq.PauliStringPhasorGate, qubits: Qubits) -> list[Operation]:
    paulis = [PAULI_GATES.index(pauli) for pauli in gate.dense_pauli_string]
    return [
        rotation(qubits, paulis, scaled(to_tree(gate.exponent_neg - gate.exponent_pos), np.pi)),
        rotation((), (), scaled(to_tree(gate.exponent_neg + gate.exponent_pos), -np.pi)),
    ]


def _global_phase(gate: cirq.GlobalPhaseGate, qubits: Qubits) -> list[Operation]:
    base, exponent = cast(sympy.Expr, gate.coefficient).as_base_exp()
    phase = sympy.expand(exponent * sympy.log(base).evalf() / sympy.I)
    return [rotation((), (), scaled(to_tree(phase), -2))]


# Gates with symbols, by type, first match first. Every other gate with symbols is decomposed.
GATE_TABLE: dict[type, Callable[[Any, Qubits], list[Operation]]] = {
    cirq.PhasedXPowGate: _phased_x,
    cirq.PhasedISwapPowGate: _phased_iswap,
    cirq.PauliStringPhasorGate: _phasor,
    cirq.GlobalPhaseGate: _global_phase,
    cirq.EigenGate: _eigen_gate,
}


def _controlled(operation: cirq.ControlledOperation, index: Mapping[cirq.Qid, int]) -> Iterator[Operation]:
    controls = tuple(index[qubit] for qubit in operation.controls)
    if len(controls) > MOST_CONTROLS:
        raise ValueError(
            f"A gate with symbols takes at most {MOST_CONTROLS} controls. Received: {shortened(operation)}"
        )
    active = np.zeros([2] * len(controls))
    for values in operation.control_values.expand():
        active[tuple(values)] = 1
    masks = all_bits(len(controls))
    weights = parity_signs(masks) @ active.ravel() / active.size  # the projector as a sum of Z strings
    for part in _lower(operation.sub_operation, index, keep_phase=True):
        if isinstance(part, Rotation):
            for mask, weight in zip(masks, weights, strict=True):
                if weight:
                    yield rotation(controls + part.qubits, (*mask * Z, *part.paulis), scaled(part.angle, float(weight)))
        elif isinstance(part, Gate):
            blocks = [part.matrix if on else np.eye(len(part.matrix)) for on in active.ravel()]
            yield Gate(controls + part.qubits, scipy.linalg.block_diag(*blocks))
        else:
            raise ValueError(f"A channel cannot be controlled. Received: {shortened(operation)}")


def _lost_phase(operation: cirq.Operation, parts: list[cirq.Operation]) -> complex:
    """A decomposition may drop a global phase, which a control or a state vector would show."""
    names, generator = names_in_order([operation]), np.random.default_rng(0)
    start = cirq.testing.random_superposition(2 ** len(operation.qubits), random_state=0)
    phases = []
    for _ in range(2 if names else 1):
        values = dict(zip(names, generator.uniform(0.1, 0.9, len(names)), strict=True))
        if not cirq.has_unitary(cirq.resolve_parameters(operation, values)):
            return 1
        whole, pieces = (
            cirq.resolve_parameters(cirq.Circuit(contents), values).final_state_vector(
                initial_state=start, qubit_order=operation.qubits, dtype=np.complex128
            )
            for contents in (operation, parts)
        )
        phases.append(np.vdot(pieces, whole))
    if abs(phases[0] - phases[-1]) > TOLERANCE or abs(abs(phases[0]) - 1) > 10 * TOLERANCE:
        raise ValueError(
            f"{shortened(operation)} decomposes only up to a global phase that depends on its symbols, so it can "
            'neither be controlled nor give readout="state_vector". Write the gate out in its parts.'
        )
    return phases[0] / abs(phases[0])


def _whole(operation: cirq.Operation, qubits: Qubits) -> Operation:
    is_unitary = cirq.has_unitary(operation)
    limit = WIDEST_MATRIX if is_unitary else WIDEST_CHANNEL
    if len(qubits) > limit:
        raise ValueError(f"{shortened(operation)} has no decomposition, so it may act on at most {limit} qubits.")
    kraus = np.array([cirq.unitary(operation)] if is_unitary else cirq.kraus(operation), complex)
    stacked = kraus.reshape(-1, kraus.shape[-1])
    if not abs(stacked.conj().T @ stacked - np.eye(kraus.shape[-1])).max() < 10 * TOLERANCE:
        raise ValueError(
            f"{shortened(operation)} does not conserve probability. Give it a unitary, or complete Kraus operators."
        )
    return Gate(qubits, kraus[0], operation.gate) if len(kraus) == 1 else Channel(qubits, kraus, operation.gate)


def _lower(operation: cirq.Operation, index: Mapping[cirq.Qid, int], keep_phase: bool = False) -> Iterator[Lowered]:
    operation = operation.untagged
    if not isinstance(operation, cirq.CircuitOperation):  # whose operations each come through here
        operation = tightened(operation)
    gate, qubits = operation.gate, tuple(index[qubit] for qubit in operation.qubits)
    if isinstance(operation, cirq.CircuitOperation):
        if cirq.is_parameterized(operation.repetitions):
            raise ValueError(
                f"A CircuitOperation must repeat a fixed number of times. Received: {shortened(operation)}"
            )
        repetitions = int(operation.repetitions)
        body = cirq.inverse(body_of(operation)) if repetitions < 0 else body_of(operation)
        once = [part for op in body.all_operations() for part in _lower(op, index, keep_phase)]
        check_size(len(once) * abs(repetitions))
        yield from once * abs(repetitions)
        return
    if touches_keys(operation):  # `deferral` deals with these, for all who can do with a mixed state
        raise ValueError(
            f"With {shortened(operation)} before its end, the circuit prepares no one state, as a metric, a natural "
            "gradient or a diagnostic of states needs. Use a quantum control in place of the measurement."
        )
    if not qubits and not keep_phase:
        return
    if isinstance(gate, GlobalDepolarizingChannel):
        yield GlobalDepolarization(qubits, gate.p)
        return
    is_symbolic = cirq.is_parameterized(operation)
    if is_symbolic:
        if (controlled := as_controlled(operation)) is not None:
            yield from _controlled(controlled, index)
            return
        for gate_type, rule in GATE_TABLE.items():
            if isinstance(gate, gate_type):
                yield from rule(gate, qubits)
                return
    has_matrix = not is_symbolic and (cirq.has_unitary(operation) or cirq.has_kraus(operation))
    parts = None if has_matrix and len(qubits) <= WIDEST_KEPT_WHOLE else parts_of(operation)
    if parts is not None:
        if keep_phase and abs((phase := _lost_phase(operation, parts)) - 1) > ZERO:
            yield Gate((), np.array([[phase]]))
        for part in parts:
            yield from _lower(part, index, keep_phase)
    elif has_matrix:
        yield _whole(operation, qubits)
    else:
        raise ValueError(
            f"Cannot simulate {shortened(operation)}: a gate with symbols must decompose into Cirq's own gates, and "
            "any other needs a unitary, Kraus operators or a decomposition."
        )


@cache
def _fixed(gate: cirq.Gate) -> Gate:
    return Gate.of(gate, *range(gate.num_qubits()))


def _narrowed(wide: Rotation) -> list[Operation]:
    """Gathers a long Pauli string's parity onto one qubit, so that no engine meets a rotation on over two."""
    paulis = {qubit: PAULI_NAMES[pauli] for qubit, pauli in zip(wide.qubits[1:], wide.paulis[1:], strict=True)}
    entering, leaving = ([_fixed(gate).on(*qubits) for gate, qubits in gates] for gates in parity_ladder(paulis))
    core = rotation((wide.qubits[0], wide.qubits[-1]), (wide.paulis[0], Z), wide.angle)
    return [*entering, core, *leaving]


def _narrow_parts(operation: cirq.Operation, index: Mapping[cirq.Qid, int]) -> Iterator[Lowered]:
    for part in _lower(operation, index):
        if isinstance(part, Rotation) and len(part.qubits) > 2:
            yield from _narrowed(part)
        elif part.qubits:
            yield part


def lower(circuit: cirq.AbstractCircuit, labels: Iterable[cirq.Qid]) -> list[Lowered]:
    """The circuit as operations on the positions of `labels`, equal to it up to a global phase."""
    index = {label: position for position, label in enumerate(labels)}
    # A wide circuit uses few gates many times. Comparing them by value would take as long as lowering them.
    known: dict[int, tuple[cirq.Gate, list[Lowered]]] = {}
    operations: list[Lowered] = []
    for operation in circuit.all_operations():
        gate, qubits = operation.gate, [index[qubit] for qubit in operation.qubits]
        if gate is None or type(gate) not in ROWS_BY_CLASS or len(qubits) > 2:
            operations += _narrow_parts(operation, index)
            continue
        if id(gate) not in known:
            known[id(gate)] = gate, list(_narrow_parts(operation, {q: i for i, q in enumerate(operation.qubits)}))
        operations += [part.on(*map(qubits.__getitem__, part.qubits)) for part in known[id(gate)][1]]
    return operations


def global_phase(circuit: cirq.AbstractCircuit) -> tuple[complex, list[Rotation]]:
    """What `lower` leaves out: a fixed factor, and rotations on no qubit."""
    index = {qubit: position for position, qubit in enumerate(circuit.all_qubits())}
    parts = [part for op in circuit.all_operations() for part in _lower(op, index, keep_phase=True) if not part.qubits]
    factor = prod(part.matrix[0, 0] for part in parts if isinstance(part, Gate))
    return factor, [part for part in parts if isinstance(part, Rotation)]


def as_channel(operation: Lowered) -> Operation:
    if not isinstance(operation, GlobalDepolarization):
        return operation
    width = len(operation.qubits)
    if width > WIDEST_CHANNEL:
        raise ValueError(
            f"A depolarizing channel on more than {WIDEST_CHANNEL} qubits must cover every qubit, with neither a "
            f"device's noise nor damping after it. Received one on {width} qubits."
        )
    probabilities = operation.p / 4**width + (1 - operation.p) * np.eye(1, 4**width)[0]
    return Channel(operation.qubits, np.sqrt(probabilities)[:, None, None] * pauli_basis(width))


def to_gate(operation: Lowered) -> cirq.Gate:
    if isinstance(operation, GlobalDepolarization):
        return GlobalDepolarizingChannel(operation.p, len(operation.qubits))
    if isinstance(operation, Rotation):
        angle = from_tree(operation.angle)
        if len(operation.qubits) == 1:
            return (cirq.rx, cirq.ry, cirq.rz)[operation.paulis[0] - X](angle)
        turns = angle / (2 * np.pi)
        string = cirq.DensePauliString(operation.paulis)
        return cirq.PauliStringPhasorGate(string, exponent_neg=turns, exponent_pos=-turns)
    if operation.source is not None:
        return operation.source
    if isinstance(operation, Channel):
        return cirq.KrausChannel(list(operation.kraus))
    return cirq.MatrixGate(operation.matrix, unitary_check=False)


def to_cirq(operations: Iterable[Lowered], labels: tuple[cirq.Qid, ...]) -> cirq.Circuit:
    """The inverse of `lower`."""
    return cirq.Circuit(to_gate(op).on(*(labels[qubit] for qubit in op.qubits)) for op in operations)
