"""Holds each classifier against its definition, written out gate by gate for Cirq's simulator."""

import itertools

import cirq
import numpy as np
import pytest
from scipy.special import softmax

from experiments import __main__ as cli
from experiments.registry import STUDIES
from experiments.report.bowles import overviews
from experiments.store import read_rows
from experiments.tasks.bowles import kernels, networks, task
from experiments.tasks.bowles.training import NetworkClassifier, is_flat

Q = cirq.LineQubit.range(5)
LABELS = np.float32([[1], [-1], [1]])


def rows(features):
    return np.random.default_rng(features).normal(size=(3, features))


def as_angles(x):
    return np.pi * ((x - x.min(0)) / np.ptp(x, axis=0) - 0.5)


def state(gates, n, start=0):
    return cirq.Circuit(gates).final_state_vector(initial_state=start, qubit_order=Q[:n], dtype=np.complex128)


def expectations(vector, observables):
    places = {qubit: qubit.x for qubit in Q[: len(vector).bit_length() - 1]}
    return [cirq.PauliString(each).expectation_from_state_vector(vector, places).real for each in observables]


def rot(angles, qubit):
    return [cirq.rz(angles[0])(qubit), cirq.ry(angles[1])(qubit), cirq.rz(angles[2])(qubit)]


def iqp(x, repeats):
    pairs = itertools.combinations(range(len(x)), 2)
    turns = [[cirq.H(Q[i]), cirq.rz(angle)(Q[i])] for i, angle in enumerate(x)]
    couplings = [[cirq.CNOT(Q[i], Q[j]), cirq.rz(x[i] * x[j])(Q[j]), cirq.CNOT(Q[i], Q[j])] for i, j in pairs]
    return [turns, couplings, turns * (repeats - 1)]


def strongly_entangling(weights, n, entangler):
    for layer, angles in enumerate(weights.astype(float).reshape(-1, n, 3)):
        yield [rot(angles[i], Q[i]) for i in range(n)]
        yield [entangler(Q[i], Q[(i + 1 + layer % (n - 1)) % n]) for i in range(n)]


def outputs_and_losses(network, x):
    outputs = network.model(network.prepare(x).astype(network.model.inputs[0].dtype))
    return outputs.numpy(), np.ravel(network.loss(LABELS, outputs))


@pytest.mark.parametrize(("n", "ring"), [(2, [(0, 1)]), (3, [(0, 1), (1, 2), (2, 0)])])
def test_the_dressed_circuit(n, ring):
    x = rows(n)
    network = networks.dressed(x, 0, depth=2)
    first, circuit, last = (weights.astype(float) for weights in network.model.get_weights())
    logits = []
    for angles in np.pi / 2 * np.tanh((x - x.mean(0)) / x.std(0) @ first):
        gates = [[cirq.H(Q[i]), cirq.ry(angles[i])(Q[i])] for i in range(n)]
        for layer in circuit.reshape(2, n):
            gates += [cirq.ry(layer[i])(Q[i]) for i in range(n)] + [cirq.CNOT(Q[i], Q[j]) for i, j in ring]
        logits.append(expectations(state(gates, n), cirq.Z.on_each(Q[:n])) @ last)
    outputs, losses = outputs_and_losses(network, x)
    np.testing.assert_allclose(outputs, np.diff(logits), atol=1e-5)
    np.testing.assert_allclose(losses, -np.log(softmax(logits, axis=1)[[0, 1, 2], [1, 0, 1]]), atol=1e-5)


def test_the_iqp_variational_classifier():
    x = rows(4)
    network = networks.iqp_variational(x, 0, depth=4, repeats=2)
    ansatz = list(strongly_entangling(network.model.get_weights()[0], 4, cirq.CZ))
    expected = np.array(
        [expectations(state([iqp(row, 2), ansatz], 4), [cirq.Z.on_each(Q[:2])]) for row in as_angles(x)]
    )
    outputs, losses = outputs_and_losses(network, x)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    np.testing.assert_allclose(losses, (1 - expected * LABELS).ravel() / 2, atol=1e-5)


def test_the_circuit_centric_classifier_trains_a_bias_and_no_factor():
    x = rows(3)
    classifier = NetworkClassifier(networks.circuit_centric, 0, learning_rate=0.1, most_steps=3, layers=2, copies=2)
    classifier.fit(x, LABELS[:, 0])
    weights, _, bias = classifier.network.model.get_weights()
    ansatz, expected = list(strongly_entangling(weights, 4, cirq.CNOT)), []
    for row in np.c_[x, [1 / 4] * 3]:
        start = np.outer(row, row).ravel() / (row @ row)
        expected.append(expectations(state(ansatz, 4, start.astype(complex)), [cirq.Z(Q[0])]) + bias)
    outputs, losses = outputs_and_losses(classifier.network, x)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    np.testing.assert_allclose(losses, (expected - LABELS).ravel() ** 2 / 2, atol=1e-5)
    assert abs(bias[0] - 0.01) > 0.01 and not classifier.has_converged


