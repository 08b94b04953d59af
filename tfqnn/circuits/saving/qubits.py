"""The saved form of a qubit."""

import dataclasses
import enum
import numbers
import reprlib
from typing import Any

import cirq

from tfqnn.circuits.cirq_internals import QubitWithIdentity, qubit_identity
from tfqnn.circuits.saving.values import check_nesting, expect, expect_number


class SavedQubit(QubitWithIdentity):
    """Stands in for a qubit of a class that is not Cirq's own, and prints and sorts as that qubit did."""

    def __init__(self, label: str, class_label: str, class_repr: str, key: Any) -> None:
        super().__init__((class_label, class_repr, key, 2))
        self._label = label

    def __str__(self) -> str:
        return self._label

    def __repr__(self) -> str:
        return f"SavedQubit{(self._label, *self.identity[:3])!r}"


def save_qubit(qubit: cirq.Qid) -> Any:
    """A line qubit becomes its index, a grid qubit `[row, column]`, a named qubit its name, and any other a dict."""
    if qubit.dimension != 2:
        raise ValueError(f"Only qubits are supported, but {qubit!r} has dimension {qubit.dimension}.")
    if isinstance(qubit, cirq.LineQubit | cirq.LineQid):
        return _save_key(qubit.x)
    if isinstance(qubit, cirq.GridQubit | cirq.GridQid):
        return _save_key((qubit.row, qubit.col))
    if isinstance(qubit, cirq.NamedQubit | cirq.NamedQid):
        return qubit.name
    class_label, class_repr, key, _ = qubit_identity(qubit)
    return {"qid": [str(qubit), class_label, class_repr, _save_key(key)]}


def load_qubit(saved: Any, depth: int = 0) -> cirq.Qid:
    """Inverts `save_qubit`."""
    match saved:
        case int() | float():
            return cirq.LineQubit(expect_number(saved, "A qubit's index"))  # type: ignore[arg-type]
        case [row, column]:
            return cirq.GridQubit(expect(row, int, "A qubit's row"), expect(column, int, "A qubit's column"))
        case str():
            return cirq.NamedQubit(expect(saved, str, "A qubit's name"))
        case {"qid": [label, class_label, class_repr, key]}:
            label, class_label, class_repr = (
                expect(text, str, "A qubit's label") for text in (label, class_label, class_repr)
            )
            return SavedQubit(label, class_label, class_repr, _load_key(key, depth + 1))
    raise ValueError(f"{reprlib.repr(saved)} is not a qubit.")


def _save_key(key: Any) -> Any:
    if isinstance(key, enum.Enum):
        return _save_key(key.value)
    if key is None or isinstance(key, str):
        return key
    if isinstance(key, numbers.Real):
        return int(key) if isinstance(key, numbers.Integral) else float(key)
    if isinstance(key, tuple | list):
        return [_save_key(item) for item in key]
    if isinstance(key, cirq.Qid):
        return {"qubit": save_qubit(key)}
    if dataclasses.is_dataclass(key):
        return [_save_key(getattr(key, field.name)) for field in dataclasses.fields(key) if field.compare]
    raise ValueError(f"A qubit's comparison key must be made of numbers, strings, qubits and tuples, but has {key!r}.")


def _load_key(saved: Any, depth: int) -> Any:
    check_nesting(depth)
    match saved:
        case None:
            return None
        case str():
            return expect(saved, str, "A qubit's key")
        case list() | tuple():
            return tuple(_load_key(item, depth + 1) for item in saved)
        case {"qubit": qubit}:
            return load_qubit(qubit, depth + 1)
    return expect_number(saved, "A qubit's key")
