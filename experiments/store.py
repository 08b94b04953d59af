"""The result rows: a file of JSON lines that several processes may append to."""

import fcntl
import json
import math
import os
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def read_rows(path: Path) -> dict[str, Row]:
    """The rows by the name of their run. A last line without its newline is an unfinished write, and is left out."""
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    rows = {}
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
            rows[row["run"]] = row
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"Line {number} of {path} is not a row. Delete the line to repeat its run.") from error
    return rows


def rounded(value: Any) -> Any:
    """Keeps four significant digits. JSON has no NaN or infinity, so those become `None`."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value


def append_row(path: Path, row: Row) -> None:
    line = json.dumps(row, separators=(",", ":")) + "\n"
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        # Under the lock nobody else is writing, so an unfinished line can only be that of a killed process.
        file.truncate(file.read().rfind(b"\n") + 1)
        file.write(line.encode())
        file.flush()
        os.fsync(file.fileno())
