"""Trains a routed, noisy, sampled model under two seeds."""

import json

import keras
import numpy as np

import tfqnn


def run(seed):
    keras.utils.set_random_seed(seed)
    layer = tfqnn.layers.QENN("qaoa", 1, noise=tfqnn.noise.melbourne(), shots=20)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3), layer])
    model.compile("adam", "mse")
    x = np.linspace(0, 3, 40).reshape(8, 5)
    losses = model.fit(x, np.ones((8, 3)), batch_size=4, epochs=2, verbose=0).history["loss"]
    return [losses, [weights.tolist() for weights in model.get_weights()], str(layer.to_circuit(x[0, :3]))]


if __name__ == "__main__":
    print(json.dumps({seed: run(seed) for seed in (0, 1)}))
