"""Ansätze and encodings by name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import cirq

from tfqnn.circuits.library.ansatzes import ANSATZES
from tfqnn.circuits.library.encodings import AMPLITUDE, ENCODINGS, STATE
from tfqnn.circuits.symbols import natural_key

Builder: TypeAlias = Callable[[Sequence[cirq.Qid]], Any] | cirq.AbstractCircuit
"""A fixed circuit, or a function from the qubits to a circuit or an `OP_TREE`."""


class Registry:
    """The built-in names of one argument, and the builders that users have added to them."""

    def __init__(self, argument: str, built_in: Iterable[str]) -> None:
        self.argument = argument
        self._built_in = tuple(built_in)
        self._builders: dict[str, Builder] = {}

    def names(self) -> list[str]:
        return sorted([*self._built_in, *self._builders], key=natural_key)

    def register(self, name: str, builder: Builder | None) -> Any:
        if not isinstance(name, str) or not name:
            raise ValueError(f"The `name` of an {self.argument} must be a non-empty string. Received: name={name!r}")
        if name in self._built_in:
            raise ValueError(f"The {self.argument} {name!r} is built in and cannot be replaced. Choose another name.")
        if builder is None:
            return lambda function: self.register(name, function)
        if not (isinstance(builder, cirq.AbstractCircuit) or callable(builder)):
            raise ValueError(
                f"`builder` must be a Cirq circuit or a function of the qubits. Received: builder={builder!r}"
            )
        # A frozen copy, so that later edits to the circuit do not change what the name means.
        self._builders[name] = builder.freeze() if isinstance(builder, cirq.AbstractCircuit) else builder
        return builder

    def resolve(self, choice: object) -> Builder | str:
        """Returns a circuit or a built-in name as it is, and the builder behind a user's name."""
        if isinstance(choice, cirq.AbstractCircuit):
            return choice
        if not isinstance(choice, str):
            raise ValueError(
                f"`{self.argument}` must be a name or a Cirq circuit. To use a function, give it a name with "
                f"`tfqnn.circuits.register_{self.argument}`. Received: {self.argument}={choice!r}"
            )
        if choice in self._built_in:
            return choice
        if choice not in self._builders and ";" in choice:
            raise ValueError(
                f"`{self.argument}` must be a name or a Cirq circuit, but this looks like OpenQASM. "
                "Turn it into a circuit with `tfqnn.circuits.from_qasm`."
            )
        if choice not in self._builders:
            raise ValueError(
                f"Unknown {self.argument} {choice!r}. Pass a Cirq circuit, register the name with "
                f"`tfqnn.circuits.register_{self.argument}`, or choose from: {', '.join(self.names())}."
            )
        return self._builders[choice]


ANSATZ_REGISTRY = Registry("ansatz", ANSATZES)
ENCODING_REGISTRY = Registry("encoding", [*ENCODINGS, AMPLITUDE, STATE])


def register_ansatz(name: str, builder: Builder | None = None) -> Any:
    """Gives an ansatz a name that layers accept. Without `builder`, returns a decorator.

    Args:
        name: Any name that is not built in. Registering it again replaces the builder.
        builder: A circuit, or a function from the sorted qubits to one layer of gates. Its symbols are the
            weights, in order of first appearance. Each repeat gets fresh ones.

    Example:
        >>> import sympy
        >>> @register_ansatz("shared_ry")
        ... def shared_ry(qubits):
        ...     return cirq.ry(sympy.Symbol("angle")).on_each(qubits)
        >>> "shared_ry" in ansatz_names()
        True
    """
    return ANSATZ_REGISTRY.register(name, builder)


def register_encoding(name: str, builder: Builder | None = None) -> Any:
    """Gives an encoding a name that layers accept. Without `builder`, returns a decorator.

    Args:
        name: Any name that is not built in. Registering it again replaces the builder.
        builder: A circuit, or a function from the sorted qubits to the gates of one upload. Its symbols bind the
            features in natural name order.

    Example:
        >>> import sympy
        >>> @register_encoding("tanh_ry")
        ... def tanh_ry(qubits):
        ...     return [cirq.ry(sympy.tanh(sympy.Symbol(f"x{i}")))(qubit) for i, qubit in enumerate(qubits)]
        >>> "tanh_ry" in encoding_names()
        True
    """
    return ENCODING_REGISTRY.register(name, builder)


def ansatz_names() -> list[str]:
    """Returns the built-in and registered ansätze, in natural order."""
    return ANSATZ_REGISTRY.names()


def encoding_names() -> list[str]:
    """Returns the built-in and registered encodings, in natural order."""
    return ENCODING_REGISTRY.names()
