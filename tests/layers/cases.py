"""A small layer of each kind, and a model to train it in. A new row of `LAYERS` is held to the whole contract."""

import cirq
import keras
import numpy as np
import pytest

from tests.oracle import random_case
from tfqnn.layers import PQC, QENN, QFEConv2D

CASE = random_case(3, gates=["crx", "zz", "fsim"], width=2)
LAYERS = {
    "CircuitLayer": (CASE.layer, (2,)),
    "PQC": (lambda **options: PQC("sim14", **options), (3,)),
    "QENN": (lambda **options: QENN(input_scaling=True, **options), (2,)),
    "QFEConv2D": (lambda **options: QFEConv2D(2, (1, 2), **options), (2, 3, 2)),
}
every_layer = pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)


def data(shape, rows=6):
    return np.random.default_rng(0).uniform(-1, 1, (rows, *shape)).astype("float32")


def sandwich(layer, shape):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [keras.Input(shape), keras.layers.Dense(shape[-1]), layer, keras.layers.Flatten(), keras.layers.Dense(1)]
    )


def train(model, x, epochs=4, **compile_options):
    model.compile(keras.optimizers.SGD(0.05), "mse", **compile_options)
    return model.fit(x, np.ones(len(x)), batch_size=4, epochs=epochs, shuffle=False, verbose=0).history["loss"]


class AfterEntanglers(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return [operation, cirq.depolarize(0.05, 2).on(*operation.qubits)] if len(operation.qubits) == 2 else operation
