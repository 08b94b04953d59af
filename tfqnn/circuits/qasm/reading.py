"""From OpenQASM 2 or 3 to a Cirq circuit."""

import dataclasses
import reprlib
from collections.abc import Iterator
from typing import NamedTuple

import cirq
import sympy
from sympy.logic.boolalg import Boolean

from tfqnn.circuits.expressions import from_tree
from tfqnn.circuits.limits import MAX_QUBITS
from tfqnn.circuits.measurements import split_terminal
from tfqnn.circuits.qasm.angles import AngleReader
from tfqnn.circuits.qasm.cirq_internals import Instruction, Parser
from tfqnn.circuits.qasm.conditions import read_condition
from tfqnn.circuits.qasm.definitions import MAX_NESTING, Call, Expander
from tfqnn.circuits.qasm.gates import STANDARD_GATES
from tfqnn.circuits.qasm.tokens import END, Token, Tokens

MAX_CHARACTERS, MAX_CALLS = 2_000_000, 200_000
_DECLARATIONS = ("QREG", "QUBIT", "CREG", "BIT")
_UNSUPPORTED = "box cal const ctrl def defcal extern for inv let negctrl output pow switch while".split()  # noqa: SIM905
# Transpiled circuits name a device's qubits $0, $1, ... and do not declare them. They are read as one register.
_PHYSICAL = "$"


def from_qasm(text: str) -> cirq.Circuit:
    """Returns the Cirq circuit of an OpenQASM 2 or 3 text, with its `input` parameters as symbols of the same names.

    The qubits are `cirq.LineQubit`s, numbered in the order of their declaration, as in Qiskit. Bit i of a register `c`
    has the measurement key "c_i". Gates that the text defines are written out; barriers and delays are dropped.

    Args:
        text: The program itself, not the name of a file.

    Raises:
        ValueError: With the line's number, if the text is invalid, unsupported, too large or too deeply nested.

    Example:
        >>> print(from_qasm("OPENQASM 3.0; input float a; qubit[2] q; ry(a) q[0]; cx q[0], q[1];"))
        0: ───Ry(a)───@───
                      │
        1: ───────────X───
    """
    if not isinstance(text, str):
        raise ValueError(f"`text` must be a string of OpenQASM. Read a file first. Received: {reprlib.repr(text)}")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"`text` may have at most {MAX_CHARACTERS:,} characters, but has {len(text):,}.")
    reader = _Reader(text)
    try:
        return reader.circuit()
    except ValueError as error:
        raise ValueError(f"Cannot read line {reader.line} of the QASM text. {error}") from None


class _Entry(NamedTuple):
    instruction: Instruction
    condition: Boolean
    line: int


