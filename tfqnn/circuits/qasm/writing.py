"""From a Cirq circuit to OpenQASM 2."""

import re
from collections.abc import Iterator, Mapping, Sequence

import cirq
import sympy

from tfqnn.circuits.decomposition import parts_of, smaller_operations
from tfqnn.circuits.symbols import substitute, symbol_names

# Cirq writes each of these as one statement, which an `if` can hold and every version of Qiskit reads.
_NAMED_GATES = (cirq.I, cirq.X, cirq.Y, cirq.Z, cirq.H, cirq.X**0.5, cirq.CNOT, cirq.CZ, cirq.CCX)
_NAMED_KINDS = (cirq.Rx, cirq.Ry, cirq.ZPowGate, cirq.ResetChannel)
_DECIMALS = 16


def to_qasm(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid] | None = None) -> str:
    """Returns OpenQASM 2 that does what a circuit does, up to a global phase.

    Args:
        circuit: Gates without symbols, measurements, resets, and gates that one measurement controls.
        qubits: Those that become q[0], q[1], .... By default the circuit's, sorted.

    Raises:
        ValueError: If the circuit has symbols, channels, or a classical control that OpenQASM 2 cannot express.

    Example:
        >>> q = cirq.LineQubit(0)
        >>> to_qasm(cirq.Circuit(cirq.H(q), cirq.measure(q, key="z"))).splitlines()[-2:]
        ['h q[0];', 'measure q[0] -> m_z[0];']
    """
    if symbols := symbol_names(circuit):
        raise ValueError(f"OpenQASM 2 has no parameters. Give values to the symbols first: {', '.join(symbols[:10])}.")
    order = tuple(sorted(circuit.all_qubits()) if qubits is None else qubits)
    if len(set(order)) < len(order) or not circuit.all_qubits() <= set(order) or set(cirq.qid_shape(order)) - {2}:
        raise ValueError(f"`qubits` must be two-level qubits, and hold each of the circuit's once. Received: {order}")
    flat = cirq.unroll_circuit_op(circuit, deep=True, tags_to_check=None)
    widths = {cirq.measurement_key_name(op): len(op.qubits) for op in flat.all_operations() if cirq.is_measurement(op)}
    operations = []
    for operation in flat.all_operations():
        controls = _conditions(operation, widths)
        # With no values to put in, this only turns constants such as `sympy.pi` into floats.
        for bare in substitute(cirq.Circuit(operation.without_classical_controls()), {}).all_operations():
            operations += [part.with_classical_controls(*controls) for part in _named_operations(bare.untagged)]
    return str(cirq.QasmOutput(operations, order, precision=_DECIMALS))


def _named_operations(operation: cirq.Operation) -> Iterator[cirq.Operation]:
    gate, qubits = operation.gate, operation.qubits
    if not qubits:
        return  # a global phase
    if isinstance(gate, _NAMED_KINDS) or (isinstance(gate, cirq.MeasurementGate) and not gate.confusion_map):
        yield operation
    elif gate in _NAMED_GATES:
        yield _NAMED_GATES[_NAMED_GATES.index(gate)].on(*qubits)
    elif len(qubits) == 1 and cirq.has_unitary(operation):
        yield cirq.PhasedXZGate.from_matrix(cirq.unitary(operation)).on(*qubits)
    else:
        for part in _parts(operation):
            yield from _named_operations(part)


def _parts(operation: cirq.Operation) -> list[cirq.Operation]:
    if not cirq.has_unitary(operation):
        if (parts := parts_of(operation)) is None:
            raise ValueError(f"OpenQASM has no noise, so it cannot express {operation}. Write the circuit without it.")
        return parts
    if len(operation.qubits) > 2:
        return smaller_operations(operation)
    first, second = operation.qubits
    return cirq.two_qubit_matrix_to_cz_operations(first, second, cirq.unitary(operation), allow_partial_czs=False)


def _conditions(operation: cirq.Operation, widths: Mapping[str, int]) -> list[sympy.Eq]:
    """None, or the one comparison of a register with a number that an `if` of OpenQASM 2 holds."""
    if not operation.classical_controls:
        return []
    condition, *others = operation.classical_controls
    key = str(condition.keys[0])
    if not others and len(condition.keys) == 1 and key in widths and re.fullmatch(r"\w+", key, re.ASCII):
        value = _only_true_value(condition, widths[key])
        if value is not None:
            # Cirq's first qubit is the most significant bit, and QASM's the least.
            return [sympy.Eq(sympy.Symbol(key), int(f"{value:0{widths[key]}b}"[::-1], 2))]
    raise ValueError(
        f"OpenQASM 2 cannot express the condition of {operation}. It must compare one measurement, whose key has only "
        "letters, digits and underscores, with one number."
    )


def _only_true_value(condition: cirq.Condition, width: int) -> int | None:
    if condition == cirq.KeyCondition(condition.keys[0]):
        return 1 if width == 1 else None
    formula = getattr(condition, "expr", None)
    if not (isinstance(formula, sympy.Eq | sympy.Ne) and formula.lhs.is_Symbol and formula.rhs.is_Integer):
        return None
    value = int(formula.rhs)
    if not 0 <= value < 2**width:
        return None
    if isinstance(formula, sympy.Eq):
        return value
    return 1 - value if width == 1 else None
