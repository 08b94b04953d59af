"""Encodings, ansätze and the saved form of circuits. This package needs only Cirq, NumPy and SymPy."""

from tfqnn.circuits.amplitudes import state_preparation
from tfqnn.circuits.ansatzes import random_circuit
from tfqnn.circuits.assembly import Template, assemble, check_choices
from tfqnn.circuits.expressions import Tree, from_tree, symbols_of, to_tree
from tfqnn.circuits.registry import ansatz_names, encoding_names, register_ansatz, register_encoding
from tfqnn.circuits.saving.gate_table import register_gate
from tfqnn.circuits.saving.schema import (
    FORMAT_VERSION,
    circuit_from_config,
    circuit_to_config,
    observables_from_config,
    observables_to_config,
    qubits_from_config,
    qubits_to_config,
    template_from_config,
    template_to_config,
)
from tfqnn.circuits.symbols import natural_key, substitute, symbol_names

__all__ = [
    "FORMAT_VERSION",
    "Template",
    "Tree",
    "ansatz_names",
    "assemble",
    "check_choices",
    "circuit_from_config",
    "circuit_to_config",
    "encoding_names",
    "from_tree",
    "natural_key",
    "observables_from_config",
    "observables_to_config",
    "qubits_from_config",
    "qubits_to_config",
    "random_circuit",
    "register_ansatz",
    "register_encoding",
    "register_gate",
    "state_preparation",
    "substitute",
    "symbol_names",
    "symbols_of",
    "template_from_config",
    "template_to_config",
    "to_tree",
]
