"""The ways in which the tensor engines can run a program."""

from enum import Enum, auto


class Method(Enum):
    """Names a tensor plan for code, as its summary does for people."""

    ROWS_FIRST = auto()  # a state vector for each row, and matrices that may differ by row
    ROWS_LAST = auto()  # state vectors whose matrices all rows share, with the data as phases
    HALVES = auto()  # state vectors that start as two halves of the qubits
    CLOSED_FORM = auto()  # a polynomial in the angles' sines and cosines
    FOLD = auto()  # observables pulled back through the weights, once for all rows
    DENSITY = auto()  # each row's Pauli expectations
    NETWORK = auto()  # the operations' transfer matrices, contracted in any order
