"""The library passes over a change in TensorFlow's private names in silence. These tests do not."""

import gc
import re
import runpy
import sys
import weakref
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import tfqnn
from tfqnn.engines.graph import tensorflow_internals as internals
from tfqnn.engines.graph.gradients import custom_gradient

SCALAR = tf.TensorSpec([])


def while_tracing(question, **options):
    answers = []
    tf.function(lambda: answers.append(question()), autograph=False, **options).get_concrete_function()
    return answers[0]


def test_no_other_file_uses_private_names():
    private = re.compile(r"tensorflow\.python|tf\.__internal__|outer_graph|mark_as_unsaveable")
    sources = Path(tfqnn.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text("utf-8"))] == ["tensorflow_internals.py"]


def test_traced_graphs_are_listed_from_the_inside_out():
    def inner():
        return tf.constant([graph.name for graph in internals.traced_graphs()])

    def outer():
        return tf.function(inner, autograph=False)()

    assert tf.function(outer, autograph=False)().numpy().tolist() == [b"inner", b"outer"]
    assert not list(internals.traced_graphs())


def test_xla_is_noticed():
    assert while_tracing(internals.may_be_under_xla, jit_compile=True)
    assert while_tracing(lambda: while_tracing(internals.may_be_under_xla), jit_compile=True)
    assert not while_tracing(internals.may_be_under_xla)


def test_an_export_is_noticed(tmp_path):
    def answer(x):
        return x * 0 + float(internals.may_be_exported())

    model, ones = keras.Sequential([keras.Input((1,)), keras.layers.Lambda(answer)]), tf.ones([1, 1])
    assert model.predict(ones, verbose=0).item() == 0
    model.export(tmp_path / "keras", verbose=False)
    module = tf.Module()
    module.serve = tf.function(answer, input_signature=[tf.TensorSpec([1, 1])], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "plain"))
    for name in ("keras", "plain"):
        assert tf.saved_model.load(tmp_path / name).serve(ones) == 1


def test_an_export_can_be_refused(tmp_path):
    module = tf.Module()
    module.serve = tf.function(lambda x: internals.refuse_export("Not this.") or x, [SCALAR], autograph=False)
    with pytest.raises(ValueError, match="Not this"):
        tf.saved_model.save(module, str(tmp_path))


def test_a_custom_gradient_does_not_keep_its_graph_alive():
    def doubled(x):
        return custom_gradient(lambda x: (2 * x, lambda upstream: upstream * x))(x)

    graph = weakref.ref(tf.function(doubled, autograph=False).get_concrete_function(SCALAR).graph)
    gc.collect()
    assert graph() is None


def test_missing_names_break_neither_the_import_nor_a_call(monkeypatch):
    def without_private_names():
        with monkeypatch.context() as patch:
            for module in ("framework.ops", "saved_model.save_context"):
                patch.setitem(sys.modules, f"tensorflow.python.{module}", None)
            patch.delattr(tf.__internal__, "get_enclosing_xla_context")
            fresh = runpy.run_path(internals.__file__)
            fresh["free_gradients_with_graph"]()
            return fresh["may_be_exported"](), fresh["may_be_under_xla"]()

    assert while_tracing(without_private_names) == (True, True)
