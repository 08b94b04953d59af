"""Makes small circuits take the paths that the tensor engines keep for others."""

from tfqnn.engines import selection
from tfqnn.engines.tensor import choice, pauli_sums
from tfqnn.planning import state_schedules, tuning
from tfqnn.planning.methods import Method


def force_plan(monkeypatch, method):
    """Makes the planners pick this method, or fail if it is no candidate. Gives the name of the engine that has it."""

    def pick(candidates, *_):
        wanted = [candidate for candidate in candidates if candidate.method is method]
        assert wanted, f"{method} is not among {[candidate.method for candidate in candidates]}"
        return wanted[0]

    monkeypatch.setattr(choice, "UNBEATABLE", 0)
    monkeypatch.setattr(choice, "_best", pick)
    monkeypatch.setattr(selection, "fastest", pick)
    if method in (Method.CLOSED_FORM, Method.FOLD, Method.DENSITY):
        return "pauli"
    monkeypatch.setattr(state_schedules, "_fastest", pick)
    return "state_vector"


def starve_memory(monkeypatch):
    """Makes small inputs take the paths of large ones: chunks, and states that are recomputed."""
    for name in ("CHUNK_ELEMENTS", "UNCHUNKED_ELEMENTS"):
        monkeypatch.setattr(tuning, name, 8)
    for name in ("STORED_ELEMENTS", "FEWEST_CHUNKS", "PART_ELEMENTS", "STORED_INDICES", "USES_PER_TABLE"):
        monkeypatch.setattr(tuning, name, 1)


def read_by(monkeypatch, method):
    monkeypatch.setattr(pauli_sums, "_dense_time", lambda *_: 0 if method == "matrices" else float("inf"))
