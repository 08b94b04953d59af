"""Cirq circuits before they are simulated: encodings, ansätze, their assembly, OpenQASM, and their saved form.

What belongs here needs only Cirq, NumPy and SymPy, and knows nothing of noise, engines or Keras.
"""

from tfqnn.circuits.assembly import Template, assemble
from tfqnn.circuits.library.ansatzes import random_circuit
from tfqnn.circuits.library.registry import ansatz_names, encoding_names, register_ansatz, register_encoding
from tfqnn.circuits.qasm import from_qasm
from tfqnn.circuits.saving.gate_table import register_gate
from tfqnn.circuits.saving.schema import circuit_from_config, circuit_to_config
from tfqnn.circuits.states import to_states

__all__ = [
    "Template",
    "ansatz_names",
    "assemble",
    "circuit_from_config",
    "circuit_to_config",
    "encoding_names",
    "from_qasm",
    "random_circuit",
    "register_ansatz",
    "register_encoding",
    "register_gate",
    "to_states",
]
