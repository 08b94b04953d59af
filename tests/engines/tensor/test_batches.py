"""How the tensor engines divide a batch, whether or not its size is known."""

from dataclasses import replace
from functools import partial

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.engines.tensor.forcing import force_plan
from tests.oracle import assert_matches, layered_case, step_of, value_and_gradients
from tfqnn.engines.plan import by_batch_size
from tfqnn.engines.tensor import choice, division
from tfqnn.planning import tuning
from tfqnn.planning.methods import Method


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("method", "noise", "last"),
    [
        (Method.ROWS_FIRST, None, cirq.X),
        (Method.ROWS_LAST, None, cirq.Z),
        (Method.DENSITY, cirq.bit_flip(0.1), cirq.X),
    ],
)
def test_an_unknown_batch_may_have_any_size(monkeypatch, method, noise, last, training):
    """Training takes chunks as large as memory allows. Otherwise they are small, and overlap."""
    engine = force_plan(monkeypatch, method)
    per_row = 64 if noise else 16
    monkeypatch.setattr(tuning, "PART_ELEMENTS", 11 * per_row)
    monkeypatch.setattr(tuning, "CHUNK_ELEMENTS", 8 * per_row)
    case = layered_case(3, noise=noise)
    case = replace(case, observables=[*case.observables, last(cirq.LineQubit(0))])
    layer, x = case.layer(engine=engine), np.random.default_rng(0).uniform(0, 3, (5, 3)).astype("float32")
    assert_matches(layer, case.expected, x)
    expected = value_and_gradients(layer, x, np.ones((5, 4)))

    monkeypatch.setattr(division, "threads", lambda: 2)
    side_by_side, run = [], division.Division.run
    monkeypatch.setattr(
        division.Division, "run", lambda self, *rest: side_by_side.append(self.at_once) or run(self, *rest)
    )

    # Under a tape a layer plans for training, so a graph that serves is traced before it meets one.
    function = step_of(layer, layer.kernel) if training else partial(layer)
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([None, 3]))
    step = traced if training else step_of(traced, layer.kernel)
    assert "While" in str(traced.graph.as_graph_def())
    assert set(side_by_side) == {1 if training else 2}
    for copies in (0, 1, 7, 19):
        values, slopes, gradient = step(tf.tile(x, [copies, 1]))
        np.testing.assert_allclose(values, np.tile(expected[0], (copies, 1)), atol=1e-5)
        np.testing.assert_allclose(slopes, np.tile(expected[1], (copies, 1)), atol=1e-5)
        np.testing.assert_allclose(gradient, copies * expected[2], atol=1e-4)


def test_an_export_folds_a_large_batch_and_evolves_a_small_one(monkeypatch, tmp_path):
    limits = []
    monkeypatch.setattr(choice, "by_batch_size", lambda *plans: limits.append(plans[2]) or by_batch_size(*plans))
    monkeypatch.setattr(choice, "plan_polynomial", lambda *_: None)
    case = layered_case(6, reupload=False, seed=1)
    layer, x = case.layer(), np.random.default_rng(0).uniform(0, 3, (2, 6)).astype("float32")
    assert_matches(layer, case.expected, x)
    expected = value_and_gradients(layer, x, np.ones((2, 4)))
    keras.Sequential([keras.Input((6,)), layer]).export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)

    compiled = tf.function(step_of(layer), input_signature=[tf.TensorSpec([None, 6])], jit_compile=True)
    for copies in (1, limits[0]):
        rows = tf.tile(x, [copies, 1])
        for found in (step_of(served.serve)(rows), compiled(rows)):
            for ours, theirs in zip(found, expected, strict=False):
                np.testing.assert_allclose(ours, np.tile(theirs, (copies, 1)), atol=1e-5)
