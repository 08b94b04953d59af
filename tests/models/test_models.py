import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.oracle import expectations, step_of
from tests.processes import run_python
from tfqnn import activations, models

Q = cirq.LineQubit.range(9)
SMALL = {"filters": 2, "kernel_size": 2, "seed": 0}
IMAGE_MODELS = {
    "qcnn": lambda **options: models.qcnn((6, 6, 2), 3, filters=2, seed=0, **options),
    "qfe_dense": lambda **options: models.qfe_dense((6, 6, 2), 3, units=4, depth=1, crop=5, **SMALL, **options),
    "qfe_gap": lambda **options: models.qfe_gap(
        (6, 6, 2), 3, depth=1, activation=activations.angle, **SMALL, **options
    ),
    "cnn": lambda: models.cnn((6, 6, 2), 3, units=4, **SMALL),
    "mlp": lambda: models.mlp((6, 6, 2), 3, seed=0),
}
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 6, 6, 2)).astype("float32")


def paper_gates(name, x, weights, layers):
    n, w = len(x), iter(weights.tolist())
    brick = [cirq.CNOT(Q[i], Q[i + 1]) for start in (0, 1) for i in range(start, n - 1, 2)]
    upload = [(cirq.ry if name == "qnnn" else cirq.rx)(x[i]).on(Q[i]) for i in range(n)]
    gates = list(upload)
    if name == "qenn":
        gates += [cirq.ZZ(Q[i], Q[(i + 1) % n]) ** (next(w) / np.pi) for i in range(n)]
        gates += [cirq.ry(next(w)).on(Q[i]) for i in range(n)] + upload
    gates += brick
    for _ in range(layers):
        gates += [rotation(next(w)).on(Q[i]) for rotation in (cirq.rz, cirq.ry, cirq.rz) for i in range(n)] + brick
    assert next(w, None) is None
    return gates


def gradients(model, x, loss):
    _, *found = step_of(lambda x: loss(model(x)), *model.trainable_weights)(tf.constant(x))
    return [gradient.numpy() for gradient in found]


@pytest.mark.parametrize("name", ["qnnn", "qenn"])
@pytest.mark.parametrize(("layers", "observables"), [(2, None), (1, [cirq.Z(Q[4]), cirq.X(Q[1]) * cirq.Z(Q[2])])])
def test_tabular_models_are_the_papers_circuits(name, layers, observables):
    model = getattr(models, name)(5, layers=layers, observables=observables, seed=0)
    x, (weights,) = np.random.default_rng(0).uniform(0, 6, (3, 5)), model.get_weights()
    expected = [
        expectations(cirq.Circuit(paper_gates(name, row, weights, layers)), observables or [cirq.Z(Q[0])]) for row in x
    ]
    np.testing.assert_allclose(model(x), expected, atol=1e-5)
    assert 0 <= weights.min() < 1 and 2 < weights.max() <= np.pi


def test_the_wine_qnnn_uses_4_of_13_features_and_8_of_78_weights():
    x = np.random.default_rng(0).uniform(0, 3, (8, 13)).astype("float32")
    by_feature, by_weight = gradients(models.qnnn(13, seed=0), x, tf.reduce_sum)
    assert np.flatnonzero(abs(by_feature).max(axis=0) > 1e-5).tolist() == [0, 1, 2, 3]
    assert (by_weight.size, np.count_nonzero(abs(by_weight) > 1e-5)) == (78, 8)


@pytest.mark.parametrize(("build", "weights"), [(models.qnnn, 18), (models.qenn, 21)])
def test_without_entanglement_no_gate_joins_two_qubits(build, weights):
    model = build(3, entangle=False)
    assert {len(op.qubits) for op in model.layers[0].to_circuit([1, 2, 3]).all_operations()} == {1}
    assert model.count_params() == weights


