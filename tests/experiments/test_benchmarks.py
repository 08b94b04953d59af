"""The benchmark's parts, without timing anything."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from experiments.benchmarks import kernels, ratios, survey
from experiments.benchmarks.tensorflow_steps import tfq_steps, tfqnn_steps
from experiments.benchmarks.workers import Workers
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
        ("classifier-10x4x32", 0.02452, 0.03231),
        ("born-12x4x1", 1.85944, 1.81801),
        ("qcnn-states-12x4x32", 1.00178, 0.13031),
    ],
)
def test_workloads_give_what_other_libraries_give(name, loss, norm):
    work = WORKLOADS[name]
    found, gradient = tfqnn_steps(work, *work.inputs(work.rows))(1)
    assert [float(found), np.linalg.norm(gradient)] == pytest.approx([loss, norm], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "loss", "norm"), [("mixed-7x6x300", 0.97554, 0.29680), ("damped-7x3x12", 0.98732, 0.28186)]
)
def test_two_rows_of_the_other_gates_give_what_lightning_and_tensorcircuit_give(name, loss, norm):
    work = replace(WORKLOADS[name], rows=2)
    found, gradient = tfqnn_steps(work, *work.inputs(2))(1)
    assert [float(found), np.linalg.norm(gradient)] == pytest.approx([loss, norm], abs=2e-5)


@pytest.mark.skipif(not HAS_TFQ, reason="needs the tfq extra")
def test_tensorflow_quantum_does_the_same_work():
    work = WORKLOADS["reupload-4"]
    ours, theirs = (steps(work, *work.inputs(3))(1)[1] for steps in (tfqnn_steps, tfq_steps))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def step_rows(name, times):
    return [{"name": name, "library": library, "step_ms": ms} for library, ms in times.items()]


@pytest.mark.parametrize(("plain_ms", "ratio", "reached"), [(1.0, "20x", "160%"), (5.0, "2x", "**16%**")])
def test_the_ratio_is_to_the_fastest_rival_and_only_short_steps_use_xla(plain_ms, ratio, reached):
    times = {"tfqnn": plain_ms, "tfqnn-xla": 0.5, "release": 1.0, "release-xla": 0.8, "pennylane-jax": 30.0, "tfq": 10}
    table = ratios.ratio_table(step_rows("reupload-4", times))
    assert f"| tfq | 10 | {ratio} |" in table
    assert table.endswith(f"| 1x release 0.3.0 | {reached} |")


def test_each_contest_is_held_to_its_own_yardstick_and_the_worst_comes_first():
    rows = [
        *step_rows("qfe-conv", {"tfqnn": 10.0, "release": 20.0, "tensorcircuit": 6000.0}),
        *step_rows("sim14-kernel", {"tfqnn": 10.0, "release": 90.0}),
        *step_rows("noisy-qfe-conv", {"tfqnn": 20.0, "release": 40.0, "tfq": 1e6}),
    ]
    lines = [line.strip("| ").split(" | ") for line in ratios.ratio_table(rows).splitlines()[2:]]
    reached = [(cells[0], cells[-1]) for cells in lines]
    assert reached == [("noisy-qfe-conv", "**75%**"), ("sim14-kernel", "150%"), ("qfe-conv", "200%")]


def test_the_survey_holds_quick_rivals_to_dense_and_lists_the_worst_first():
    def rows(name, ours, forward, step):
        found = [{"library": rival, "forward_ms": forward, "step_ms": step} for rival in survey.ENTRIES[name].rivals]
        for library, time in (("interfaces", ours), ("dense", 1.0), ("release", 1.0)):
            found.append({"library": library} | {f"{interface}_ms": time for interface in survey.INTERFACES})
        return [row | {"name": name} for row in found]

    table = survey.ratio_table([*rows("random-2x3x1", 1.2, 0.5, 7.2), *rows("random-8x25x1", 2.0, 6.0, 3.0)])
    worst, best = table.splitlines()[2:]
    assert worst.startswith("| random-8x25x1 | **3x** | **1.5x** | **3x** | **3x** | 3x | **1.5x** | **2** |")
    assert best.startswith("| random-2x3x1 | 1.2 D | 6x | 1.2 D | 1.2 D | 1.2 D | 6x | 1.2 |")


def test_the_release_runs_from_its_own_folder_and_a_failed_worker_is_replaced(tmp_path):
    (tmp_path / "tfqnn").mkdir()
    (tmp_path / "tfqnn" / "__init__.py").write_text("raise SystemExit('this is the release')")
    (tmp_path / "tensorflow.py").touch()  # spares the test two slow imports
    (tmp_path / "cirq.py").touch()
    workers = Workers(Path(sys.executable), tmp_path)
    try:
        with pytest.raises(RuntimeError, match="this is the release"):
            workers.call("release", "timing.measure", "release", "reupload-4")
        assert workers.call("release", "ratios.figure", 1234.5) == "1,230"
    finally:
        workers.stop()


def test_the_kernel_is_that_of_qiskit_squlearn_and_pennylane():
    gram = kernels.LIBRARIES["tfqnn"].make(8)(kernels.features(8, 4))
    np.testing.assert_allclose(gram[0], [1, 0.5934713, 0.6386513, 0.3882231], atol=1e-5)
