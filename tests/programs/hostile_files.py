"""Loads corrupt and oversized files, each within caps on memory and time. Prints the wanted and the actual errors."""

import json
import resource
import signal
import sys
import zipfile
from functools import partial, reduce
from pathlib import Path

import cirq
import keras
import sympy

import tfqnn
from tests.noise.devices import path_edges, properties
from tfqnn.layers import QENN, CircuitLayer, QFEConv2D

# Processor time, so that a busy machine cannot fail a refusal. One that did the work would take hours.
MOST_SECONDS, MOST_BYTES = 10, 2**31
HUGE = 10**9


class OverTime(BaseException):
    pass


def outcome(load):
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        load()
    except (ValueError, TypeError) as error:  # Keras passes some on as TypeErrors
        return str(error)[-600:]
    except (OverTime, Exception) as error:
        return type(error).__name__
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "loaded"


def impose_caps():
    def stop(*_):
        raise OverTime

    signal.signal(signal.SIGPROF, stop)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + MOST_BYTES, size + MOST_BYTES))


def edited_file(path, layer, shape, edit):
    """A .keras file whose quantum layer's config was changed."""
    keras.Sequential([keras.Input(shape), layer]).save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"])
    edit(config["config"]["layers"][1]["config"])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, content)
    return partial(keras.saving.load_model, path)


def nested(inner, wrap, depth):
    return reduce(lambda value, _: wrap(value), range(depth), inner)


def model_cases(folder):
    qubit = cirq.LineQubit(0)
    own = CircuitLayer(cirq.Circuit(cirq.rx(sympy.Symbol("x"))(qubit)), ["x"], cirq.Z(qubit)), (1,)
    named, convolution = (QENN(), (2,)), (QFEConv2D(1, 2), (3, 3, 1))
    noisy = QENN(noise=tfqnn.noise.melbourne()), (2,)
    turn = ["rx", [0], "x"]

    def put(**changes):
        return lambda config: config.update(changes)

    def holding(operation, **changes):
        return lambda config: config["circuit"].update(moments=[[turn], [operation]], **changes)

    def angle(tree):
        return holding(["rx", [0], {"angle": tree}])

    edits = {
        "a newer layer": (named, put(format_version=99), "Upgrade tfqnn"),
        "a newer circuit": (own, holding(turn, version=99), "Upgrade tfqnn"),
        "depth": (named, put(depth=HUGE), "operations"),
        "depth and width": (named, put(depth=10**5, qubits=100), "operations"),
        "all pairs": (named, put(ansatz="sim5", qubits=2000), "operations"),
        "qubits": (named, put(qubits=HUGE), "qubits"),
        "kernel size": (convolution, put(kernel_size=[HUGE, HUGE], padding="same"), "kernel_size"),
        "filters": (convolution, put(filters=HUGE), "too large"),
        "listed qubits": (own, holding(turn, qubits=list(range(20_000))), "more than 10000 qubits"),
        "repetitions": (own, holding({"repeated": [[[turn]], HUGE]}), "more than 1000000 operations"),
        "nested repetitions": (own, holding(nested(turn, lambda op: {"repeated": [[[op]], 9]}, 12)), "more than"),
        "nested tags": (own, holding(nested(turn, lambda op: {"tagged": [op, []]}, 100)), "nested more than"),
        "a deep angle": (own, angle(nested("x", lambda tree: ["sin", tree], 100)), "nested more than"),
        "a wide angle": (own, angle(["add", *["x"] * 20_000]), "more than 10000 terms"),
        "a tower of powers": (own, angle(nested(9, lambda tree: ["pow", 9, tree], 9)), "finite"),
        "a matrix's shape": (own, holding(["matrix", [0], {"array": [[HUGE, HUGE], "AAAA"]}]), "Cannot load"),
        "a wide channel": (own, holding(["depolarize", [0], 0.1, HUGE]), "cannot take"),
        "a lost field": (named, lambda config: config["built"].pop("template"), "damaged"),
        "a placement": (noisy, lambda c: c["built"]["realization"].update(placement=[[0, HUGE, HUGE]]), "damaged"),
        "a device": (noisy, lambda config: config["noise"]["device"].update(qubits=None), "qubits"),
    }
    for number, (name, ((layer, shape), edit, wanted)) in enumerate(edits.items()):
        yield name, wanted, edited_file(folder / f"{number}.keras", layer, shape, edit)


def calibration_cases(folder):
    device = properties(path_edges(3))
    texts = {
        "cut short": (json.dumps(device)[:-9], "not valid JSON"),
        "nested": ("[" * 10**6, "nested too deeply"),
        "padded": (" " * 2**25, "larger than"),
        "a long number": ('{"qubits": 1' + "0" * 10**6 + "}", "not valid JSON"),
        "many qubits": (json.dumps(device | {"qubits": [[]] * 10**6}), "qubits"),
        "many gates": (json.dumps(device | {"gates": [{}] * 10**6}), "gates"),
        "a far qubit": (json.dumps(device | {"gates": [device["gates"][0] | {"qubits": [HUGE]}]}), "qubits"),
    }
    for number, (name, (text, wanted)) in enumerate(texts.items()):
        (path := folder / f"{number}.json").write_text(text)
        yield f"calibration: {name}", wanted, partial(tfqnn.noise.from_ibm_properties, path)


if __name__ == "__main__":
    cases = [*model_cases(Path(sys.argv[1])), *calibration_cases(Path(sys.argv[1]))]
    impose_caps()
    print(json.dumps({name: [wanted, outcome(load)] for name, wanted, load in cases}))
