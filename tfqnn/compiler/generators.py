"""Finds a circuit's trainable rotations and their layers, from which its Fubini-Study metric follows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import cirq
import numpy as np

from tfqnn.circuits.expressions import Tree, symbols_of
from tfqnn.compiler.ordering import Frontier
from tfqnn.compiler.passes import simplify
from tfqnn.compiler.paulis import PAULI_GATES
from tfqnn.compiler.program import Operation, Program, Rotation


def trainable_rotations(program: Program) -> list[Rotation]:
    weights = set(program.weights)
    return [rotation for rotation in program.rotations if not weights.isdisjoint(symbols_of(rotation.angle))]


def _commute(first: Rotation, second: Rotation) -> bool:
    paulis = dict(zip(first.qubits, first.paulis, strict=True))
    return sum(paulis.get(q, pauli) != pauli for q, pauli in zip(second.qubits, second.paulis, strict=True)) % 2 == 0


@dataclass(frozen=True)
class _Unit:
    """An operation, or the rotations that one trainable gate was lowered to, which must share a layer."""

    operations: tuple[Operation, ...]
    trained: tuple[Rotation, ...] = ()

    @property
    def qubits(self) -> tuple[int, ...]:
        return tuple({qubit for operation in self.operations for qubit in operation.qubits})

    def is_continued_by(self, rotation: Rotation) -> bool:
        names = symbols_of(rotation.angle)
        return bool(self.trained) and all(symbols_of(r.angle) == names and _commute(rotation, r) for r in self.trained)


def _units(program: Program) -> list[_Unit]:
    trainable = set(trainable_rotations(program))
    units: list[_Unit] = []
    for operation in program.operations:
        if not isinstance(operation, Rotation) or operation not in trainable:
            units.append(_Unit((operation,)))
            continue
        earlier = units.pop().trained if units and units[-1].is_continued_by(operation) else ()
        units.append(_Unit((*earlier, operation), (*earlier, operation)))
    return units


def _products(program: Program, before: Sequence[Operation], layer: list[Rotation]) -> Program:
    strings: list[cirq.PauliString] = [
        cirq.PauliString(dict(zip(r.qubits, map(PAULI_GATES.__getitem__, r.paulis), strict=True))) for r in layer
    ]
    pairs = combinations_with_replacement(strings, 2)
    products = [first if first is second else first * second for first, second in pairs]
    terms = np.zeros((len(products), program.width), np.uint8)
    for term, product in zip(terms, products, strict=True):
        for qubit, pauli in product.items():
            term[qubit] = PAULI_GATES.index(pauli)
    signs = np.array([product.coefficient.real for product in products])
    coefficients = None if np.all(signs == 1) else np.diag(signs)
    return simplify(replace(program, operations=tuple(before)).reading(terms, coefficients))


def commuting_layers(program: Program) -> list[tuple[list[Rotation], Program]]:
    """Each layer of commuting trainable rotations, as early as it can stand, and a program for the state before it.

    That program's outputs fill the upper triangle of a matrix row by row: <P_i P_j>, with <P_i> on the diagonal.
    """
    frontier = Frontier(_units(program))
    before: list[Operation] = []
    layers = []
    layer: list[Rotation] = []

    def joins(unit: _Unit) -> bool:
        if accepted := bool(unit.trained) and all(_commute(new, old) for new in unit.trained for old in layer):
            layer.extend(unit.trained)
        return accepted

    while frontier:
        before += [op for unit in frontier.drain(lambda unit: not unit.trained) for op in unit.operations]
        if frontier.drain(joins):
            layers.append((list(layer), _products(program, before, layer)))
            before += layer
            layer.clear()
    return layers


def _renamed(tree: Tree, names: dict[str, str]) -> Tree:
    if isinstance(tree, tuple):
        return (tree[0], *(_renamed(operand, names) for operand in tree[1:]))
    return names.get(tree, tree) if isinstance(tree, str) else tree


def weight_uses(program: Program, rotations: Sequence[Rotation]) -> tuple[list[Tree], list[str], list[tuple[int, int]]]:
    """The rotations' angles with a fresh symbol for each use of a weight, so that one gradient gives every slope.

    Returns:
        The angles, the fresh symbols, and for each of those the position of its rotation and of its weight.
    """
    position = {name: index for index, name in enumerate(program.weights)}
    prefix = program.unused_prefix
    symbols: list[str] = []
    angles, uses = [], []
    for index, rotation in enumerate(rotations):
        names = {name: f"{prefix}{index} {name}" for name in symbols_of(rotation.angle) if name in position}
        angles.append(_renamed(rotation.angle, names))
        symbols += names.values()
        uses += [(index, position[name]) for name in names]
    return angles, symbols, uses
