"""A device's measured figures, and the compact table that stores them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from tfqnn import checks
from tfqnn.circuits.saving.versions import Format
from tfqnn.noise.transpiler.natives import CALIBRATED_GATES

TABLE_FORMAT = Format("version")
MAX_QUBITS = 2048
MAX_GATES = 64 * MAX_QUBITS
# Wider than any hardware needs, and narrow enough that no ratio of times overflows.
COHERENCE_RANGE_US = (1e-6, 1e12)
DURATION_RANGE_NS = (0.0, 1e12)


class QubitFigures(NamedTuple):
    """One qubit's coherence times in microseconds (None if not measured) and its readout errors."""

    t1: float | None
    t2: float | None
    misread_0: float
    misread_1: float


class GateFigures(NamedTuple):
    """One gate's reported error and its duration in nanoseconds."""

    name: str
    qubits: tuple[int, ...]
    error: float
    duration: float

    @property
    def is_dead(self) -> bool:
        """IBM reports an error of 1 for a gate that could not be calibrated."""
        return self.error >= 1


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The figures of every qubit and native gate of a device on one date."""

    name: str
    date: str
    qubits: tuple[QubitFigures, ...]
    gates: tuple[GateFigures, ...]

    def __post_init__(self) -> None:
        # A fixed order makes equality and placement independent of the order in the file.
        object.__setattr__(self, "gates", tuple(sorted(self.gates)))
        for first, second in itertools.pairwise(self.gates):
            if (first.name, first.qubits) == (second.name, second.qubits):
                raise ValueError(f"`gates` lists {first.name} on qubits {list(first.qubits)} twice.")

    @functools.cached_property
    def _by_qubits(self) -> dict[frozenset[int], list[GateFigures]]:
        index: dict[frozenset[int], list[GateFigures]] = {}
        for gate in self.gates:
            index.setdefault(frozenset(gate.qubits), []).append(gate)
        return index

    @property
    def couplings(self) -> list[tuple[int, ...]]:
        """The pairs of qubits that have a gate, dead or not, in ascending order."""
        return sorted(tuple(sorted(qubits)) for qubits in self._by_qubits if len(qubits) == 2)

    def gate(self, name: str, qubits: tuple[int, ...]) -> GateFigures | None:
        """Returns the figures of a gate on these qubits in this order, if the device has it."""
        matches = [gate for gate in self._by_qubits.get(frozenset(qubits), []) if gate.name == name]
        # CZ is symmetric, so one listed direction serves both.
        return next(
            (gate for gate in matches if gate.qubits == qubits), matches[0] if matches and name == "cz" else None
        )

    def best_gate(self, pair: Iterable[int]) -> GateFigures:
        """Returns the gate with the lowest error on a coupled pair, in either direction."""
        return min(self._by_qubits[frozenset(pair)], key=lambda gate: (gate.error, gate.duration))

    def is_dead(self, qubit: int) -> bool:
        """Tells whether a qubit cannot be driven, or has a readout that is no better than a coin."""
        pulses = (self.gate("sx", (qubit,)), self.gate("x", (qubit,)))
        figures = self.qubits[qubit]
        return any(gate is None or gate.is_dead for gate in pulses) or figures.misread_0 + figures.misread_1 >= 1

    def scaled(self, factor: float) -> "Calibration":
        """Returns the figures with every error and duration multiplied by `factor`."""

        def misread(probability: float) -> float:
            # Beyond 1/2, more flips would mean less noise.
            return min(probability * factor, max(probability, 0.5))

        qubits = (q._replace(misread_0=misread(q.misread_0), misread_1=misread(q.misread_1)) for q in self.qubits)
        gates = (g._replace(error=min(g.error * factor, 1.0), duration=g.duration * factor) for g in self.gates)
        return Calibration(self.name, self.date, tuple(qubits), tuple(gates))

    def to_table(self) -> dict[str, Any]:
        """Returns plain JSON data: a row of `QubitFigures` per qubit, and `[*qubits, error, duration]` per gate."""
        gates: dict[str, list[list[float]]] = {}
        for gate in self.gates:
            gates.setdefault(gate.name, []).append([*gate.qubits, gate.error, gate.duration])
        qubits = [list(qubit) for qubit in self.qubits]
        return {"version": TABLE_FORMAT.version, "name": self.name, "date": self.date, "qubits": qubits, "gates": gates}

    @classmethod
    def from_table(cls, table: Any) -> "Calibration":
        """Validates and reads the output of `to_table`."""
        table = TABLE_FORMAT.upgraded(dict(checks.mapping(table, "config")))
        rows = checks.sequence(table.get("qubits"), "qubits", 1, MAX_QUBITS)
        qubits = tuple(_read_qubit(row, f"qubits[{i}]") for i, row in enumerate(rows))
        gates = []
        for name, rows in checks.mapping(table.get("gates"), "gates").items():
            if name not in CALIBRATED_GATES:
                raise checks.invalid("gates", f"keyed by names from {list(CALIBRATED_GATES)}", name)
            for i, row in enumerate(checks.sequence(rows, f"gates.{name}", 0, MAX_GATES)):
                gates.append(_read_gate(name, row, f"gates.{name}[{i}]", len(qubits)))
        return cls(checks.text(table.get("name"), "name"), checks.text(table.get("date"), "date"), qubits, tuple(gates))


def _read_qubit(row: Any, field: str) -> QubitFigures:
    t1, t2, misread_0, misread_1 = checks.sequence(row, field, 4, 4)
    return QubitFigures(
        None if t1 is None else checks.number(t1, f"{field}.t1", *COHERENCE_RANGE_US),
        None if t2 is None else checks.number(t2, f"{field}.t2", *COHERENCE_RANGE_US),
        checks.probability(misread_0, f"{field}.misread_0"),
        checks.probability(misread_1, f"{field}.misread_1"),
    )


def _read_gate(name: str, row: Any, field: str, n_qubits: int) -> GateFigures:
    width = CALIBRATED_GATES[name].num_qubits()
    *qubits, error, duration = checks.sequence(row, field, width + 2, width + 2)
    return GateFigures(
        name,
        checks.device_qubits(qubits, field, n_qubits, width),
        checks.probability(error, f"{field}.error"),
        checks.number(duration, f"{field}.duration", *DURATION_RANGE_NS),
    )
