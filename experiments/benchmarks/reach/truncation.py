"""What Pauli propagation trains, and how wrong it is: `python -m experiments.benchmarks.reach.truncation JOB [MNIST]`.

A job is a key of `MODELS`, which trains a classifier, or of `CIRCUITS`, whose errors are held against the exact engine.
`MNIST` is a local copy of Keras's `mnist.npz`.
"""

from __future__ import annotations

import json
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cirq
import keras
import numpy as np

import tfqnn
from experiments.benchmarks.reach.trajectories import root_mean_square
from experiments.store import Row

_LIMITS = (tfqnn.PauliPropagation(max_weight=3), tfqnn.PauliPropagation(max_terms=300))
_BATCH = 32


def _rms(values: Any) -> float:
    return float(f"{root_mean_square(values):.3g}")


def _last_z(qubits: int) -> cirq.PauliString:
    return cirq.Z(cirq.LineQubit(qubits - 1))


def _small() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=0.3, seed=0)


class Model(NamedTuple):
    """A classifier of two of MNIST's digits, which are resized to `shape` and scaled to angles of up to pi / 2."""

    layer: Callable[[], Any]
    shape: tuple[int, int]
    digits: tuple[int, int]
    epochs: int
    learning_rate: float = 0.02
    images: int = 1024

    @property
    def steps(self) -> int:
        return self.epochs * self.images // _BATCH


def _qcnn(qubits: int, **options: Any) -> Any:
    engine = tfqnn.PauliPropagation(max_terms=10_000)
    return tfqnn.layers.PQC("conv_pool", observables=_last_z(qubits), engine=engine, seed=0, **options)


def _qenn(ansatz: str) -> Any:
    engine = tfqnn.PauliPropagation(max_terms=300)
    return tfqnn.layers.QENN(ansatz, 8, noise=tfqnn.noise.generic(100), engine=engine, seed=0)


MODELS = {
    "conv_pool, 32 qubits": Model(lambda: _qcnn(32, kernel_initializer=_small()), (4, 8), (0, 1), 10),
    "conv_pool, 1,024 qubits": Model(lambda: _qcnn(1024, kernel_initializer=_small()), (32, 32), (0, 1), 10),
    "noisy QENN, qaoa": Model(lambda: _qenn("qaoa"), (10, 10), (3, 5), 6, learning_rate=0.05),
    "noisy QENN, rot_cnot": Model(lambda: _qenn("rot_cnot"), (10, 10), (3, 5), 6, learning_rate=0.05),
    "5x5 kernel of sim14, depth 4": Model(
        lambda: tfqnn.layers.QFEConv2D(
            4,
            5,
            strides=3,
            ansatz="sim14",
            depth=4,
            observable=_last_z(13),
            engine=tfqnn.PauliPropagation(max_terms=1000),
            seed=0,
        ),
        (14, 14),
        (0, 1),
        20,
        learning_rate=0.05,
    ),
}


