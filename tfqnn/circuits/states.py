"""The states that circuits prepare, as an array."""

import reprlib
from collections.abc import Iterable, Sequence

import cirq
import numpy as np
from numpy.typing import DTypeLike

from tfqnn.circuits.symbols import substitute, symbol_names

MAX_AMPLITUDES = 2**29  # 4 GiB in complex64


def to_states(
    circuits: Iterable[cirq.AbstractCircuit], qubits: Sequence[cirq.Qid] | None = None, dtype: DTypeLike = "complex64"
) -> np.ndarray:
    """Returns the state that each circuit prepares from |0...0>, with shape (circuits, 2**n) and Cirq's global phase.

    Args:
        circuits: Circuits of unitary gates without symbols. They may differ in their gates and qubits.
        qubits: The n qubits, most significant first. By default those of all the circuits together, sorted.
        dtype: `"complex64"` or `"complex128"`.

    Raises:
        ValueError: If a circuit has symbols, measurements or noise, or the states have over 2**29 amplitudes in all.

    Example:
        >>> a, b = cirq.LineQubit.range(2)
        >>> to_states([cirq.Circuit(cirq.X(a)), cirq.Circuit(cirq.X(b))]).real
        array([[0., 0., 1., 0.],
               [0., 1., 0., 0.]], dtype=float32)
    """
    listed = list(circuits) if isinstance(circuits, Iterable) else []
    if not listed or not all(isinstance(circuit, cirq.AbstractCircuit) for circuit in listed):
        raise ValueError(
            f"`circuits` must be a list of Cirq circuits, such as [circuit]. Received: {reprlib.repr(circuits)}"
        )
    if dtype not in ("complex64", "complex128", np.complex64, np.complex128):
        raise ValueError(f"`dtype` must be 'complex64' or 'complex128'. Received: dtype={dtype!r}")
    order = _qubit_order(qubits, {qubit for circuit in listed for qubit in circuit.all_qubits()})
    if len(listed) * 2 ** len(order) > MAX_AMPLITUDES:
        raise ValueError(
            f"The states may have {MAX_AMPLITUDES:,} amplitudes in all, but {len(listed):,} of {len(order)} qubits "
            "have more. Pass fewer `circuits` at a time, or use fewer qubits."
        )
    states = np.empty((len(listed), 2 ** len(order)), dtype)
    for index, circuit in enumerate(listed):
        # With no values to put in, `substitute` only turns constants such as `sympy.pi` into floats.
        bound = substitute(circuit, {})
        _check_prepares_one_state(bound, f"circuits[{index}]")
        states[index] = bound.final_state_vector(qubit_order=order, dtype=np.complex128)
    return states


def _qubit_order(qubits: Sequence[cirq.Qid] | None, used: set[cirq.Qid]) -> list[cirq.Qid]:
    order = sorted(used) if qubits is None else list(qubits) if isinstance(qubits, Iterable) else []
    are_qubits = all(isinstance(qubit, cirq.Qid) and qubit.dimension == 2 for qubit in order)
    if not order or not are_qubits or len(set(order)) < len(order) or not used <= set(order):
        raise ValueError(
            "`qubits` must be distinct two-level Cirq qubits, at least one, among them all those of the circuits: "
            f"{reprlib.repr(sorted(used))}. Received: qubits={reprlib.repr(qubits)}"
        )
    return order


def _check_prepares_one_state(circuit: cirq.Circuit, name: str) -> None:
    if symbols := symbol_names(circuit):
        raise ValueError(
            f"`{name}` has the symbols {reprlib.repr(symbols)}. Give them values with `cirq.resolve_parameters`."
        )
    for operation in circuit.all_operations():
        if not cirq.has_unitary(operation):
            raise ValueError(
                f"`{name}` prepares no single state, since {operation} is not unitary. Remove noise and resets; "
                "`cirq.drop_terminal_measurements` removes the measurements at the end."
            )
