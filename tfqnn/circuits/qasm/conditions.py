"""Reads the condition of an `if`, as a SymPy formula in the measurement keys."""

from collections.abc import Container, Mapping

import sympy
from sympy.logic.boolalg import Boolean

from tfqnn.circuits.qasm.tokens import Tokens

MAX_CONDITION_BITS = 64


def read_condition(tokens: Tokens, registers: Mapping[str, int], measured: Container[str]) -> Boolean:
    """Reads `(c == 5)`, `(c != 0)`, `(c[0])` or `(!c[0])`, or several of them joined by `&&`."""
    tokens.expect("(")
    comparisons = [_comparison(tokens, registers, measured)]
    while tokens.accept("&&"):
        comparisons.append(_comparison(tokens, registers, measured))
    tokens.expect(")")
    return sympy.And(*comparisons)


def _comparison(tokens: Tokens, registers: Mapping[str, int], measured: Container[str]) -> Boolean:
    is_negated = tokens.accept("!")
    keys = _keys(tokens, registers)
    if is_negated:
        return _equals(keys, 0, measured)
    if not (sign := tokens.accept("==", "!=")):
        return ~_equals(keys, 0, measured)
    word = tokens.accept("true", "false")
    equality = _equals(keys, int(word == "true") if word else tokens.natural_number(), measured)
    return equality if sign == "==" else ~equality


def _keys(tokens: Tokens, registers: Mapping[str, int]) -> list[str]:
    """Those of a register or of one bit, least significant first."""
    name = tokens.expect("ID", "a classical register").value
    if name not in registers:
        raise ValueError(f"There is no classical register {name[:80]!r}.")
    if not tokens.accept("["):
        if registers[name] > MAX_CONDITION_BITS:
            raise ValueError(f"An `if` compares at most {MAX_CONDITION_BITS} bits, but {name} has {registers[name]}.")
        return [f"{name}_{index}" for index in range(registers[name])]
    index = tokens.natural_number()
    tokens.expect("]")
    if index >= registers[name]:
        raise ValueError(f"The register {name} has {registers[name]} bit(s), so it has no bit {index}.")
    return [f"{name}_{index}"]


def _equals(keys: list[str], value: int, measured: Container[str]) -> Boolean:
    if value >= 2 ** len(keys):
        return sympy.false
    # In QASM a bit is 0 until it is measured. Cirq would refuse its key.
    bits = [sympy.Symbol(key) if key in measured else 0 for key in keys]
    return sympy.And(*(sympy.Eq(bit, (value >> place) & 1) for place, bit in enumerate(bits)))
