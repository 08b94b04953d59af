"""The pieces of a layer's circuit: choosing its qubits, and putting an encoding or an ansatz on them."""

import numbers
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cirq

from tfqnn.checks import check_count, shortened
from tfqnn.circuits.library.registry import Builder
from tfqnn.circuits.limits import MAX_QUBITS
from tfqnn.circuits.measurements import split_terminal
from tfqnn.circuits.symbols import names_in_order, symbol_names


class Piece(NamedTuple):
    """One repeat of an ansatz or one upload of an encoding, with its symbols in the order of their binding."""

    circuit: cirq.AbstractCircuit
    symbols: list[str]


def _line(count: int) -> list[cirq.LineQubit]:
    if count > MAX_QUBITS:
        raise ValueError(
            f"A layer takes at most {MAX_QUBITS:,} qubits, and this one would have {count:,}. Give fewer `qubits`, "
            "or a smaller `kernel_size`."
        )
    return cirq.LineQubit.range(count)


def choose_qubits(
    qubits: int | Sequence[cirq.Qid] | None, encoding: Builder | str, ansatz: Builder | str, default: int
) -> tuple[cirq.Qid, ...]:
    """Returns, sorted, the qubits that were asked for, else those of the user's circuits, else `default` in a line."""
    if qubits is None:
        encoded, trained = (
            source.all_qubits() if isinstance(source, cirq.AbstractCircuit) else frozenset()
            for source in (encoding, ansatz)
        )
        # An encoding that shares no qubit with the ansatz could not feed it, so it is moved onto the ansatz.
        own = encoded | trained if encoded & trained else trained or encoded
        return tuple(sorted(own) or _line(default))
    if isinstance(qubits, numbers.Integral):
        check_count("qubits", qubits)
        return tuple(_line(int(qubits)))
    chosen = list(qubits) if isinstance(qubits, Iterable) else []
    are_qubits = all(isinstance(qubit, cirq.Qid) and qubit.dimension == 2 for qubit in chosen)
    if not chosen or not are_qubits or len(set(chosen)) != len(chosen):
        raise ValueError(
            f"`qubits` must be a count or a sequence of distinct Cirq qubits. Received: qubits={shortened(qubits)}"
        )
    return tuple(sorted(chosen))


def build_piece(argument: str, builder: Builder, qubits: tuple[cirq.Qid, ...]) -> Piece:
    """Returns a builder's gates on the layer's qubits, with their symbols in order of first appearance."""
    built = builder if isinstance(builder, cirq.AbstractCircuit) else builder(list(qubits))
    if isinstance(built, cirq.AbstractCircuit):
        _check_ending(argument, built)
        return Piece(_moved_onto(argument, built, qubits), symbol_names(built))
    try:
        contents = list(cirq.flatten_to_ops_or_moments(built))
    except TypeError as error:
        raise ValueError(f"The builder of `{argument}` must return a Cirq circuit or operations: {error}") from error
    _check_ending(argument, circuit := cirq.Circuit(contents))
    return Piece(_moved_onto(argument, circuit, qubits), names_in_order(cirq.flatten_to_ops(contents)))


def _check_ending(argument: str, circuit: cirq.AbstractCircuit) -> None:
    if argument == "encoding" and (terminals := split_terminal(circuit)[1]):
        raise ValueError(
            f"The `encoding` circuit ends in {shortened(terminals[0].operation)}, but the ansatz is still to follow. "
            "Remove the measurement or, if the qubit is to collapse there, write the whole circuit for a CircuitLayer."
        )


def _moved_onto(argument: str, circuit: cirq.AbstractCircuit, qubits: tuple[cirq.Qid, ...]) -> cirq.AbstractCircuit:
    own = circuit.all_qubits()
    if own <= set(qubits):
        return circuit
    if len(own) != len(qubits):
        raise ValueError(
            f"The `{argument}` circuit acts on {len(own)} qubit(s), but the layer has {len(qubits)}: "
            f"{shortened(list(qubits))}. Write it on the layer's qubits, or on exactly {len(qubits)} others."
        )
    return circuit.unfreeze(copy=False).transform_qubits(dict(zip(sorted(own), qubits, strict=True)))
