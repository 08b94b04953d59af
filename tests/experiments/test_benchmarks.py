"""The benchmark's parts, without timing anything."""

import numpy as np
import pytest

from experiments.benchmarks import ratios, survey
from experiments.benchmarks.tensorflow_steps import tfq_steps, tfqnn_steps
from experiments.benchmarks.workloads import WORKLOADS
from tests.oracle import HAS_TFQ


# The loss and the gradient's norm from TensorCircuit, PennyLane and TensorFlow Quantum.
@pytest.mark.parametrize(
    ("name", "loss", "norm"),
    [
        ("wine-qnnn", 1.49008, 1.00547),
        ("synthetic-qenn", 0.82604, 0.80209),
        ("reupload-8", 1.00717, 0.01876),
        ("reupload-16", 0.99993, 0.00660),
        ("noisy-reupload-6", 0.98742, 0.04815),
        ("random-4x100x32", 1.07546, 0.66536),
        ("hamiltonian-10x5x32", 1.23776, 0.71283),
        ("amplitude-10x6x32", 0.88310, 0.20301),
    ],
)
def test_workloads_give_what_other_libraries_give(name, loss, norm):
    work = WORKLOADS[name]
    found, gradient = tfqnn_steps(work, *work.inputs(work.rows))(1)
    assert [float(found), np.linalg.norm(gradient)] == pytest.approx([loss, norm], abs=1e-5)


@pytest.mark.skipif(not HAS_TFQ, reason="needs the tfq extra")
def test_tensorflow_quantum_does_the_same_work():
    work = WORKLOADS["reupload-4"]
    ours, theirs = (steps(work, *work.inputs(3))(1)[1] for steps in (tfqnn_steps, tfq_steps))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(("plain_ms", "ratio"), [(1.0, "**20x**"), (5.0, "**2x**")])
def test_the_ratio_is_to_the_fastest_rival_and_only_short_steps_use_xla(plain_ms, ratio):
    times = {"tfqnn": plain_ms, "tfqnn-xla": 0.5, "pennylane-jax": 30.0, "tfq": 10.0}
    rows = [{"name": "reupload-4", "library": key, "step_ms": ms, "first_call_s": 1} for key, ms in times.items()]
    assert f"| tfq | 10 | {ratio} |" in ratios.table(rows)


def test_the_survey_holds_quick_rivals_to_dense_and_lists_the_worst_first():
    def rows(name, ours, forward, step):
        found = [{"library": rival, "forward_ms": forward, "step_ms": step} for rival in survey.ENTRIES[name].rivals]
        for library, time in (("interfaces", ours), ("dense", 1.0)):
            found.append({"library": library} | {f"{interface}_ms": time for interface in survey.INTERFACES})
        return [row | {"name": name} for row in found]

    table = survey.ratio_table([*rows("random-2x3x1", 1.2, 0.5, 6.0), *rows("random-8x25x1", 2.0, 1.0, 3.0)])
    worst, best = table.splitlines()[2:]
    assert worst.startswith("| random-8x25x1 | **2 D** | **1.5x** |")
    assert best.startswith("| random-2x3x1 | 1.2 D | 5x |")
