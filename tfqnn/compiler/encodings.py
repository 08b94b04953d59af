"""Splits a program into the part that puts the data on each qubit, and the rest, which all rows share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfqnn.compiler.paulis import transfer
from tfqnn.compiler.program import Operation, Program, Rotation

# The expectations of I, X, Y and Z in |0>.
ZERO_STATE = np.array([1.0, 0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Encoding:
    """One qubit's Pauli expectations once its data is in: `matrices[-1] ... matrices[0] start`.

    Each of `matrices` is a stack for 1, cos and sin of the data angle at the same place in `positions`.
    """

    start: np.ndarray
    positions: Sequence[int]
    matrices: Sequence[np.ndarray]

    @property
    def basis(self) -> np.ndarray:
        """The states that it can be a combination of. With one angle, those that multiply 1, cos and sin."""
        if len(self.positions) > 1:
            return np.eye(4)
        return (self.matrices[0] @ self.start).T if self.positions else self.start[:, None]


def _encoding(operations: Sequence[Operation], program: Program) -> Encoding:
    start, positions = ZERO_STATE, []
    matrices: list[np.ndarray] = []
    for operation in operations:
        if isinstance(operation, Rotation):
            positions.append(program.position(operation))
            matrices.append(transfer(operation))
        elif matrices:
            matrices[-1] = transfer(operation) @ matrices[-1]
        else:
            start = transfer(operation)[0] @ start
    return Encoding(start, positions, matrices)


def split_encodings(program: Program) -> tuple[list[Encoding], list[Operation]] | None:
    """Each qubit's operations up to its last data rotation, and the rest. None if weights or entanglers come first."""
    last = {op.qubits[0]: index for index, op in enumerate(program.operations) if program.holds_data(op)}
    leading: list[list[Operation]] = [[] for _ in range(program.width)]
    rest = []
    for index, operation in enumerate(program.operations):
        if all(index > last.get(qubit, -1) for qubit in operation.qubits):
            rest.append(operation)
        elif len(operation.qubits) > 1 or isinstance(operation, Rotation) != program.holds_data(operation):
            return None
        else:
            leading[operation.qubits[0]].append(operation)
    return [_encoding(operations, program) for operations in leading], rest
