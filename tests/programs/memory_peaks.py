"""The estimated bytes of a training step, and how far the process's resident memory really rose during it."""

import gc
import json
import re
from itertools import pairwise
from pathlib import Path

import cirq
import tensorflow as tf

import tfqnn
from tests.oracle import step_of
from tfqnn.layers import PQC, QENN
from tfqnn.planning.cost import Workload

LINE = cirq.LineQubit.range(18)
HOPPING = sum(pauli(a) * pauli(b) for a, b in pairwise(LINE) for pauli in (cirq.X, cirq.Y))
CASES = {
    "warm-up": (QENN, {"shots": 5}, (2, 3)),
    "states": (QENN, {}, (1, 21)),
    "Hamiltonian": (QENN, {"observables": [HOPPING]}, (2, 18)),
    "shots, wide": (QENN, {"shots": 1}, (1, 17)),
    "shots, many rows": (QENN, {"shots": 1}, (2**13, 8)),
    "amplitudes": (PQC, {"encoding": "amplitude"}, (2**16, 2**6)),
    "full metric": (QENN, {"gradient": tfqnn.NaturalGradient("full")}, (1, 16)),
}


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def estimate_and_peak(kind, options, shape):
    x = tf.random.uniform(shape)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = status("VmRSS")
    layer = kind("sim15", 2, engine="state_vector", **options)
    layer.build(shape)
    tf.function(step_of(layer, layer.kernel), autograph=False)(x)
    return layer.simulation.plan(Workload(shape[0])).memory, status("VmHWM") - before


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(2)
    tf.config.threading.set_inter_op_parallelism_threads(2)
    print(json.dumps({name: estimate_and_peak(*case) for name, case in CASES.items()}))