def test_the_qcnn_filter_is_the_papers_circuit():
    model = models.qcnn((2, 2, 1), filters=2, seed=0)
    image = IMAGES[:1, :2, :2, :1]
    expected = []
    for weights in model.layers[1].kernel.numpy()[0]:
        gates = [cirq.rx(np.pi * pixel / 255).on(Q[i]) for i, pixel in enumerate(image.ravel().tolist())]
        for (control, target), (a, b) in zip([(1, 0), (3, 2), (2, 0)], weights.reshape(3, 2).tolist(), strict=True):
            gates += [gate.on(Q[target]).controlled_by(Q[control]) for gate in (cirq.rz(a), cirq.rx(b))]
        expected.append(np.arccos(expectations(cirq.Circuit(gates), [cirq.Z(Q[0])]).item()) / np.pi)
    np.testing.assert_allclose(model.layers[1](model.layers[0](image))[0, 0, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (models.qfe_dense, [(20, 20, 16), (10, 10, 16), (8, 8, 32), (4, 4, 32), (512,), (120,), (84,), (10,)]),
        (models.cnn, [(20, 20, 16), (10, 10, 16), (8, 8, 32), (4, 4, 32), (512,), (120,), (84,), (10,)]),
        (models.qfe_gap, [(20, 20, 16), (10, 10, 16), (8, 8, 32), (6, 6, 10), (10,), (10,)]),
    ],
)
def test_default_image_models_have_the_papers_sizes_and_a_central_crop(build, shapes):
    crop, scale, *layers = build().layers
    assert [layer.output.shape[1:] for layer in layers] == shapes
    image = np.random.default_rng(0).uniform(0, 255, (1, 28, 28, 1))
    white = 1 if build is models.cnn else np.pi
    np.testing.assert_allclose(scale(crop(image)), image[:, 3:25, 3:25] / 255 * white, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "observable", "factors"),
    [
        ({"gain": 3, "last_gain": 10}, cirq.Z(Q[0]), [3 / np.sqrt(2), 10 / np.sqrt(3)]),
        ({"gain": None, "last_gain": None, "observable": sum(map(cirq.Z, Q)) / 9}, sum(map(cirq.Z, Q)) / 9, [1, 1]),
    ],
)
def test_each_convolution_reads_its_gain_over_the_root_of_its_channels(options, observable, factors):
    model = models.qfe_gap((8, 8, 2), 2, filters=3, depth=1, activation=None, last_activation=None, seed=0, **options)
    for layer, factor in zip([model.layers[1], model.layers[3]], factors, strict=True):
        patch = np.random.default_rng(0).uniform(0, 3, (1, 3, 3, layer.kernel.shape[0]))
        circuits = [layer.to_circuit(patch[0, :, :, channel], channel, 1) for channel in range(patch.shape[-1])]
        total = sum(expectations(circuit, [observable]).item() for circuit in circuits)
        np.testing.assert_allclose(layer(patch)[0, 0, 0, 1], factor * total + layer.bias[1], atol=1e-5)


@pytest.mark.parametrize(("options", "qubits"), [({}, Q[:4]), ({"encoding": "amplitude"}, Q[:2])])
def test_model_1_reads_the_mean_of_the_xs_on_whichever_qubits_a_patch_has(options, qubits):
    layer = models.qfe_dense((3, 3, 1), depth=1, **SMALL, **options).layers[1]
    patch = IMAGES[:1, :2, :2, :1] / 100
    mean = expectations(layer.to_circuit(patch[0, :, :, 0], 0, 1), list(map(cirq.X, qubits))).mean()
    np.testing.assert_allclose(layer(patch)[0, 0, 0, 1], np.tanh(6 * mean), atol=1e-5)


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_image_models_give_probabilities_finite_gradients_and_reload(name, tmp_path):
    model = IMAGE_MODELS[name]()
    outputs = model(IMAGES).numpy()
    assert outputs.shape == (2, 3) and outputs.min() >= 0
    np.testing.assert_allclose(outputs.sum(axis=1), 1, atol=1e-6)
    for gradient in gradients(model, 0 * IMAGES, lambda p: tf.math.log(p[:, 0])):
        assert np.isfinite(gradient).all()
    model.save(tmp_path / "m.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "m.keras")(IMAGES), outputs, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "floor"),
    [
        (lambda: models.qcnn((8, 8, 1), seed=0), 0.85),
        (lambda: models.qfe_gap((8, 8, 1), depth=1, padding="same", seed=0), 0.3),
    ],
)
def test_image_models_learn_the_digits(build, floor):
    (x, y), (x_test, y_test) = tfqnn.datasets.digits()
    model = build()
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    model.fit(x[:1344], y[:1344], epochs=5, shuffle=False, verbose=0)
    assert np.mean(np.argmax(model(x_test), axis=1) == y_test) > floor


