"""Circuits, observables and templates as versioned plain data that is safe to load.

Cirq's own JSON is not used: reading it can reach `eval` through SymPy, and it cannot write `sin(x)`.
Each saver loads what it wrote, so that a file that could not be loaded is never written.
"""

import contextlib
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import cirq

from tfqnn.circuits.assembly import Template
from tfqnn.circuits.limits import MAX_OPERATIONS, MAX_QUBITS
from tfqnn.circuits.saving.gate_table import ROWS_BY_CLASS, is_plain
from tfqnn.circuits.saving.operations import MomentLoader, load_qubit_indices, save_moments
from tfqnn.circuits.saving.qubits import load_qubit, save_qubit
from tfqnn.circuits.saving.values import expect, expect_list, expect_number
from tfqnn.circuits.saving.versions import Format
from tfqnn.circuits.symbols import symbol_names

CIRCUIT_FORMAT = Format("version")  # of circuits, templates and observables
FORMAT_VERSION = CIRCUIT_FORMAT.version
_PAULIS = {"X": cirq.X, "Y": cirq.Y, "Z": cirq.Z}
_BITS = {"0": 0, "1": 1}
_SYMBOL_FIELDS = ("input_symbols", "weight_symbols", "scale_symbols")


def circuit_to_config(circuit: cirq.AbstractCircuit) -> dict[str, Any]:
    """Returns a circuit as JSON-able data, moment by moment.

    Args:
        circuit: A Cirq circuit, with or without symbols.

    Raises:
        ValueError: If an operation or a qubit cannot be saved, or the circuit is over a limit.

    Example:
        >>> import sympy
        >>> circuit_to_config(cirq.Circuit(cirq.rx(sympy.Symbol("w"))(cirq.GridQubit(2, 3))))
        {'version': 1, 'qubits': [[2, 3]], 'moments': [[['rx', [0], 'w']]]}
    """
    with _explained("save the circuit"):
        config = _save_circuit(circuit, sorted(circuit.all_qubits()))
        _load_circuit(config)
    return config


def check_savable(circuit: cirq.AbstractCircuit, what: str = "the circuit") -> None:
    """Raises where `circuit_to_config` would, but sooner: it only tries the operations that could fail."""
    tried: dict[tuple[int, tuple[type, ...]], cirq.Gate | None] = {}  # keeps each gate, so that its id stays its own

    def could_fail(op: cirq.Operation) -> bool:
        """Noise puts one gate on every qubit of every moment, and it saves alike on all of them."""
        gate = op.gate
        if type(gate) not in ROWS_BY_CLASS or any(isinstance(tag, str) for tag in op.tags):
            return True
        is_new = (key := (id(gate), tuple(map(type, op.tags)))) not in tried
        tried[key] = gate
        return is_new and not is_plain(op)

    doubtful = [list(filter(could_fail, moment)) for moment in circuit]
    rest = [cirq.Moment.from_ops(*ops) for ops, moment in zip(doubtful, circuit, strict=True) if ops or not moment]
    with _explained(f"save {what}"):
        config = _save_circuit(cirq.Circuit.from_moments(*rest), sorted(circuit.all_qubits()))
        loader = MomentLoader(_load_qubits(config["qubits"]))
        loader.count(sum(map(len, circuit)) - sum(map(len, doubtful)))
        if rest:
            loader.load(config["moments"])


def circuit_from_config(config: dict[str, Any]) -> cirq.Circuit:
    """Inverts `circuit_to_config`. Nothing in `config` is executed.

    Args:
        config: What `circuit_to_config` returned.

    Raises:
        ValueError: If `config` is corrupt, over a limit, or from a newer version.

    Example:
        >>> print(circuit_from_config({"version": 1, "qubits": ["a"], "moments": [[["rx", [0], "w"]]]}))
        a: ───Rx(w)───
    """
    with _explained("load the circuit"):
        return _load_circuit(CIRCUIT_FORMAT.upgraded(config))[0]


