"""Exact passes: each takes a program and gives one with the same outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfqnn.circuits.expressions import Tree
from tfqnn.compiler.paulis import WIDEST_ANALYSED, advance, all_bits, basis_changes, carried_by, transfer
from tfqnn.compiler.program import Operation, Program, Rotation
from tfqnn.compiler.readouts import IDENTITY, Expectations, X, Y, Z, all_strings

# A staircase of CNOTs makes each term as long as the circuit is wide, so a wider circuit keeps its final gates.
_WIDEST_ABSORBING = 32


def light_cone(operations: Sequence[Operation], terms: np.ndarray) -> tuple[Operation, ...]:
    """The operations that change a Pauli that can reach them from the terms."""
    carried = carried_by(terms)
    return tuple(operation for operation in reversed(operations) if advance(carried, operation, backward=True))[::-1]


def drop_unseen_operations(program: Program) -> Program:
    return replace(program, operations=light_cone(program.operations, program.readout.visible_paulis(program.width)))


def reordered(program: Program, order: Sequence[int]) -> Program:
    """Numbers these qubits from 0, and leaves out the others, which must be idle. A state vector takes this order."""
    moved = {qubit: position for position, qubit in enumerate(order)}
    return replace(
        program,
        labels=tuple(program.labels[qubit] for qubit in order),
        operations=tuple(op.on(*(moved[qubit] for qubit in op.qubits)) for op in program.operations),
        readout=program.readout.restricted(order),
        start=replace(program.start, qubits=tuple(moved[qubit] for qubit in program.start.qubits)),
    )


def drop_idle_qubits(program: Program) -> Program:
    touched = {qubit for operation in program.operations for qubit in operation.qubits}
    read = np.flatnonzero(program.readout.visible_paulis(program.width).any(axis=0)).tolist()
    kept = sorted(touched.union(read, program.start.qubits)) or [0]
    return program if len(kept) == program.width else reordered(program, kept)


def absorb_final_operations(program: Program) -> Program:
    """Moves into the terms each last operation that maps every one of them to a single term, as CNOT does."""
    if not isinstance(program.readout, Expectations):
        return program
    terms, factors = program.terms.copy(), np.ones(len(program.terms))
    kept: list[Operation] = []
    blocked: set[int] = set()
    for operation in reversed(program.operations):
        qubits, shape = list(operation.qubits), [4] * len(operation.qubits)
        if blocked.isdisjoint(qubits) and len(qubits) <= WIDEST_ANALYSED:
            images = transfer(operation)[:, np.ravel_multi_index(tuple(terms[:, qubits].T), shape)]
            mapped = np.stack(np.unravel_index(abs(images[0]).argmax(axis=1), shape), axis=1)
            is_single = not images[1:].any() and np.count_nonzero(images[0], axis=1).max() <= 1
            # Z strings are read all at once, so they must stay Z strings.
            if is_single and (np.array_equal(mapped, terms[:, qubits]) or not np.isin(mapped, (X, Y)).any()):
                terms[:, qubits] = mapped
                factors *= images[0].sum(axis=1)
                continue
        blocked.update(qubits)
        kept.append(operation)
    coefficients = program.readout.coefficients if np.all(factors == 1) else factors[:, None] * program.combination
    return replace(program, operations=tuple(kept[::-1])).reading(terms, coefficients)


def simplify(program: Program) -> Program:
    """Leaves only what the readout can see."""
    if program.width > _WIDEST_ABSORBING:
        program = drop_idle_qubits(drop_unseen_operations(program))
    if program.width > _WIDEST_ABSORBING:
        return program
    return drop_idle_qubits(drop_unseen_operations(absorb_final_operations(program)))


def read_z_strings(program: Program, qubits: Sequence[int]) -> Program:
    """Reads every Z string of the qubits, whose Walsh transform is their probabilities."""
    terms = np.full((2 ** len(qubits), program.width), IDENTITY, np.uint8)
    terms[:, qubits] = Z * all_bits(len(qubits))
    return program.reading(terms)


def read_all_strings(program: Program, qubits: Sequence[int]) -> Program:
    """Reads every Pauli string of the qubits, which together are their density matrix."""
    terms = np.full((4 ** len(qubits), program.width), IDENTITY, np.uint8)
    terms[:, qubits] = all_strings(len(qubits))
    return program.reading(terms)


def separate_angles(program: Program) -> tuple[Program, list[Tree], list[Tree]]:
    """Gives each rotation a bare symbol of its own.

    Returns:
        The program, the expression behind each of its features, and that behind each of its weights.
    """
    data: dict[str, Tree] = {}
    shared: dict[str, Tree] = {}
    operations = []
    for position, operation in enumerate(program.operations):
        if isinstance(operation, Rotation):
            (data if program.holds_data(operation) else shared)[f"a{position}"] = operation.angle
            operation = replace(operation, angle=f"a{position}")
        operations.append(operation)
    separated = replace(program, operations=tuple(operations), features=tuple(data), weights=tuple(shared))
    return separated, list(data.values()), list(shared.values())


def rotate_terms_to_z(program: Program) -> Program:
    """Ends with a change of basis, if one turns every term into a Z string."""
    if not isinstance(program.readout, Expectations):
        return program
    setting = program.terms.max(axis=0)
    if not np.all((program.terms == setting) | (program.terms == IDENTITY)):
        return program
    operations = (*program.operations, *basis_changes(range(program.width), setting.tolist()))
    z_strings = np.where(program.terms, Z, IDENTITY).astype(np.uint8)
    return replace(program, operations=operations).reading(z_strings, program.readout.coefficients)
