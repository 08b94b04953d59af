"""A workload's training step on PennyLane, TensorCircuit and MindQuantum, which run in an environment of their own."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.benchmarks.timing import Steps
from experiments.benchmarks.workloads import ERROR_RATE, Term, Workload

# Up to here TensorCircuit gets a Hamiltonian as a dense matrix, and beyond as a sparse one.
_WIDEST_DENSE = 11


def _pennylane_circuit(work: Workload) -> Callable[[Any, Any], Any]:
    import pennylane as qml

    gates = {"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "crx": qml.CRX, "cry": qml.CRY, "crz": qml.CRZ}
    gates |= {"xx": qml.IsingXX, "yy": qml.IsingYY, "zz": qml.IsingZZ}
    gates |= {"h": qml.Hadamard, "t": qml.T, "cnot": qml.CNOT, "cz": qml.CZ, "swap": qml.SWAP}
    channels = {"depolarize": qml.DepolarizingChannel, "damp": qml.AmplitudeDamping}

    def observable(terms: list[Term]) -> Any:
        strings = [qml.prod(*(getattr(qml, p)(q) for p, q in zip(t.paulis, t.qubits, strict=True))) for t in terms]
        coefficients = [term.coefficient for term in terms]
        return strings[0] if coefficients == [1] else qml.Hamiltonian(coefficients, strings)

    observables = list(map(observable, work.observables))

    def circuit(x: Any, w: Any) -> Any:
        if work.amplitudes:
            qml.AmplitudeEmbedding(x, range(work.qubits), normalize=True)
        if work.states:
            qml.StatePrep(x, range(work.qubits))
        for name, qubits, angle in work.gates:
            if angle:
                gates[name](x[..., angle[1]] if angle[0] == "x" else w[angle[1]], qubits)
            elif name in channels:
                channels[name](ERROR_RATE, qubits)
            else:
                gates[name](qubits)
        return [qml.probs(work.measured)] if work.measured else list(map(qml.expval, observables))

    return circuit


def _lightning_node(work: Workload, circuit: Callable[..., Any]) -> Any:
    import pennylane as qml

    device = qml.device("lightning.qubit", wires=work.qubits, c_dtype=np.complex64)
    return qml.QNode(circuit, device, diff_method="adjoint", device_vjp=True)


def lightning_steps(work: Workload, x: np.ndarray, w: np.ndarray, *, learns: bool = True) -> Steps:
    import pennylane as qml

    node = _lightning_node(work, _pennylane_circuit(work))

    def loss(weights: Any) -> Any:
        return qml.numpy.mean((qml.numpy.stack(node(x, weights)) - 1) ** 2)

    if not learns:
        return lambda count: ([loss(w) for _ in range(count)][-1], 0.0)
    gradient = qml.grad(loss)

    def steps(count: int) -> tuple[Any, Any]:
        results = [gradient(qml.numpy.array(w, requires_grad=True)) for _ in range(count)]
        return gradient.forward, results[-1]

    return steps


def pennylane_natural_steps(work: Workload, x: np.ndarray, w: np.ndarray) -> Steps:
    """`QNGOptimizer` on Lightning, with each row's gradient solved against its own block-diagonal metric."""
    import pennylane as qml

    circuit = _pennylane_circuit(work)
    node = _lightning_node(work, lambda v, row: circuit(row, v)[0])
    optimizer = qml.QNGOptimizer(1.0, lam=0.01)
    # The adjoint method refuses the probabilities that the metric reads.
    metric = qml.metric_tensor(qml.QNode(node.func, node.device, diff_method="parameter-shift"), approx="block-diag")

    def row_step(row: Any) -> tuple[Any, Any]:
        start, row = qml.numpy.array(w, requires_grad=True), qml.numpy.array(row, requires_grad=False)
        moved, loss = optimizer.step_and_cost(
            lambda v: (node(v, row) - 1) ** 2, start, metric_tensor_fn=lambda v: metric(v, row)
        )
        return loss, start - moved

    def steps(count: int) -> tuple[Any, Any]:
        losses, gradients = zip(*(row_step(row) for _ in range(count) for row in x), strict=True)
        return np.mean(losses), np.mean(gradients, axis=0)

    return steps


def _jax_steps(model: Callable[[Any, Any], Any], x: np.ndarray, w: np.ndarray, learns: bool) -> Steps:
    import jax

    def loss_of(weights: Any, rows: Any) -> Any:
        return ((model(rows, weights) - 1) ** 2).mean()

    def loss_alone(weights: Any, rows: Any) -> Any:
        loss = loss_of(weights, rows)
        return loss, jax.numpy.full_like(weights, loss)  # moves the weights, so that the loop cannot be skipped

    step = jax.value_and_grad(loss_of) if learns else loss_alone

    @jax.jit
    def steps(weights: Any, rows: Any, count: Any, learning_rate: Any) -> Any:
        def update(_: Any, carried: Any) -> Any:
            loss, gradient = step(carried[0], rows)
            return carried[0] - learning_rate * gradient, loss, gradient

        return jax.lax.fori_loop(0, count, update, (weights, 0.0, weights))[1:]

    return lambda count: steps(w, x, count, 0.0)


