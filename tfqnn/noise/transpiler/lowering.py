"""Turns routed steps into the device's native gates."""

import cmath
import math
from collections.abc import Iterable, Iterator

import cirq
import numpy as np

from tfqnn.noise.calibration import Calibration
from tfqnn.noise.transpiler.decomposition import Step
from tfqnn.noise.transpiler.natives import ENTANGLERS, IDENTITY, PULSES

# Angles this close to a special value, in radians, differ from it by rounding only.
_TOLERANCE = 1e-9


def lower(steps: Iterable[Step], calibration: Calibration, as_written: bool) -> cirq.Circuit:
    """Returns the native circuit, in which each run of fixed one-qubit gates costs at most two pulses.

    With `as_written`, a run never spans two gates of the source circuit.
    """
    ops: list[cirq.Operation] = []
    runs: dict[int, Step] = {}

    def end_runs(qubits: Iterable[int]) -> None:
        for qubit in qubits:
            if qubit in runs:
                run = runs.pop(qubit)
                ops.extend(op.with_classical_controls(*run.conditions) for op in one_qubit_natives(run.value, qubit))

    for routed in steps:
        for step in _with_native_entanglers(routed, calibration, as_written):
            step = step._replace(source=routed.source, conditions=routed.conditions)
            if step.kind == "matrix":
                (qubit,) = step.qubits
                last = runs.get(qubit, step)
                if last.conditions != step.conditions or (as_written and last.source != step.source):
                    end_runs([qubit])
                runs[qubit] = step._replace(value=step.value @ (runs[qubit].value if qubit in runs else IDENTITY))
            else:
                if step.is_measurement:  # which may overwrite the result that a waiting run depends on
                    end_runs([qubit for qubit, run in runs.items() if run.conditions])
                end_runs(step.qubits)
                ops.append(step.value.on(*map(cirq.LineQubit, step.qubits)).with_classical_controls(*step.conditions))
    end_runs(sorted(runs))
    return cirq.Circuit(ops)


def one_qubit_natives(matrix: np.ndarray, qubit: int) -> list[cirq.Operation]:
    """Returns native gates with the fewest pulses that equal a 2x2 unitary up to a phase."""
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
    return [gate.on(cirq.LineQubit(qubit)) for gate in gates]


def _rz(angle: float) -> list[cirq.Gate]:
    angle = math.remainder(angle, 2 * math.pi)
    return [cirq.rz(angle)] if abs(angle) > _TOLERANCE else []


def _with_native_entanglers(step: Step, calibration: Calibration, as_written: bool) -> Iterator[Step]:
    """Rewrites a step as "matrix" and "final" steps only."""
    if step.kind == "swap":
        # Two of the three CNOTs run in the better direction, which may be the only one.
        pair = calibration.best_gate(step.qubits).qubits
        for qubits in (pair, pair[::-1], pair):
            yield from _with_native_entanglers(Step("cx", qubits), calibration, as_written=False)
    elif step.kind not in ENTANGLERS:
        yield step
    elif (gate := calibration.gate(step.kind, step.qubits)) and (as_written or not gate.is_dead):
        yield Step("final", step.qubits, ENTANGLERS[step.kind].gate)
    else:
        # Both gates are a CZ between one-qubit gates: undo the native's and apply the wanted one's.
        gate = calibration.best_gate(step.qubits)
        wanted, native = ENTANGLERS[step.kind], ENTANGLERS[gate.name]
        roles = [(qubit, step.qubits.index(qubit), gate.qubits.index(qubit)) for qubit in step.qubits]
        yield from (Step("matrix", (q,), native.before[j].conj().T @ wanted.before[i]) for q, i, j in roles)
        yield Step("final", gate.qubits, native.gate)
        yield from (Step("matrix", (q,), wanted.after[i] @ native.after[j].conj().T) for q, i, j in roles)
