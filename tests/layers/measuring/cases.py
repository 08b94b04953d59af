"""A circuit for each form of measurement, reset and classical control."""

import json

import cirq
import numpy as np
import sympy

from tests.layers.measuring.all_runs import mean_state
from tests.oracle import resolve
from tfqnn.layers import CircuitLayer

A, B, C = QUBITS = cirq.LineQubit.range(3)
X, V, W, M, N = sympy.symbols("x v w m n")
START = cirq.Circuit(
    cirq.ry(X + 1)(A), cirq.rx(V + 0.7)(B), cirq.ry(0.9)(C), cirq.CNOT(A, C), cirq.XX(A, B) ** 0.3, cirq.rx(W)(C)
)
OBSERVABLES = [cirq.Z(A), cirq.X(A) + cirq.Y(B), cirq.Z(B) * cirq.X(C), cirq.Y(C) + cirq.Z(A) * cirq.Z(C)]
VALUES, ROW = {"v": 0.4, "w": -0.8}, np.array([[0.3]])
CONFUSION = np.array([[0.9, 0.1], [0.3, 0.7]])
JOINT_CONFUSION = np.array([[7, 1, 1, 1], [0, 6, 3, 1], [2, 0, 8, 0], [1, 2, 3, 4]]) / 10
ROUND = cirq.FrozenCircuit(cirq.measure(A, key="m"), cirq.ry(W)(B).with_classical_controls("m"), cirq.H(A))


def turn(*conditions):
    return cirq.ry(W + X)(C).with_classical_controls(*conditions)


FORMS = {
    "key": [cirq.measure(A, key="m"), turn("m")],
    "unread": [cirq.measure(A, B, key="m"), cirq.rx(W)(A)],
    "reset": [cirq.reset(A), cirq.CNOT(C, A), cirq.rx(W)(A)],
    "reuse": [cirq.measure(A, key="m"), cirq.reset(A), cirq.CNOT(B, A), turn("m")],
    "own qubit": [cirq.measure(C, key="m"), turn("m"), cirq.Z(C).with_classical_controls("m")],
    "two bits": [cirq.measure(A, B, key="m", invert_mask=(True,)), turn("m"), turn(sympy.Eq(M, 2))],
    "two keys": [cirq.measure(A, key="m"), cirq.measure(B, key="n"), turn("m", "n"), turn(M > N), turn(M ^ N)],
    "indexed": [cirq.measure(A, B, key="m"), turn(sympy.Eq(sympy.IndexedBase("m")[1], 0))],
    "mask": [cirq.measure(A, B, key="m"), turn(cirq.BitMaskKeyCondition("m", -1, 2, True, bitmask=2))],
    "repeated key": [
        [cirq.measure(A, key="m"), cirq.H(A), turn("m"), cirq.measure(A, key="m")],
        [cirq.S(C), turn(cirq.KeyCondition(cirq.MeasurementKey("m"), 0)), cirq.S(C), turn("m")],
    ],
    "confusion": [cirq.measure(A, key="m", invert_mask=(True,), confusion_map={(0,): CONFUSION}), turn("m")],
    "joint confusion": [cirq.measure(A, B, key="m", confusion_map={(1, 0): JOINT_CONFUSION}), turn(M > 1)],
    "pauli": [cirq.measure_single_paulistring(-cirq.X(A) * cirq.Y(B), key="m"), turn("m")],
    "wide gate": [cirq.measure(A, key="m"), cirq.FSimGate(W, V)(B, C).with_classical_controls("m")],
    "channels": [
        [cirq.measure(A, key="m"), cirq.amplitude_damp(0.3)(A), cirq.reset(B).with_classical_controls("m")],
        [cirq.measure(C, key="n"), cirq.H(C), cirq.depolarize(0.2)(A).with_classical_controls("n")],
    ],
    "subcircuit": [
        cirq.CircuitOperation(ROUND, 2, qubit_map={A: B, B: A}, param_resolver={W: V}, use_repetition_ids=True),
        cirq.CircuitOperation(ROUND, measurement_key_map={"m": "n"}),
        cirq.CircuitOperation(cirq.FrozenCircuit(turn("n"), cirq.T(C))).with_classical_controls("1:m"),
    ],
}


def mean_outputs(circuit, noise=None):
    state = mean_state(circuit, noise)
    return [np.trace(cirq.PauliSum.wrap(observable).matrix(QUBITS) @ state).real for observable in OBSERVABLES]


def bound(circuit):
    return resolve(circuit, VALUES | {"x": ROW.item()})


def layer_of(circuit, observables=None, **options):
    layer = CircuitLayer(circuit, [X], observables, weight_symbols=[V, W], **options)
    layer.build(ROW.shape)
    layer.set_values(VALUES)
    return layer


def reloaded(layer):
    copy = CircuitLayer.from_config(json.loads(json.dumps(layer.get_config())))
    copy.build(ROW.shape)
    copy.set_values(VALUES)
    return copy


def circuit_of(form):
    return START + cirq.Circuit(FORMS[form])
