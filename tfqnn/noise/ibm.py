"""Reads IBM's backend properties. Only the fields that the noise model uses are looked at."""

import datetime
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfqnn import checks
from tfqnn.noise.calibration import (
    COHERENCE_RANGE_US,
    DURATION_RANGE_NS,
    MAX_GATES,
    MAX_QUBITS,
    Calibration,
    GateFigures,
    QubitFigures,
)
from tfqnn.noise.ibm_csv import properties_from_csv
from tfqnn.noise.transpiler.natives import ENTANGLERS

MAX_FILE_BYTES = 16 * 2**20
MAX_PARAMETERS = 256

# Both the micro sign and the Greek letter mu are accepted.
_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "\u00b5s": 1e3, "\u03bcs": 1e3, "ns": 1.0, "ps": 1e-3}
# Where each pulse's figures come from, best source first. On older devices u2 is one pulse, and X ran as u3.
_PULSE_SOURCES = {"sx": ("sx", "u2"), "x": ("x", "u3", "sx", "u2")}
_WIDTHS = {name: 1 for names in _PULSE_SOURCES.values() for name in names} | dict.fromkeys(ENTANGLERS, 2)


def read_properties(source: str | os.PathLike[str] | Mapping[str, Any]) -> Calibration:
    """Returns the calibration in a dict, a JSON file or a CSV file, or raises a ValueError that names the bad field."""
    if not isinstance(source, str | os.PathLike | Mapping):
        raise TypeError(
            "`path` must be the path of a JSON or CSV file, or the dict from `backend.properties().to_dict()`. "
            f"Received: {type(source).__name__}"
        )
    try:
        return _read_device(source if isinstance(source, Mapping) else _read_file(Path(source)))
    except ValueError as error:
        name = "the dict" if isinstance(source, Mapping) else source
        raise ValueError(f"Cannot read {name} as IBM backend properties: {error}") from None


def _read_file(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES} bytes.")
    if path.suffix.lower() in (".csv", ".tsv"):
        return properties_from_csv(data.decode("utf-8-sig", errors="replace"), path.stem[:100])
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON ({error}).") from None


class _Parameters:
    """A list of `{"name", "unit", "value"}` records, looked up by name."""

    def __init__(self, records: Any, field: str) -> None:
        self._field = field
        self._records: dict[str, Mapping[str, Any]] = {}
        for i, record in enumerate(checks.sequence(records, field, 0, MAX_PARAMETERS)):
            name = checks.text(checks.mapping(record, f"{field}[{i}]").get("name"), f"{field}[{i}].name")
            if name in self._records:
                raise ValueError(f"`{field}` lists {name} twice.")
            self._records[name] = record

    def probability(self, name: str, default: float) -> float:
        if name not in self._records:
            return default
        record, field = self._records[name], f"{self._field}.{name}"
        if record.get("unit") not in ("", None):
            raise checks.invalid(f"{field}.unit", "empty, as the value is a probability", record["unit"])
        return checks.probability(record.get("value"), field)

    def time(self, name: str, unit: str, limits: tuple[float, float]) -> float | None:
        if name not in self._records:
            return None
        record, field = self._records[name], f"{self._field}.{name}"
        given = record.get("unit")
        if not isinstance(given, str) or given not in _NANOSECONDS:
            raise checks.invalid(f"{field}.unit", f"one of {list(_NANOSECONDS)}", given)
        value = checks.number(record.get("value"), field, 0, sys.float_info.max)
        return checks.number(value * (_NANOSECONDS[given] / _NANOSECONDS[unit]), f"{field} (in {unit})", *limits)

    @property
    def is_faulty(self) -> bool:
        return self.probability("operational", default=1.0) == 0


def _read_device(document: Any) -> Calibration:
    rows = checks.sequence(checks.mapping(document, "the top level").get("qubits"), "qubits", 1, MAX_QUBITS)
    qubits = [_Parameters(row, f"qubits[{i}]") for i, row in enumerate(rows)]
    faulty = {i for i, qubit in enumerate(qubits) if qubit.is_faulty}
    entries = checks.sequence(document.get("gates"), "gates", 1, MAX_GATES)
    listed = [gate for i, entry in enumerate(entries) if (gate := _read_gate(entry, f"gates[{i}]", len(qubits)))]
    gates = [gate._replace(error=1.0) if faulty.intersection(gate.qubits) else gate for gate in _as_natives(listed)]
    if not any(gate.name == "sx" for gate in gates):
        raise ValueError("`gates` lists neither sx nor u2, so no one-qubit gate could run.")
    date = document.get("last_update_date") or ""
    return Calibration(
        checks.text(document.get("backend_name", "unnamed device"), "backend_name"),
        checks.text(date.isoformat() if isinstance(date, datetime.date) else date, "last_update_date"),
        tuple(_read_qubit(qubit) for qubit in qubits),
        tuple(gates),
    )


def _read_qubit(parameters: _Parameters) -> QubitFigures:
    symmetric = parameters.probability("readout_error", default=0.0)
    return QubitFigures(
        parameters.time("T1", "us", COHERENCE_RANGE_US),
        parameters.time("T2", "us", COHERENCE_RANGE_US),
        parameters.probability("prob_meas1_prep0", default=symmetric),
        parameters.probability("prob_meas0_prep1", default=symmetric),
    )


def _read_gate(entry: Any, field: str, n_qubits: int) -> GateFigures | None:
    """Returns None for a gate that circuits are never lowered to, such as `id`, `reset` or `rzz`."""
    name = checks.text(checks.mapping(entry, field).get("gate"), f"{field}.gate")
    if name not in _WIDTHS:
        return None
    parameters = _Parameters(entry.get("parameters"), f"{field}.parameters")
    return GateFigures(
        name,
        checks.device_qubits(entry.get("qubits"), f"{field}.qubits", n_qubits, _WIDTHS[name]),
        1.0 if parameters.is_faulty else parameters.probability("gate_error", default=0.0),
        parameters.time("gate_length", "ns", DURATION_RANGE_NS) or 0.0,
    )


def _as_natives(listed: list[GateFigures]) -> list[GateFigures]:
    """Keeps the two-qubit gates, and gives each qubit an `sx` and an `x` from the best source it has."""
    present = {(gate.name, gate.qubits) for gate in listed}
    natives = [gate for gate in listed if gate.name in ENTANGLERS]
    for pulse, sources in _PULSE_SOURCES.items():
        for gate in listed:
            if gate.name == next((name for name in sources if (name, gate.qubits) in present), None):
                natives.append(gate._replace(name=pulse))
    return natives
