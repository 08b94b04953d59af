"""What keeps the layers that earlier releases saved loading whole: migrations, and fingerprints that stay put."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from tfqnn.circuits.saving.versions import Format

Config = dict[str, Any]

# Released files hold a hash of exactly these arguments, in this order. Never change the tuple.
_FIRST_CIRCUIT_ARGUMENTS = (
    *("circuit", "input_symbols", "weight_symbols", "observables", "observable"),
    *("ansatz", "depth", "encoding", "qubits", "reupload", "input_scaling"),
)
# A new argument that decides the circuit goes here. It counts only in a config that has it, which no earlier file does.
LATER_CIRCUIT_ARGUMENTS: tuple[str, ...] = ("readout", "readout_qubits", "input_state")


def digest(data: Any) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def fingerprints(config: Config) -> list[str]:
    """Of the arguments that decide the circuit, and of those that decide the noisy circuit.

    They reveal an edit of a saved config, so they are taken of the config as it was saved, before any migration.
    """
    first = [config.get(name) for name in _FIRST_CIRCUIT_ARGUMENTS]
    later = [[name, config[name]] for name in sorted(LATER_CIRCUIT_ARGUMENTS) if name in config]
    return [digest([*first, *later]), digest([*first, config.get("noise"), *later])]


def _hold_idle_qubits_that_are_read(config: Config) -> Config:
    """Version 1 let a `CircuitLayer` read any qubit. Now one of another kind than the circuit's needs a `cirq.I`."""
    if "circuit" not in config:
        return config
    circuit = config["circuit"]
    used = set(map(json.dumps, circuit["qubits"]))
    idle = [qubit for qubit in config["observables"]["qubits"] if json.dumps(qubit) not in used]
    if not idle or not used:
        return config
    qubits = [*circuit["qubits"], *idle]
    identities = [["identity", [index], 1] for index in range(len(used), len(qubits))]
    moments = list(circuit["moments"])
    moments[0] = [*moments[0], *identities]  # a moment of their own would get noise of its own
    return config | {"circuit": circuit | {"qubits": qubits, "moments": moments}}


# The circuits and the calibration inside a layer's config have versions of their own.
LAYER_FORMAT = Format("format_version", (_hold_idle_qubits_that_are_read,))
