"""Their two kernel classifiers, in double precision."""

import math

import cirq
import numpy as np
import sympy
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import tfqnn
from experiments.tasks.bowles.networks import EULER, iqp_embedding, to_angles


class IQPKernel:
    """Havlíček et al. (arXiv:1804.11326): the fidelities of IQP states."""

    def __init__(self, C: float, repeats: int) -> None:
        self._svm, self._repeats = SVC(C=C, kernel="precomputed"), repeats

    def fit(self, x: np.ndarray, y: np.ndarray) -> None:
        embedding = iqp_embedding(x.shape[1], self._repeats)
        self._layer = tfqnn.layers.CircuitLayer(
            embedding.circuit, embedding.input_symbols, readout="state_vector", dtype="float64"
        )
        self._prepare, self._train = to_angles(x), x
        self._svm.fit(tfqnn.kernels.fidelity(self._layer, self._prepare(x)).numpy(), y)

    def gram(self, x: np.ndarray) -> np.ndarray:
        return tfqnn.kernels.fidelity(self._layer, self._prepare(x), self._prepare(self._train)).numpy()

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._svm.predict(self.gram(x))


def _heisenberg_layer(starts: np.ndarray, time: float, steps: int) -> tfqnn.layers.CircuitLayer:
    """X, Y and Z of each spin of a chain whose couplings are the features. `starts` has each spin's Euler angles."""
    qubits, features = cirq.LineQubit.range(len(starts)), sympy.symbols(f"x:{len(starts) - 1}")
    half_turns = time / steps * len(features) / math.pi
    circuit = cirq.Circuit(EULER[axis](angle).on(qubits[spin]) for (spin, axis), angle in np.ndenumerate(starts))
    couplings = (cirq.XX, cirq.YY, cirq.ZZ)
    circuit += [
        gate(*qubits[i : i + 2]) ** (x * half_turns) for i, x in enumerate(features) for gate in couplings
    ] * steps
    paulis = [pauli(qubit) for pauli in (cirq.X, cirq.Y, cirq.Z) for qubit in qubits]
    return tfqnn.layers.CircuitLayer(circuit, features, paulis, dtype="float64")


class ProjectedKernel:
    """Huang et al. (arXiv:2011.01938): a Gaussian kernel of the spins' Bloch vectors after a Trotterized evolution."""

    def __init__(self, seed: int, C: float, gamma_factor: float, time: float, trotter_steps: int) -> None:
        self._svm = SVC(C=C, kernel="precomputed")
        self._seed, self._gamma_factor, self._time, self._steps = seed, gamma_factor, time, trotter_steps

    def fit(self, x: np.ndarray, y: np.ndarray) -> None:
        rng = np.random.default_rng(self._seed)
        rng.integers(100_000)  # they seed the SVC first, and with this draw our spins start as theirs do
        self.starts = 2 * math.pi * rng.uniform(size=(x.shape[1] + 1, 3))
        self._prepare, self._layer = to_angles(x), _heisenberg_layer(self.starts, self._time, self._steps)
        self._train = self._layer(self._prepare(x)).numpy()
        self._svm.fit(self._gaussian(self._train), y)

    def _gaussian(self, vectors: np.ndarray) -> np.ndarray:
        # As in their code, the width follows the rows at hand, so it differs between training and testing.
        gamma = self._gamma_factor / (vectors.var() * (len(self.starts) - 1))
        return rbf_kernel(vectors, self._train, gamma=gamma)

    def gram(self, x: np.ndarray) -> np.ndarray:
        return self._gaussian(self._layer(self._prepare(x)).numpy())

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._svm.predict(self.gram(x))
