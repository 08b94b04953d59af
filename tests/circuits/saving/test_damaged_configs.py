"""A damaged config is refused with its cause, and never loads as something invalid."""

import copy

import cirq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.circuits.saving.cases import OBSERVABLES, OPERATIONS, TEMPLATE, Site, p, q, through_json
from tfqnn import circuits
from tfqnn.circuits.saving.schema import (
    observables_from_config,
    observables_to_config,
    qubits_from_config,
    qubits_to_config,
    template_from_config,
    template_to_config,
)


def holding(op, wrap=None, levels=0):
    for _ in range(levels):
        op = wrap(op)
    return {"moments": [[op]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade tfqnn"),
        ({"qubits": [0, 0]}, "listed twice"),
        ({"qubits": list(range(10_001))}, "more than 10000 qubits"),
        ({"moments": None}, "moments must be of type list"),
        ({"input_symbols": ["x0"]}, "'x1', 'x2'.* neither inputs nor weights"),
        ({"input_symbols": ["w0"]}, "listed twice"),
        ({"scale_symbols": ["w0"]}, "must be the last"),
        ({"preparation_moments": 1000}, "does not fit"),
        (holding(["system", [0]]), "gate 'system' is unknown"),
        (holding(["x", [-1]]), "distinct and below 2"),
        (holding(["x_pow", [0], [1], 0]), "'x_pow' cannot take"),
        (holding(["depolarize", [0], 0.1, 50]), "'depolarize' cannot take"),
        (holding(["matrix", [0], {"array": [[2, 2], "A" * 86 + "=="]}]), "Not a unitary"),
        (holding(["kraus", [0], [{"array": [[2, 2], "A" * 86 + "=="]}]]), "do not preserve the trace"),
        (holding({"repeated": [[], 10**18]}), "more than 1000000 operations"),
        (holding(["x", [0]], lambda op: {"repeated": [[[op]], -10]}, 7), "more than 1000000 operations"),
        (holding(["x", [0]], lambda op: {"tagged": [op, []]}, 5000), "nested more than 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_loading_names_the_cause(change, message):
    with pytest.raises(ValueError, match=f"Cannot load the circuit.*{message}"):
        template_from_config(template_to_config(TEMPLATE) | change)


FORMS = [
    *((circuits.circuit_to_config, circuits.circuit_from_config, cirq.Circuit(op)) for op in OPERATIONS),
    (template_to_config, template_from_config, TEMPLATE),
    (observables_to_config, observables_from_config, OBSERVABLES),
    (qubits_to_config, qubits_from_config, [Site(1, p), Site(2, q), cirq.GridQubit(0, 0)]),
]
WORDS = st.sampled_from(["angle", "phase", "complex", "array", "qid", "tagged", "repeated", "pow", "add", "x", "rx"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 4) | st.integers() | st.floats() | st.text(max_size=3) | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=1),
    max_leaves=5,
)


def slots(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [slot for key in keys for slot in [(node, key), *slots(node[key])]]


@settings(max_examples=600, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(FORMS), st.data())
def test_a_damaged_config_is_refused_or_loads_as_something_valid(form, data):
    save, load, original = form
    config = copy.deepcopy(save(original))
    container, key = data.draw(st.sampled_from(slots(config)[::-1]))
    if data.draw(st.integers(0, 4)) == 4:
        del container[key]
    else:
        container[key] = data.draw(JSON)
    try:
        loaded = load(config)
    except ValueError as error:
        assert str(error).startswith("Cannot load")
    else:
        through_json(save(loaded))