def test_options_reach_every_quantum_layer_and_seeds_differ_between_layers():
    model = IMAGE_MODELS["qfe_gap"](shots=7, kernel_regularizer=models.NormDecay(), name="mine", dtype="float64")
    layers = [layer for layer in model.layers if isinstance(layer, tfqnn.layers.QuantumLayer)]
    assert [layer.options.shots for layer in layers] == [7, 7] and len(model.losses) == 2
    assert layers[0].options.seed != layers[1].options.seed
    assert (model.name, model.inputs[0].dtype, model.outputs[0].dtype) == ("mine", "float64", "float64")


def test_the_seed_fixes_all_weights():
    first, same, other = (models.qcnn(filters=1, seed=seed).get_weights() for seed in (1, 1, 2))
    for a, b, c in zip(first, same, other, strict=True):
        assert np.array_equal(a, b) and (a.ndim == 1 or not np.array_equal(a, c))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.qfe_dense((8, 8, 1)), 'shrunk to 1x1 before a 2x2 MaxPooling2D. Pass padding="same"'),
        (lambda: models.qfe_gap((8, 8, 1)), "shrunk to 1x1 before a 3x3 QFEConv2D"),
        (lambda: models.qcnn((10, 10)), r"`input_shape` must be \(height, width, channels\)"),
        (lambda: models.qfe_dense(filters=()), "`filters` needs at least 1"),
        (lambda: models.qfe_gap(pixel_max=0), "`pixel_max` must"),
        (lambda: models.qfe_dense(gain=0), "`gain` must be a positive number"),
        (lambda: models.qfe_gap(last_gain=np.nan), "`last_gain` must be a positive number"),
        (lambda: models.cnn(classes=1), "`classes` must"),
        (lambda: models.qnnn(0), "`features` must"),
        (lambda: models.qenn(3, scaling=True), "`scaling` must"),
        (lambda: models.NormDecay(-1), "`rate` must"),
    ],
)
def test_a_bad_argument_is_explained(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(("weights", "value", "slope"), [([3.0, -4.0], 10, [1.2, -1.6]), ([0.0, 0.0], 0, [0, 0])])
def test_norm_decay_is_not_squared_and_is_flat_at_zero(weights, value, slope):
    variable = keras.Variable(weights)
    with tf.GradientTape() as tape:
        penalty = models.NormDecay(2)(variable)
    np.testing.assert_allclose([penalty, *tape.gradient(penalty, variable)], [value, *slope], rtol=1e-6)


def test_a_bare_import_loads_a_saved_model_and_leaves_the_toolkit_alone(tmp_path):
    scaling = tfqnn.layers.AngleScaling(data_range=(0, 10))
    quantum = models.qenn(2, scaling=scaling, kernel_regularizer=models.NormDecay(0.25))
    functions = (activations.polar_angle, activations.centered_angle, activations.angle)
    model = keras.Sequential([keras.Input((2,)), quantum, *(keras.layers.Dense(1, f) for f in functions)])
    model.save(tmp_path / "m.keras")
    script = """
import sys, keras, numpy, tfqnn
assert not {"keras_tuner", "tfqnn.analysis", "tfqnn.callbacks", "tfqnn.tuning"} & set(sys.modules)
model = keras.saving.load_model(sys.argv[1], safe_mode=True)
print(float(model(numpy.ones((1, 2)))[0, 0]), float(sum(model.losses)))
"""
    printed = run_python("-c", script, tmp_path / "m.keras")
    expected = [model(np.ones((1, 2)))[0, 0], 0.25 * np.linalg.norm(quantum.layers[-1].kernel.numpy())]
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-5)
