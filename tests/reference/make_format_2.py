"""Wrote format_2.keras, and its layers' outputs. Never run it again: the file stands for those that users hold."""

from pathlib import Path

import cirq
import keras
import numpy as np
import sympy

import tfqnn
from tfqnn.layers import PQC, QENN, CircuitLayer, QFEConv2D
from tfqnn.noise import generic, melbourne


class Misreading(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return (
            [cirq.bit_flip(0.1).on_each(operation.qubits), operation] if cirq.is_measurement(operation) else operation
        )


def model_with_every_new_argument():
    a, b, c = cirq.LineQubit.range(3)
    x, y, v, w = sympy.symbols("x y v w")
    plain = cirq.Circuit(cirq.ry(x + v)(a), cirq.X(b) ** w, cirq.CNOT(a, b), cirq.rx(y)(c), cirq.CZ(b, c))
    measured = plain + cirq.Circuit(
        cirq.measure(a, key="m"),
        cirq.rx(v)(b).with_classical_controls("m"),
        cirq.reset(a),
        cirq.measure(c, b, key="end", invert_mask=(True,)),
    )
    projectors = [cirq.ProjectorString({a: 1, c: 0}, 0.5), cirq.X(b)]
    features, image = keras.Input((2,), name="features"), keras.Input((2, 2, 1), name="image")
    state = keras.Input((8,), dtype="complex64", name="state")
    on_features = [
        PQC("real_amplitudes", readout="probabilities", readout_qubits=[b, a], noise=melbourne(), mitigation="readout"),
        PQC("efficient_su2", encoding="zz_feature_map", readout="state_vector", engine="native"),
        QENN(readout="density_matrix", readout_qubits=[b], noise=generic(3)),
        PQC(readout="probabilities", noise=Misreading(), gradient=tfqnn.SPSA()),
        CircuitLayer(measured, [x, y], readout="probabilities"),
        CircuitLayer(plain, [x, y], projectors, weight_groups={"first": [v]}),
        PQC("tree", readout="samples", shots=50, seed=1),
    ]
    outputs = [layer(features) for layer in on_features]
    outputs.append(PQC("conv_pool", encoding="state", readout_qubits=[c])(state))
    outputs.append(CircuitLayer(plain, [x, y], input_state=True, noise=cirq.depolarize(0.02))([state, features]))
    outputs.append(QFEConv2D(1, 2, observable=[cirq.Z(a), cirq.Z(b)])(image))
    outputs.append(CircuitLayer(plain, readout="probabilities")(features[:, :0]))
    return keras.Model([features, image, state], outputs)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    model, rng, path = model_with_every_new_argument(), np.random.default_rng(0), Path(__file__).with_name("format_2")
    inputs = {"features": rng.uniform(-2, 2, (2, 2)), "image": rng.uniform(0, 3, (2, 2, 2, 1))}
    inputs["state"] = np.array([cirq.testing.random_superposition(8, random_state=seed) for seed in (0, 1)])
    model.save(path.with_suffix(".keras"))
    np.savez(path, *model(list(inputs.values())), **inputs)