def pennylane_jax_steps(work: Workload, x: np.ndarray, w: np.ndarray, *, learns: bool = True) -> Steps:
    import jax.numpy as jnp
    import pennylane as qml

    device = qml.device("default.mixed", wires=work.qubits) if work.is_noisy else qml.device("default.qubit")
    node = qml.QNode(_pennylane_circuit(work), device, interface="jax")
    return _jax_steps(lambda rows, v: work.scale * jnp.stack(node(rows, v)), x, w, learns)


def tensorcircuit_steps(work: Workload, x: np.ndarray, w: np.ndarray, *, learns: bool = True, **readout: Any) -> Steps:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")

    def reader(terms: list[Term]) -> Callable[[Any], Any]:
        if terms == [Term("Z" * len(terms[0].qubits), terms[0].qubits)]:
            return lambda circuit: circuit.expectation_ps(z=list(terms[0].qubits), **readout).real
        strings = np.zeros((len(terms), work.qubits), int)
        for string, term in zip(strings, terms, strict=True):
            string[list(term.qubits)] = ["IXYZ".index(pauli) for pauli in term.paulis]
        tabulate = tc.quantum.PauliStringSum2Dense if work.qubits <= _WIDEST_DENSE else tc.quantum.PauliStringSum2COO
        matrix = tabulate(strings.tolist(), [term.coefficient for term in terms])
        return lambda circuit: tc.templates.measurements.operator_expectation(circuit, matrix)

    readers = list(map(reader, work.observables))

    def model(row: Any, v: Any) -> Any:
        start = {"inputs": row / jax.numpy.linalg.norm(row)} if work.amplitudes else {}
        start = {"inputs": row} if work.states else start
        circuit = (tc.DMCircuit if work.is_noisy else tc.Circuit)(work.qubits, **start)
        for name, qubits, angle in work.gates:
            options = {"theta": (row if angle[0] == "x" else v)[angle[1]]} if angle else {}
            if name == "depolarize":
                name, options = "depolarizing", dict.fromkeys(("px", "py", "pz"), ERROR_RATE / 3)
            elif name == "damp":
                name, options = "amplitudedamping", {"gamma": ERROR_RATE, "p": 1.0}
            getattr(circuit, f"r{name}" if name in ("xx", "yy", "zz") else name)(*qubits, **options)
        if work.measured:
            unread = tuple(qubit for qubit in range(work.qubits) if qubit not in work.measured)
            return work.scale * circuit.probability().reshape([2] * work.qubits).sum(unread)
        return jax.numpy.stack([read(circuit) for read in readers])

    return _jax_steps(jax.vmap(model, (0, None)), x, w, learns)


def mindquantum_steps(work: Workload, x: np.ndarray, w: np.ndarray) -> Steps:
    """A lower bound on a step, for one-qubit rotations, CNOTs and single Pauli strings.

    MindQuantum differentiates one observable per pass, so only one pass is timed, for the sum of the observables. The
    loss and its gradient come from an untimed run for all of them, with which the timed pass must agree.
    """
    import mindquantum as mq

    circuit, rotations = mq.Circuit(), {"rx": mq.RX, "ry": mq.RY, "rz": mq.RZ}
    for name, qubits, angle in work.gates:
        if angle is None:
            circuit += {"cnot": mq.X}[name].on(*reversed(qubits))
            continue
        gate = rotations[name](f"{angle[0]}{angle[1]}").on(*qubits)
        if angle[0] == "x":
            gate.coeff.as_encoder()
            gate.no_grad()
        circuit += gate
    rows = x[:, [int(name[1:]) for name in circuit.encoder_params_name]]
    weights = w[[int(name[1:]) for name in circuit.ansatz_params_name]]
    strings = [
        mq.QubitOperator(" ".join(map("{}{}".format, term.paulis, term.qubits)), term.coefficient)
        for (term,) in work.observables
    ]

    def differentiate(operators: list[Any]) -> Any:
        simulator = mq.Simulator("mqvector", work.qubits, dtype=mq.complex64)
        hamiltonians = [mq.Hamiltonian(operator, dtype=mq.complex64) for operator in operators]
        return simulator.get_expectation_with_grad(hamiltonians, circuit, parallel_worker=os.cpu_count())

    values, _, jacobian = (part.real for part in differentiate(strings)(rows, weights))
    loss, gradient = np.mean((values - 1) ** 2), np.mean(2 * (values - 1)[..., None] * jacobian, axis=(0, 1))
    one_pass = differentiate([sum(strings[1:], strings[0])])
    np.testing.assert_allclose(one_pass(rows, weights)[2].real[:, 0], jacobian.sum(axis=1), atol=1e-3)

    def steps(count: int) -> tuple[Any, Any]:
        for _ in range(count):
            one_pass(rows, weights)
        return loss, gradient

    return steps
