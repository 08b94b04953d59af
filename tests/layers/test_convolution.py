import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.engines.tensor.forcing import force_plan, starve_memory
from tests.oracle import ENGINES, assert_matches, expectations, gradient_tolerance, resolve
from tfqnn.layers import QFEConv2D
from tfqnn.planning.methods import Method

QUBITS = cirq.LineQubit.range(4)
WEIGHTS = sympy.symbols("w:3")
ANSATZ = cirq.Circuit(
    cirq.rx(WEIGHTS[0])(QUBITS[1]).controlled_by(QUBITS[0]),
    cirq.CNOT(QUBITS[3], QUBITS[2]),
    cirq.YY(QUBITS[1], QUBITS[2]) ** WEIGHTS[1],
    cirq.ry(WEIGHTS[2]).on_each(QUBITS),
)
OBSERVABLE = cirq.Z(QUBITS[0]) * cirq.X(QUBITS[2]) + 0.5 * cirq.Z(QUBITS[1]) + 0.25


def images(*shape):
    return np.random.default_rng(0).uniform(0, 1, shape).astype("float32")


def patch_by_patch(encode=cirq.ry, repeats=1, noise=None):
    def reference(x, kernel):
        outputs = np.zeros((len(x), x.shape[1] - 1, x.shape[2] - 1, kernel.shape[1]))
        for image, row, column, channel, index in np.ndindex(*outputs.shape[:3], *kernel.shape[:2]):
            patch = x[image, row : row + 2, column : column + 2, channel].ravel()
            circuit = cirq.Circuit()
            for weights in kernel[channel, index].reshape(repeats, 3):
                circuit += cirq.Circuit(encode(pixel).on(qubit) for pixel, qubit in zip(patch, QUBITS, strict=True))
                circuit += resolve(ANSATZ, dict(zip(WEIGHTS, weights, strict=True)))
            outputs[image, row, column, index] += expectations(circuit.with_noise(noise), [OBSERVABLE]).item()
        return outputs

    return reference


def layer_with(**options):
    return QFEConv2D(2, 2, ansatz=ANSATZ, observable=OBSERVABLE, **options)


@pytest.mark.parametrize("gradient", ["auto", "parameter_shift"])
@pytest.mark.parametrize("engine", ENGINES)
def test_matches_one_circuit_per_patch(engine, gradient):
    layer = layer_with(engine=engine, gradient=gradient)
    assert_matches(layer, patch_by_patch(), images(2, 2, 3, 2), gradient_tolerance=gradient_tolerance(engine))


@pytest.mark.parametrize("starved", [False, True])
@pytest.mark.parametrize("method", [Method.FOLD, Method.CLOSED_FORM, Method.ROWS_FIRST, Method.ROWS_LAST])
def test_every_plan_keeps_channels_and_filters_apart(monkeypatch, method, starved):
    engine = force_plan(monkeypatch, method)
    if starved:
        starve_memory(monkeypatch)
    layer = layer_with(engine=engine)
    assert_matches(layer, patch_by_patch(), images(1, 2, 4, 3) if starved else images(1, 4, 4, 2))


@pytest.mark.parametrize("engine", ["state_vector", "pauli"])
def test_reuploading(engine):
    layer = layer_with(reupload=True, depth=2, encoding="rx", engine=engine)
    assert_matches(layer, patch_by_patch(cirq.rx, repeats=2), images(1, 2, 3, 2))


def test_noise():
    noise = cirq.amplitude_damp(0.05)
    assert_matches(layer_with(noise=noise), patch_by_patch(noise=noise), images(1, 2, 3, 1))