def observables_to_config(observables: Sequence[cirq.PauliSum | cirq.ProjectorSum]) -> dict[str, Any]:
    """Returns Pauli sums as JSON-able data. A term is `[Paulis, qubit indices, real part, imaginary part]`.

    In a sum of projectors, the digits 0 and 1 stand in place of the Paulis.

    Example:
        >>> observables_to_config([0.5 * cirq.Z(cirq.LineQubit(7)) + 1])["sums"]
        [[['Z', [0], 0.5, 0.0], ['', [], 1.0, 0.0]]]
    """
    with _explained("save the observables"):
        sums = [each if isinstance(each, cirq.ProjectorSum) else cirq.PauliSum.wrap(each) for each in observables]
        qubits = sorted({qubit for total in sums for qubit in total.qubits})
        indices = {qubit: index for index, qubit in enumerate(qubits)}
        config = _header(qubits) | {"sums": [[_save_term(term, indices) for term in total] for total in sums]}
        _load_observables(config)
    return config


def observables_from_config(config: dict[str, Any]) -> list[cirq.PauliSum | cirq.ProjectorSum]:
    """Inverts `observables_to_config`, and raises a `ValueError` for anything that it could not have written."""
    with _explained("load the observables"):
        return _load_observables(CIRCUIT_FORMAT.upgraded(config))


def qubits_to_config(qubits: Sequence[cirq.Qid]) -> list[Any]:
    """Returns distinct qubits as JSON-able data, in the given order.

    Example:
        >>> qubits_to_config([cirq.LineQubit(4), cirq.GridQubit(0, 1), cirq.NamedQubit("a")])
        [4, [0, 1], 'a']
    """
    with _explained("save the qubits"):
        config = [save_qubit(qubit) for qubit in qubits]
        _load_qubits(config)
    return config


def qubits_from_config(config: list[Any]) -> list[cirq.Qid]:
    """Inverts `qubits_to_config`. A qubit of a custom class comes back as a stand-in that sorts as it did."""
    with _explained("load the qubits"):
        return _load_qubits(config)


def template_to_config(template: Template) -> dict[str, Any]:
    """Returns a template as JSON-able data, which loads without the names that it was assembled from."""
    with _explained("save the circuit"):
        config = _save_circuit(template.circuit, template.qubits)
        config |= {field: list(getattr(template, field)) for field in _SYMBOL_FIELDS}
        config["preparation_moments"] = template.preparation_moments
        _load_template(config)
    return config


def template_from_config(config: dict[str, Any]) -> Template:
    """Inverts `template_to_config`, and raises a `ValueError` if the symbols and the circuit do not agree."""
    with _explained("load the circuit"):
        return _load_template(CIRCUIT_FORMAT.upgraded(config))


