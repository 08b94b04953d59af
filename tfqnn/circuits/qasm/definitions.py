"""Calls of gates, the gates that a text defines, and their expansion within limits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cirq

from tfqnn.circuits.expressions import Tree, evaluate
from tfqnn.circuits.qasm.angles import check_depth
from tfqnn.circuits.qasm.gates import StandardGate

MAX_NESTING = 32
# A few lines can double an angle's length at each level of definitions.
MAX_TERMS = 1_000_000


@dataclass(frozen=True)
class Call:
    """A gate on registers, which applies it once per qubit of theirs. A single qubit is a register of one."""

    gate: StandardGate | DefinedGate
    angles: Sequence[Tree]
    registers: Sequence[Sequence[cirq.Qid]]

    def __post_init__(self) -> None:
        if (len(self.angles), len(self.registers)) != (self.gate.n_angles, self.gate.n_qubits):
            raise ValueError(
                f"The gate takes {self.gate.n_angles} angle(s) and {self.gate.n_qubits} qubit(s), "
                f"but got {len(self.angles)} and {len(self.registers)}."
            )
        if len({len(register) for register in self.registers} - {1}) > 1:
            raise ValueError(f"The registers differ in length: {[len(register) for register in self.registers]}.")

    @property
    def size(self) -> int:
        """The standard gates that it applies in the end, and one more for each qubit handed to a defined gate."""
        return self._repeats * (self.gate.size if isinstance(self.gate, DefinedGate) else 1)

    @property
    def _repeats(self) -> int:
        return max(map(len, self.registers), default=1)

    def targets(self) -> Iterator[list[cirq.Qid]]:
        for index in range(self._repeats):
            qubits = [register[index % len(register)] for register in self.registers]
            if len(set(qubits)) < len(qubits):
                raise ValueError("A gate gets the same qubit twice.")
            yield qubits


class DefinedGate:
    """A `gate` statement. Its size is known before anything is expanded."""

    def __init__(self, parameters: Sequence[str], qubits: Sequence[cirq.Qid], body: Sequence[Call]) -> None:
        if len(set(parameters)) < len(parameters) or len(set(qubits)) < len(qubits):
            raise ValueError("A gate's definition lists the same parameter or qubit twice.")
        self.parameters, self.qubits, self.body = parameters, qubits, body
        self.n_angles, self.n_qubits = len(parameters), len(qubits)
        self.size: int = self.n_qubits + sum(call.size for call in body)
        inner_gates = [call.gate for call in body if isinstance(call.gate, DefinedGate)]
        self.depth: int = 1 + max((gate.depth for gate in inner_gates), default=0)
        if self.depth > MAX_NESTING:
            raise ValueError(f"Gates are defined by one another more than {MAX_NESTING} levels deep.")


class Expander:
    """Expands the calls of one text into standard gates, and counts the terms of all their angles."""

    def __init__(self) -> None:
        self._terms = 0

    def expand(
        self, call: Call, values: Mapping[str, Tree], places: Mapping[cirq.Qid, cirq.Qid]
    ) -> Iterator[tuple[StandardGate, list[Tree], list[cirq.Qid]]]:
        """`values` and `places` say what the names of the call's parameters and qubits stand for."""
        for targets in call.targets():
            angles = [self._bind(angle, values, 0) for angle in call.angles]
            qubits = [places[target] for target in targets]
            if isinstance(call.gate, StandardGate):
                yield call.gate, angles, qubits
                continue
            inner_values = dict(zip(call.gate.parameters, angles, strict=True))
            inner_places = dict(zip(call.gate.qubits, qubits, strict=True))
            for inner_call in call.gate.body:
                yield from self.expand(inner_call, inner_values, inner_places)

    def _bind(self, tree: Tree, values: Mapping[str, Tree], depth: int) -> Tree:
        """Puts the values in, and computes the parts that have no symbols left."""
        if isinstance(tree, str) and tree in values:
            return self._bind(values[tree], {}, depth)
        check_depth(depth)
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise ValueError(f"With all gates written out, the angles have more than {MAX_TERMS:,} terms.")
        if not isinstance(tree, tuple):
            return tree
        bound = (tree[0], *(self._bind(operand, values, depth + 1) for operand in tree[1:]))
        return evaluate(bound, {}) if all(isinstance(operand, float) for operand in bound[1:]) else bound
