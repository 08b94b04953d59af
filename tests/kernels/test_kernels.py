import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tfqnn import kernels
from tfqnn.kernels import tiles
from tfqnn.layers import PQC, QENN, AngleScaling, CircuitLayer, QFEConv2D

X = np.random.default_rng(0).uniform(0, 3, (7, 2))
QUBITS = cirq.LineQubit.range(2)
DAMPING = cirq.amplitude_damp(0.05)


def densities_by_cirq(layer, x):
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128)
    return np.array([simulator.simulate(layer.to_circuit(row)).final_density_matrix for row in x])


def reduced(densities, qubit):
    return np.array([cirq.partial_trace(each.reshape(2, 2, 2, 2), [qubit]) for each in densities])


def overlaps(densities):
    return np.einsum("iab,jba->ij", densities, densities).real


@pytest.mark.parametrize(
    "options",
    [{}, {"noise": DAMPING}, {"engine": "pauli"}, {"noise": tfqnn.noise.melbourne(layout=[0, 1])}],
    ids=["pure", "damped", "pauli", "device"],
)
def test_fidelity_is_the_overlap_of_cirqs_states_in_every_tile(options, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE", 3)
    layer = QENN(seed=0, **options)
    square, oblong = kernels.fidelity(layer, X).numpy(), kernels.fidelity(layer, X[:4], X)
    expected = overlaps(densities_by_cirq(layer, X))
    np.testing.assert_allclose(square, expected, atol=1e-5)
    np.testing.assert_allclose(oblong, expected[:4], atol=1e-5)
    np.testing.assert_array_equal(square, square.T)


def test_a_density_matrix_layer_compares_only_its_qubits():
    layer = QENN(readout="density_matrix", readout_qubits=QUBITS[1:], seed=0)
    found = kernels.fidelity(layer, X)
    np.testing.assert_allclose(found, overlaps(reduced(densities_by_cirq(layer, X), 1)), atol=1e-5)


def test_amplitudes_states_and_scaled_features_keep_their_own_overlaps():
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    np.testing.assert_allclose(kernels.fidelity(PQC(encoding="amplitude"), X), (units @ units.T) ** 2, atol=1e-5)
    states = units * np.exp(1j * X)
    expected = abs(states.conj() @ states.T) ** 2
    np.testing.assert_allclose(kernels.fidelity(PQC(encoding="state"), states), expected, atol=1e-5)
    scaled = keras.Sequential([AngleScaling(0, 1, data_range=(0, 100)), PQC()])
    np.testing.assert_allclose(kernels.fidelity(scaled, 100 * X), np.cos((X[:, None] - X) / 2).prod(2) ** 2, atol=1e-5)


@pytest.mark.parametrize("noise", [None, DAMPING])
def test_projected_compares_cirqs_reduced_states_with_one_gamma_for_training_and_testing(noise):
    layer = QENN(noise=noise, seed=0)
    found = kernels.projected(layer, X, gamma=0.7)
    singles = np.stack([reduced(densities_by_cirq(layer, X), qubit) for qubit in range(2)], 1)
    distances = (abs(singles[:, None] - singles) ** 2).sum((2, 3, 4))
    np.testing.assert_allclose(found, np.exp(-0.7 * distances), atol=1e-5)
    np.testing.assert_allclose(kernels.projected(layer, X[:2], X), np.exp(-distances / distances.mean())[:2], atol=1e-5)


@pytest.mark.parametrize("noise", [None, DAMPING])
def test_shots_scatter_each_entry_as_its_test_would(noise):
    x, shots = np.repeat(X[:2], 60, axis=0), 50
    exact = float(kernels.fidelity(QENN(noise=noise, seed=0), X[:2])[0, 1])
    first, again = (kernels.fidelity(QENN(noise=noise, shots=shots, seed=0), x).numpy() for _ in range(2))
    np.testing.assert_array_equal(first, again.T)
    variance = (1 - exact**2 if noise else exact * (1 - exact)) / shots
    assert first[:60, 60:].mean() == pytest.approx(exact, abs=4 * (variance / 3600) ** 0.5)
    assert first[:60, 60:].var() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize("trajectories", [1, 4])
def test_trajectories_estimate_every_fidelity_without_bias_on_the_diagonal_too(trajectories):
    noise, rows = cirq.depolarize(0.05), 800
    exact = QENN(noise=noise, seed=0)
    exact.build(X.shape)
    purity = overlaps(densities_by_cirq(exact, X[:1]))[0, 0]
    found = kernels.fidelity(QENN(noise=noise, trajectories=trajectories, seed=0), np.repeat(X[:1], rows, 0)).numpy()
    np.testing.assert_array_equal(found, found.T)
    allowed = 4 * 0.5 / rows**0.5  # a number from 0 to 1 has a standard deviation of at most 0.5
    assert np.diag(found).mean() == pytest.approx(purity, abs=allowed)
    assert found[np.triu_indices(rows, 1)].mean() == pytest.approx(purity, abs=allowed)


@pytest.mark.filterwarnings("error:.*reaches any output")
def test_a_kernel_does_not_warn_of_outputs_that_it_does_not_read():
    gram = kernels.fidelity(QENN(cirq.Circuit(), depth=1, encoding="iqp"), X)
    assert gram[0, 1] < 0.99
    with pytest.raises(UserWarning, match="no feature reaches"):
        QENN(cirq.Circuit(), depth=1, encoding="iqp")(X)


def test_projected_runs_on_a_sampler():
    found = kernels.projected(PQC(engine=cirq.Simulator(seed=0), shots=4000, seed=0), X[:3], gamma=1)
    assert 0 < abs(found - kernels.projected(PQC(seed=0), X[:3], gamma=1)).numpy().max() < 0.05


@pytest.mark.parametrize("options", [{}, {"shots": 10}, {"engine": "pauli"}], ids=str)
def test_the_gradient_is_that_of_the_closed_form(options, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE", 1)
    # The fidelity is cos(w (a - b) / 2) ** 2.
    x, w = sympy.symbols("x w")
    layer = CircuitLayer(cirq.Circuit(cirq.rx(w * x).on(QUBITS[0])), [x], kernel_initializer="ones", **options)
    rows = tf.constant([[2.0], [0.5]])
    with tf.GradientTape() as tape:
        tape.watch(rows)
        entry = kernels.fidelity(layer, rows)[1, 0]
    by_weight, by_row = tape.gradient(entry, [layer.kernel, rows])
    slope = -np.sin(1.5) / 2
    np.testing.assert_allclose([*by_weight, *tf.convert_to_tensor(by_row)[:, 0]], [1.5 * slope, slope, -slope], 1e-4)


def test_alignment_follows_its_definitions():
    gram, signs = X @ X.T, np.array([1, 1, -1, 1, 1, -1, 1])
    plain = signs @ gram @ signs / (7 * np.linalg.norm(gram))
    assert float(kernels.alignment(gram, np.where(signs > 0, "a", "b"))) == pytest.approx(plain)
    middle, centred = signs - signs.mean(), (X - X.mean(0)) @ (X - X.mean(0)).T
    expected = middle @ centred @ middle / (middle @ middle * np.linalg.norm(centred))
    assert float(kernels.alignment(gram, signs, centered=True)) == pytest.approx(expected)
    assert float(kernels.alignment(1.5 * np.eye(3) - 0.5, [7, 8, 9])) == pytest.approx(1)


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_fit_raises_the_alignment_and_the_model_saves(kernel, tmp_path):
    x = np.random.default_rng(0).uniform(0, [3, 6], (40, 2))  # the second feature only distracts
    labels = (x[:, 0] > 1.5).astype(int)
    model = kernels.TrainableKernel(
        QENN(input_scaling=True, kernel_initializer=keras.initializers.Constant(0.1)), kernel, centered=True
    )
    before = float(kernels.alignment(model.predict(x), labels, centered=True))
    model.compile(keras.optimizers.Adam(0.1))
    model.fit(x, labels, epochs=15, batch_size=16, verbose=0)
    assert float(kernels.alignment(model.predict(x), labels, centered=True)) > max(0.7, before + 0.2)
    model.save(tmp_path / "kernel.keras")
    loaded = keras.saving.load_model(tmp_path / "kernel.keras")
    np.testing.assert_allclose(loaded.predict(x), model.predict(x))
    for each in (model, loaded):  # the same next step shows that Adam's state came along
        each.train_on_batch(x, labels)
    np.testing.assert_allclose(loaded.predict(x), model.predict(x), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.fidelity(QFEConv2D(1, 2), X), "`layer` must be a CircuitLayer"),
        (lambda: kernels.fidelity(PQC(), X[0]), "`x` must have shape"),
        (lambda: kernels.fidelity(PQC(), X, X[:, :1]), "`y` must have the layer's 2 columns"),
        (lambda: kernels.fidelity(PQC(), 1j * X), "takes real features"),
        (lambda: kernels.fidelity(PQC(engine=cirq.Simulator(), shots=1), X), "Use `kernels.projected`"),
        (lambda: kernels.fidelity(PQC(qubits=11, noise=DAMPING), X), "compares density matrices, of at most"),
        (lambda: kernels.fidelity(PQC(qubits=60), X), "on 60 qubits is too large"),
        (lambda: kernels.projected(PQC(), X, gamma=0), "`gamma` must be"),
        (lambda: kernels.alignment(np.eye(2), [0, 1, 1]), "`gram` must be square"),
        (lambda: kernels.alignment(np.eye(2), [0.5, 1]), "must name classes"),
        (lambda: kernels.alignment(np.eye(2), np.eye(2)), "not be one-hot"),
        (lambda: kernels.TrainableKernel(PQC())(X), "none can change a fidelity"),
        (lambda: kernels.TrainableKernel(QENN(), gamma=1), "`gamma` belongs to"),
        (lambda: kernels.TrainableKernel(QENN()).compile("adam", "mse"), "leave `loss` out"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
