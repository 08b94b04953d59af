"""How to take each known gate apart into plain arguments, and how to put it together again."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfqnn.circuits.cirq_internals import constructor_argument
from tfqnn.circuits.limits import MAX_QUBITS
from tfqnn.circuits.saving.values import MAX_TEXT_LENGTH

MAX_MATRIX_QUBITS = 5
_PAULIS = "IXYZ"  # in the order of Cirq's Pauli masks
_TOLERANCE = 1e-5  # admits matrices that were computed in single precision

Check = Callable[[Any], bool]


class GateRow(NamedTuple):
    """One gate class. `checks` has a test for each loaded argument, since Cirq's constructors take almost anything."""

    name: str
    cls: type
    to_arguments: Callable[[Any], Sequence[Any]]
    from_arguments: Callable[..., cirq.Gate]
    checks: tuple[Check, ...] | None = None


def _real(value: Any) -> bool:
    return isinstance(value, int | float)


def _angle(value: Any) -> bool:
    return _real(value) or (isinstance(value, sympy.Expr) and not value.has(sympy.I))


def _coefficient(value: Any) -> bool:
    return isinstance(value, int | float | complex | sympy.Expr)


def _matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def _integer(low: int, high: int) -> Check:
    return lambda value: isinstance(value, int) and low <= value <= high


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


_mask = _list_of(_integer(0, 3))
_width = _integer(0, MAX_QUBITS)


def _by_keyword(name: str, cls: type, **checks: Check) -> GateRow:
    """The row of a gate that keeps each constructor argument under the same name, in public or in private."""
    return GateRow(
        name,
        cls,
        lambda gate: [constructor_argument(gate, key) for key in checks],
        lambda *arguments: cls(**dict(zip(checks, arguments, strict=True))),
        tuple(checks.values()),
    )


def _constant(name: str, gate: cirq.Gate) -> GateRow:
    return GateRow(name, type(gate), lambda _: [], lambda: gate, ())


def _mixture_arguments(gate: cirq.MixedUnitaryChannel) -> list[Any]:
    return [list(column) for column in zip(*cirq.mixture(gate), strict=True)]


def _pauli_error_arguments(gate: cirq.AsymmetricDepolarizingChannel) -> list[Any]:
    errors = gate.error_probabilities
    return [[[_PAULIS.index(letter) for letter in word] for word in errors], list(errors.values())]


def _pauli_error(masks: list[list[int]], probabilities: list[float]) -> cirq.Gate:
    words = ["".join(_PAULIS[index] for index in mask) for mask in masks]
    return cirq.asymmetric_depolarize(error_probabilities=dict(zip(words, probabilities, strict=True)), tol=_TOLERANCE)


def _kraus_channel(operators: list[np.ndarray]) -> cirq.Gate:
    channel = cirq.KrausChannel(operators)
    if not cirq.is_cptp(kraus_ops=operators, atol=_TOLERANCE):
        raise ValueError("The Kraus operators do not preserve the trace.")
    return channel


_POWER = {"exponent": _angle, "global_shift": _real}
_POWER_FAMILIES = ("X", "Y", "Z", "H", "CZ", "CX", "XX", "YY", "ZZ", "Swap", "ISwap", "CCZ", "CCX")

