"""What an export serves, and which layers it refuses."""

import cirq
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfqnn
from tests.layers.cases import data
from tests.oracle import TFQ
from tfqnn.layers import PQC, QFEConv2D


def test_a_chunked_export_serves_any_batch(tmp_path):
    model = keras.Sequential([keras.Input((None, None, 1)), QFEConv2D(2, 3, depth=2)])
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    for x in (data((3, 3, 1), 1), data((20, 12, 1), 77), data((4, 4, 1), 0)):
        np.testing.assert_allclose(served.serve(x), model(x), atol=1e-5)


def test_an_export_keeps_its_shots(tmp_path):
    model, x = keras.Sequential([keras.Input((2,)), PQC(shots=100, gradient="parameter_shift", seed=0)]), data((2,), 50)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    first, second = served.serve(x), served.serve(x)
    assert not np.array_equal(first, second)
    np.testing.assert_allclose(first, tfqnn.reconfigure(model, shots=None)(x), atol=0.45)


@pytest.mark.parametrize("engine", [TFQ, "qsim"])
def test_other_engines_save_but_export_only_through_reconfigure(engine, tmp_path):
    model, x = keras.Sequential([keras.Input((2,)), PQC(engine=engine)]), data((2,))
    model.save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").layers[0].options.engine == engine
    with pytest.raises(ValueError, match=r"tfqnn.reconfigure\(model"):
        model.export(tmp_path / "served", verbose=False)
    assert not (tmp_path / "served").exists()
    tfqnn.reconfigure(model, engine="auto").export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    np.testing.assert_allclose(served.serve(x), model(x), atol=1e-5)


@pytest.mark.parametrize("engine", [TFQ, "qsim", cirq.Simulator()], ids=["tfq", "qsim", "sampler"])
def test_no_format_exports_another_engine(engine, tmp_path, monkeypatch):
    def convert(model, filepath, *args, **kwargs):
        """Traces as Keras's converters do, which are too heavy to install."""
        archive = keras.export.ExportArchive()
        archive.track_and_add_endpoint("serve", model, [tf.TensorSpec((None, 1))]).get_concrete_function()

    shots = 10 if isinstance(engine, cirq.Sampler) else None
    model = keras.Sequential([keras.Input((1,)), PQC(engine=engine, shots=shots)])
    convert(model, tmp_path)  # tracing alone is no export
    for kind in ("onnx", "openvino", "litert"):
        monkeypatch.setattr(f"keras.src.export.export_{kind}", convert)
        with pytest.raises(ValueError, match="which no export can hold"):
            model.export(tmp_path / "m", format=kind)
    with pytest.raises(ValueError, match="draws shots, which format='onnx' cannot"):
        tfqnn.reconfigure(model, engine="auto", shots=10).export(tmp_path / "m", format="onnx")
    with pytest.raises(ValueError, match="which no export can hold"):
        tf.saved_model.save(model, str(tmp_path / "m"))
