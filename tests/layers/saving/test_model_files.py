"""Configs and `.keras` files hold a whole layer, and never code."""

import json
import zipfile

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.layers.cases import AfterEntanglers, data, every_layer
from tests.oracle import random_case
from tests.processes import run_python
from tfqnn.layers import PQC, QENN, QFEConv2D
from tfqnn.noise import global_depolarizing, melbourne


def everything():
    """A model with every layer and every kind of saved argument."""
    tfqnn.circuits.register_ansatz("own", lambda qubits: [cirq.XX(*qubits[:2]) ** sympy.Symbol("t")])
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((3, 3, 1)),
            QFEConv2D(1, 2, ansatz="own", noise=melbourne(), activation=tfqnn.activations.angle),
            keras.layers.Flatten(),
            PQC("own", encoding="amplitude", noise=global_depolarizing(0.1)),
            random_case(0, gates=["fsim", "matrix_2", "ccrz"], width=3, noisy=True).layer(mitigation="zne"),
            QENN(input_scaling=True, qubits=cirq.GridQubit.rect(1, 2), noise=AfterEntanglers()),
            PQC(noise=cirq.ConstantQubitNoiseModel(cirq.amplitude_damp(0.02), prepend=True)),
            QENN("sim10", depth=1, gradient=tfqnn.NaturalGradient("full", 0.1), kernel_regularizer="l2"),
        ]
    )


def test_a_fresh_process_loads_and_tensorflow_alone_serves(tmp_path):
    model, x = everything(), data((3, 3, 1), 5)
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "served", verbose=False)
    np.save(tmp_path / "x.npy", x)
    script = """
import sys, numpy as np, tensorflow as tf
folder = sys.argv[1]
x, served = np.load(f"{folder}/x.npy"), tf.saved_model.load(f"{folder}/served")
parts = [served.serve(rows).numpy() for rows in (x[:0], x[:1], x[1:])]
assert "tfqnn" not in sys.modules and "cirq" not in sys.modules
import keras, tfqnn
loaded = keras.saving.load_model(f"{folder}/m.keras", safe_mode=True)
print([np.concatenate(parts).tolist(), loaded(x).numpy().tolist()])
"""
    printed = run_python("-c", script, tmp_path)
    np.testing.assert_allclose(json.loads(printed.splitlines()[-1]), [model(x)] * 2, atol=1e-6)


def test_an_edited_config_is_honoured():
    layer, x = PQC(noise=melbourne(), seed=0), data((2,))
    layer.build(x.shape)
    for edit in ({"noise": None}, {"noise": None, "depth": 2}):
        np.testing.assert_array_equal(PQC.from_config(layer.get_config() | edit)(x), PQC(seed=0, **edit)(x))


@pytest.mark.parametrize("placement", [[], [[0, 1, 1], [1, 2, 1]], [[0, 1, 1], [1, 2, 99]], [[0, 1]], None])
def test_a_damaged_placement_is_refused(placement):
    layer = PQC(noise=melbourne())
    layer.build((None, 2))
    config = layer.get_config()
    config["built"]["realization"]["placement"] = placement
    with pytest.raises(ValueError, match="damaged"):
        PQC.from_config(config).build((None, 2))


@every_layer
def test_configs_round_trip(make, shape):
    options = {"noise": melbourne().scaled(0.5), "shots": 7, "mitigation": "readout", "seed": 3}
    for is_built in (False, True):
        layer, x = make(kernel_constraint="non_neg", **options), data(shape)
        if is_built:
            layer.build(x.shape)
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(layer)))
        copy = keras.saving.deserialize_keras_object(config)
        assert copy.options == layer.options
        np.testing.assert_array_equal(copy(x), layer(x))


def test_a_loaded_layer_is_not_routed_again(monkeypatch, tmp_path):
    model, x = keras.Sequential([keras.Input((3,)), PQC("qaoa", noise=melbourne())]), data((3,))
    model.save(tmp_path / "m.keras")
    monkeypatch.setattr(tfqnn.noise.DeviceNoise, "transpile", None)
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(tfqnn.reconfigure(loaded, engine="pauli")(x), model(x), atol=1e-6)


def nested(angle, levels):
    for _ in range(levels):
        angle = sympy.sin(angle, evaluate=False)
    return cirq.Circuit(cirq.ry(angle)(cirq.q(0)))


