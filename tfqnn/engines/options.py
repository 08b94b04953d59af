"""The simulation options that every layer takes."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import cirq

from tfqnn.checks import check_count, is_positive
from tfqnn.compiler.frontend.realization import Noise
from tfqnn.engines.table import Engine, EngineChoice, engine_for, engines_that
from tfqnn.noise import DeviceNoise

MITIGATIONS = ("readout", "zne")
APPROXIMATIONS = ("block_diagonal", "full")
_SAMPLES_NOISE = engines_that(lambda engine: engine.takes_trajectories)


@dataclass(frozen=True)
class NaturalGradient:
    """The quantum natural gradient, as a layer's `gradient`.

    Each row's gradient for the kernel is solved against that row's Fubini-Study metric, plus `damping` times the
    identity, in the backward pass. So it works with any optimizer, and other weights keep their ordinary gradient.

    Args:
        approximation: `"block_diagonal"`, with a block per layer of commuting trainable gates, or `"full"`.
        damping: A positive number. The metric's diagonal is at most 1/4 for a plain rotation.

    Example:
        >>> import tfqnn
        >>> layer = tfqnn.layers.PQC(gradient=tfqnn.NaturalGradient("full", damping=0.1))
    """

    approximation: str = "block_diagonal"
    damping: float = 0.01

    def __post_init__(self) -> None:
        if self.approximation not in APPROXIMATIONS:
            raise ValueError(f"`approximation` must be one of {APPROXIMATIONS}. Received: {self.approximation!r}")
        if not is_positive(self.damping):
            raise ValueError(f"`damping` must be positive, since metrics can be singular. Received: {self.damping!r}")


@dataclass(frozen=True)
class SPSA:
    """Simultaneous perturbation, as a layer's `gradient`: two runs per step, whatever the number of weights.

    One run gives the outputs. The other moves every weight up or down at random, and the difference estimates the
    gradient. Trainable layers ahead of the quantum one cost a further run. The layer's `seed` governs the draws.

    Args:
        perturbation: How far each weight moves. A longer step has more bias, and suffers less from shot noise.
        two_sided: Also runs the opposite step, which makes three runs and a steadier estimate.

    Example:
        >>> import tfqnn
        >>> layer = tfqnn.layers.PQC(gradient=tfqnn.SPSA(), shots=1000, seed=0)
    """

    perturbation: float = 0.1
    two_sided: bool = False

    def __post_init__(self) -> None:
        if not is_positive(self.perturbation):
            raise ValueError(f"`perturbation` must be a positive number, such as 0.1. Received: {self.perturbation!r}")
        if self.two_sided not in (True, False):
            raise ValueError(f"`two_sided` must be True or False. Received: {self.two_sided!r}")
        object.__setattr__(self, "perturbation", float(self.perturbation))
        object.__setattr__(self, "two_sided", bool(self.two_sided))


def _as_noise(noise: Any) -> Noise | None:
    if noise is None or noise is cirq.NO_NOISE:
        return None
    if isinstance(noise, DeviceNoise):
        return noise
    if isinstance(noise, cirq.Gate) and cirq.is_parameterized(noise):
        raise ValueError(f"`noise` cannot hold symbols. Give it numbers. Received: {noise!r}")
    try:
        return cirq.NoiseModel.from_noise_model_like(noise)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "`noise` must be a DeviceNoise such as tfqnn.noise.melbourne(), a cirq.NoiseModel or a one-qubit channel. "
            f"Write wider channels into the circuit. Received: {noise!r}"
        ) from error


def _as_mitigations(mitigation: Any) -> tuple[str, ...]:
    names = mitigation if isinstance(mitigation, list | tuple) else [] if mitigation is None else [mitigation]
    if any(name not in MITIGATIONS for name in names):
        raise ValueError(f"`mitigation` must be None, or one or both of {MITIGATIONS}. Received: {mitigation!r}")
    return tuple(name for name in MITIGATIONS if name in names)


@dataclass(frozen=True)
class Options:
    """Checked options. See `tfqnn.layers.QuantumLayer` for their meaning."""

    engine: EngineChoice = "auto"
    noise: Noise | None = None
    shots: int | None = None
    trajectories: int | None = None
    gradient: str | NaturalGradient | SPSA = "auto"
    mitigation: tuple[str, ...] = ()
    seed: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "noise", _as_noise(self.noise))
        object.__setattr__(self, "mitigation", _as_mitigations(self.mitigation))
        engine = self.row
        if not isinstance(self.gradient, NaturalGradient | SPSA) and self.gradient not in ("auto", "parameter_shift"):
            raise ValueError(
                f'`gradient` must be "auto", "parameter_shift", a NaturalGradient or SPSA. Received: {self.gradient!r}'
            )
        if self.seed is not None and not isinstance(self.seed, Integral):
            raise TypeError(f"`seed` must be an integer or None. Received: {self.seed!r}")
        for name in ("shots", "trajectories", "seed"):
            if (count := getattr(self, name)) is not None:
                check_count(name, count, minimum=int(name != "seed"))
                object.__setattr__(self, name, int(count))
        if engine.draws_shots and self.shots is None:
            raise ValueError("A cirq.Sampler as `engine` only takes measurements. Give their number as `shots`.")
        if self.trajectories is not None and engine.noise != "trajectories":
            raise ValueError(f"`trajectories` needs {_SAMPLES_NOISE}. Received: engine={self.engine!r}")
        if "readout" in self.mitigation and not isinstance(self.noise, DeviceNoise):
            raise ValueError('mitigation="readout" needs the readout errors of a DeviceNoise. Give one as `noise`.')

    @property
    def row(self) -> Engine:
        """The engine's row in the table."""
        row = engine_for(self.engine)
        return row if self.trajectories is None else row.with_trajectories or row

    @property
    def is_random(self) -> bool:
        return self.shots is not None or self.trajectories is not None or isinstance(self.gradient, SPSA)

    @property
    def shifts_parameters(self) -> bool:
        if isinstance(self.gradient, SPSA):
            return False
        return self.gradient == "parameter_shift" or self.row.gradient == "parameter shift"

    def check_dtype(self, dtype: str) -> None:
        if dtype == "float64" and not self.row.float64:
            raise ValueError(f'engine="{self.engine}" computes in float32 only. For float64, use engine="auto".')

    def check_channels(self, has_channels: bool, has_any_noise: bool) -> None:
        """Refuses noise that the engine cannot honour, and options that need noise where there is none."""
        if has_channels and self.row.noise == "refused":
            raise ValueError(
                f'engine="{self.engine}" cannot simulate noise. Use engine="auto", which is exact, or samples it if '
                "you give `trajectories`."
            )
        if has_channels and self.row.noise == "trajectories" and self.trajectories is None:
            raise ValueError(
                f'engine="{self.engine}" samples noise: give the number of runs as `trajectories`, or use '
                'engine="auto" for exact noise.'
            )
        if not has_any_noise and (self.trajectories is not None or "zne" in self.mitigation):
            option = "`trajectories`" if self.trajectories else 'mitigation="zne"'
            raise ValueError(f"{option} needs noise, and there is none. Give `noise`, or leave the option out.")