class _Reader:
    """Reads and counts all statements first, so that a text past a limit is refused before its gates are built."""

    def __init__(self, text: str) -> None:
        self.line = 1
        self._tokens, self._parser = Tokens(text), Parser(text)
        self._inputs: set[str] = set()
        self._measured: set[str] = set()
        self._entries: list[_Entry] = []
        self._calls = 0

    def circuit(self) -> cirq.Circuit:
        if self._tokens.accept("OPENQASM"):
            self._expect_one_of("versions", "2.0", "2", "3.0", "3", "3.1")
        while self._tokens.next.type != END:
            self._top_statement()
        places = self._places()
        operations = list(self._operations(places))
        used = {qubit for operation in operations for qubit in operation.qubits}
        # Cirq knows only the qubits that have a gate, and a state's width must not depend on that.
        idle = [] if _PHYSICAL in self._parser.quantum_registers else sorted(set(places.values()) - used)
        # Cirq would move each last measurement up to its qubit's last gate, and so lose the order of the bits.
        terminals = {id(terminal.operation) for terminal in split_terminal(cirq.Circuit(operations))[1]}
        circuit = cirq.Circuit(cirq.I.on_each(idle), (op for op in operations if id(op) not in terminals))
        return circuit + cirq.Circuit(op for op in operations if id(op) in terminals)

    def _expect_one_of(self, what: str, *words: str) -> None:
        if not self._tokens.accept(*words):
            found = reprlib.repr(self._tokens.next.value)
            raise ValueError(f"The supported {what} are {', '.join(words)}, but found {found}.")
        self._tokens.expect(";")

    def _top_statement(self) -> None:
        self.line = self._tokens.next.lineno
        if self._tokens.accept("include"):
            self._expect_one_of("files", '"qelib1.inc"', '"stdgates.inc"')
        elif self._tokens.accept("input"):
            self._input()
        elif self._tokens.accept("opaque"):  # it has no body, so it is refused where it is used, unless it is `delay`
            self._tokens.through(";")
        elif self._tokens.next.type == "GATE":
            self._definition()
        elif self._tokens.next.type in _DECLARATIONS:
            self._declaration()
        else:
            self._statement(sympy.true, depth=0)

    def _input(self) -> None:
        if not self._tokens.accept("float", "angle"):
            raise ValueError("An `input` must be a `float` or an `angle`.")
        if self._tokens.accept("["):
            self._tokens.natural_number()
            self._tokens.expect("]")
        self._inputs.add(self._tokens.expect("ID", "a name").value)
        self._tokens.expect(";")

    def _declaration(self) -> None:
        self._parse(self._tokens.through(";"))
        for registers in (self._parser.quantum_registers, self._parser.classical_registers):
            if sum(size for name, size in registers.items() if name != _PHYSICAL) > MAX_QUBITS:
                raise ValueError(f"A text may declare at most {MAX_QUBITS:,} qubits, and as many bits.")

    def _definition(self) -> None:
        heading = self._tokens.through("{")
        types = [token.type for token in heading]
        parameters = {token.value for token in heading[2 : types.index(")")]} if ")" in types else set()
        if types[2:4] == ["(", ")"]:
            del heading[2:4]
        first_line, body, phases = self.line, [], []
        while self._tokens.next.type != "}":
            self.line = self._tokens.next.lineno
            if self._tokens.accept("gphase"):
                phases.append(self._global_phase(parameters))
            else:
                body += self._simple_statement(parameters)
        self.line = first_line
        self._parser.define([*heading, *body, self._tokens.take()], phases)

    def _statement(self, condition: Boolean, depth: int) -> None:
        """Anything that an `if` may hold."""
        self.line = self._tokens.next.lineno
        if depth > 2 * MAX_NESTING:  # an `if` and its braces are a level each
            raise ValueError(f"Statements are nested more than {MAX_NESTING} levels deep.")
        if self._tokens.accept("{"):
            while not self._tokens.accept("}"):
                self._statement(condition, depth + 1)
        elif self._tokens.accept("if"):
            test = read_condition(self._tokens, self._parser.classical_registers, self._measured)
            self._statement(condition & test, depth + 1)
            if self._tokens.accept("else"):
                self._statement(condition & ~test, depth + 1)
        elif self._tokens.accept("gphase"):
            self._add(self._global_phase(self._inputs), condition)
        elif self._tokens.next.type in (*_DECLARATIONS, "GATE"):
            raise ValueError("Registers and gates must be declared outside any `if` or braces.")
        else:
            self._parse(self._simple_statement(self._inputs), condition)

    def _global_phase(self, names: set[str]) -> Call:
        angles = AngleReader(self._tokens, names).arguments()
        self._tokens.expect(";")
        return Call(STANDARD_GATES["gphase"], angles, [])

    def _simple_statement(self, names: set[str]) -> list[Token]:
        """A gate, measurement, reset, barrier or delay, as Cirq's grammar takes it. Each angle becomes one token."""
        first = self._tokens.take()
        if first.value in _UNSUPPORTED and self._tokens.next.type not in ("=", "["):
            raise ValueError(f"`{first.value}` is not supported.")
        if first.value == "delay":  # idle qubits get no noise, so it does as little as a barrier
            self._tokens.through("]" if self._tokens.accept("[") else ")")  # QASM 3 has brackets
            first.value = "barrier"
        if first.value == "barrier" and self._tokens.accept(";"):
            return []

        def made(kind: str, value: object = None) -> Token:
            return dataclasses.replace(first, type=kind, value=kind if value is None else value)

        statement = [first]
        if angles := AngleReader(self._tokens, names).arguments():
            listed = [token for angle in angles for token in (made("NUMBER", angle), made(","))]
            statement += [made("("), *listed[:-1], made(")")]
        while statement[-1].type != ";":
            if self._tokens.accept(_PHYSICAL):
                self._parser.quantum_registers[_PHYSICAL] = MAX_QUBITS
                statement += [made("ID", _PHYSICAL), made("["), self._tokens.expect("NATURAL_NUMBER"), made("]")]
            else:
                statement.append(self._tokens.take())
        return statement

    def _parse(self, statement: list[Token], condition: Boolean = sympy.true) -> None:
        for instruction in self._parser.parse(statement):
            self._add(instruction, condition)
        if _PHYSICAL in self._parser.quantum_registers and len(self._parser.quantum_registers) > 1:
            raise ValueError("Physical qubits such as $0 cannot be mixed with declared ones.")

    def _add(self, instruction: Instruction, condition: Boolean) -> None:
        self._calls += instruction.size if isinstance(instruction, Call) else 1
        if self._calls > MAX_CALLS:
            raise ValueError(f"With all gates written out, the circuit has more than {MAX_CALLS:,} operations.")
        if not isinstance(instruction, Call) and cirq.is_measurement(instruction):
            if condition is not sympy.true:
                raise ValueError("A measurement inside an `if` is not supported.")
            self._measured.add(cirq.measurement_key_name(instruction))
        if condition is not sympy.false:
            self._entries.append(_Entry(instruction, condition, self.line))

    def _places(self) -> dict[cirq.Qid, cirq.Qid]:
        registers = self._parser.quantum_registers.items()
        named = [cirq.NamedQubit(f"{name}_{index}") for name, size in registers for index in range(size)]
        return {qubit: cirq.LineQubit(place) for place, qubit in enumerate(named)}

    def _operations(self, places: dict[cirq.Qid, cirq.Qid]) -> Iterator[cirq.Operation]:
        expander, expansions = Expander(), []
        for instruction, _, line in self._entries:
            self.line = line
            expansions.append(list(expander.expand(instruction, {}, places)) if isinstance(instruction, Call) else [])
        for (instruction, condition, line), gates in zip(self._entries, expansions, strict=True):
            self.line = line
            built = [gate.build(*map(from_tree, angles), *qubits) for gate, angles, qubits in gates]
            if not isinstance(instruction, Call):
                built.append(instruction.transform_qubits(places))
            controls = [] if condition is sympy.true else list(sympy.ordered(sympy.And.make_args(condition)))
            for operation in cirq.flatten_to_ops(built):
                yield operation.with_classical_controls(*controls)
