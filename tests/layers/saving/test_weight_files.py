import zipfile

import cirq
import keras
import numpy as np
import pytest
import sympy

from tests.circuits.saving.cases import OPERATIONS, QUBITS, Ladder, reloaded, t
from tests.paths import REFERENCE
from tfqnn.circuits import Template
from tfqnn.layers import PQC, CircuitLayer
from tfqnn.layers.saving.weight_files import mark_of
from tfqnn.noise import melbourne

X, V, W = sympy.symbols("x v w")


def model_of(layer, features=3):
    return keras.Sequential([keras.Input((features,)), layer])


def own(qubits=(0, 1), order=(V, W), extra=()):
    a, b = map(cirq.q, qubits)
    circuit = cirq.Circuit(cirq.ry(X * V)(a), cirq.qft(a, b), extra, cirq.rx(W)(b).controlled_by(a).with_tags("note"))
    return model_of(CircuitLayer(circuit, [X], cirq.Z(b), weight_symbols=order), 1)


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (lambda: model_of(PQC("sim3")), lambda: model_of(PQC("sim4"))),
        (lambda: model_of(PQC("sim1")), lambda: model_of(PQC("sim2"))),  # they differ in fixed gates alone
        (lambda: model_of(PQC(encoding="rx")), lambda: model_of(PQC(encoding="ry"))),
        (own, lambda: own(order=(W, V))),
    ],
)
def test_the_weights_of_another_circuit_are_refused(saved, other, tmp_path):
    saved, other = saved(), other()
    before = other.get_weights()
    assert before[0].shape == saved.get_weights()[0].shape
    saved.save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(ValueError, match="belong to another circuit"):
        other.load_weights(tmp_path / "m.weights.h5")
    np.testing.assert_equal(other.get_weights(), before)


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (lambda: model_of(PQC()), lambda: model_of(PQC(noise=melbourne(), shots=5, observables=cirq.X(cirq.q(0))))),
        (own, lambda: own(qubits="ab", extra=cirq.depolarize(0.1)(cirq.q("a")))),
    ],
)
def test_weights_load_whatever_the_noise_the_readout_and_the_names(saved, other, tmp_path):
    saved, other = saved(), other()
    saved.save_weights(tmp_path / "m.weights.h5")
    other.load_weights(tmp_path / "m.weights.h5")
    np.testing.assert_equal(other.get_weights(), saved.get_weights())


def test_the_mark_that_files_hold_does_not_change():
    assert mark_of(own().layers[0].simulation.source.template).tobytes().hex() == "c7186c4f4fd62283"


def test_a_circuit_keeps_its_mark_in_a_file():
    """Or the file would refuse its own weights."""
    inner = cirq.ControlledOperation([cirq.q(1)], cirq.rx(t)(cirq.q(0))).with_tags("note")
    others = [cirq.ControlledOperation([cirq.q(2)], inner), Ladder(6).on(*cirq.LineQubit.range(6))]
    others += [cirq.PhaseGradientGate(num_qubits=2, exponent=t)(*QUBITS[:2]), cirq.global_phase_operation(1j**t)]
    circuit = cirq.Circuit(OPERATIONS, others)
    first, second = (mark_of(Template(each, (), (), ("t",))) for each in (circuit, reloaded(circuit)))
    np.testing.assert_array_equal(first, second)


def test_released_weights_load(tmp_path):
    with zipfile.ZipFile(REFERENCE / "format_1.keras") as archive:
        path = archive.extract("model.weights.h5", tmp_path)
    model = keras.saving.load_model(REFERENCE / "format_1.keras")
    expected = model.get_weights()
    model.set_weights([np.zeros_like(weights) for weights in expected])
    model.load_weights(path)
    np.testing.assert_equal(model.get_weights(), expected)
