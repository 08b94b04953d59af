"""Cuts QASM text into tokens. Cirq's lexer refuses much that Qiskit writes, such as `θ`, `$0` and `**`."""

import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_PATTERN = re.compile(
    r"""(?P<SPACE>[\s\ufeff]+|//[^\n]*|/\*.*?\*/)
    |(?P<OPEN_COMMENT>/\*)
    |(?P<NUMBER>(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)
    |(?P<NATURAL_NUMBER>[0-9]+)
    |(?P<ID>[^\W\d]\w*)
    |(?P<STRING>"[^"\n]*"|'[^'\n]*')
    |(?P<ARROW>->)
    |==|!=|&&|\*\*|.""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = ("qreg", "qubit", "creg", "bit", "gate", "measure", "reset")
END = "END"


@dataclass
class Token:
    """The fields and the types are those that Cirq's parser reads. A sign's type is the sign itself."""

    type: str
    value: Any
    lineno: int
    lexpos: int


def _scan(text: str) -> Iterator[Token]:
    line = 1
    for match in _PATTERN.finditer(text):
        word = match[0]
        kind = word.upper() if word in _KEYWORDS else match.lastgroup or word
        if kind == "SPACE":
            line += word.count("\n")
        elif kind == "OPEN_COMMENT":
            yield Token(kind, word, line, match.start())
            break  # all the rest is inside it
        else:
            yield Token(kind, word, line, match.start())
    yield Token(END, "the end of the text", line, len(text))


class Tokens:
    """A text's tokens, one at a time."""

    def __init__(self, text: str) -> None:
        self._remaining = _scan(text)
        self.next = next(self._remaining)

    def take(self) -> Token:
        if self.next.type == END:
            raise ValueError("The text ends in the middle of a statement.")
        taken, self.next = self.next, next(self._remaining)
        return taken

    def accept(self, *words: str) -> str | None:
        """Takes the next token if it is one of these."""
        return self.take().value if self.next.value in words else None

    def expect(self, kind: str, description: str = "") -> Token:
        if self.next.type != kind:
            raise ValueError(f"Expected {description or repr(kind)}, but found {reprlib.repr(self.next.value)}.")
        return self.take()

    def natural_number(self) -> int:
        return int(self.expect("NATURAL_NUMBER", "a whole number").value)

    def through(self, last: str) -> list[Token]:
        """Takes all tokens up to and including the next one of that type."""
        taken = [self.take()]
        while taken[-1].type != last:
            taken.append(self.take())
        return taken
