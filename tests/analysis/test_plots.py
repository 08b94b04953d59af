"""Charts, drawings of circuits, and feature maps."""

import cirq
import keras
import numpy as np
import pytest
import sympy
from matplotlib import pyplot
from matplotlib.patches import Circle, Rectangle

from tfqnn import analysis
from tfqnn.layers import PQC, QFEConv2D

A, B, C = cirq.LineQubit.range(3)
NOISY = cirq.Circuit(cirq.rx(sympy.Symbol("theta"))(A), cirq.depolarize(0.1)(A))


def test_charts_show_their_data_on_the_given_axes():
    axes = pyplot.subplots(1, 6)[1]
    variance = analysis.GradientVariance((2, 4), (1, 2, 3), np.arange(1.0, 7).reshape(2, 3), np.zeros((2, 3)))
    assert analysis.plot_gradient_variance(variance, axes[0]) is axes[0]
    assert axes[0].containers[1][0].get_xydata().tolist() == [[2, 2], [4, 5]]
    analysis.plot_gradient_variance(variance, axes[1], against="depth")
    assert axes[1].containers[1][0].get_xydata().tolist() == [[1, 4], [2, 5], [3, 6]]
    analysis.plot_expressibility(analysis.Expressibility(0.1, np.array([0.2, 0.8]), np.array([0.5, 0.5])), axes[2])
    assert [patch.get_data().values.tolist() for patch in axes[2].patches] == [[0.2, 0.8], [0.5, 0.5]]
    analysis.plot_entangling_capability(analysis.EntanglingCapability(0.5, np.array([0, 1]), 0.8), axes[3])
    assert [line.get_xdata()[0] for line in axes[3].lines] == [0.5, 0.8]
    analysis.plot_metric_tensor([np.eye(2), 3 * np.eye(2)], axes[4])
    assert axes[4].images[0].get_array().tolist() == [[2, 0], [0, 2]]
    analysis.plot_generalization_gap({"train_mae": [3, 1], "test_mae": [4, 2]}, axes[5], metric="mae")
    assert axes[5].lines[1].get_xydata().tolist() == [[1, 4], [2, 2]]


def test_circuit_drawing_shows_controls_angles_and_channels():
    circuit = cirq.Circuit(cirq.CNOT(A, C), cirq.H(B), cirq.CZ(A, B) ** 0.5, NOISY, cirq.MatrixGate(np.eye(2))(C))
    ax = analysis.plot_circuit(circuit)
    labels = {text.get_text(): text.get_position() for text in ax.texts}
    assert {label: y for label, (x, y) in labels.items() if x > 0} == {
        "H": 1,
        "Z^0.5": 1,
        "U": 2,
        "Rx(theta)": 0,
        "D(0.1)": 0,
    }
    control, target, _ = (patch for patch in ax.patches if isinstance(patch, Circle))
    assert (control.center[1], target.center[1], target.get_fill()) == (0, 2, False)
    assert labels["H"][0] > control.center[0]  # not on top of the CNOT's line
    assert sum(patch.get_linestyle() == "--" for patch in ax.patches) == 1


def test_long_circuit_wraps_and_loses_no_gate():
    ax = analysis.plot_circuit(cirq.Circuit([cirq.H(A)] * 30), width=4)
    boxes = [patch for patch in ax.patches if isinstance(patch, Rectangle)]
    assert len({box.get_xy() for box in boxes}) == 30
    assert ax.figure.get_figwidth() < 4.3


def test_layer_is_drawn_as_written_or_as_run():
    layer = PQC("qaoa", noise=cirq.bit_flip(0.1), kernel_initializer="zeros")
    layer.build((None, 1))
    written, run = (
        [text.get_text() for text in analysis.plot_circuit(layer, x).texts[1:]] for x in (None, [np.pi / 2])
    )
    assert written == ["Ry(x0)", "Rx(w0)", "Z", "output 0: mean of Z(q(0))"]
    assert run == ["Ry(0.5π)", "BF(0.1)", "Rx(0)", "BF(0.1)", "Z", "output 0: mean of Z(q(0))"]


@pytest.mark.parametrize(
    ("options", "boxes", "caption"),
    [
        (
            {"observables": [cirq.Z(A) - 0.5 * cirq.X(A) * cirq.Y(C), cirq.ProjectorString({C: 1})]},
            {"X,Z": 0, "Y,|1⟩⟨1|": 2},
            ["output 0: mean of Z(q(0)) - 0.5 X(q(0)) Y(q(2))", "output 1: mean of |1⟩⟨1|(q(2))"],
        ),
        ({"readout": "probabilities", "readout_qubits": [B]}, {"P": 1}, ["output: probabilities of q(1)"]),
    ],
)
def test_drawing_shows_what_is_read_and_a_legend(options, boxes, caption):
    layer = PQC(**options)
    layer.build((None, 3))
    ax = analysis.plot_circuit(layer)
    heights = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert boxes.items() <= heights.items()
    assert list(heights)[-len(caption) :] == caption
    assert [text.get_text() for text in ax.get_legend().texts] == ["feature", "weight", "read"]  # a CNOT has no colour


def test_a_band_has_only_the_wires_that_it_uses():
    ax = analysis.plot_circuit(cirq.Circuit(cirq.CNOT(A, B), [cirq.CZ(A, C) ** 0.5] * 20), width=4)
    names = [text.get_text() for text in ax.texts]
    assert names.count("q(1)") == 1 < names.count("q(0)") == names.count("q(2)")
    assert names.count("Z^0.5") == 20


def test_three_channels_are_drawn_in_colour():
    image = np.random.default_rng(0).integers(0, 256, (4, 4, 3))
    image[0, 0] = 255, 0, 0
    shown = analysis.plot_feature_maps(keras.layers.Conv2D(2, 2), image).axes[0].images[0]
    np.testing.assert_allclose(shown.get_array(), image / 255, atol=1e-6)


@pytest.mark.parametrize("functional", [False, True])
def test_feature_maps_are_the_convolutions_outputs(functional):
    image = np.random.default_rng(0).uniform(size=(5, 5)).astype("float32")
    scale, quantum, classical = keras.layers.Rescaling(3), QFEConv2D(2, 2), keras.layers.Conv2D(1, 2)
    inputs = keras.Input((5, 5, 1))
    if functional:
        model = keras.Model(inputs, classical(quantum(scale(inputs))))
    else:
        model = keras.Sequential([inputs, keras.Sequential([scale, quantum]), classical])
    shown = [picture.get_array() for ax in analysis.plot_feature_maps(model, image).axes for picture in ax.images]
    maps = quantum(3 * image[None, :, :, None])
    for found, wanted in zip(shown, [image, maps[0, ..., 0], maps[0, ..., 1], classical(maps)[0, ..., 0]], strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.plot_circuit(PQC()), "not built"),
        (lambda: analysis.plot_circuit(cirq.Circuit()), "nothing to draw"),
        (lambda: analysis.plot_circuit(NOISY, [0.0]), "`x` is the input of a layer"),
        (lambda: analysis.plot_expressibility(0.3), "`result` must be"),
        (lambda: analysis.plot_gradient_norm({"loss": [1]}), "callbacks.GradientNorm"),
        (lambda: analysis.plot_feature_maps(QFEConv2D(1, 2), np.zeros((1, 4, 4, 1))), "`image` must be"),
        (lambda: analysis.plot_feature_maps(keras.layers.ReLU(), np.eye(3)), "no QFEConv2D"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
