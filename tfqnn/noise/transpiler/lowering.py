"""Turns routed elements into the device's native gates."""

import cmath
import functools
import math
from collections.abc import Iterable, Iterator

import cirq
import numpy as np

from tfqnn.noise.calibration import Calibration
from tfqnn.noise.transpiler.decomposition import Element
from tfqnn.noise.transpiler.natives import ENTANGLERS, IDENTITY, PULSES

# Angles this close to a special value, in radians, differ from it by rounding only.
_TOLERANCE = 1e-9


def lower(elements: Iterable[Element], calibration: Calibration, as_written: bool) -> cirq.Circuit:
    """Returns the native circuit, in which each run of fixed one-qubit gates costs at most two pulses.

    With `as_written`, a run never spans two gates of the source circuit.
    """
    ops: list[cirq.Operation] = []
    runs: dict[int, Element] = {}

    def end_runs(qubits: Iterable[int]) -> None:
        for qubit in qubits:
            if qubit in runs:
                run = runs.pop(qubit)
                ops.extend(op.with_classical_controls(*run.conditions) for op in one_qubit_natives(run.value, qubit))

    for routed in elements:
        for element in _with_native_entanglers(routed, calibration, as_written):
            element = element._replace(source=routed.source, conditions=routed.conditions)
            if element.kind == "matrix":
                (qubit,) = element.qubits
                last = runs.get(qubit, element)
                if last.conditions != element.conditions or (as_written and last.source != element.source):
                    end_runs([qubit])
                runs[qubit] = element._replace(value=element.value @ (runs[qubit].value if qubit in runs else IDENTITY))
            else:
                if element.is_measurement:  # which may overwrite the result that a waiting run depends on
                    end_runs([qubit for qubit, run in runs.items() if run.conditions])
                end_runs(element.qubits)
                ops.append(
                    element.value.on(*map(cirq.LineQubit, element.qubits)).with_classical_controls(*element.conditions)
                )
    end_runs(sorted(runs))
    return cirq.Circuit(ops)


def one_qubit_natives(matrix: np.ndarray, qubit: int) -> list[cirq.Operation]:
    """Returns native gates with the fewest pulses that equal a 2x2 unitary up to a phase."""
    return [gate.on(cirq.LineQubit(qubit)) for gate in _native_gates(np.asarray(matrix, complex).tobytes())]


@functools.lru_cache(maxsize=256)
def _native_gates(entries: bytes) -> list[cirq.Gate]:
    """Cached, since a wide circuit has few different runs."""
    matrix = np.frombuffer(entries, complex).reshape(2, 2)
    # matrix = Rz(after) Ry(tilt) Rz(before), up to a phase
    lower_left, lower_right = matrix[1] / cmath.sqrt(np.linalg.det(matrix))
    tilt = 2 * math.atan2(abs(lower_left), abs(lower_right))
    after = cmath.phase(lower_right) + cmath.phase(lower_left)
    before = cmath.phase(lower_right) - cmath.phase(lower_left)
    if tilt < _TOLERANCE:
        gates = _rz(before + after)
    elif abs(tilt - math.pi / 2) < _TOLERANCE:
        gates = [*_rz(before - math.pi / 2), PULSES["sx"], *_rz(after + math.pi / 2)]
    elif math.pi - tilt < _TOLERANCE:
        gates = [*_rz(before - after - math.pi), PULSES["x"]]
    else:
        gates = [*_rz(before), PULSES["sx"], *_rz(tilt + math.pi), PULSES["sx"], *_rz(after + math.pi)]
    return gates


def _rz(angle: float) -> list[cirq.Gate]:
    angle = math.remainder(angle, 2 * math.pi)
    return [cirq.rz(angle)] if abs(angle) > _TOLERANCE else []


def _with_native_entanglers(element: Element, calibration: Calibration, as_written: bool) -> Iterator[Element]:
    """Rewrites an element as "matrix" and "final" elements only."""
    if element.kind == "swap":
        # Two of the three CNOTs run in the better direction, which may be the only one.
        pair = calibration.best_gate(element.qubits).qubits
        for qubits in (pair, pair[::-1], pair):
            yield from _with_native_entanglers(Element("cx", qubits), calibration, as_written=False)
    elif element.kind not in ENTANGLERS:
        yield element
    elif (gate := calibration.gate(element.kind, element.qubits)) and (as_written or not gate.is_dead):
        yield Element("final", element.qubits, ENTANGLERS[element.kind].gate)
    else:
        # Both gates are a CZ between one-qubit gates: undo the native's and apply the wanted one's.
        gate = calibration.best_gate(element.qubits)
        wanted, native = ENTANGLERS[element.kind], ENTANGLERS[gate.name]
        roles = [(qubit, element.qubits.index(qubit), gate.qubits.index(qubit)) for qubit in element.qubits]
        yield from (Element("matrix", (q,), native.before[j].conj().T @ wanted.before[i]) for q, i, j in roles)
        yield Element("final", gate.qubits, native.gate)
        yield from (Element("matrix", (q,), wanted.after[i] @ native.after[j].conj().T) for q, i, j in roles)
