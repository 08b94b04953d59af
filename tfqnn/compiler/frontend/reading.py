"""What a layer's `readout` and `readout_qubits` ask for."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from typing import Any

import cirq
import numpy as np

from tfqnn.checks import shortened
from tfqnn.circuits.assembly import Template
from tfqnn.compiler.frontend.measuring.terminal import terminal_qubits
from tfqnn.compiler.readouts import X, Y, Z, all_strings

KINDS = ("expectations", "probabilities", "samples", "state_vector", "density_matrix")
# Tomography measures in 3**qubits settings.
MOST_TOMOGRAPHED_QUBITS = 4
# No machine holds a row of more entries than two to this power.
_MOST_BITS = 40


def _as_qubits(given: Any) -> tuple[cirq.Qid, ...]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, Set) else [given]
    if not listed or not all(isinstance(qubit, cirq.Qid) for qubit in listed) or len(set(listed)) < len(listed):
        raise ValueError(
            "`readout_qubits` must be an ordered list of distinct Cirq qubits, such as cirq.LineQubit.range(2). "
            f"Received: {shortened(given)}"
        )
    return tuple(listed)


@dataclass(frozen=True)
class Reading:
    """One of `KINDS`, and the qubits to read, most significant first. No qubits stand for the default ones."""

    kind: str = "expectations"
    qubits: tuple[cirq.Qid, ...] = ()

    @classmethod
    def of(cls, readout: Any, readout_qubits: Any, has_observables: bool) -> Reading:
        """From a layer's arguments."""
        if not isinstance(readout, str) or readout not in KINDS:
            raise ValueError(f"`readout` must be one of {KINDS}. Received: {shortened(readout)}")
        if has_observables and readout != "expectations":
            raise ValueError(f'readout="{readout}" takes no `observables`. Choose its qubits with `readout_qubits`.')
        if has_observables and readout_qubits is not None:
            raise ValueError("`observables` already say which qubits are read. Give them or `readout_qubits`.")
        return cls(readout, () if readout_qubits is None else _as_qubits(readout_qubits))

    @property
    def is_complex(self) -> bool:
        return self.kind in ("state_vector", "density_matrix")

    @property
    def has_outcomes(self) -> bool:
        """It measures each of its qubits in Z."""
        return self.kind in ("probabilities", "samples")

    @property
    def index_bits(self) -> int:
        """A row is made from two to this power of numbers, unless it holds expectations."""
        return len(self.qubits) * (2 if self.kind == "density_matrix" else 1) + self.is_complex

    def on(self, template: Template) -> Reading:
        """With the default qubits filled in, and checked against the circuit."""
        if strangers := sorted(set(self.qubits).difference(template.qubits)):
            raise ValueError(
                f"`readout_qubits` names {shortened(strangers)}, which the circuit does not have. Use its qubits: "
                f"{shortened(list(template.qubits))}. To read a qubit that is meant to be idle, put cirq.I on it."
            )
        is_whole = self.kind == "state_vector"
        qubits = self.qubits or (() if is_whole else terminal_qubits(template.circuit)) or template.qubits
        if not qubits:
            raise ValueError("The circuit has no qubits, so there is nothing to read. Give it a gate, such as cirq.I.")
        if is_whole and len(qubits) < len(template.qubits):
            raise ValueError(
                f'readout="state_vector" needs all {len(template.qubits)} qubits, in any order, but `readout_qubits` '
                f'names {len(qubits)}. For the state of some of them, use readout="density_matrix".'
            )
        reading = replace(self, qubits=qubits)
        if self.kind != "expectations" and reading.index_bits > _MOST_BITS:
            raise reading.too_large("more than any machine has")
        return reading

    def too_large(self, memory: str) -> ValueError:
        remedies = {"state_vector": "Use fewer qubits", "samples": "Use fewer `readout_qubits` or `shots`"}
        remedy = remedies.get(self.kind, "Name fewer in `readout_qubits`")
        return ValueError(
            f'readout="{self.kind}" on {len(self.qubits)} qubits is too large: the memory that it needs is {memory}. '
            f"{remedy}, or read expectations."
        )

    def row_shape(self, observables: int, shots: int | None) -> tuple[int, ...]:
        """The output for one row of the input."""
        if self.kind == "expectations":
            return (observables,)
        if self.kind == "samples":
            return (shots or 0, len(self.qubits))
        return (2 ** len(self.qubits),) * (2 if self.kind == "density_matrix" else 1)

    def pauli_strings(self) -> np.ndarray:
        """Strings on its qubits that between them show all that it can see. For tomography, all of them, in order."""
        count = len(self.qubits)
        if self.kind == "density_matrix" and count <= MOST_TOMOGRAPHED_QUBITS:
            return all_strings(count)
        return np.concatenate(
            [pauli * np.eye(count, dtype=np.uint8) for pauli in ((Z,) if self.has_outcomes else (X, Y, Z))]
        )
