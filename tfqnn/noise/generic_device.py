"""A made-up device of any width, on which every qubit and every coupling is alike."""

import itertools
import math
import numbers
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tfqnn import checks
from tfqnn.noise.calibration import (
    COHERENCE_RANGE_US,
    DURATION_RANGE_NS,
    MAX_GATES,
    MAX_QUBITS,
    Calibration,
    GateFigures,
    QubitFigures,
)
from tfqnn.noise.device import DeviceNoise, melbourne

Pair = tuple[int, ...]


def _grid(n: int) -> Iterable[Pair]:
    """Rows of equal length, as near to a square as can be. The last may be shorter."""
    width = math.ceil(math.sqrt(n))
    return [(i, i + 1) for i in range(n - 1) if (i + 1) % width] + [(i, i + width) for i in range(n - width)]


_COUPLINGS: dict[str, Callable[[int], Iterable[Pair]]] = {
    "line": lambda n: itertools.pairwise(range(n)),
    "ring": lambda n: [(i, (i + 1) % n) for i in range(n) if n > 1],
    "grid": _grid,
    "full": lambda n: itertools.combinations(range(n), 2),
}


def generic(
    qubits: int,
    coupling: str | Sequence[Sequence[int]] = "line",
    *,
    t1: float | None = None,
    t2: float | None = None,
    one_qubit_error: float | None = None,
    two_qubit_error: float | None = None,
    one_qubit_duration: float | None = None,
    two_qubit_duration: float | None = None,
    readout_error: float | Sequence[float] | None = None,
    layout: Sequence[int] | None = None,
) -> DeviceNoise:
    """Returns a device with the native gates `rz`, `sx`, `x` and `cx`. Each figure is by default melbourne's median.

    Args:
        qubits: The number of qubits, up to 2,048.
        coupling: `"line"`, `"ring"`, `"grid"`, `"full"`, or pairs of qubits. Each pair has a CNOT in both directions.
        t1: The relaxation time, in microseconds.
        t2: The dephasing time, in microseconds. At most twice `t1`.
        one_qubit_error: The error of `sx` and `x`. Relaxation during a gate sets a floor under its error.
        two_qubit_error: The error of `cx`.
        one_qubit_duration: The duration of `sx` and `x`, in nanoseconds.
        two_qubit_duration: The duration of `cx`, in nanoseconds.
        readout_error: The probability of a wrong bit, or the pair (P(read 1 | 0), P(read 0 | 1)).
        layout: The device qubit for each of a circuit's sorted qubits. By default they are chosen automatically.

    Example:
        >>> generic(20, "grid", readout_error=0.01).readout_errors(19)
        (0.01, 0.01)
    """
    n = checks.integer(qubits, "qubits", 1, MAX_QUBITS)
    typical = melbourne().calibration
    relaxation = _figure(t1, "t1", COHERENCE_RANGE_US, [qubit.t1 for qubit in typical.qubits])
    dephasing = _figure(t2, "t2", COHERENCE_RANGE_US, [qubit.t2 for qubit in typical.qubits])
    if t2 is not None and dephasing > 2 * relaxation:
        raise checks.invalid("t2", f"at most twice `t1`, which is {relaxation:g}", t2)
    qubit = QubitFigures(relaxation, min(dephasing, 2 * relaxation), *_misreads(readout_error, typical))
    pulse = _gate_figures("one_qubit", one_qubit_error, one_qubit_duration, typical, "sx")
    entangler = _gate_figures("two_qubit", two_qubit_error, two_qubit_duration, typical, "cx")
    gates = [GateFigures(name, (index,), *pulse) for name in ("sx", "x") for index in range(n)]
    gates += [GateFigures("cx", pair, *entangler) for pair in _directed_pairs(coupling, n)]
    return DeviceNoise(Calibration("generic", "", (qubit,) * n, tuple(gates)), layout)  # type: ignore[arg-type]


def _figure(given: float | None, argument: str, bounds: tuple[float, float], typical: Iterable[Any]) -> float:
    return statistics.median(typical) if given is None else checks.number(given, argument, *bounds)


def _gate_figures(
    prefix: str, error: float | None, duration: float | None, typical: Calibration, name: str
) -> tuple[float, float]:
    gates = [gate for gate in typical.gates if gate.name == name]
    return (
        _figure(error, f"{prefix}_error", (0, 1), [gate.error for gate in gates]),
        _figure(duration, f"{prefix}_duration", DURATION_RANGE_NS, [gate.duration for gate in gates]),
    )


def _misreads(given: Any, typical: Calibration) -> tuple[float, float]:
    is_one = given is None or isinstance(given, numbers.Real)
    of_0, of_1 = (given, given) if is_one else checks.sequence(given, "readout_error", 2, 2)
    return (
        _figure(of_0, "readout_error", (0, 1), [qubit.misread_0 for qubit in typical.qubits]),
        _figure(of_1, "readout_error", (0, 1), [qubit.misread_1 for qubit in typical.qubits]),
    )


def _directed_pairs(coupling: Any, n: int) -> set[Pair]:
    most = (MAX_GATES - 2 * n) // 2  # each qubit has two gates, and so has each pair
    if not isinstance(coupling, str):
        listed = checks.sequence(coupling, "coupling", 0, most)
        pairs = [checks.device_qubits(pair, f"coupling[{i}]", n, 2) for i, pair in enumerate(listed)]
    elif coupling in _COUPLINGS:
        pairs = list(itertools.islice(_COUPLINGS[coupling](n), most + 1))
    else:
        raise checks.invalid("coupling", f"one of {list(_COUPLINGS)}, or a list of pairs", coupling)
    if len(pairs) > most:
        raise checks.invalid("coupling", f"one that joins at most {most:,} pairs of {n} qubits, like 'grid'", coupling)
    return {*pairs, *(pair[::-1] for pair in pairs)}
