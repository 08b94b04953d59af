"""A tour of tfqnn that needs no download: `python -m tfqnn.demo`. It exits with an error if a comparison fails."""

import contextlib
import importlib.util
import os
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path

import cirq
import keras
import numpy as np
import tensorflow as tf

import tfqnn

_TOLERANCE = 1e-5
_TERMINAL_WIDTH = 100
_SHOWN_QUBITS = 4


@contextlib.contextmanager
def _quiet_logs() -> Iterator[None]:
    """Holds back standard error, and shows it only after a failure. TensorFlow's C++ logs bypass `sys.stderr`."""
    with tempfile.TemporaryFile() as log, os.fdopen(os.dup(2), "wb") as terminal:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception:
            log.seek(0)
            terminal.write(log.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)


def _heading(title: str) -> None:
    print(f"\n{title}\n{'-' * len(title)}", flush=True)


def _compare(label: str, outputs: tf.Tensor, expected: np.ndarray) -> None:
    difference = np.abs(np.asarray(outputs) - expected).max()
    if not difference <= _TOLERANCE:  # NaN fails too
        raise SystemExit(f"{label}: FAILED, the outputs differ by {difference:.1e}")
    print(f"{label}: same outputs (largest difference {difference:.0e})", flush=True)


def _sign_accuracy(outputs: tf.Tensor, labels: np.ndarray) -> str:
    return f"{np.mean(np.sign(outputs)[:, 0] == labels):.1%}"


def _fit(model: keras.Model, x: np.ndarray, y: np.ndarray, epochs: int, batch_size: int) -> None:
    """Runs all passes over the data as one Keras epoch, so that there is one progress bar."""
    batches = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).repeat(epochs)
    # In a log file, the animated bar would take a line per update.
    model.fit(batches.batch(batch_size, drop_remainder=True), shuffle=False, verbose=1 if sys.stdout.isatty() else 2)


def _diagram(circuit: cirq.Circuit) -> str:
    """The gates on the first qubits, with angles in radians, folded to the width of a terminal."""

    def label(operation: cirq.Operation) -> cirq.Operation:
        if len(operation.qubits) > 1 or not isinstance(gate := operation.gate, cirq.EigenGate):
            return operation
        name = f"{type(gate).__name__}({float(gate.exponent) * np.pi:.1f})"
        return cirq.MatrixGate(cirq.unitary(gate), name=name).on(*operation.qubits)

    shown = set(sorted(circuit.all_qubits())[:_SHOWN_QUBITS])
    pages = [cirq.Circuit()]
    for moment in cirq.Circuit(label(op) for op in circuit.all_operations() if shown.issuperset(op.qubits)):
        if max(map(len, str(pages[-1] + moment).splitlines())) > _TERMINAL_WIDTH:
            pages.append(cirq.Circuit())
        pages[-1].append(moment)
    return "\n\n".join(page.to_text_diagram(qubit_order=sorted(shown)) for page in pages)


def _train_on_wine(x: np.ndarray, y: np.ndarray) -> keras.Sequential:
    scaling = tfqnn.layers.AngleScaling()
    scaling.adapt(x)
    model = tfqnn.models.qnnn(x.shape[1], scaling=scaling, seed=0)
    model.compile(keras.optimizers.Adam(0.05), "mse")
    _fit(model, x, y, epochs=40, batch_size=5)
    return model


def _compare_engines(model: keras.Model, x: np.ndarray, expected: np.ndarray) -> None:
    if not importlib.util.find_spec("qsimcirq"):
        print('engine="qsim": skipped, as qsimcirq is not installed')
    else:
        _compare('engine="qsim"', tfqnn.reconfigure(model, engine="qsim")(x), expected)
    if importlib.util.find_spec("tensorflow_quantum"):
        _compare('engine="tfq"', tfqnn.reconfigure(model, engine="tfq")(x), expected)
    else:
        print('engine="tfq": skipped, as TensorFlow Quantum is not installed')


def _save_and_serve(model: keras.Model, x: np.ndarray, expected: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as directory:
        saved, exported = Path(directory, "wine.keras"), str(Path(directory, "wine"))
        model.save(saved)
        _compare("model.save, then keras.saving.load_model", keras.saving.load_model(saved)(x), expected)
        model.export(exported, verbose=False)
        served = tf.saved_model.load(exported)  # named, as it must outlive the call to keep its variables
        _compare("model.export, then tf.saved_model.load", served.serve(x), expected)


def _wine_tour() -> None:
    _heading("1. Train a 13-qubit network on the raw Wine data")
    (x_train, y_train), (x_test, y_test) = tfqnn.datasets.wine()
    model = _train_on_wine(x_train, y_train)
    outputs = model(x_test).numpy()
    print(f"Wine test accuracy: {_sign_accuracy(outputs, y_test)}")

    _heading("2. See what runs")
    scaling, layer = model.layers
    for line in layer.explain().splitlines():
        print(textwrap.fill(line, _TERMINAL_WIDTH, subsequent_indent="    "))
    print(f"\nThe circuit for one wine, on the {_SHOWN_QUBITS} qubits that the readout of qubit 0 can see:\n")
    print(_diagram(layer.to_circuit(scaling(x_test[:1])[0])))

    _heading("3. Check it against qsim")
    _compare_engines(model, x_test, outputs)

    _heading("4. Run the trained weights with the noise of IBM's melbourne")
    noisy = tfqnn.reconfigure(model, noise=tfqnn.noise.melbourne())(x_test)
    print(f"Noisy test accuracy: {_sign_accuracy(noisy, y_test)}")
    print(f"Mean size of the output: {np.abs(outputs).mean():.2f} ideal, {np.abs(noisy).mean():.2f} noisy")

    _heading("5. Save, export and serve it")
    _save_and_serve(model, x_test, outputs)


def _digits_tour() -> None:
    _heading("6. Train a quantum convolution (QFEConv2D) on 8x8 digits")
    (x_train, y_train), (x_test, y_test) = tfqnn.datasets.digits()
    model = tfqnn.models.qfe_dense(x_train.shape[1:], filters=8, units=32, kernel_size=2, padding="same", seed=0)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    _fit(model, x_train, y_train, epochs=10, batch_size=32)
    print(f"Digits test accuracy: {np.mean(np.argmax(model(x_test), axis=1) == y_test):.1%}")


def main() -> None:
    """Runs the tour."""
    start = time.perf_counter()
    keras.utils.set_random_seed(0)
    with _quiet_logs():
        _wine_tour()
        _digits_tour()
    print(f"\nDone in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