def _two_digits(model: Model, path: str | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """The first images of the training set, and the whole test set."""
    parts = []
    for (x, y), count in zip(tfqnn.datasets.mnist(path), (model.images, None), strict=True):
        chosen = np.flatnonzero(np.isin(y, model.digits))[:count]
        images = keras.ops.image.resize(x[chosen], model.shape, antialias=True).numpy()
        parts.append((images * np.float32(np.pi / 510), (y[chosen] == model.digits[1]).astype("float32")))
    return parts


def _classifier(layer: Any, shape: tuple[int, ...], model: Model) -> keras.Model:
    """The head sees only the mean of the outputs, so that it cannot learn the task by itself."""
    keras.utils.set_random_seed(0)
    mean = [keras.layers.Reshape((-1, 1)), keras.layers.GlobalAveragePooling1D()]
    head = [keras.layers.BatchNormalization(momentum=0.8, epsilon=1e-10), keras.layers.Dense(1)]
    network = keras.Sequential([keras.Input(shape), layer, *mean, *head])
    loss, accuracy = keras.losses.BinaryCrossentropy(from_logits=True), keras.metrics.BinaryAccuracy(threshold=0)
    # The steps must end small, or the normalization's moving mean lags behind by more than the outputs vary.
    schedule = keras.optimizers.schedules.CosineDecay(model.learning_rate, model.steps)
    network.compile(keras.optimizers.Adam(schedule), loss, metrics=[accuracy])
    return network


def train(model: Model, path: str | None = None) -> Iterator[Row]:
    """First the timed run. Then the errors, and the accuracy that the head alone reaches on the untrained circuit."""
    (x, y), (x_test, y_test) = _two_digits(model, path)
    start, layer = time.perf_counter(), model.layer()
    if not isinstance(layer, tfqnn.layers.QFEConv2D):
        x, x_test = x.reshape(len(x), -1), x_test.reshape(len(x_test), -1)

    def accuracy_of(network: keras.Model) -> float:
        network.fit(x, y, batch_size=_BATCH, epochs=model.epochs, verbose=0)
        return round(network.evaluate(x_test, y_test, verbose=0)[1], 4)

    network = _classifier(layer, x.shape[1:], model)
    built, first_weights = time.perf_counter(), layer.get_weights()
    row = {"steps": model.steps, "accuracy": accuracy_of(network)}
    row |= {"build_s": round(built - start, 1), "fit_and_test_s": round(time.perf_counter() - built, 1)}
    yield row | {"peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}
    for name, weights in (("trained", layer.get_weights()), ("first", first_weights)):
        layer.set_weights(weights)
        outputs, error = layer(x_test[:_BATCH]).numpy(), layer.truncation_error(x_test[:_BATCH])
        yield {"weights": name, "spread": _rms(outputs.reshape(-1, len(error)).std(0)), "error": _rms(error)}
    layer.trainable = False
    yield {"accuracy_of_the_head": accuracy_of(_classifier(layer, x.shape[1:], model))}


def _middle(kind: str, ansatz: str, depth: int, qubits: int, noise: Any = None) -> Callable[[Any], Any]:
    def make(engine: Any) -> Any:
        read = _last_z(qubits if ansatz == "conv_pool" else qubits // 2)
        layer = getattr(tfqnn.layers, kind)(ansatz, depth, observables=read, noise=noise, engine=engine, seed=0)
        layer.build((None, qubits))
        return layer

    return make


CIRCUITS = {
    "PQC conv_pool, 16 qubits": _middle("PQC", "conv_pool", 1, 16),
    "PQC conv_pool, 32 qubits": _middle("PQC", "conv_pool", 1, 32),
    "PQC sim14 x2, 20 qubits": _middle("PQC", "sim14", 2, 20),
    "PQC efficient_su2 x4, 16 qubits": _middle("PQC", "efficient_su2", 4, 16),
    "PQC strongly_entangling x3, 14 qubits": _middle("PQC", "strongly_entangling", 3, 14),
    "QENN rot_cnot x6, 18 qubits": _middle("QENN", "rot_cnot", 6, 18),
    "QENN qaoa x8, 16 qubits": _middle("QENN", "qaoa", 8, 16),
    "PQC conv_pool, 12 qubits, depolarized": _middle("PQC", "conv_pool", 1, 12, cirq.depolarize(0.001)),
    "QENN rot_cnot x4, 12 qubits, on a device": _middle("QENN", "rot_cnot", 4, 12, tfqnn.noise.generic(12)),
}


def errors(make: Callable[[Any], Any]) -> Iterator[Row]:
    """The real RMS error, against the exact engine, and its estimate: at random weights, and after 200 steps.

    The task is the sign of a sum of cosines, so the optimizer wants outputs of ±1, which random circuits are far from.
    """
    exact = make("auto")
    rng, features = np.random.default_rng(0), exact.input_spec.axes[-1]
    x, held_out = (rng.uniform(0, np.pi, (rows, features)).astype("float32") for rows in (640, 16))
    y = np.sign(np.cos(x[:, features // 2 - 2 : features // 2 + 1]).sum(1) + np.cos(x[:, -1]))
    for limits in _LIMITS:
        keras.utils.set_random_seed(0)
        network = keras.Sequential([keras.Input((features,)), layer := make(limits)])
        network.compile(keras.optimizers.Adam(0.05), "mse")
        for weights, epochs in (("random", 0), ("trained", 10)):
            network.fit(x, y, batch_size=_BATCH, epochs=epochs, verbose=0)
            exact.set_weights(layer.get_weights())
            truth, outputs = exact(held_out).numpy(), layer(held_out).numpy()
            sizes = {"outputs": outputs, "exact": truth, "error": outputs - truth}
            sizes["estimate"] = layer.truncation_error(held_out)
            yield {"limits": str(limits), "weights": weights} | {name: _rms(each) for name, each in sizes.items()}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The truncation error is large")
    name, *others = sys.argv[1:]
    if name not in MODELS | CIRCUITS:
        sys.exit(f"There is no job {name!r}. Choose from {[*MODELS, *CIRCUITS]}.")
    for found in train(MODELS[name], *others) if name in MODELS else errors(CIRCUITS[name]):
        print(json.dumps({"name": name} | found), flush=True)
