"""The contract that every layer keeps, as `Dense` does."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cirq
import keras
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfqnn
from tests.oracle import ENGINES, HAS_TFQ, expectations, random_case
from tfqnn.layers import PQC, QENN, CircuitLayer, QFEConv2D

CASE = random_case(3, gates=["crx", "zz", "fsim"], width=2)
LAYERS = {
    "CircuitLayer": (CASE.layer, (2,)),
    "PQC": (lambda **options: PQC("sim14", **options), (3,)),
    "QENN": (lambda **options: QENN(input_scaling=True, **options), (2,)),
    "QFEConv2D": (lambda **options: QFEConv2D(2, (1, 2), **options), (2, 3, 2)),
}
every_layer = pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)
QUBIT, OTHER = cirq.LineQubit.range(2)
X, W = sympy.symbols("x w")
ROTATIONS = cirq.Circuit(cirq.ry(X)(QUBIT), cirq.rx(W)(QUBIT))
MANY_TURNS = cirq.CircuitOperation(ROTATIONS.freeze(), 10**6, use_repetition_ids=False)


def data(shape, rows=6):
    return np.random.default_rng(0).uniform(-1, 1, (rows, *shape)).astype("float32")


def sandwich(layer, shape):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [keras.Input(shape), keras.layers.Dense(shape[-1]), layer, keras.layers.Flatten(), keras.layers.Dense(1)]
    )


def train(model, x, epochs=4, **compile_options):
    model.compile(keras.optimizers.SGD(0.05), "mse", **compile_options)
    return model.fit(x, np.ones(len(x)), batch_size=4, epochs=epochs, shuffle=False, verbose=0).history["loss"]


@every_layer
def test_fit_takes_the_same_steps_on_every_engine(make, shape):
    model, x = sandwich(make(seed=0), shape), data(shape)
    copies = [
        tfqnn.reconfigure(model, engine=engine) for engine in ["state_vector", "pauli", "qsim", *["tfq"] * HAS_TFQ]
    ]
    before = model.get_weights()
    losses = train(model, x)
    assert losses[-1] < losses[0]
    assert all(np.abs(old - new).max() > 0 for old, new in zip(before, model.get_weights(), strict=True))
    for copy in copies:
        np.testing.assert_allclose(train(copy, x), losses, atol=1e-3)


@every_layer
def test_fit_under_xla_takes_the_same_steps(make, shape):
    model, x = sandwich(make(seed=0), shape), data(shape)
    copy = tfqnn.reconfigure(model)
    np.testing.assert_allclose(train(copy, x, jit_compile=True), train(model, x), atol=1e-5)
    assert copy.jit_compile


@every_layer
@pytest.mark.parametrize("engine", ENGINES[1:])
def test_empty_batches_and_nan_rows(make, shape, engine):
    layer, x = make(engine=engine), data(shape)
    clean = layer(x).numpy()
    assert layer(x[:0]).shape == (0, *clean.shape[1:])
    x[2] = np.nan
    outputs = layer(x).numpy()
    assert np.isnan(outputs[2]).any()
    np.testing.assert_allclose(np.delete(outputs, 2, 0), np.delete(clean, 2, 0), atol=1e-6)


@every_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_angles_in_float32(make, shape, policy):
    x = 100 * data(shape)
    half, full = make(dtype=policy, seed=0), make(seed=0)
    outputs = half(x)
    assert (outputs.dtype, half.kernel.dtype) == (policy.removeprefix("mixed_"), "float32")
    np.testing.assert_array_equal(tf.cast(outputs, tf.float32), tf.cast(tf.cast(full(x), outputs.dtype), tf.float32))


@every_layer
def test_regularizer_constraint_and_freezing(make, shape):
    layer = make(kernel_regularizer=keras.regularizers.L2(0.5), kernel_constraint="non_neg", seed=0)
    model, x = sandwich(layer, shape), data(shape)
    assert model.losses[0].numpy() == pytest.approx(0.5 * np.sum(layer.kernel.numpy() ** 2), rel=1e-5)
    assert layer.kernel.numpy().min() < 0
    train(model, x, epochs=1)
    assert layer.kernel.numpy().min() >= 0
    layer.trainable = False
    frozen, first = layer.kernel.numpy(), model.layers[0].kernel.numpy()
    train(model, x, epochs=1)
    np.testing.assert_array_equal(layer.kernel, frozen)
    assert not np.array_equal(model.layers[0].kernel, first)


@pytest.mark.parametrize("name", ["CircuitLayer", "PQC", "QENN"])
def test_leading_axes_of_unknown_length(name):
    make, shape = LAYERS[name]
    layer, x = make(), data((2, 3, *shape))
    inputs = keras.Input((None, 3, *shape))
    model = keras.Model(inputs, layer(inputs))
    flat = layer(x.reshape(-1, *shape)).numpy()
    assert model.output_shape == (None, None, 3, flat.shape[-1])
    np.testing.assert_allclose(model.predict(x, batch_size=4, verbose=0), flat.reshape(6, 2, 3, -1), atol=1e-6)


@pytest.mark.parametrize("name", ["CircuitLayer", "PQC", "QENN"])
def test_to_circuit_is_what_the_layer_runs(name):
    make, shape = LAYERS[name]
    layer, x = make(), data(shape)
    outputs = layer(x)
    circuit = layer.to_circuit(x[0])
    observables = CASE.observables if name == "CircuitLayer" else list(map(cirq.Z, sorted(circuit.all_qubits())))
    np.testing.assert_allclose(outputs[0], expectations(circuit, observables), atol=1e-5)


class Hybrid(keras.Model):
    def __init__(self, depth=1, **kwargs):
        super().__init__(**kwargs)
        self.quantum, self.heads, self._depth = PQC(depth=depth), [keras.layers.Dense(1)], depth
        self.offset = self.add_weight((), "ones")

    def call(self, inputs):
        return self.heads[0](self.quantum(inputs)) / self._depth + self.offset


def test_a_subclassed_model_trains_and_reconfigures():
    model, x = Hybrid(depth=2), data((3,))
    losses = train(model, x)
    assert losses[-1] < losses[0]
    copy = tfqnn.reconfigure(model, engine="qsim")
    assert (copy.quantum.options.engine, model.quantum.options.engine) == ("qsim", "auto")
    assert copy.evaluate(x, np.ones(6), verbose=0) == pytest.approx(model.evaluate(x, np.ones(6), verbose=0), abs=1e-5)
    before = model.get_weights()
    copy.fit(x, np.zeros(6), verbose=0)
    for old, kept, trained in zip(before, model.get_weights(), copy.get_weights(), strict=True):
        assert np.array_equal(old, kept)
        assert not np.array_equal(old, trained)


def test_reconfigure_copies_nested_and_shared_layers():
    shared, inputs, offset = PQC(), keras.Input((2,)), 0.5
    inner = keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda t: t + offset), QENN()])
    model, x = keras.Model(inputs, shared(inner(shared(inputs)))), data((2,))
    model.compile("adam", lambda truth, guess: (truth - guess) ** 4, metrics=[keras.metrics.MeanAbsoluteError()])
    copy = tfqnn.reconfigure(model, engine="pauli")
    np.testing.assert_allclose(copy.evaluate(x, x, verbose=0), model.evaluate(x, x, verbose=0), atol=1e-5)
    np.testing.assert_allclose(copy(x), model(x), atol=1e-5)
    assert len(copy.weights) == 2
    assert not {id(weight) for weight in copy.weights} & {id(weight) for weight in model.weights}
    with pytest.raises(TypeError, match="only the simulation options"):
        tfqnn.reconfigure(model, depth=3)


class _Scale(keras.layers.Layer):
    factor = 1.0

    def call(self, inputs):
        return self.factor * inputs


def test_reconfigure_keeps_state_that_is_in_no_config():
    lookup, scaler, scale = keras.layers.IntegerLookup(output_mode="one_hot"), keras.layers.Normalization(), _Scale()
    lookup.adapt(np.array([5, 7, 7]))
    scaler.adapt(3 + data((3,)))
    scale.factor = 3.0
    model, x = keras.Sequential([keras.Input((), dtype="int64"), lookup, PQC(), scaler, scale]), np.array([5, 7, 9])
    np.testing.assert_allclose(tfqnn.reconfigure(model, engine="pauli")(x), model(x), atol=1e-4)


class _Indirect(keras.Model):
    def __init__(self, route):
        super().__init__()
        self.quantum = PQC(seed=0)
        self.route = route(self)

    def through(self, inputs):
        return self.quantum(inputs)

    def call(self, inputs):
        return self.route(inputs)


def test_reconfigure_never_leaves_a_copy_calling_the_original():
    model, x, noise = _Indirect(lambda model: model.through), data((2,)), cirq.depolarize(0.2)
    model(x)
    np.testing.assert_allclose(tfqnn.reconfigure(model, noise=noise)(x), PQC(seed=0, noise=noise)(x), atol=1e-6)
    with pytest.raises(ValueError, match="holds one of its layers"):
        tfqnn.reconfigure(_Indirect(lambda model: lambda inputs: model.quantum(inputs)), noise=noise)


def test_reconfigure_seeds_each_layer_apart():
    inputs = keras.Input((2,))
    model = keras.Model(inputs, [PQC(kernel_initializer="zeros")(inputs) for _ in range(2)])
    first, second = (tfqnn.reconfigure(model, shots=10, seed=0)(data((2,), 50)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(*first)


@every_layer
def test_a_global_mixed_policy(make, shape, request):
    expected = sandwich(make(seed=0), shape)(data(shape))
    keras.config.set_dtype_policy("mixed_float16")
    request.addfinalizer(lambda: keras.config.set_dtype_policy("float32"))
    model = sandwich(make(seed=0), shape)
    np.testing.assert_allclose(model(data(shape)), expected, atol=1e-2)
    losses = train(model, data(shape))
    assert losses[-1] < losses[0]


def test_the_policy_can_change_after_a_call():
    layer, x = PQC(), data((2,))
    before = layer(x)
    layer.dtype_policy = "float64"
    np.testing.assert_allclose(layer(x), before, atol=1e-6)


def test_second_derivatives():
    layer = CircuitLayer(ROTATIONS, [X], [cirq.Z(QUBIT)], engine="state_vector")
    x = tf.constant([[0.3], [1.1]])
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = layer(x)
        slope = inner.gradient(y, x)
    np.testing.assert_allclose(outer.gradient(slope, x), -y, atol=1e-5)


def test_weights_follow_their_order():
    a, b, c = sympy.symbols("w10 w2 first")
    circuit = cirq.Circuit(cirq.ry(X + c)(QUBIT), cirq.ry(a + 2 * b)(QUBIT))
    for order, angle in (
        (None, 0.1 + 2 * 0.2 + 0.4),
        (["w2", a, c], 2 * 0.1 + 0.2 + 0.4),
        ([a, c, b], 0.1 + 0.2 + 0.8),
    ):
        layer = CircuitLayer(circuit, [X], cirq.Z(QUBIT), weight_symbols=order)
        layer.build((None, 1))
        layer.kernel.assign([0.1, 0.2, 0.4])
        assert layer(np.zeros((1, 1))).numpy().item() == pytest.approx(np.cos(angle), abs=1e-6)


def test_input_scaling_starts_as_no_scaling():
    x = data((3,))
    np.testing.assert_allclose(QENN(input_scaling=True, seed=1)(x), QENN(seed=1)(x), atol=1e-5)


def test_explain_names_what_reaches_no_output():
    layer = PQC(depth=1, observables=cirq.Z(cirq.LineQubit(0)))
    layer.build((None, 13))
    text = layer.explain()
    assert "Qubits simulated: 1 of 13" in text
    assert "Features that reach no output: 12 of 13 (1-12)" in text
    assert "Weights that reach no output: 37 of 39" in text


@pytest.mark.parametrize(
    ("observables", "fault"),
    [
        ([cirq.Z(QUBIT)], "no weight reaches any output"),
        ([cirq.Z(OTHER)], "no feature reaches any output"),
        ([cirq.Z(cirq.q(2))], "no weight and no feature reaches any output"),
        ([cirq.Z(QUBIT) * cirq.Z(OTHER), cirq.Z(cirq.q(2))], r"outputs \[1\] are constant"),
    ],
)
def test_a_layer_that_cannot_learn_warns_when_it_is_built(observables, fault):
    layer = CircuitLayer(cirq.Circuit(cirq.ry(X)(QUBIT), cirq.rx(W)(OTHER)), [X], observables)
    with pytest.warns(UserWarning, match=fault):
        layer.build((None, 1))


def test_a_layer_without_weights_or_with_amplitudes_does_not_warn():
    with warnings.catch_warnings(action="error", category=UserWarning):
        CircuitLayer(ROTATIONS, [X, W], cirq.Z(cirq.LineQid(0, 2))).build((None, 2))
        PQC(encoding="amplitude").build((None, 4))


class _Opaque(cirq.testing.SingleQubitGate):
    pass


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: CASE.layer().build((None, 5)), ValueError, "5 features, but `input_symbols` names 2"),
        (lambda: PQC().build((None, None)), ValueError, "known number of features"),
        (lambda: CircuitLayer(ROTATIONS, ["y"], cirq.Z(QUBIT)), ValueError, r"`input_symbols` names \['y'\]"),
        (lambda: CircuitLayer(ROTATIONS, [X, X], cirq.Z(QUBIT)), ValueError, "`input_symbols` repeats"),
        (lambda: CircuitLayer(ROTATIONS, {X}, cirq.Z(QUBIT)), TypeError, "ordered list"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(QUBIT), weight_symbols=[]), ValueError, r"\['w'\] are unbound"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(QUBIT), weight_symbols=[X, W]), ValueError, "stand in both"),
        (lambda: PQC(cirq.Circuit(cirq.KrausChannel([np.eye(2)], key="k")(QUBIT))), ValueError, "`ansatz`.*no `key`"),
        (lambda: CircuitLayer(ROTATIONS + _Opaque().on(QUBIT), [X], cirq.Z(QUBIT)), ValueError, "Cannot simulate"),
        (lambda: CircuitLayer(ROTATIONS, [X], 1j * cirq.Z(QUBIT)), ValueError, "`observables` must be Hermitian"),
        (lambda: CircuitLayer(ROTATIONS, [X], []), ValueError, "`observables` is empty"),
        (lambda: CircuitLayer(ROTATIONS, [X], "Z"), TypeError, "Pauli strings or sums"),
        (lambda: CircuitLayer("circuit", [X], cirq.Z(QUBIT)), TypeError, "`circuit` must be"),
        (lambda: PQC(observables=cirq.Z(cirq.LineQubit(5))).build((1, 2)), ValueError, "the circuit does not have"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(cirq.q("a"))), ValueError, "a kind of qubit that the circuit"),
        (lambda: CircuitLayer(ROTATIONS, [X], cirq.Z(QUBIT) + cirq.Z(cirq.q(0, 0))), ValueError, "GridQubit.*a kind"),
        (lambda: PQC(observables=cirq.Z(cirq.q("a"))).build((1, 127)), ValueError, r"LineQubit\(7\), \.\.\.\]\.$"),
        (lambda: PQC("sim20"), ValueError, "sim19"),
        (lambda: PQC(observables={cirq.Z(QUBIT), cirq.Z(OTHER)}), TypeError, "`observables` must be an ordered list"),
        (lambda: PQC(qubits=QUBIT), TypeError, "`qubits` must be a number or a list"),
        (lambda: PQC(noise=cirq.X**W), ValueError, "`noise` cannot hold symbols"),
        (lambda: PQC(noise=cirq.ConstantQubitNoiseModel(cirq.X**W)).build((1, 2)), ValueError, "`noise` holds"),
        (lambda: PQC(dtype="int32"), ValueError, "`dtype` must be"),
        (lambda: PQC()([data((2,))] * 2), ValueError, "takes one tensor"),
        (lambda: PQC(encoding="amplitude")(np.array([[1, 1j]])), TypeError, "takes real features"),
        (lambda: PQC(depth=0), ValueError, "`depth`"),
        (lambda: PQC(depth=200_000).build((1, 2)), ValueError, "at most 1,000,000 operations"),
        (lambda: PQC(encoding="iqp").build((1, 2000)), ValueError, "at most 1,000,000 operations"),
        (lambda: PQC().build((1, 10_001)), ValueError, "at most 10,000 qubits"),
        (
            lambda: CircuitLayer(cirq.Circuit(MANY_TURNS), [X], cirq.Z(QUBIT)),
            ValueError,
            "at most 1,000,000 operations",
        ),
        (lambda: PQC(engine="aer"), ValueError, "`engine` must be one of"),
        (lambda: PQC(engine="qsim", dtype="float64"), ValueError, "float32 only"),
        (lambda: PQC(gradient="finite"), ValueError, "`gradient` must be"),
        (lambda: PQC().explain(), ValueError, "not built yet"),
        (lambda: PQC().to_circuit([0.0]), ValueError, "not built yet"),
        (lambda: QENN("sim15", depth=4).build((None, 40)), ValueError, r"too large: it needs about [\d.]+ [GT]iB"),
        (lambda: QENN("sim15", depth=4, engine="qsim").build((None, 40)), ValueError, "too large"),
    ],
)
def test_bad_input_names_its_cause(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_missing_tfq_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_quantum", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[tfq\]"'):
        PQC(engine="tfq")


def test_threads_can_predict_at_once():
    model, x = sandwich(QENN(), (4,)), data((4,), 40)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: (model(rows), model.predict(rows, verbose=0)), np.split(x, 8)))
    for outputs in zip(*found, strict=True):
        np.testing.assert_allclose(np.concatenate(outputs), model(x), atol=1e-6)