@pytest.mark.parametrize("encoding", ["arcsin", "rz", "iqp", "amplitude"])
def test_other_encodings_agree_between_engines(monkeypatch, encoding):
    force_plan(monkeypatch, Method.DENSITY if encoding in ("iqp", "amplitude") else Method.FOLD)
    x = 0.9 * images(2, 3, 3, 2)
    layer = QFEConv2D(2, 2, ansatz="sim14", encoding=encoding, engine="pauli")
    found = layer(x)
    monkeypatch.undo()
    np.testing.assert_allclose(found, tfqnn.reconfigure(layer, engine="qsim")(x), atol=1e-5)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize(
    "geometry",
    [
        {"strides": (2, 3)},
        {"padding": "same"},
        {"padding": "same", "strides": 2},
        {"dilation_rate": (2, 1)},
        {"padding": "same", "dilation_rate": 3},
    ],
    ids=str,
)
def test_geometry_is_that_of_conv2d(geometry, data_format):
    """With no ansatz, a weighted sum of Xs is a classical convolution of the pixels' sines."""
    taps, x = np.arange(1.0, 7.0) / 10, images(2, 6, 8, 2)
    observable = sum(tap * cirq.X(qubit) for tap, qubit in zip(taps, cirq.LineQubit.range(6), strict=True))
    common = {"activation": "tanh", "bias_initializer": keras.initializers.Constant(-1.0), **geometry}
    kernel = keras.initializers.Constant(np.tile(taps.reshape(2, 3, 1, 1), (1, 1, 2, 1)))
    expected = keras.layers.Conv2D(1, (2, 3), kernel_initializer=kernel, **common)(np.sin(x)).numpy()
    layer = QFEConv2D(1, (2, 3), ansatz=cirq.Circuit(), observable=observable, data_format=data_format, **common)
    if data_format == "channels_first":
        x, expected = x.transpose(0, 3, 1, 2), expected.transpose(0, 3, 1, 2)
    np.testing.assert_allclose(layer(x), expected, atol=1e-5)
    assert layer.compute_output_shape(x.shape) == expected.shape
    unknown = [None if axis != (3 if data_format == "channels_last" else 1) else 2 for axis in range(4)]
    traced = tf.function(layer, input_signature=[tf.TensorSpec(unknown)], autograph=False)
    np.testing.assert_allclose(traced(x), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "depth": 3},
        {"kernel_size": 3, "ansatz": "sim15", "depth": 2},
        {"kernel_size": 4, "depth": 2},
        {"kernel_size": 5, "observable": cirq.Z(cirq.LineQubit(12)), "depth": 2},
        {"kernel_size": 3, "ansatz": tfqnn.circuits.random_circuit(9, 30, seed=0), "trainable": False},
    ],
    ids=["3x3", "sim15", "4x4", "5x5", "quanvolution"],
)
def test_full_size_kernels_agree_with_qsim(options):
    layer, x = QFEConv2D(1, seed=0, **options), images(1, 5, 6, 1)
    layer.build((None, 28, 28, 1))
    fast = tf.function(layer, input_signature=[tf.TensorSpec([None, None, None, 1])], autograph=False)(x)
    np.testing.assert_allclose(fast, tfqnn.reconfigure(layer, engine="qsim")(x), atol=1e-5)


def test_a_shallow_5x5_kernel_reads_all_of_its_qubits():
    """With its RX angles at zero, the ring of ZZ rotations commutes with the product of Zs."""
    layer, x = QFEConv2D(1, 5), 0.3 * images(1, 5, 6, 1)
    layer.build(x.shape)
    layer.kernel.assign(np.concatenate([np.ones(25), np.zeros(25)])[None, None])
    np.testing.assert_allclose(layer(x)[0, 0, :, 0], [np.cos(x[0, :, i : i + 5]).prod() for i in (0, 1)], atol=1e-5)


def test_auto_folds_for_many_patches_only():
    many, few = QFEConv2D(4, 3, depth=3), QFEConv2D(4, 3, depth=3)
    many.build((50, 22, 22, 1))
    few.build((1, 3, 3, 1))
    assert "folded" in many.explain()
    assert "state vectors" in few.explain()


def test_to_circuit_picks_a_channel_and_filter():
    layer, x = layer_with(), images(1, 2, 2, 2)
    outputs = layer(x)
    parts = [expectations(layer.to_circuit(x[0, :, :, c], channel=c, filter=1), [OBSERVABLE]) for c in range(2)]
    assert outputs[0, 0, 0, 1].numpy() == pytest.approx(np.sum(parts), abs=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: QFEConv2D(1, 3).build((None, 2, 5, 1)), r"spans \(3, 3\) pixels, more than the image's \(2, 5\)"),
        (lambda: QFEConv2D(1, 2).build((None, 5, 5)), "rank 4"),
        (lambda: QFEConv2D(1, 2).build((None, 5, 5, None)), "known number of channels"),
        (lambda: QFEConv2D(1, 3, ansatz=ANSATZ), "`ansatz` acts on 4 qubits.*needs 9"),
        (lambda: QFEConv2D(1, (1, 2), ansatz=ANSATZ), "`ansatz` acts on 4 qubits.*needs 2"),
        (lambda: QFEConv2D(1, 2, observable=[]), "`observable` is empty"),
        (lambda: QFEConv2D(0, 2), "`filters`"),
        (lambda: QFEConv2D(1, (2, 2, 2)), "`kernel_size`"),
        (lambda: QFEConv2D(1, 2, padding="full"), "`padding`"),
        (lambda: QFEConv2D(1, 5, ansatz="sim14", depth=4).build((None, 28, 28, 1)), "observables on fewer qubits"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(("engine", "data_format"), [("auto", "channels_last"), ("state_vector", "channels_first")])
def test_a_list_of_observables_gives_a_channel_each_filter_by_filter(engine, data_format):
    observables, x = [OBSERVABLE, cirq.Z(QUBITS[3]), cirq.Y(QUBITS[1])], images(2, 2, 3, 2)
    options = {"ansatz": ANSATZ, "seed": 0, "engine": engine, "data_format": data_format}
    layer = QFEConv2D.from_config(QFEConv2D(2, 2, observable=observables, **options).get_config())
    outputs, axis = layer(x), -1 if data_format == "channels_last" else 1
    assert outputs.shape == layer.compute_output_shape(x.shape) and layer.bias.shape == (6,)
    expected = np.stack(
        [np.moveaxis(QFEConv2D(2, 2, observable=one, **options)(x), axis, -1) for one in observables], -1
    )
    np.testing.assert_allclose(np.moveaxis(outputs, axis, -1), expected.reshape(*expected.shape[:3], 6), atol=1e-5)