@pytest.mark.parametrize(("read", "count"), [("half", 1), ("full", 3)])
def test_the_reuploading_classifier(read, count):
    x = rows(8)
    network = networks.reuploading(x, 0, depth=2, read=read)
    values = network.model.layers[0].get_values()
    # Each upload has three factors and three offsets per qubit, but no factor for the padding.
    weights = np.insert(np.reshape([values[f"w{i}"] for i in range(51)], (3, 17)), 14, 0, axis=1).reshape(3, 3, 2, 3)
    factors, offsets, expected = weights[:, :, 0], weights[:, :, 1], []
    for row in np.c_[as_angles(x), [0] * 3].reshape(-1, 3, 3):
        gates = []
        for layer in range(2):
            gates += [rot(row[i] * factors[layer, i], Q[i]) + rot(offsets[layer, i], Q[i]) for i in range(3)]
            gates.append(cirq.CZ(Q[layer], Q[layer + 1]))
        gates += [rot(row[i] * factors[2, i] + offsets[2, i], Q[i]) for i in range(3)]
        expected.append(expectations(state(gates, 3), cirq.Z.on_each(Q[:count])))
    z, alphas = np.array(expected), np.linspace(0.5, 2, 2 * count).reshape(2, count)
    network.loss_weights[0].assign(alphas)
    squares = (alphas[0] * (1 - z) / 2 - (LABELS < 0)) ** 2 + (alphas[1] * (1 + z) / 2 - (LABELS > 0)) ** 2
    outputs, losses = outputs_and_losses(network, x)
    np.testing.assert_allclose(outputs, z, atol=1e-5)
    np.testing.assert_allclose(losses, squares.sum(1) / 2, atol=1e-5)


def test_the_iqp_kernel():
    x, classifier = rows(3), kernels.IQPKernel(C=1, repeats=2)
    classifier.fit(x, LABELS[:, 0])
    states = np.array([state(iqp(row, 2), 3) for row in as_angles(x)])
    np.testing.assert_allclose(classifier.gram(x[:2]), abs(states[:2].conj() @ states.T) ** 2, atol=1e-10)


def test_the_projected_kernel():
    x, classifier = rows(2), kernels.ProjectedKernel(0, C=1, gamma_factor=0.1, time=0.4, trotter_steps=3)
    classifier.fit(x, LABELS[:, 0])
    paulis, vectors = (cirq.X, cirq.Y, cirq.Z), []
    for row in as_angles(x):
        gates = [rot(angles, qubit) for angles, qubit in zip(classifier.starts, Q, strict=False)]
        for _, i, pauli in itertools.product(range(3), range(2), paulis):
            angle, both = row[i] * 0.4 / 3 * 2, np.kron(cirq.unitary(pauli), cirq.unitary(pauli))
            gates.append(cirq.MatrixGate(np.cos(angle / 2) * np.eye(4) - 1j * np.sin(angle / 2) * both)(Q[i], Q[i + 1]))
        vectors.append(expectations(state(gates, 3), [pauli(qubit) for pauli in paulis for qubit in Q[:3]]))
    vectors = np.array(vectors)
    distances = ((vectors[:2, None] - vectors) ** 2).sum(-1)
    np.testing.assert_allclose(classifier.gram(x[:2]), np.exp(-0.1 / vectors[:2].var() / 2 * distances), atol=1e-10)


def test_training_stops_once_two_windows_agree_within_half_a_standard_error():
    def losses(drop):
        return [9.0, 9.0, *[drop - 1, drop + 1] * 100, *[-1, 1] * 100]

    assert is_flat(losses(0.035)) and not is_flat(losses(0.036)) and not is_flat(losses(0)[1:])


def test_a_network_learns_and_stops_by_itself():
    (x, y), (x_test, y_test) = task.load("stand-in", 2, None)
    classifier = task.CLASSIFIERS["reuploading"](0, learning_rate=0.1, most_steps=3000, layers=1, read="single")
    classifier.fit(x, y)
    assert classifier.has_converged and not is_flat(classifier.losses[:-1])
    assert np.mean(classifier.predict(x_test) == y_test) > 0.85


def test_a_size_that_they_lack_takes_the_nearest_settings_and_has_no_reference():
    cells = {tuple(cell.labels.values()): cell for cell in STUDIES["bowles-circuit-centric"].cells}
    four, five = cells[4, "Hidden manifold"], cells[5, "Hidden manifold"]
    assert five.settings["model_args"] == four.settings["model_args"]
    assert four.settings["model_args"] == {"learning_rate": 0.001, "copies": 1, "layers": 5, "most_steps": 10_000}
    assert four.reference and not five.reference


def test_a_data_file_is_read_its_gaps_are_named_and_its_results_stand_beside_theirs(tmp_path, capsys):
    (x, y), _ = task.load("stand-in", 2, None)
    arrays = {"x_train": x, "y_train": y, "x_test": np.array([[1, 1], [-1, -1]]), "y_test": np.array([1, 1])}
    np.savez(tmp_path / "data.npz", **{f"linearly_separable/2/{name}": array for name, array in arrays.items()})
    assert cli.main(["run", "bowles-svc", f"--bowles={tmp_path / 'data.npz'}", f"--results={tmp_path}"]) == 1
    assert "lacks the array 'two_curves/2/x_train'" in capsys.readouterr().err
    tables = overviews(STUDIES.all(), read_rows(tmp_path / "rows.jsonl"))
    assert "| SVC | 1/45 | 2 | 50.0 | 100.0 | 50.0 | 0 of 1 |" in tables["bowles"]
    assert "| 2 | – / 100.0 | – / 99.3 | 50.0 / 100.0 |" in tables["bowles on linearly_separable"]


def test_all_goes_on_without_their_data_and_says_so(tmp_path, capsys):
    assert cli.main(["run", "all", "--minutes=0", f"--results={tmp_path}"]) == 0
    assert "left out: bowles-iqp-kernel" in capsys.readouterr().err
