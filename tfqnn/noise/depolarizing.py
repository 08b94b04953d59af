"""The global depolarizing channel, and a noise model that applies it once."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import cirq
import numpy as np

from tfqnn import checks
from tfqnn.circuits import register_gate
from tfqnn.noise.calibration import MAX_QUBITS


@dataclasses.dataclass(frozen=True)
class GlobalDepolarizingChannel(cirq.Gate):
    """The channel rho -> (1 - p) rho + p I / 2^n.

    Unlike `cirq.depolarize`, it does not list its 4^n Pauli errors until asked, so it is cheap at any width.

    Attributes:
        p: The probability that the state is replaced by the maximally mixed one.
        n_qubits: The number of qubits that it acts on.

    Example:
        >>> channel = GlobalDepolarizingChannel(0.2, n_qubits=2).on(*cirq.LineQubit.range(2))
        >>> cirq.final_density_matrix(cirq.Circuit(channel), dtype=np.complex128).diagonal().real
        array([0.85, 0.05, 0.05, 0.05])
    """

    p: float
    n_qubits: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.probability(self.p, "p"))
        object.__setattr__(self, "n_qubits", checks.integer(self.n_qubits, "n_qubits", 1, MAX_QUBITS))

    def _num_qubits_(self) -> int:
        return self.n_qubits

    def _has_unitary_(self) -> bool:
        return False

    def _has_mixture_(self) -> bool:
        return True

    def _mixture_(self) -> list[tuple[float, np.ndarray]]:
        paulis = [cirq.unitary(pauli) for pauli in (cirq.I, cirq.X, cirq.Y, cirq.Z)]
        identity, *errors = (cirq.kron(*factors) for factors in itertools.product(paulis, repeat=self.n_qubits))
        share = self.p / 4**self.n_qubits
        return [(1 - self.p + share, identity), *((share, error) for error in errors)]

    def _apply_channel_(self, args: cirq.ApplyChannelArgs) -> np.ndarray:
        """Lets Cirq's density-matrix simulator skip the mixture: fully depolarizing each qubit in turn is the same."""
        mixed = args.target_tensor
        for axes in zip(args.left_axes, args.right_axes, strict=True):
            traced = np.trace(mixed, axis1=axes[0], axis2=axes[1])
            mixed = np.moveaxis(np.multiply.outer(np.eye(2) / 2, traced), (0, 1), axes)
        args.out_buffer[...] = (1 - self.p) * args.target_tensor + self.p * mixed
        return args.out_buffer

    def _circuit_diagram_info_(self, args: cirq.CircuitDiagramInfoArgs) -> tuple[str, ...]:
        return (f"GlobalD({args.format_real(self.p)})",) * self.n_qubits


@dataclasses.dataclass(frozen=True)
class GlobalDepolarizing(cirq.NoiseModel):
    """Applies one `GlobalDepolarizingChannel` to all qubits, after the whole circuit. See `global_depolarizing`.

    Args:
        p: The probability that the state is replaced, from 0 to 1.
    """

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.probability(self.p, "p"))

    def noisy_moments(
        self, moments: Iterable[cirq.Moment], system_qubits: Sequence[cirq.Qid]
    ) -> Sequence[cirq.OP_TREE]:
        """Returns the moments, and then the channel."""
        if not system_qubits:
            return list(moments)
        return [*moments, cirq.Moment(GlobalDepolarizingChannel(self.p, len(system_qubits)).on(*system_qubits))]


def global_depolarizing(p: float) -> GlobalDepolarizing:
    """Returns the noise model that replaces a circuit's final state by the maximally mixed one with probability `p`.

    The channel commutes with every unitary, so a rate q after each of L layers equals p = 1 - (1 - q)^L.

    Args:
        p: The probability that the state is replaced, from 0 to 1.

    Example:
        >>> print(cirq.Circuit(cirq.H(cirq.LineQubit(0))).with_noise(global_depolarizing(0.1)))
        0: ───H───GlobalD(0.1)───
    """
    return GlobalDepolarizing(p)


register_gate(
    "global_depolarize", GlobalDepolarizingChannel, lambda gate: [gate.p, gate.n_qubits], GlobalDepolarizingChannel
)
