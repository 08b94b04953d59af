"""The quantum convolution of Dou, Zhang and Cui (arXiv:2201.01246)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from numbers import Integral
from typing import Any

import cirq
import keras
import tensorflow as tf

from tfqnn.checks import check_count
from tfqnn.circuits import Template
from tfqnn.compiler.frontend.source import Source
from tfqnn.engines.graph.tensors import size_of, transpose
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.plan import Plan
from tfqnn.layers.base import QuantumLayer, Shape
from tfqnn.layers.blueprint import Blueprint, Choice
from tfqnn.layers.calling.complex_values import check_real
from tfqnn.layers.saving.configs import Config
from tfqnn.planning.cost import Workload

Pair = int | Sequence[int]
# An image of unknown size is planned for as having this many patches along a side.
_USUAL_SIDE = 26
# A wider state for each patch of each image would take hours for one batch.
MOST_QUBITS_PER_PATCH = 20
_BIAS_OPTIONS = {
    "bias_initializer": keras.initializers,
    "bias_regularizer": keras.regularizers,
    "bias_constraint": keras.constraints,
}


def _pair(argument: str, value: Any) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(pair) != 2 or not all(isinstance(length, Integral) and int(length) > 0 for length in pair):
        raise ValueError(f"`{argument}` must be a positive integer, or two of them. Received: {argument}={value!r}")
    return int(pair[0]), int(pair[1])


def _choice(argument: str, value: Any, choices: tuple[str, str]) -> str:
    if str(value).lower() not in choices:
        raise ValueError(f"`{argument}` must be one of {choices}. Received: {argument}={value!r}")
    return str(value).lower()


@keras.saving.register_keras_serializable("tfqnn")
class QFEConv2D(QuantumLayer):
    """Slides a trainable circuit over images, with one qubit per pixel of a patch, row by row.

    Each input channel and filter has its own weights, and the output is
    `activation(sum over channels of <observable> + bias)`.

    Args:
        filters: The number of weight sets for each input channel, and so of output channels for each observable.
        kernel_size: The patch's height and width.
        ansatz: A name from `circuits.ansatz_names()`, or a Cirq circuit. Each repeat gets fresh weights.
        depth: How often the ansatz is repeated.
        encoding: A name from `circuits.encoding_names()`, or a Cirq circuit whose symbols bind the pixels.
        observable: A Pauli string or sum on `cirq.LineQubit`s. By default the product of all Zs. A list gives
            `filters * len(list)` channels, filter by filter.
        reupload: Uploads the patch before each repeat, which is much slower.
        weight_symbols: The order of an ansatz circuit's symbols in `kernel`.
        strides: As in `Conv2D`.
        padding: As in `Conv2D`. Padding pixels are 0.
        dilation_rate: As in `Conv2D`.
        data_format: As in `Conv2D`.
        use_bias: As in `Conv2D`.
        activation: As in `Conv2D`.
        **kwargs: The options of `QuantumLayer`: `engine`, `noise`, `shots`, `trajectories`, `gradient`, `mitigation`,
            `seed`, `kernel_initializer`, `kernel_regularizer`, `kernel_constraint` and `weight_groups`.
            Also `Conv2D`'s `bias_initializer` (zeros), `bias_regularizer` and `bias_constraint` (none).

    Example:
        >>> layer = QFEConv2D(4, 2, strides=2)
        >>> layer(keras.ops.zeros((1, 8, 8, 3))).shape, layer.kernel.shape
        (TensorShape([1, 4, 4, 4]), TensorShape([3, 4, 8]))
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Pair,
        *,
        ansatz: Choice = "qaoa",
        depth: int = 1,
        encoding: Choice = "ry",
        observable: Any = None,
        reupload: bool = False,
        weight_symbols: Sequence[Any] | None = None,
        strides: Pair = 1,
        padding: str = "valid",
        dilation_rate: Pair = 1,
        data_format: str | None = None,
        use_bias: bool = True,
        activation: Any = None,
        **kwargs: Any,
    ) -> None:
        bias_options = {name: kwargs.pop(name, None) for name in _BIAS_OPTIONS}
        super().__init__(**kwargs)
        check_count("filters", filters)
        self.filters, self.kernel_size = int(filters), _pair("kernel_size", kernel_size)
        self.strides, self.dilation_rate = _pair("strides", strides), _pair("dilation_rate", dilation_rate)
        self.padding = _choice("padding", padding, ("valid", "same"))
        data_format = data_format or keras.config.image_data_format()
        self.data_format = _choice("data_format", data_format, ("channels_last", "channels_first"))
        self.use_bias, self.activation = bool(use_bias), keras.activations.get(activation)
        for name, module in _BIAS_OPTIONS.items():
            setattr(self, name, module.get(bias_options[name] or ("zeros" if module is keras.initializers else None)))
        qubits = None if isinstance(encoding, str) and encoding == "amplitude" else prod(self.kernel_size)
        blueprint = Blueprint(
            ansatz, depth, encoding, qubits, observable, bool(reupload), weight_symbols=weight_symbols
        )
        self.blueprint = blueprint.checked(knows_names=self._saved is None, observables_argument="observable")
        self._check_blueprint()

    def _check_blueprint(self) -> None:
        ansatz, pixels = self.blueprint.ansatz, self.blueprint.qubits
        if pixels and isinstance(ansatz, cirq.AbstractCircuit) and (used := ansatz.all_qubits()):
            last = max(used)
            if pixels not in (len(used), last.x + 1 if isinstance(last, cirq.LineQubit) else None):
                raise ValueError(
                    f"`ansatz` acts on {len(used)} qubits, but `kernel_size` {self.kernel_size} needs {pixels}, "
                    "one per pixel. Change one of them; to leave a qubit idle, put cirq.I on it."
                )

    def _adopt(self, options: Options) -> None:
        if isinstance(options.gradient, NaturalGradient):
            raise ValueError(
                "QFEConv2D takes no NaturalGradient as `gradient`: its weights prepare another state for every patch, "
                'so a sample has no one metric. Use gradient="auto".'
            )
        super()._adopt(options)

    def _source(self, features: int, template: Template | None) -> Source:
        template = template or self.blueprint.assemble(features)
        return self.blueprint.source(template, cirq.PauliString(map(cirq.Z, template.qubits)), "observable")

    def _check_plan(self, plan: Plan) -> None:
        if plan.state_qubits > MOST_QUBITS_PER_PATCH:
            raise ValueError(
                f"The circuit is too large: the observable's light cone holds {plan.state_qubits} qubits, and a patch "
                f"may simulate {MOST_QUBITS_PER_PATCH}. Use a smaller `kernel_size` or `depth`, or observables on "
                "fewer qubits. Or approximate it, with engine=tfqnn.PauliPropagation(...)."
            )

    def _split_shape(self, shape: Shape) -> tuple[Any, list[Any], Any]:
        """The batch size, the image's sides, and the channels."""
        if len(shape) != 4 or isinstance(shape[-1], Sequence):
            raise ValueError(
                f"QFEConv2D takes images of rank 4, with a batch and a channel axis ({self.data_format}). "
                f"Received shape {tuple(shape)}"
            )
        batch, *rest = shape
        return (batch, rest[:2], rest[2]) if self.data_format == "channels_last" else (batch, rest[1:], rest[0])

    @property
    def _maps(self) -> int:
        """The number of output channels."""
        return self.filters * len(self.blueprint.observables or [None])

    @property
    def _spans(self) -> list[int]:
        return [(size - 1) * rate + 1 for size, rate in zip(self.kernel_size, self.dilation_rate, strict=True)]

    def _patch_counts(self, sides: Sequence[Any]) -> list[Any]:
        """For sides that are numbers, tensors or None."""
        spans = self._spans if self.padding == "valid" else [1, 1]
        if any(isinstance(side, int) and side < span for side, span in zip(sides, spans, strict=True)):
            raise ValueError(
                f"The kernel spans {tuple(self._spans)} pixels, more than the image's {tuple(sides)}. Use a smaller "
                '`kernel_size` or `dilation_rate`, or padding="same".'
            )
        steps = zip(sides, spans, self.strides, strict=True)
        return [None if side is None else (side - span) // stride + 1 for side, span, stride in steps]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, sides, _ = self._split_shape(input_shape)
        counts = self._patch_counts(sides)
        return (batch, *counts, self._maps) if self.data_format == "channels_last" else (batch, self._maps, *counts)

    def _workload(self, input_shape: Shape) -> Workload:
        batch, sides, channels = self._split_shape(input_shape)
        counts = self._patch_counts(sides)
        work = self._work([batch], prod(count or _USUAL_SIDE for count in counts), channels, self.filters)
        return replace(work, most_rows=2**31) if None in counts else work

    def build(self, input_shape: Shape) -> None:
        channels = self._split_shape(input_shape)[2]
        if not channels:
            raise ValueError(f"QFEConv2D needs a known number of channels. Received shape {tuple(input_shape)}")
        self._build_circuit(prod(self.kernel_size), input_shape, (channels, self.filters))
        options = {name.removeprefix("bias_"): getattr(self, name) for name in _BIAS_OPTIONS}
        self.bias = self.add_weight(name="bias", shape=(self._maps,), **options) if self.use_bias else None
        self.input_spec = keras.InputSpec(ndim=4, axes={-1 if self.data_format == "channels_last" else 1: channels})

    def _patches(self, images: tf.Tensor, counts: list[Any]) -> tf.Tensor:
        """(channels, batch, height, width) to (pixels, channels, batch, *counts)."""
        reaches = [(count - 1) * stride + 1 for count, stride in zip(counts, self.strides, strict=True)]
        if self.padding == "same":
            missing = [tf.maximum(reaches[i] + self._spans[i] - 1 - size_of(images, 2 + i), 0) for i in range(2)]
            images = tf.pad(images, [[0, 0], [0, 0], *([gap // 2, gap - gap // 2] for gap in missing)])
        elif not all(isinstance(count, int) for count in counts):
            tf.debugging.assert_positive(tf.stack(counts), message="The kernel is larger than the image.")
        windows = (
            [slice(start, start + reach, stride) for start in range(0, span, rate)]
            for reach, stride, span, rate in zip(reaches, self.strides, self._spans, self.dilation_rate, strict=True)
        )
        return tf.stack([images[:, :, rows, columns] for rows, columns in product(*windows)])

    def _columns(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        check_real(self, inputs.dtype)
        is_last = self.data_format == "channels_last"
        batch, sides, channels = self._split_shape([size_of(inputs, axis) for axis in range(4)])
        counts = self._patch_counts(sides)
        patches = self._patches(transpose(inputs, [3, 0, 1, 2] if is_last else [1, 0, 2, 3]), counts)
        patches = tf.reshape(patches, [prod(self.kernel_size), channels, batch * prod(counts)])
        return patches, transpose(kernel, [2, 0, 1])

    def _expectations(self, inputs: tf.Tensor, kernel: tf.Tensor, seed: tf.Tensor | None, work: Workload) -> tf.Tensor:
        batch, sides, _ = self._split_shape([size_of(inputs, axis) for axis in range(4)])
        results = self.simulation.run(work, *self._columns(inputs, kernel), seed)
        maps = tf.reshape(tf.reduce_sum(results, 0), [self._maps, batch, *self._patch_counts(sides)])
        return transpose(maps, [1, 2, 3, 0] if self.data_format == "channels_last" else [1, 0, 2, 3])

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        outputs = self._simulate(inputs, training)
        if self.bias is not None:
            outputs += tf.reshape(
                tf.cast(self.bias, outputs.dtype), [-1] if self.data_format == "channels_last" else [-1, 1, 1]
            )
        return self.activation(outputs)

    def to_circuit(self, x: Any, channel: int = 0, filter: int = 0) -> cirq.Circuit:
        """The circuit for a patch `x`, with the weights of a `channel` and `filter`: routed and noisy, as it runs."""
        return self._bound_circuit(x, channel, filter)

    def to_qasm(self, x: Any, channel: int = 0, filter: int = 0) -> str:
        """OpenQASM 2 for a patch `x`, with the weights of a `channel` and `filter`: routed, if there is a device."""
        return self._bound_qasm(x, channel, filter)

    def _save_arguments(self) -> Config:
        own = self.blueprint.to_config("reupload", "weight_symbols", "observables")
        own["observable"] = own.pop("observables")
        plain = ("filters", "kernel_size", "strides", "padding", "dilation_rate", "data_format", "use_bias")
        return {
            **own,
            **{name: getattr(self, name) for name in plain},
            **{name: module.serialize(getattr(self, name)) for name, module in _BIAS_OPTIONS.items()},
            "activation": keras.activations.serialize(self.activation),
        }

    @classmethod
    def _load_arguments(cls, config: Config) -> Config:
        arguments = Blueprint.load_arguments({**config, "observables": config["observable"]})
        return {"observable": arguments.pop("observables", None), **arguments}
