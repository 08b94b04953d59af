import contextlib
import copy
import json

import cirq
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.noise.devices import gate, load, path_edges, properties, record
from tfqnn import noise
from tfqnn.noise.ibm import MAX_FILE_BYTES

A, B, C = cirq.LineQubit.range(3)
TOY = properties([(0, 1)])


def changed(document, path, value):
    document = parent = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return document


@pytest.mark.parametrize(("value", "unit"), [(50, "\u00b5s"), (50, "\u03bcs"), (50_000, "ns"), (0.05, "ms")])
def test_units_are_converted(tmp_path, value, unit):
    assert load(tmp_path, changed(TOY, ["qubits", 0, 0], record("T1", value, unit))) == load(tmp_path, TOY)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings(tmp_path, encoding):
    (tmp_path / "saved.json").write_text(json.dumps(TOY), encoding=encoding)
    assert noise.from_ibm_properties(tmp_path / "saved.json") == load(tmp_path, TOY)


def test_u2_is_one_pulse_and_u3_two(tmp_path):
    gates = [gate("u1", [0], 0, 0), gate("u3", [0], 0.002, 80), gate("u2", [0], 0.001, 40)]
    assert load(tmp_path, TOY | {"gates": gates}).to_config()["gates"] == {
        "sx": [[0, 0.001, 40]],
        "x": [[0, 0.002, 80]],
    }


def test_each_pair_of_a_mixed_gate_set_uses_its_own_gate(tmp_path):
    document = properties([(0, 1)]) | {"qubits": properties(path_edges(3))["qubits"]}
    document["gates"] += [gate("sx", [2], 0.001, 40), gate("cz", [2, 1], 0.01, 70), gate("rzz", [1, 2], 1, 70)]
    routed = load(tmp_path, document, [0, 1, 2]).transpile(cirq.Circuit(cirq.CZ(A, B), cirq.CNOT(B, C)), [A, B, C])
    assert [op for op in routed.circuit.all_operations() if len(op.qubits) == 2] == [cirq.CNOT(A, B), cirq.CZ(B, C)]


@pytest.mark.parametrize(
    ("times", "population", "coherence"),
    [({"T1": 1, "T2": 9}, 0.04, 0.02), ({"T1": 1}, 0.04, 0.02), ({"T2": 2}, 0, 0.02), ({}, 0, 0)],
)
def test_missing_and_impossible_coherence_times(tmp_path, times, population, coherence):
    qubit = [record(name, time, "us") for name, time in times.items()] + [record("readout_error", 0.05)]
    device = load(tmp_path, {"qubits": [qubit], "gates": [gate("sx", [0], 0, 40)]})
    state = cirq.final_density_matrix(device.add_noise(cirq.Circuit(cirq.X(A) ** 0.5)))
    assert 2 * abs(state[1]) == pytest.approx(np.exp([-coherence, -population]), abs=1e-6)
    assert device.readout_errors(0) == (0.05, 0.05)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["qubits"], None, "`qubits` must be a list"),
        (["qubits"], [[]] * 3000, "`qubits` must be a list of length 1 to 2048"),
        (["qubits", 1, 0, "unit"], "fortnights", r"`qubits\[1\].T1.unit` must be one of .* 'fortnights'"),
        (["qubits", 1, 0, "value"], float("nan"), r"`qubits\[1\].T1` must be a number .* nan"),
        (["qubits", 1, 0, "value"], 10**400, r"`qubits\[1\].T1` must be a number"),
        (["qubits", 1, 1, "value"], 0, r"`qubits\[1\].T2 \(in us\)` must be a number"),
        (["qubits", 1, 1, "name"], "T1", r"`qubits\[1\]` lists T1 twice"),
        (["qubits", 0, 2, "unit"], "%", r"`qubits\[0\].prob_meas1_prep0.unit` must be empty"),
        (
            ["gates", 4, "parameters", 0, "value"],
            1.5,
            r"`gates\[4\].parameters.gate_error` must be a number from 0 to 1",
        ),
        (["gates", 4, "parameters", 1, "value"], -1, r"`gates\[4\].parameters.gate_length` must be a number"),
        (["gates", 4, "qubits"], [0, 2], r"`gates\[4\].qubits\[1\]` must be an integer from 0 to 1"),
        (["gates", 4, "qubits"], [0], r"`gates\[4\].qubits` must be a list of length 2"),
        (["gates", 1, "qubits"], [0], r"`gates` lists sx on qubits \[0\] twice"),
        (["gates"], TOY["gates"][4:], "`gates` lists neither sx nor u2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_field_is_named(tmp_path, path, value, message):
    with pytest.raises(ValueError, match=f"properties.json.*{message}"):
        load(tmp_path, changed(TOY, path, value))


@pytest.mark.parametrize(
    ("byte", "count", "message"),
    [(b"\xff", 9, "not valid JSON"), (b"[", 10**6, "nested too deeply"), (b" ", MAX_FILE_BYTES + 1, "larger than")],
)
def test_a_bad_file_is_refused(tmp_path, byte, count, message):
    (tmp_path / "bad.json").write_bytes(byte * count)
    with pytest.raises(ValueError, match=message):
        noise.from_ibm_properties(tmp_path / "bad.json")


def paths(node):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return [[key, *rest] for key, child in children for rest in [[], *paths(child)]]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.floats(0, 1) | st.text(max_size=3),
    lambda values: st.lists(values, max_size=4) | st.dictionaries(st.text(max_size=3), values, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("source", ["file", "config"])
@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_any_change_gives_a_value_error_or_a_sound_model(tmp_path_factory, source, data):
    folder = tmp_path_factory.getbasetemp()
    document = TOY if source == "file" else load(folder, TOY, [0, 1]).to_config()
    document = changed(document, data.draw(st.sampled_from(paths(document))), data.draw(JSON_VALUES))
    native = None
    with contextlib.suppress(ValueError):
        device = load(folder, document) if source == "file" else noise.DeviceNoise.from_config(document)
        native = device.transpile(cirq.Circuit(cirq.H(A), cirq.CNOT(A, B)), [A, B]).circuit
    if native is not None:
        assert np.trace(cirq.final_density_matrix(device.add_noise(native))) == pytest.approx(1, abs=1e-5)
        assert noise.DeviceNoise.from_config(device.to_config()) == device
