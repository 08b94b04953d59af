"""The noise model of a calibrated device."""

import dataclasses
import functools
import importlib.resources
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import cirq
import numpy as np

from tfqnn import checks
from tfqnn.circuits.measurements import under_conditions_of
from tfqnn.noise import display
from tfqnn.noise.calibration import Calibration
from tfqnn.noise.channels import gate_channels
from tfqnn.noise.ibm import read_properties
from tfqnn.noise.transpiler import pipeline
from tfqnn.noise.transpiler.decomposition import TO_Z_BASIS
from tfqnn.noise.transpiler.lowering import one_qubit_natives
from tfqnn.noise.transpiler.natives import is_channel, native_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SCALE = 1e6


@dataclasses.dataclass(frozen=True)
class DeviceNoise:
    """A device's coupling graph, gate errors, relaxation and readout errors, modelled as Qiskit Aer does.

    Get one from `melbourne` or `from_ibm_properties`, and pass it to a layer as `noise=`.

    Attributes:
        calibration: The figures as measured.
        layout: The device qubit for each of a circuit's sorted qubits, or None to place them automatically.
        scale: The factor on all noise. See `scaled`.

    Example:
        >>> a, b = cirq.LineQubit.range(2)
        >>> device = melbourne(layout=[2, 3])
        >>> routed = device.transpile(cirq.Circuit(cirq.X(a), cirq.CNOT(a, b)), [a, b])
        >>> noisy = device.add_noise(routed.circuit)
        >>> print(f"{cirq.final_density_matrix(noisy)[3, 3].real:.2f}")
        0.96
    """

    calibration: Calibration
    layout: tuple[int, ...] | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checks.number(self.scale, "scale", 0, MAX_SCALE))
        if self.layout is not None:
            object.__setattr__(self, "layout", checks.device_qubits(self.layout, "layout", self.n_qubits))

    @property
    def name(self) -> str:
        """The device's name."""
        return self.calibration.name

    @property
    def n_qubits(self) -> int:
        """The number of qubits on the device, dead ones included."""
        return len(self.calibration.qubits)

    @functools.cached_property
    def _scaled_calibration(self) -> Calibration:
        return self.calibration.scaled(self.scale)

    @functools.cached_property
    def _channels(self) -> dict[tuple[str | None, tuple[cirq.Qid, ...]], list[cirq.Operation]]:
        """The noise of each gate met so far. Every use of a gate shares the same channel objects."""
        return {}

    def scaled(self, factor: float) -> "DeviceNoise":
        """Returns the device with its gate errors, gate durations and readout errors multiplied by `factor`.

        A factor of 0 gives no noise. Gate errors stop growing at 1 and readout errors at 1/2. Placement and routing
        use the unscaled figures, so every scale runs the same circuit.

        Example:
            >>> melbourne().scaled(0).readout_errors(3)
            (0.0, 0.0)
        """
        return dataclasses.replace(self, scale=self.scale * checks.number(factor, "factor", 0, MAX_SCALE))

    def transpile(self, circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> pipeline.Routed:
        """Places and routes a circuit, and lowers it to native gates.

        Without a layout, the circuit goes on the qubits with the lowest estimated error, and runs of fixed one-qubit
        gates are merged. With one, no gates are merged, and native gates on coupled qubits stay as written. Each
        symbolic rotation becomes one symbolic `cirq.rz`. Channels stay in place and follow their qubits.

        Args:
            circuit: Fixed unitary gates, channels, and symbolic `rx`, `ry`, `rz` and `cirq.PauliStringPhasor`, all
                with or without a classical control; and measurements.
            qubits: The qubits to place, in the order of the layout. Some may have no gate.

        Raises:
            ValueError: If the layout has the wrong length, or the device has no usable place for the circuit.
        """
        return pipeline.transpile(circuit, qubits, self.calibration, self.layout)

    def add_noise(self, native: cirq.AbstractCircuit) -> cirq.Circuit:
        """Returns a transpiled circuit with each gate followed by its channels.

        The channels of a classically controlled gate act only when it does. A measurement in the circuit gets its
        qubits' readout errors as its confusion map.

        Args:
            native: The circuit that `transpile` made.

        Raises:
            ValueError: If an operation is neither a channel nor native on its qubits.
        """
        ops = []
        for written in native.all_operations():
            if isinstance(written.gate, cirq.MeasurementGate):
                ops.append(self._misreading(written.gate, written.qubits))
                continue
            ops.append(written)
            op = written.without_classical_controls()
            name = native_name(op.gate)
            if name is not None or not is_channel(op):
                if (name, op.qubits) not in self._channels:
                    self._channels[name, op.qubits] = self._noise_after(op, name)
                channels = self._channels[name, op.qubits]
                ops.extend(under_conditions_of(written, channels) if written.classical_controls else channels)
        return cirq.Circuit(ops)

    def _misreading(self, gate: cirq.MeasurementGate, qubits: tuple[cirq.Qid, ...]) -> cirq.Operation:
        """The measurement with the device's readout errors, and then its own."""
        errors = [self.readout_errors(getattr(qubit, "x", -1)) for qubit in qubits]
        matrices = [np.array([[1 - up, up], [down, 1 - down]]) for up, down in errors]
        confusion: dict[tuple[int, ...], np.ndarray] = {(i,): matrices[i] for i, pair in enumerate(errors) if any(pair)}
        for indices, own in gate.confusion_map.items():
            confusion = {others: matrix for others, matrix in confusion.items() if others[0] not in indices}
            confusion[indices] = functools.reduce(np.kron, [matrices[index] for index in indices]) @ own
        return cirq.MeasurementGate(len(qubits), gate.mkey, gate.invert_mask, confusion_map=confusion).on(*qubits)

    def _noise_after(self, op: cirq.Operation, name: str | None) -> list[cirq.Operation]:
        qubits = tuple(q.x for q in op.qubits if isinstance(q, cirq.LineQubit) and 0 <= q.x < self.n_qubits)
        if name is not None and len(qubits) == len(op.qubits):
            if name == "rz":
                return []
            if gate := self._scaled_calibration.gate(name, qubits):
                return gate_channels(self._scaled_calibration, gate)
        raise ValueError(
            f"{checks.shortened(op)} is not a native gate of {self.name} on those qubits. Call `transpile` first."
        )

    def basis_change(self, qubit: int, pauli: str) -> list[cirq.Operation]:
        """Returns the noiseless native gates after which measuring Z on a device qubit measures "X", "Y" or "Z".

        Args:
            qubit: The device qubit's number.
            pauli: The operator to measure.

        Example:
            >>> melbourne().basis_change(4, "Y")
            [(cirq.X**0.5).on(cirq.LineQubit(4))]
        """
        if pauli not in TO_Z_BASIS:
            raise checks.invalid("pauli", f"one of {list(TO_Z_BASIS)}", pauli)
        return one_qubit_natives(TO_Z_BASIS[pauli], checks.integer(qubit, "qubit", 0, self.n_qubits - 1))

    def readout_errors(self, qubit: int) -> tuple[float, float]:
        """Returns (u, v): the probabilities that a device qubit's 0 is read as 1, and its 1 as 0.

        A measured Z becomes (1 - u - v) Z + (v - u) I.

        Args:
            qubit: The device qubit's number.
        """
        figures = self._scaled_calibration.qubits[checks.integer(qubit, "qubit", 0, self.n_qubits - 1)]
        return figures.misread_0, figures.misread_1

    def to_config(self) -> dict[str, Any]:
        """Returns the whole model as plain JSON data.

        Example:
            >>> DeviceNoise.from_config(melbourne().to_config()) == melbourne()
            True
        """
        layout = None if self.layout is None else list(self.layout)
        return self.calibration.to_table() | {"layout": layout, "scale": self.scale}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "DeviceNoise":
        """Rebuilds a model from `to_config`, or raises a ValueError that names the bad field."""
        return cls(Calibration.from_table(config), config.get("layout"), config.get("scale", 1.0))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the coupling graph, coloured by readout and two-qubit errors, on `ax` or a new figure."""
        return display.plot(self._scaled_calibration, self.layout, self._title(), ax)

    def _title(self) -> str:
        details = [f"calibrated {self.calibration.date[:10]}"] if self.calibration.date else []
        details += [f"noise scaled by {self.scale:g}"] if self.scale != 1 else []
        details += [f"layout {list(self.layout)}"] if self.layout else []
        return ", ".join([f"{self.name}: {self.n_qubits} qubits", *details])

    def __str__(self) -> str:
        return f"{self._title()}\n\n{display.tables(self._scaled_calibration)}"

    def __repr__(self) -> str:
        return f"<DeviceNoise {self._title()}>"


def melbourne(layout: Sequence[int] | None = None) -> DeviceNoise:
    """Returns the noise of IBM's 15-qubit ibmq_16_melbourne, as calibrated on 15 March 2021.

    Args:
        layout: The device qubit for each of a circuit's sorted qubits. By default good qubits are chosen.

    Example:
        >>> melbourne(layout=[0, 1, 2])
        <DeviceNoise ibmq_16_melbourne: 15 qubits, calibrated 2021-03-15, layout [0, 1, 2]>
    """
    table = json.loads(importlib.resources.files("tfqnn.noise").joinpath("melbourne.json").read_bytes())
    return DeviceNoise.from_config(table | {"layout": layout})


def from_ibm_properties(
    path: str | os.PathLike[str] | Mapping[str, Any], layout: Sequence[int] | None = None
) -> DeviceNoise:
    """Returns the noise of the device that IBM's calibration data describes.

    Circuits are lowered to `rz`, `sx`, `x` and the device's `cx`, `ecr` or `cz`. On older devices `sx` takes the
    figures of `u2` (one pulse) and `x` those of `u3` (two). A figure that the file omits adds no noise.

    Args:
        path: The dict from Qiskit's `backend.properties().to_dict()`, a JSON file that holds it, or the `.csv` file
            that IBM's site exports.
        layout: The device qubit for each of a circuit's sorted qubits. By default good qubits are chosen.

    Raises:
        ValueError: If the file is malformed or too large, or has a figure out of range or in an unknown unit.

    Example:
        >>> device = from_ibm_properties("props_brisbane.json")  # doctest: +SKIP
    """
    return DeviceNoise(read_properties(path), layout)  # type: ignore[arg-type]  # validation makes it a tuple
