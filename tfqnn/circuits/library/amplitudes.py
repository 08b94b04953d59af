"""Preparation of a state with real amplitudes, by the uniformly controlled rotations of Möttönen et al."""

from collections.abc import Sequence

import cirq
import numpy as np
import sympy

MAX_AMPLITUDE_QUBITS = 16  # the preparation has about 2**(n + 1) gates


def state_preparation(qubits: Sequence[cirq.Qid], symbols: Sequence[str | sympy.Symbol]) -> cirq.Circuit:
    """Returns a circuit of RY and CNOT gates that can take |0...0> to any real unit vector.

    Args:
        qubits: The n qubits, most significant first.
        symbols: The 2**n - 1 angles of the RY gates, level by level. Level k has 2**k gates on `qubits[k]`.

    Example:
        >>> print(state_preparation(cirq.LineQubit.range(2), ["a", "b", "c"]))
        0: ───Ry(a)───@───────────@───
                      │           │
        1: ───Ry(b)───X───Ry(c)───X───
    """
    if len(symbols) != 2 ** len(qubits) - 1:
        raise ValueError(f"{len(qubits)} qubits need {2 ** len(qubits) - 1} `symbols`, but got {len(symbols)}.")
    angles = (sympy.Symbol(symbol) if isinstance(symbol, str) else symbol for symbol in symbols)
    operations = []
    for level, target in enumerate(qubits):
        codes = gray_codes(level)
        for flipped_bit in (codes ^ np.roll(codes, -1)).tolist():
            operations.append(cirq.ry(next(angles)).on(target))
            if level:
                operations.append(cirq.CNOT(qubits[level - flipped_bit.bit_length()], target))
    return cirq.Circuit(operations)


def gray_codes(bits: int) -> np.ndarray:
    counts = np.arange(2**bits)
    return counts ^ (counts >> 1)