class _Unsavable(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return [operation, nested(sympy.Symbol("x0"), 33).all_operations()]


class _OddQubit(cirq.Qid):
    dimension = 2

    def _comparison_key(self):
        return b"bytes"


@pytest.mark.parametrize(
    "make",
    [
        lambda x: tfqnn.layers.CircuitLayer(nested(x, 33), [x], cirq.Z(cirq.q(0))),
        lambda x: PQC(nested(x, 33)),
        lambda x: QFEConv2D(1, 1, encoding=nested(x, 33)),
        lambda x: PQC(qubits=[_OddQubit()]),
        lambda x: PQC(observables=cirq.Z(_OddQubit())),
        lambda x: QENN(encoding=nested(x, 32), input_scaling=True).build((1, 1)),  # the scale adds a level
        lambda x: PQC(noise=_Unsavable()).build((1, 1)),
    ],
)
def test_what_could_not_be_saved_is_refused_before_it_trains(make):
    with pytest.raises(ValueError, match="Cannot save"):
        make(sympy.Symbol("x"))


class _TwoChannels(cirq.testing.SingleQubitGate):
    def _kraus_(self):
        return [b @ a for a in cirq.kraus(cirq.bit_flip(0.1)) for b in cirq.kraus(cirq.amplitude_damp(0.2))]

    def _decompose_(self, qubits):
        return cirq.bit_flip(0.1).on(*qubits), cirq.amplitude_damp(0.2).on(*qubits)


@pytest.mark.filterwarnings("ignore:You are saving a model that has not yet been built")
@pytest.mark.parametrize("noise", [AfterEntanglers(), cirq.ConstantQubitNoiseModel(_TwoChannels())])
def test_a_noise_model_of_ones_own_saves_before_and_after_the_build(noise, tmp_path):
    model, x = keras.Sequential([PQC(noise=noise, seed=0)]), data((2,))
    model.save(tmp_path / "unbuilt.keras")
    expected, unbuilt = model(x), keras.saving.load_model(tmp_path / "unbuilt.keras")
    np.testing.assert_allclose(tfqnn.reconfigure(unbuilt, noise=noise)(x), expected, atol=1e-6)
    with pytest.raises(ValueError, match="Pass the noise model itself"):
        unbuilt(x)
    model.save(tmp_path / "built.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "built.keras")(x), expected, atol=1e-6)


def test_a_model_on_a_sampler_saves_all_but_the_sampler(tmp_path):
    model, x = keras.Sequential([keras.Input((2,)), PQC(engine=cirq.Simulator(), shots=10)]), data((2,))
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    with pytest.raises((ValueError, tf.errors.OpError), match="saved without its"):
        loaded(x)
    assert loaded.layers[0].options.shots == 10
    exact = {"engine": "auto", "shots": None}
    np.testing.assert_array_equal(tfqnn.reconfigure(loaded, **exact)(x), tfqnn.reconfigure(model, **exact)(x))
    assert tfqnn.reconfigure(loaded, engine=cirq.Simulator())(x).shape == x.shape


def edited(tmp_path, layer, old, new):
    keras.Sequential([keras.Input((1,)), layer]).save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras") as source, zipfile.ZipFile(tmp_path / "edited.keras", "w") as target:
        assert old.encode() in source.read("config.json")
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, content.replace(old.encode(), new.encode()) if name == "config.json" else content)
    return tmp_path / "edited.keras"


def test_text_in_a_file_is_never_executed(tmp_path):
    qubit, x, marker = cirq.LineQubit(0), sympy.Symbol("feature"), tmp_path / "ran"
    layer = tfqnn.layers.CircuitLayer(cirq.Circuit(cirq.ry(sympy.sin(x))(qubit)), [x], cirq.Z(qubit))
    code = json.dumps(f"open({str(marker)!r}, 'w')")
    model = keras.saving.load_model(edited(tmp_path, layer, '"feature"', code))
    assert model(np.ones((1, 1))).numpy().item() == pytest.approx(np.cos(np.sin(1)), abs=1e-6)
    model.layers[0].to_circuit([1.0])
    for options in ({"noise": melbourne()}, {"engine": cirq.Simulator(), "shots": 1}):
        tfqnn.reconfigure(model, **options)(np.ones((1, 1)))
    with pytest.raises((ValueError, TypeError), match="operator"):
        keras.saving.load_model(edited(tmp_path, layer, '"sin"', code))
    assert not marker.exists()
