"""Every use of Cirq's private names. Each has a test in tests/circuits/test_cirq_internals.py."""

from typing import Any

import cirq
import numpy as np
from cirq.devices import SuperconductingQubitsNoiseProperties


def eigen_components(gate: cirq.EigenGate) -> list[tuple[float, np.ndarray]]:
    """Pairs (v, P), such that the gate is the sum of exp(i pi exponent (v + global_shift)) P."""
    return [(value, projector) for value, projector in gate._eigen_components()]


def with_exponent(gate: cirq.EigenGate, exponent: cirq.TParamVal) -> cirq.EigenGate:
    """The gate of the same class, with another exponent."""
    return gate._with_exponent(exponent)


def constructor_argument(gate: cirq.Gate, name: str) -> Any:
    """An argument that the gate keeps under its name. Some, such as the `rads` of `cirq.Rx`, are kept in private."""
    return getattr(gate, name if hasattr(gate, name) else f"_{name}")


def qubit_identity(qubit: cirq.Qid) -> tuple[str, str, Any, int]:
    """What Cirq sorts and compares qubits by: the name of the class, its repr, the qubit's key and its dimension."""
    return qubit._cmp_tuple()


class QubitWithIdentity(cirq.Qid):
    """Sorts and compares as the qubit whose `qubit_identity` it is given, without needing that qubit's class."""

    def __init__(self, identity: tuple[str, str, Any, int]) -> None:
        self.identity = identity

    @property
    def dimension(self) -> int:
        return self.identity[3]

    def _comparison_key(self) -> Any:
        return self.identity[2]

    def _cmp_tuple(self) -> tuple[str, str, Any, int]:
        return self.identity


def device_properties(noise: cirq.NoiseModel) -> SuperconductingQubitsNoiseProperties | None:
    """The calibration from which a noise model was made, if it was."""
    properties = noise._noise_properties if isinstance(noise, cirq.NoiseModelFromNoiseProperties) else None
    return properties if isinstance(properties, SuperconductingQubitsNoiseProperties) else None


class Router(cirq.RouteCQC):
    """Cirq's router breaks a tie by trying pairs of disjoint swaps, and crashes if there are none, as on 3 qubits."""

    @classmethod
    def _choose_optimal_swap(cls, *args: Any) -> Any:  # type: ignore[override]
        candidates = args[-1]
        return super()._choose_optimal_swap(*args) if candidates else None
