"""Files of every release load whole, also once later releases have changed the format."""

import json
import zipfile

import keras
import numpy as np
import pytest

from tests.paths import REFERENCE
from tfqnn.circuits.saving import schema
from tfqnn.circuits.saving.versions import Format
from tfqnn.layers import PQC, CircuitLayer
from tfqnn.layers.saving import configs, versions
from tfqnn.layers.saving.versions import LAYER_FORMAT
from tfqnn.noise import melbourne


def released_layers():
    with zipfile.ZipFile(REFERENCE / "format_1.keras") as archive:
        layers = json.loads(archive.read("config.json"))["config"]["layers"]
    return [layer for layer in layers if "format_version" in layer["config"]]


def test_each_version_takes_the_migrations_after_it_in_order():
    chain = Format("v", tuple(lambda old, step=step: old | {"steps": old["steps"] + step} for step in "abc"))
    found = [chain.upgraded({"v": version, "steps": ""}) for version in (1, 2, 3, 4)]
    assert found == [{"v": 4, "steps": steps} for steps in ("abc", "bc", "c", "")]


@pytest.mark.parametrize(
    ("version", "message"), [(LAYER_FORMAT.version + 1, "Upgrade tfqnn"), (0, "version 0"), (None, "format version")]
)
def test_an_unknown_version_is_refused(version, message):
    with pytest.raises(ValueError, match=message):
        PQC.from_config(PQC().get_config() | {"format_version": version})


@pytest.mark.parametrize("is_later_release", [False, True])
def test_a_released_file_keeps_its_circuits_and_its_routing(is_later_release, monkeypatch):
    if is_later_release:  # with a new argument, a migration that rewrites an old one, and a new circuit format
        migrations = (*LAYER_FORMAT.migrations, lambda old: old | {"new": "default", "depth": [old.get("depth")]})
        monkeypatch.setattr(configs, "LAYER_FORMAT", Format(LAYER_FORMAT.field, migrations))
        monkeypatch.setattr(versions, "LATER_CIRCUIT_ARGUMENTS", (*versions.LATER_CIRCUIT_ARGUMENTS, "new"))
        monkeypatch.setattr(schema, "CIRCUIT_FORMAT", Format("version", (*schema.CIRCUIT_FORMAT.migrations, dict)))
    saved = [keras.saving.deserialize_keras_object(layer["config"]) for layer in released_layers()]
    kept = [configs.load_built(configs.upgraded(config)["built"]) for config in saved]
    assert [built.realization is not None for built in kept] == [config["noise"] is not None for config in saved]
    assert [built.template is not None for built in kept] == ["ansatz" in config for config in saved]
    assert kept[0].realization.placement


def test_an_edit_of_a_later_argument_is_noticed(monkeypatch):
    monkeypatch.setattr(versions, "LATER_CIRCUIT_ARGUMENTS", ("seed",))
    layer = PQC(noise=melbourne(), seed=0)
    layer.build((None, 1))
    config = layer.get_config()
    assert configs.upgraded(config)["built"] == config["built"]
    assert configs.upgraded(config | {"seed": 1})["built"] is None


def test_a_released_layer_that_reads_a_qubit_of_another_kind_loads_and_saves_again():
    config = {
        "circuit": {"version": 1, "qubits": ["a"], "moments": [[["ry", [0], "x"]]]},
        "observables": {"version": 1, "qubits": [0, "a"], "sums": [[["Z", [0], 1.0, 0.0]], [["Z", [1], 1.0, 0.0]]]},
        "input_symbols": ["x"],
        "format_version": 1,
        "built": None,
    }
    layer = CircuitLayer.from_config(CircuitLayer.from_config(config).get_config())
    np.testing.assert_allclose(layer(np.array([[0.5]])), [[1, np.cos(0.5)]], atol=1e-6)


def test_a_frozen_file_of_version_1_gives_the_outputs_it_had():
    model = keras.saving.load_model(REFERENCE / "format_1.keras")
    for layer, (inputs, outputs) in zip(
        model.layers, json.loads((REFERENCE / "format_1.json").read_text()), strict=True
    ):
        np.testing.assert_allclose(layer(np.array(inputs)), outputs, atol=1e-5)
        assert np.ptp(outputs, axis=0).max() > 1e-2


def test_a_frozen_file_of_version_2_gives_the_outputs_it_had():
    model = keras.saving.load_model(REFERENCE / "format_2.keras")
    saved = np.load(REFERENCE / "format_2.npz")
    outputs = model([saved[name] for name in ("features", "image", "state")])
    assert len(outputs) == 11
    for position, output in enumerate(outputs):
        np.testing.assert_allclose(output, saved[f"arr_{position}"], atol=1e-5, err_msg=f"output {position}")
    assert [list(layer.weight_groups) for layer in model.layers if getattr(layer, "weight_groups", None)] == [["first"]]
