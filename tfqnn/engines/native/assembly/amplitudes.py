"""A program as moves on a state vector. Bit q is qubit q, and one more bit marks the imaginary parts."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tfqnn.compiler.paulis import PAULI_MATRICES, ZERO, as_real, basis_changes
from tfqnn.compiler.program import CNOT, Channel, Gate, GivenState, Operation, Program, Rotation
from tfqnn.compiler.readouts import Expectations, Probabilities, StateVector, Z
from tfqnn.engines.native.assembly.channels import Alternatives, alternatives_of
from tfqnn.engines.native.assembly.moves import (
    AXES,
    Chain,
    Course,
    Entries,
    Factor,
    Instruction,
    Move,
    Sources,
    Squares,
    Strings,
    cells_of,
    plane_cells,
    split_phase,
)
from tfqnn.engines.native.loops.tables import MULTIPLY, TURN_AMPLITUDES, TURN_PLANES

# For each axis, the planes that a rotation turns among the cells of (imaginary, qubit).
_PLANES = {axis: plane_cells(as_real(-1j * pauli)) for axis, pauli in zip(AXES, PAULI_MATRICES[1:], strict=True)}
_SWAP = np.eye(4, dtype=complex)[[0, 2, 1, 3]]


@dataclass(eq=False)
class _Turn:
    """Gates on a target, in one pass over the state: a chain, or with a control one for each of its values."""

    target: int
    control: int | None
    chains: list[Chain]


class _Builder:
    """Takes operations in order, and merges each into the last move on its qubits where it can."""

    def __init__(self, program: Program) -> None:
        self._sources, self._imaginary = Sources(program), program.width
        self._moves: dict[_Turn | Move, None] = {}  # an ordered set
        self._last: dict[int, _Turn | Move] = {}
        self._alternatives: dict[Hashable, Alternatives] = {}
        self.phase = 1 + 0j  # what the moves lack of the operations

    def _append(self, move: _Turn | Move, *qubits: int) -> None:
        self._moves[move] = None
        self._last.update(dict.fromkeys(qubits, move))

    def _turn_of(self, target: int) -> _Turn | None:
        last = self._last.get(target)
        return last if isinstance(last, _Turn) and last.target == target else None

    def _add_single(self, target: int, part: Factor | np.ndarray) -> None:
        if (turn := self._turn_of(target)) is None:
            self._append(turn := _Turn(target, None, [Chain()]), target)
        for chain in turn.chains:
            chain.append(part)

    def _add_controlled(self, control: int, target: int, parts: Sequence[Factor | np.ndarray]) -> None:
        turn = self._turn_of(target)
        if turn is None or self._last.get(control) is not turn:
            earlier = []
            if turn is not None and turn.control is None:
                earlier = turn.chains[0].parts
                del self._moves[turn]
            self._append(turn := _Turn(target, control, [Chain(list(earlier)), Chain(list(earlier))]), control, target)
        for chain, part in zip(turn.chains, parts, strict=True):
            chain.append(part)

    def _add_fixed_single(self, target: int, unitary: np.ndarray) -> None:
        phase, special = split_phase(unitary)
        self.phase *= phase
        self._add_single(target, special)

    def _as_target(self, qubits: tuple[int, ...], sides: list[int]) -> int:
        """Of the sides that could be the target, the one that lets the most merge."""

        def merges(side: int) -> tuple[bool, bool, bool]:
            turn = self._turn_of(qubits[side])
            if turn is None:
                return False, False, False
            is_free = turn.control is None
            return self._last.get(qubits[1 - side]) is turn, is_free, is_free and turn is next(reversed(self._moves))

        return max(sides, key=merges)

    def _add_rotation(self, rotation: Rotation) -> None:
        qubits, paulis = rotation.qubits, rotation.paulis
        if len(qubits) == 1:
            self._add_single(qubits[0], self._sources.factor(rotation.angle, paulis[0], 0.5))
        elif sides := [side for side in (0, 1) if paulis[1 - side] == Z]:
            side = self._as_target(qubits, sides)
            factors = [self._sources.factor(rotation.angle, paulis[side], half) for half in (0.5, -0.5)]
            self._add_controlled(qubits[1 - side], qubits[side], factors)
        else:
            there, back = (basis_changes(qubits[:1], paulis[:1], inverse=inverse) for inverse in (False, True))
            for operation in (*there, Rotation(qubits, (Z, paulis[1]), rotation.angle), *back):
                self.add(operation)

    def _add_gate_on_two(self, gate: Gate) -> bool:
        """Tells whether the gate had a form that is quicker than its matrix."""
        qubits, tensor = gate.qubits, gate.matrix.reshape(2, 2, 2, 2)
        if gate.kind == CNOT.kind:
            self._append(Move(qubits, renamed={qubits[0]: qubits}), *qubits)
            return True
        if abs(gate.matrix - _SWAP).max() < ZERO:
            for pair in (qubits, qubits[::-1], qubits):
                self.add(CNOT.on(*pair))
            return True
        # By the control's value after and before, then the target's.
        by_side = [tensor.transpose(1, 3, 0, 2), tensor.transpose(0, 2, 1, 3)]
        if not (sides := [side for side in (0, 1) if abs(by_side[side][[0, 1], [1, 0]]).max() < ZERO]):
            return False
        side = self._as_target(qubits, sides)
        phases, specials = zip(*(split_phase(by_side[side][value, value]) for value in (0, 1)), strict=True)
        self._add_fixed_single(qubits[1 - side], np.diag(phases))
        self._add_controlled(qubits[1 - side], qubits[side], list(specials))
        return True

    def _add_channel(self, channel: Channel) -> None:
        if channel.kind not in self._alternatives:
            self._alternatives[channel.kind] = alternatives_of(channel.kraus)
        cells = cells_of((*channel.qubits, self._imaginary))
        instruction = Instruction(MULTIPLY, cells, alternatives=self._alternatives[channel.kind])
        self._append(Move(channel.qubits, [instruction]), *channel.qubits)

    def add(self, operation: Operation) -> None:
        qubits = operation.qubits
        if isinstance(operation, Rotation):
            self._add_rotation(operation)
        elif isinstance(operation, Channel):
            self._add_channel(operation)
        elif len(qubits) == 1:
            self._add_fixed_single(qubits[0], operation.matrix)
        elif len(qubits) > 2 or not self._add_gate_on_two(operation):
            self.add_matrix(qubits, operation.matrix)

    def add_matrix(self, qubits: tuple[int, ...], matrix: np.ndarray) -> None:
        instruction = Instruction(MULTIPLY, cells_of((self._imaginary, *qubits)), matrix=as_real(matrix))
        self._append(Move(qubits, [instruction]), *qubits)

    def _as_move(self, turn: _Turn) -> Move:
        controls = () if turn.control is None else (turn.control,)
        instructions = []
        for where, chain in zip(cells_of(controls), turn.chains, strict=True):
            factors = chain.factors
            if len(factors) == 1 and factors[0].axis in _PLANES:
                cells = cells_of((self._imaginary, turn.target))
                planes = [where + cells[index] for index in _PLANES[factors[0].axis]]
                instructions.append(Instruction(TURN_PLANES, planes, [factors[0]._replace(axis=AXES[0])]))
            elif factors:
                instructions.append(
                    Instruction(TURN_AMPLITUDES, [where, (*where, turn.target)], factors, is_controlled=bool(controls))
                )
        return Move((*controls, turn.target), instructions)

    def moves(self) -> list[Move]:
        return [self._as_move(move) if isinstance(move, _Turn) else move for move in self._moves]


def amplitude_course(program: Program) -> Course:
    """The first values are the given state's amplitudes, or else a single 1."""
    builder, qubits = _Builder(program), range(program.width)
    imaginary, bits = program.width, program.width + 1
    for operation in program.operations:
        builder.add(operation)
    reading: Entries | Strings | Squares
    match program.readout:
        case Expectations(terms):
            reading = Strings(terms)
        case Probabilities(measured):
            reading = Squares(measured)
        case StateVector():
            reading = Entries.spanned_by([imaginary, *qubits], bits)
            if builder.phase != 1:
                builder.add_matrix((0,), builder.phase * np.eye(2))
    has_imaginary = isinstance(program.start, GivenState) and program.start.is_complex
    start = Entries.spanned_by([*[imaginary] * has_imaginary, *program.start.qubits], bits)
    return Course(bits, start, builder.moves(), reading, imaginary)