@contextlib.contextmanager
def _explained(action: str) -> Iterator[None]:
    """Says what failed. Cirq, SymPy and registered gates refuse bad values with errors of many types."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"Cannot {action}. {cause}") from error


def _field(config: Any, name: str) -> Any:
    if name not in expect(config, dict, "The saved form"):
        raise ValueError(f"The field {name!r} is missing.")
    return config[name]


def _header(qubits: Sequence[cirq.Qid]) -> dict[str, Any]:
    return {"version": CIRCUIT_FORMAT.version, "qubits": [save_qubit(qubit) for qubit in qubits]}


def _load_qubits(config: Any) -> list[cirq.Qid]:
    saved = expect_list(config, "The qubits")
    if len(saved) > MAX_QUBITS:
        raise ValueError(f"It has more than {MAX_QUBITS} qubits.")
    qubits = [load_qubit(qubit) for qubit in saved]
    # Sorting fails here, and not in a caller, if the keys of custom qubits cannot be compared.
    if len(set(sorted(qubits))) != len(qubits):  # noqa: C414
        raise ValueError("A qubit is listed twice.")
    return qubits


def _save_circuit(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> dict[str, Any]:
    return _header(qubits) | {"moments": save_moments(circuit, {qubit: index for index, qubit in enumerate(qubits)})}


def _load_circuit(config: Any) -> tuple[cirq.Circuit, list[cirq.Qid]]:
    qubits = _load_qubits(_field(config, "qubits"))
    return cirq.Circuit.from_moments(*MomentLoader(qubits).load(_field(config, "moments"))), qubits


def _load_template(config: Any) -> Template:
    circuit, qubits = _load_circuit(config)
    inputs, weights, scales = (
        tuple(expect(name, str, "A symbol's name") for name in expect_list(_field(config, field), f"`{field}`"))
        for field in _SYMBOL_FIELDS
    )
    declared = {*inputs, *weights}
    if len(declared) != len(inputs) + len(weights):
        raise ValueError("A symbol is listed twice among the inputs and weights.")
    if unbound := [name for name in symbol_names(circuit) if name not in declared]:
        raise ValueError(f"The symbols {reprlib.repr(unbound)} are neither inputs nor weights.")
    if scales and weights[-len(scales) :] != scales:
        raise ValueError("`scale_symbols` must be the last of `weight_symbols`.")
    preparation = expect(_field(config, "preparation_moments"), int, "`preparation_moments`")
    if not 0 <= preparation <= len(circuit) or (preparation and len(inputs) != 2 ** len(qubits) - 1):
        raise ValueError(f"`preparation_moments` is {preparation}, which does not fit the circuit and its inputs.")
    return Template(circuit, tuple(sorted(qubits)), inputs, weights, scales, preparation)


def _save_term(term: cirq.PauliString | cirq.ProjectorString, indices: dict[cirq.Qid, int]) -> list[Any]:
    if cirq.parameter_names(term):
        raise ValueError(f"The coefficient of {term} must be a number.")
    factors = term.projector_dict if isinstance(term, cirq.ProjectorString) else term
    qubits, coefficient = sorted(factors.keys()), complex(term.coefficient)
    word = "".join(str(factors[qubit]) for qubit in qubits)
    return [word, [indices[qubit] for qubit in qubits], coefficient.real, coefficient.imag]


def _load_term(saved: Any, qubits: Sequence[cirq.Qid]) -> tuple[dict[cirq.Qid, str], complex]:
    """Each qubit's letter, and the coefficient."""
    word, indices, real, imaginary = expect_list(saved, "A term", length=4)
    targets = load_qubit_indices(indices, qubits)
    if not isinstance(word, str) or len(word) != len(targets) or not set(word) <= {*_PAULIS, *_BITS}:
        raise ValueError(f"A term must have one of X, Y and Z for each qubit, or a bit, but got {reprlib.repr(saved)}.")
    coefficient = complex(expect_number(real, "A coefficient"), expect_number(imaginary, "A coefficient"))
    return dict(zip(targets, word, strict=True)), coefficient


def _load_sum(saved: Sequence[Any], qubits: Sequence[cirq.Qid]) -> cirq.PauliSum | cirq.ProjectorSum:
    terms = [_load_term(term, qubits) for term in saved]
    used = {letter for letters, _ in terms for letter in letters.values()}
    if used <= set(_PAULIS):
        paulis = [({qubit: _PAULIS[letter] for qubit, letter in letters.items()}, c) for letters, c in terms]
        return cirq.PauliSum.from_pauli_strings([cirq.PauliString(qubit_pauli_map=p, coefficient=c) for p, c in paulis])
    if not used <= set(_BITS):
        raise ValueError("An observable must hold either Paulis or projectors, but one has both.")
    projectors = [({qubit: _BITS[letter] for qubit, letter in letters.items()}, c) for letters, c in terms]
    return cirq.ProjectorSum.from_projector_strings([cirq.ProjectorString(bits, c) for bits, c in projectors])


def _load_observables(config: Any) -> list[cirq.PauliSum | cirq.ProjectorSum]:
    qubits = _load_qubits(_field(config, "qubits"))
    sums = [expect_list(terms, "An observable") for terms in expect_list(_field(config, "sums"), "The observables")]
    if sum(max(1, len(terms)) for terms in sums) > MAX_OPERATIONS:
        raise ValueError(f"They have more than {MAX_OPERATIONS} terms.")
    return [_load_sum(terms, qubits) for terms in sums]