# The names and the order of the arguments are part of the saved format.
_BUILT_IN = (
    _constant("x", cirq.X),
    _constant("y", cirq.Y),
    _constant("z", cirq.Z),
    _constant("cswap", cirq.CSWAP),
    _constant("reset", cirq.ResetChannel()),
    *(_by_keyword(f"{name.lower()}_pow", getattr(cirq, f"{name}PowGate"), **_POWER) for name in _POWER_FAMILIES),
    _by_keyword("rx", cirq.Rx, rads=_angle),
    _by_keyword("ry", cirq.Ry, rads=_angle),
    _by_keyword("rz", cirq.Rz, rads=_angle),
    _by_keyword("ms", cirq.MSGate, rads=_angle),
    _by_keyword("phased_x", cirq.PhasedXPowGate, phase_exponent=_angle, **_POWER),
    _by_keyword("phased_iswap", cirq.PhasedISwapPowGate, phase_exponent=_angle, **_POWER),
    _by_keyword("phased_xz", cirq.PhasedXZGate, x_exponent=_angle, z_exponent=_angle, axis_phase_exponent=_angle),
    _by_keyword("fsim", cirq.FSimGate, theta=_angle, phi=_angle),
    _by_keyword("phased_fsim", cirq.PhasedFSimGate, theta=_angle, zeta=_angle, chi=_angle, gamma=_angle, phi=_angle),
    _by_keyword("global_phase", cirq.GlobalPhaseGate, coefficient=_coefficient),
    _by_keyword("diagonal", cirq.DiagonalGate, diag_angles_radians=_list_of(_angle)),
    _by_keyword("diagonal_2", cirq.TwoQubitDiagonalGate, diag_angles_radians=_list_of(_angle)),
    _by_keyword("diagonal_3", cirq.ThreeQubitDiagonalGate, diag_angles_radians=_list_of(_angle)),
    _by_keyword("depolarize", cirq.DepolarizingChannel, p=_real, n_qubits=_integer(1, MAX_MATRIX_QUBITS)),
    _by_keyword("bit_flip", cirq.BitFlipChannel, p=_real),
    _by_keyword("phase_flip", cirq.PhaseFlipChannel, p=_real),
    _by_keyword("amplitude_damp", cirq.AmplitudeDampingChannel, gamma=_real),
    _by_keyword("phase_damp", cirq.PhaseDampingChannel, gamma=_real),
    _by_keyword("generalized_amplitude_damp", cirq.GeneralizedAmplitudeDampingChannel, p=_real, gamma=_real),
    GateRow("identity", cirq.IdentityGate, lambda gate: [gate.num_qubits()], cirq.IdentityGate, (_width,)),
    GateRow(
        "wait",
        cirq.WaitGate,
        lambda gate: [gate.duration.total_picos(), gate.num_qubits()],
        lambda picos, width: cirq.WaitGate(cirq.Duration(picos=picos), num_qubits=width),
        (_angle, _width),
    ),
    GateRow(
        "matrix",
        cirq.MatrixGate,
        lambda gate: [cirq.unitary(gate)],
        lambda matrix: cirq.MatrixGate(matrix, unitary_check_atol=_TOLERANCE),
        (_matrix,),
    ),
    GateRow(
        "pauli_string",
        cirq.DensePauliString,
        lambda gate: [gate.pauli_mask.tolist(), gate.coefficient],
        lambda mask, coefficient: cirq.DensePauliString(mask, coefficient=coefficient),
        (_mask, _coefficient),
    ),
    GateRow(
        "pauli_phasor",
        cirq.PauliStringPhasorGate,
        lambda gate: [gate.dense_pauli_string.pauli_mask.tolist(), gate.exponent_neg, gate.exponent_pos],
        lambda mask, negative, positive: cirq.PauliStringPhasorGate(
            cirq.DensePauliString(mask), exponent_neg=negative, exponent_pos=positive
        ),
        (_mask, _angle, _angle),
    ),
    GateRow(
        "pauli_error",
        cirq.AsymmetricDepolarizingChannel,
        _pauli_error_arguments,
        _pauli_error,
        (_list_of(_mask), _list_of(_real)),
    ),
    GateRow("kraus", cirq.KrausChannel, lambda gate: [cirq.kraus(gate)], _kraus_channel, (_list_of(_matrix),)),
    GateRow(
        "mixed_unitary",
        cirq.MixedUnitaryChannel,
        _mixture_arguments,
        lambda probabilities, matrices: cirq.MixedUnitaryChannel(zip(probabilities, matrices, strict=True)),
        (_list_of(_real), _list_of(_matrix)),
    ),
)

ROWS_BY_NAME = {row.name: row for row in _BUILT_IN}
# Looked up by exact class, because a subclass may behave differently.
ROWS_BY_CLASS = {row.cls: row for row in _BUILT_IN}


def is_plain(op: cirq.Operation) -> bool:
    """Whether an operation is a built-in gate of bare numbers and symbols, which is sure to save and to load."""
    row = ROWS_BY_CLASS.get(type(op.gate))
    if op.tags or row is None or row.checks is None or not set(row.checks) <= {_angle, _real}:
        return False
    arguments = zip(row.checks, row.to_arguments(op.gate), strict=True)
    return all(_is_bare(argument) and (check is _angle or _real(argument)) for check, argument in arguments)


def _is_bare(value: Any) -> bool:
    if isinstance(value, sympy.Symbol):
        return len(value.name) <= MAX_TEXT_LENGTH
    return _real(value) and math.isfinite(value)


def register_gate(
    name: str, cls: type, to_arguments: Callable[[Any], Sequence[Any]], from_arguments: Callable[..., cirq.Gate]
) -> None:
    """Has a gate class saved as itself. A file that holds the gate loads only where it is registered.

    Args:
        name: The gate's name in saved files.
        cls: The gate's exact class.
        to_arguments: Takes a gate and returns a sequence of numbers, angles, NumPy arrays, or lists of those.
        from_arguments: Called as `from_arguments(*arguments)`, with arrays as complex128. It should validate
            them, since they come from a file.

    Raises:
        ValueError: If the name or the class belongs to a built-in gate.
    """
    if any(name == row.name or cls is row.cls for row in _BUILT_IN):
        raise ValueError(f"Cannot register {cls.__name__} as {name!r}: the name or the class is built in.")
    ROWS_BY_NAME[name] = ROWS_BY_CLASS[cls] = GateRow(name, cls, to_arguments, from_arguments)
