"""Drives Cirq's QASM parser, which is private, one statement at a time.

It keeps the registers and the scopes, and checks the grammar. Our own tokens, angles and gates replace Cirq's.
"""

import dataclasses
import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any, cast

import cirq

from tfqnn.circuits.qasm.definitions import Call, DefinedGate
from tfqnn.circuits.qasm.gates import STANDARD_GATES, StandardGate
from tfqnn.circuits.qasm.tokens import Token

Instruction = Call | cirq.Operation
"""The operations are measurements and resets."""
_NOTHING = StandardGate(0, 1, lambda _: [])


class Parser:
    """Qubit i of the register `q` is `cirq.NamedQubit("q_i")`, and bit i of `c` has the measurement key "c_i"."""

    def __init__(self, text: str) -> None:
        from cirq.contrib.qasm_import import _parser  # slow to import

        self._refusal = _parser.QasmException
        self._cirq = cast(Any, _parser.QasmParser())  # it gets stand-ins for its circuit and gates
        self._cirq.qasm = text  # for its error messages
        self._cirq.qelibinc = True
        self._found: list[Instruction] = []
        self._cirq.circuit = types.SimpleNamespace(append=lambda operations: self._found.extend(operations))
        self._cirq.gate_set = {"barrier": types.SimpleNamespace(on=self._note_barrier)}
        for name, gate in STANDARD_GATES.items():
            self._define(name, gate)
        self.quantum_registers: dict[str, int] = self._cirq.qregs
        self.classical_registers: dict[str, int] = self._cirq.cregs

    def parse(self, statement: Sequence[Token]) -> list[Instruction]:
        self._found = []
        feed = iter([Token("FORMAT_SPEC", "3.0", 1, 0), *_with_numbers(statement)])
        try:
            self._cirq.parser.parse(lexer=types.SimpleNamespace(token=functools.partial(next, feed, None)))
        except self._refusal as error:
            raise ValueError(str(error)[:500]) from None
        return self._found

    def define(self, statement: Sequence[Token], phases: Sequence[Call]) -> None:
        """Parses a `gate` statement. Cirq's grammar has no gates without qubits, so its global phases come apart."""
        calls = [call for call in self.parse(statement) if isinstance(call, Call)]
        name = statement[1].value
        heading = self._cirq.gate_set[name]
        self._define(name, DefinedGate(heading.params, heading.qubits, [*calls, *phases]))

    def _note_barrier(self, params: list[Any], args: list[list[cirq.Qid]], lineno: int) -> list[cirq.Operation]:
        """It does nothing, but takes time to read, and so it counts towards the limit on operations."""
        self._found += [Call(_NOTHING, [], [register]) for register in args]
        return []

    def _define(self, name: str, gate: StandardGate | DefinedGate) -> None:
        def note_call(params: list[Any], args: list[list[cirq.Qid]], lineno: int) -> list[cirq.Operation]:
            self._found.append(Call(gate, params, args))
            return []

        self._cirq.gate_set[name] = types.SimpleNamespace(on=note_call)


def _with_numbers(statement: Sequence[Token]) -> Iterator[Token]:
    for token in statement:
        yield dataclasses.replace(token, value=int(token.value)) if token.type == "NATURAL_NUMBER" else token
