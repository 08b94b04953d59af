"""The registered models. They turn settings, which are plain data, into arguments of `tfqnn.models`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cirq
import keras
import numpy as np

import tfqnn
from experiments.registry import MODELS
from experiments.study import Settings

_DIGITS = 10


def build(settings: Settings, x_train: np.ndarray) -> keras.Model:
    keras.utils.set_random_seed(settings["seed"])  # for layers that take no seed of their own
    return MODELS[settings["model"]](x_train, settings["seed"], **settings.get("model_args", {}))


def _options(
    noise: str | None = None, natural_gradient: bool = False, weight_decay: float = 0.0, **options: Any
) -> dict[str, Any]:
    if noise:
        options["noise"] = {"melbourne": tfqnn.noise.melbourne}[noise]()
    if natural_gradient:
        options["gradient"] = tfqnn.NaturalGradient("block_diagonal")
    if weight_decay:
        options["kernel_regularizer"] = tfqnn.models.NormDecay(weight_decay)
    return options


def _scaling(x: np.ndarray, centre: float = math.pi / 2, span: float = math.pi) -> keras.Layer:
    scaling = tfqnn.layers.AngleScaling(centre - span / 2, centre + span / 2)
    scaling.adapt(x)
    return scaling


def _each_z(qubits: int) -> list[cirq.PauliString]:
    return [cirq.PauliString(cirq.Z(qubit)) for qubit in cirq.LineQubit.range(qubits)]


def _mean_z(qubits: int) -> cirq.PauliSum:
    return cirq.PauliSum.from_pauli_strings(_each_z(qubits)) / qubits


def _with_weighted_sum(x: np.ndarray, layers: list[keras.Layer]) -> keras.Sequential:
    return keras.Sequential([keras.Input(x.shape[1:]), *layers, keras.layers.Dense(1, "tanh")])


def _qian(
    network: Callable[..., keras.Sequential],
    x: np.ndarray,
    seed: int,
    scaled: bool = False,
    readout: str = "first",
    **options: Any,
) -> keras.Model:
    features = x.shape[1]
    observables = {"first": None, "mean": _mean_z(features), "weighted": _each_z(features)}[readout]
    scaling = _scaling(x) if scaled else None
    model = network(features, observables=observables, scaling=scaling, seed=seed, **_options(**options))
    return _with_weighted_sum(x, model.layers) if readout == "weighted" else model


def _patch_observable(readout: str, count: int) -> Any:
    """A name from the table, or else one Pauli on one qubit, such as "Z4"."""
    qubits, zs = cirq.LineQubit.range(count), _each_z(count)
    named = {
        "product": math.prod(zs),
        "mean": _mean_z(count),
        "mean X": sum(map(cirq.X, qubits)) / count,
        "mean ZZ": sum(zs[index - 1] * zs[index] for index in range(count)) / count,
    }
    return named[readout] if readout in named else getattr(cirq, readout[0])(qubits[int(readout[1:])])


def _dou(
    network: Callable[..., keras.Sequential], x: np.ndarray, seed: int, readout: str | None = None, **options: Any
) -> keras.Model:
    """An activation may be named from `tfqnn.activations`. `bias` and ±`spread` are where the weights start."""
    if readout:
        options["observable"] = _patch_observable(readout, options.get("kernel_size", 3) ** 2)
    for name in {"activation", "last_activation"} & set(options):
        options[name] = getattr(tfqnn.activations, options[name], options[name])
    if "bias" in options:
        options["bias_initializer"] = keras.initializers.Constant(options.pop("bias"))
    if spread := options.pop("spread", None):
        options["kernel_initializer"] = keras.initializers.RandomUniform(-spread, spread, seed=seed)
    return network(x.shape[1:], seed=seed, **_options(**options))


MODELS.add("qnnn", partial(_qian, tfqnn.models.qnnn))
MODELS.add("qenn", partial(_qian, tfqnn.models.qenn))
MODELS.add("qfe_dense", partial(_dou, tfqnn.models.qfe_dense))
MODELS.add("qfe_gap", partial(_dou, tfqnn.models.qfe_gap))


@MODELS.register("qcnn")
def qcnn(x: np.ndarray, seed: int, **options: Any) -> keras.Model:
    return tfqnn.models.qcnn(x.shape[1:], seed=seed, **_options(**options))


@MODELS.register("cnn")
def cnn(x: np.ndarray, seed: int, **shape: Any) -> keras.Model:
    return tfqnn.models.cnn(x.shape[1:], seed=seed, **shape)


@MODELS.register("mlp")
def mlp(x: np.ndarray, seed: int, hidden: int, scaled: bool = True) -> keras.Model:
    if x.ndim > 2:
        return tfqnn.models.mlp(x.shape[1:], _DIGITS, hidden, seed=seed)
    return tfqnn.models.mlp(x.shape[1], 1, hidden, scaling=_scaling(x, 0.0, 2.0) if scaled else None, seed=seed)


@MODELS.register("pqc")
def pqc(x: np.ndarray, seed: int, span: float, spread: float, **options: Any) -> keras.Model:
    """Features scaled to `span` times π, a `PQC` whose weights start within ±`spread`, and a weighted sum of its Zs."""
    initializer = keras.initializers.RandomUniform(-spread, spread, seed=seed)
    circuit = tfqnn.layers.PQC(kernel_initializer=initializer, seed=seed, **_options(**options))
    return _with_weighted_sum(x, [_scaling(x, span=span * math.pi), circuit])
