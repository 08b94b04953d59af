"""Writes stages as the interpreter's instructions, with the tables that these point into."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate
from operator import xor
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from tfqnn.compiler.paulis import ZERO
from tfqnn.engines.native.assembly.channels import Alternatives
from tfqnn.engines.native.assembly.moves import AXES, Cell, Factor, Instruction, cells_of
from tfqnn.engines.native.assembly.staging import Exchange, Stage
from tfqnn.engines.native.loops import tables
from tfqnn.engines.native.tuning import MOST_MAGNIFICATION

_BITS_OF_AN_INDEX = 62
# On fewer pairs of cells, working out a scaled turn takes longer than it saves.
_FEWEST_SCALED_PAIRS = 16


def records(rows: Sequence[dict[str, Any]], dtype: np.dtype) -> np.ndarray:
    """A table from its rows. A field that a row lacks is 0."""
    return np.array([tuple(row.get(name, 0) for name in dtype.names or ()) for row in rows], dtype)


def _position(cell: Cell, flips: dict[int, int]) -> int:
    return reduce(xor, map(flips.__getitem__, cell), 0)


def _in_planes(instruction: Instruction, others: list[int]) -> tuple[Instruction, list[int]]:
    """A turn of Paulis about one axis is a turn of one plane. Another bit makes it the two of an instruction."""
    is_single = instruction.kind == tables.TURN_PAULIS and len(instruction.factors) == 1
    if not (is_single and instruction.factors[0].axis in AXES and others):
        return instruction, others
    source, scale, axis = instruction.factors[0]
    plane = [instruction.cells[(AXES.index(axis) + step) % 3] for step in (1, 2)]
    cells = [*plane, *((*cell, others[0]) for cell in plane)]
    return Instruction(tables.TURN_PLANES, cells, [Factor(source, 2 * scale, AXES[0])]), others[1:]


class Draw(NamedTuple):
    """A channel's place on the tape. From `first_choice` on, the writer's `choices` has a row for each alternative."""

    stage: int
    instruction: int
    first_choice: int
    alternatives: Alternatives


class Writer:
    """Collects the rows of a tape's tables.

    Args:
        imaginary: The bit that marks imaginary parts, which the instructions on amplitudes see to by themselves.
        state_cells: How many cells the state has. Saved tiles follow it, and `end_of_saves` says how far.
    """

    def __init__(self, imaginary: int | None, state_cells: int) -> None:
        self._imaginary, self.end_of_saves = imaginary, state_cells
        self.stages: list[dict[str, int]] = []
        self.instructions: list[dict[str, int]] = []
        self.turns: list[dict[str, int]] = []
        self.factors: list[dict[str, float]] = []
        self.angles: dict[tuple[int, float], int] = {}
        self.indices: list[int] = []
        self.matrices: list[scipy.sparse.csr_array] = []
        self.draws: list[Draw] = []
        self.choices: list[dict[str, int]] = []
        self._known_choices: dict[bytes, list[dict[str, int]]] = {}
        self._scalable: list[list[dict[str, int]]] = [[]]  # those from one exchange to the next
        self._known_matrices: dict[bytes, tuple[int, int, int, float]] = {}
        self._matrix_rows, self._magnification = 0, 1.0
        self.walk(2**bit for bit in range(_BITS_OF_AN_INDEX))  # at `tables.IN_ORDER`

    def _add_indices(self, indices: Iterable[int]) -> int:
        start = len(self.indices)
        self.indices += indices
        return start

    def walk(self, masks: Iterable[int]) -> int:
        """Where the strides stand that count through the masks, the first changing fastest."""
        return self._add_indices(accumulate([*masks, 0, 0, 0], xor))  # the last steps read past the end

    def _turn(self, factors: Sequence[Factor]) -> int:
        self.turns.append({"first": len(self.factors), "end": len(self.factors) + len(factors)})
        for source, scale, (x, y, z) in factors:
            self.factors.append(
                {"angle": self.angles.setdefault((source, scale), len(self.angles)), "x": x, "y": y, "z": z}
            )
        return len(self.turns) - 1

    def _add_matrix(self, matrix: np.ndarray) -> int:
        self.matrices.append(scipy.sparse.csr_array(np.where(abs(matrix) < ZERO, 0, matrix)))
        self._matrix_rows += len(matrix)
        return self._matrix_rows - len(matrix)

    def _matrix(self, matrix: np.ndarray) -> tuple[int, int, int, float]:
        """Where it, its inverse and its transpose stand, and how much undoing it can magnify an error."""
        if (key := matrix.tobytes()) not in self._known_matrices:
            own, transpose = self._add_matrix(matrix), self._add_matrix(matrix.T)
            if self._imaginary is not None:  # a unitary
                inverse, magnification = transpose, 1.0
            else:
                # A diagonal leaves out its entries of 1, which count here too.
                magnification = float(np.linalg.cond(scipy.linalg.block_diag(1, matrix)))
                inverse = self._add_matrix(np.linalg.inv(matrix)) if magnification <= MOST_MAGNIFICATION else -1
            self._known_matrices[key] = own, inverse, transpose, magnification
        return self._known_matrices[key]

    def _multiplication(self, matrix: np.ndarray, stage_cells: int) -> dict[str, int]:
        own, inverse, transpose, magnification = self._matrix(matrix)
        self._magnification *= magnification
        if not self._magnification <= MOST_MAGNIFICATION:
            self.instructions.append({"kind": tables.SAVE, "place": self.end_of_saves})
            self.end_of_saves += stage_cells
            inverse, self._magnification = -1, 1.0
        return {"matrix": own, "inverse": inverse, "transpose": transpose}

    def _choice(self, matrix: np.ndarray, can_be_undone: bool) -> dict[str, int]:
        """The fields that make an instruction apply this matrix. A diagonal one skips its last entries of 1."""
        diagonal, fields = matrix.diagonal(), {"inverse": -1}
        if can_be_undone and abs(matrix - np.diag(diagonal)).max() < ZERO:
            size = max(np.flatnonzero(abs(diagonal - 1) > ZERO).tolist(), default=-1) + 1
            if not size:
                return {"count": 0, "kind": tables.DIAGONAL, "size": 0}
            matrix, fields = matrix[:size, :size], {"kind": tables.DIAGONAL, "size": size}
        if can_be_undone:
            fields["inverse"] = self._add_matrix(np.linalg.inv(matrix))
        return fields | {"matrix": self._add_matrix(matrix), "transpose": self._add_matrix(matrix.T)}

    def _add_draw(self, row: dict[str, int], alternatives: Alternatives) -> dict[str, int]:
        """Gives the row for the likeliest alternative."""
        if (key := alternatives.matrices.tobytes()) not in self._known_choices:
            self._known_choices[key] = list(map(self._choice, alternatives.matrices, alternatives.least > 0))
        self.draws.append(draw := Draw(len(self.stages), len(self.instructions), len(self.choices), alternatives))
        self.choices += [row | fields for fields in self._known_choices[key]]
        return self.choices[draw.first_choice]

    def _add(self, instruction: Instruction, others: list[int], flips: dict[int, int], stage_cells: int) -> None:
        if instruction.kind != tables.EXCHANGE:
            instruction, others = _in_planes(instruction, [bit for bit in others if bit != self._imaginary])
        row = {
            "kind": instruction.kind,
            "count": 2 ** len(others),
            "strides": self.walk(sorted(flips[bit] for bit in others)),
            "size": len(instruction.cells),
            "offsets": self._add_indices([_position(cell, flips) for cell in instruction.cells]),
        }
        if instruction.alternatives is not None:
            row = self._add_draw(row, instruction.alternatives)
        elif instruction.matrix is not None:
            row |= self._multiplication(instruction.matrix, stage_cells)
        elif instruction.factors:
            row["turn"] = self._turn(instruction.factors)
        turns_whole_state = instruction.kind == tables.TURN_AMPLITUDES and not instruction.is_controlled
        if turns_whole_state and row["count"] >= _FEWEST_SCALED_PAIRS:
            self._scalable[-1].append(self.turns[-1])
        self.instructions.append(row)

    def allow_scaling(self) -> None:
        """Lets the turns that act on the whole state scale it. The last, and each before an exchange, restore it.

        Going back, cells whose qubit is still 0 keep their rounding errors, and no turn scales these. An exchange may
        bring them into the lanes, where they must not meet a state that is shorter than it was.
        """
        for turns in self._scalable:
            for turn in turns:
                turn["scaling"] = tables.RESTORES_LENGTH if turn is turns[-1] else tables.MAY_SCALE

    def add_stage(self, stage: Stage) -> None:
        # What to XOR into a cell's position to flip each bit. A CNOT changes only this, so it costs nothing.
        flips = {bit: 2**position for position, bit in enumerate(stage.before)}
        first, tiles, size = len(self.instructions), 2 ** len(stage.outer), 2 ** len(stage.positions)
        for item, others in stage.items:
            if isinstance(item, Exchange):
                self._add(Instruction(tables.EXCHANGE, cells_of(item.qubits[::-1])), others, flips, tiles * size)
                self._scalable.append([])
                flips |= {new: flips.pop(old) for old, new in zip(item.qubits, item.arriving, strict=True)}
                continue
            for instruction in item.instructions:
                self._add(instruction, others, flips, tiles * size)
            flips |= {bit: _position(cell, flips) for bit, cell in item.renamed.items()}
        self.stages.append(
            {
                "first": first,
                "end": len(self.instructions),
                "tiles": tiles,
                "outer": sum(2**position for position in stage.outer),
                "size": size,
                "loaded": 2**stage.loaded,
                "state_strides": self.walk(2**position for position in stage.positions),
                "tile_strides": self.walk(flips[bit] for bit in stage.after),
            }
        )
