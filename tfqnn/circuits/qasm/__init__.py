"""OpenQASM in and out, on Cirq's importer and writer. Text is parsed, never evaluated, and no file is opened."""

from tfqnn.circuits.qasm.reading import from_qasm
from tfqnn.circuits.qasm.writing import to_qasm

__all__ = ["from_qasm", "to_qasm"]
