"""Rewrites the calibration table that IBM's site exports as backend properties."""

import csv
import io
import re
from typing import Any

from tfqnn import checks

Row = dict[str, str]

# Each column that is used, with a pattern for the titles that IBM has given it, in lower case and without spaces.
_COLUMNS = {
    "Qubit": "qubit",
    "T1 (us)": r"t1\([uµμ]s\)",
    "T2 (us)": r"t2\([uµμ]s\)",
    "Readout assignment error": "readoutassignmenterror",
    "Prob meas0 prep1": "probmeas0prep1",
    "Prob meas1 prep0": "probmeas1prep0",
    "√x (sx) error": r".*\(sx\)error",
    "Pauli-X error": "(single-qubit)?pauli-xerror",
    "Single-qubit gate length (ns)": r"single-qubitgatelength\(ns\)",
    "CNOT error": "(cnot|cx)error",
    "ECR error": "ecrerror",
    "CZ error": "czerror",
    "Gate length (ns)": r"gate(time|length)\(ns\)",
    "Operational": "operational",
}
_QUBIT_FIGURES = {
    "T1 (us)": ("T1", "us"),
    "T2 (us)": ("T2", "us"),
    "Readout assignment error": ("readout_error", ""),
    "Prob meas0 prep1": ("prob_meas0_prep1", ""),
    "Prob meas1 prep0": ("prob_meas1_prep0", ""),
}
_PULSES = {"√x (sx) error": "sx", "Pauli-X error": "x"}
_ENTANGLERS = {"CNOT error": "cx", "ECR error": "ecr", "CZ error": "cz"}
# Every export has these. Without one, the device would silently lose a kind of noise.
_REQUIRED = (*_QUBIT_FIGURES, *_PULSES, "Gate length (ns)")
_OPERATIONAL = {"true": 1, "yes": 1, "": 1, "false": 0, "no": 0}
# The cell "Qubit", and the delimiter after or before it.
_HEADER = re.compile(r'^[ "]*qubit[ "]*([,;\t])|([,;\t])[ "]*qubit[ "]*(?=$|[,;\t])', re.IGNORECASE | re.MULTILINE)


def properties_from_csv(text: str, name: str) -> dict[str, Any]:
    """Returns the table in the form of a backend-properties file. The figures' ranges are checked on reading that."""
    rows: dict[int, tuple[list[Any], list[Any]]] = {}
    for line, row in _rows(text):
        try:
            if (qubit := _index(row["Qubit"], "Qubit")) in rows:
                raise ValueError(f"qubit {qubit} is listed twice.")
            rows[qubit] = _qubit_records(row), _gates(row, qubit)
        except ValueError as error:
            raise ValueError(f"on line {line}, {error}") from None
    if missing := set(range(len(rows))).difference(rows):
        raise ValueError(f"it has no row for qubit {min(missing)}. Export the whole table.")
    return {
        "backend_name": name,
        "qubits": [rows[qubit][0] for qubit in sorted(rows)],
        "gates": [gate for _, gates in rows.values() for gate in gates],
    }


def _rows(text: str) -> list[tuple[int, Row]]:
    """The rows below the header that are not empty, each with its line number."""
    text = io.StringIO(text, newline=None).read()
    if (header := _HEADER.search(text)) is None:
        raise ValueError('it has no header row with a cell "Qubit". Give the table as exported, in UTF-8.')
    delimiter, lines_above = header[1] or header[2], text.count("\n", 0, header.start())
    first_cell = text.rfind("\n", 0, header.start()) + 1
    reader = csv.reader(io.StringIO(text[first_cell:]), delimiter=delimiter, skipinitialspace=True)
    try:
        (_, titles), *table = [(lines_above + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"line {lines_above + reader.line_num} is not valid CSV ({error}).") from None
    positions = _positions(titles)
    rows = []
    for line, cells in table:
        if not any(cells):
            continue
        if len(cells) <= max(positions.values()) or any(cells[len(titles) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, and the header has {len(titles)}.")
        if delimiter == ";":  # spreadsheets use it where the comma is the decimal mark
            cells = [cell.replace(",", ".") for cell in cells]
        rows.append((line, {column: cells[position] for column, position in positions.items()}))
    return rows


def _positions(titles: list[str]) -> dict[str, int]:
    positions = {}
    for position, title in enumerate(titles):
        for column, pattern in _COLUMNS.items():
            if re.fullmatch(pattern, "".join(title.lower().split())):
                if column in positions:
                    raise ValueError(f"it has the column `{column}` twice.")
                positions[column] = position
    if missing := [column for column in _REQUIRED if column not in positions]:
        raise ValueError(f"it lacks the columns {missing}. Export the whole table.")
    if positions.keys().isdisjoint(_ENTANGLERS):
        raise ValueError(f"it has none of the columns {list(_ENTANGLERS)}. Export the whole table.")
    return positions


def _index(cell: str, column: str) -> int:
    if not (match := re.fullmatch(r"Q?([0-9]{1,6})(\.0*)?", cell.strip())):
        raise checks.invalid(column, "a qubit's number", cell)
    return int(match[1])


def _records(cell: str, column: str, name: str, unit: str = "") -> list[dict[str, Any]]:
    """The cell's figure as a list of one record, or of none if the cell is empty."""
    try:
        return [{"name": name, "unit": unit, "value": float(cell)}] if cell else []
    except ValueError:
        raise checks.invalid(column, "a plain number such as 0.012, or empty", cell) from None


def _qubit_records(row: Row) -> list[dict[str, Any]]:
    state = row.get("Operational", "")
    if state.lower() not in _OPERATIONAL:
        raise checks.invalid("Operational", "true, false, Yes or No", state)
    records = [{"name": "operational", "value": _OPERATIONAL[state.lower()]}]
    for column, (name, unit) in _QUBIT_FIGURES.items():
        records += _records(row[column], column, name, unit)
    return records


def _by_pair(row: Row, column: str, qubit: int) -> dict[tuple[int, int], str]:
    """Splits a cell such as "1_2:0.014;1_0:0.006". Newer exports leave out the row's own qubit: "2:0.014;0:0.006"."""
    figures = {}
    for entry in filter(str.strip, row.get(column, "").split(";")):
        pair, colon, figure = entry.partition(":")
        if not colon:
            raise checks.invalid(column, 'a list such as "1_2:0.014;1_0:0.006"', row[column])
        first, _, second = pair.rpartition("_")
        figures[_index(first, column) if first else qubit, _index(second, column)] = figure.strip()
    return figures


def _gates(row: Row, qubit: int) -> list[dict[str, Any]]:
    def gate(name: str, qubits: list[int], column: str, error: str, length_column: str, length: str) -> dict[str, Any]:
        parameters = _records(error, column, "gate_error") + _records(length, length_column, "gate_length", "ns")
        return {"gate": name, "qubits": qubits, "parameters": parameters}

    single, double = "Single-qubit gate length (ns)", "Gate length (ns)"
    gates = [gate(name, [qubit], column, row[column], single, row.get(single, "")) for column, name in _PULSES.items()]
    lengths = _by_pair(row, double, qubit)
    for column, name in _ENTANGLERS.items():
        for pair, error in _by_pair(row, column, qubit).items():
            gates.append(gate(name, list(pair), column, error, double, lengths.get(pair, "")))
    return gates
