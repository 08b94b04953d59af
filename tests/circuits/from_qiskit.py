"""Qiskit's texts and states, as `tests/reference/make_qiskit.py` recorded them."""

import json

import numpy as np

from tests.paths import REFERENCE

QISKIT = json.loads((REFERENCE / "qiskit.json").read_text(encoding="utf-8"))


def as_state(pairs):
    return np.array(pairs) @ [1, 1j]
