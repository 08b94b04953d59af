"""Writes `qiskit.json`. It needs Qiskit, but not tfqnn: `python make_qiskit.py UNITARY.qasm CONTROLLED.qasm`.

The two files hold `to_qasm` of `circuit_to_write` and `controlled_circuit_to_write` in `tests/circuits/test_qasm.py`.
"""

import json
import sys
from pathlib import Path

import numpy as np


def main(unitary_text, controlled_text):
    import qiskit
    from qiskit import QuantumCircuit, QuantumRegister, qasm2, qasm3
    from qiskit.circuit import Parameter, library
    from qiskit.quantum_info import Statevector, random_unitary
    from qiskit_aer import AerSimulator

    rng = np.random.default_rng(0)

    def state(circuit):
        amplitudes = Statevector(circuit.remove_final_measurements(inplace=False)).reverse_qargs().data
        return np.stack([amplitudes.real, amplitudes.imag], axis=1).round(12).tolist()

    def angles(count):
        return rng.uniform(-7, 7, count).round(3).tolist()

    def case(circuit, writer, keeps_phase=False):
        text, values = writer.dumps(circuit), angles(circuit.num_parameters)
        names = [line.split()[-1].rstrip(";") for line in text.splitlines() if line.startswith("input")]
        bound = state(circuit.assign_parameters(values))
        return {
            "text": text,
            "values": dict(zip(names, values, strict=True)),
            "state": bound,
            "keeps_phase": keeps_phase,
        }

    gates = QuantumCircuit(QuantumRegister(3, "z"), QuantumRegister(1, "ancilla"))
    for qubit in range(4):
        gates.u(*angles(3), qubit)
    for name, gate in library.get_standard_gate_name_mapping().items():
        if name not in ("measure", "reset", "delay", "global_phase"):
            gates.append(gate.base_class(*angles(len(gate.params))), rng.permutation(4)[: gate.num_qubits].tolist())
    gates.mcx([0, 3, 2], 1)
    gates.cx(0, 1, ctrl_state=0)
    gates.append(library.RYGate(0.3).control(2, ctrl_state=1, annotated=False), [2, 0, 1])
    gates.unitary(random_unitary(4, seed=0), [3, 1])
    gates.delay(10, 2)
    gates.measure_all()

    angle, theta = Parameter("angle"), Parameter("θ")
    parameters = library.zz_feature_map(2, reps=1).compose(library.efficient_su2(2, reps=1, parameter_prefix="w"))
    parameters.append(library.real_amplitudes(2, reps=1, parameter_prefix="v").to_gate(), [1, 0])
    parameters.rx(angle.sin() * theta**2 / 3 + (angle / 9).arccos() + abs(theta).log() - 1e-7, 0)
    parameters.cu(angle, theta, -angle, 0.5, 1, 0)
    parameters.delay(10, 0)
    parameters.rzz(angle * theta, 0, 1)
    parameters.measure_all()

    small = library.efficient_su2(3, reps=1, entanglement="full").assign_parameters(angles(12))
    routed = qiskit.transpile(
        small, basis_gates=["rz", "sx", "x", "ecr"], coupling_map=[[0, 1], [1, 2]], seed_transpiler=0
    )
    read = {
        f"{name}, {version}": case(circuit, writer)
        for name, circuit in {"every gate": gates, "transpiled": routed}.items()
        for version, writer in ((2, qasm2), (3, qasm3))
    }
    read["parameters, 3"] = case(parameters, qasm3)

    # Each gate that needs no definition, by its name. Qiskit's writer uses only some of them.
    lines = ['OPENQASM 2.0; include "qelib1.inc"; qreg q[5]; u(1,2,3) q;']
    for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS:
        if gate.name not in ("delay", "u0"):
            qubits = ",".join(f"q[{qubit}]" for qubit in rng.permutation(5)[: gate.num_qubits])
            lines.append(f"{gate.name}({','.join(map(str, angles(gate.num_params)))}) {qubits};")
    text = "\n".join(lines)
    read["qelib1.inc"] = {
        "text": text,
        "values": {},
        "state": state(QuantumCircuit.from_qasm_str(text)),
        "keeps_phase": True,
    }

    named = []
    for ansatz, qubits, depth in [("real_amplitudes", 4, 3), ("efficient_su2", 3, 2), ("efficient_su2", 2, 1)]:
        encoding, trained = library.zz_feature_map(qubits, reps=1), getattr(library, ansatz)(qubits, reps=depth)
        x, w = angles(qubits), angles(trained.num_parameters)
        whole = encoding.assign_parameters(x).compose(trained.assign_parameters(w))
        named.append({"ansatz": ansatz, "depth": depth, "x": x, "weights": w, "state": state(whole)})

    counts = AerSimulator().run(QuantumCircuit.from_qasm_str(controlled_text), shots=20).result().get_counts()
    (outcome,) = counts
    written = {
        "state": state(QuantumCircuit.from_qasm_str(unitary_text)),
        "bits": [int(bit) for bit in reversed(outcome.split()[0])],
    }
    source = f"Texts and values from Qiskit {qiskit.__version__} (Apache-2.0). States are in Cirq's qubit order."
    content = {"source": source, "read": read, "named": named, "written": written}
    Path(__file__).with_name("qiskit.json").write_text(json.dumps(content, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*(Path(name).read_text(encoding="utf-8") for name in sys.argv[1:]))
