"""The saved form of a layer's arguments: plain data, none of which is ever executed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

import cirq
import keras

from tfqnn.circuits import Template, circuit_from_config, circuit_to_config
from tfqnn.circuits.saving.schema import check_savable, template_from_config, template_to_config
from tfqnn.compiler.frontend.realization import Noise, Realization
from tfqnn.engines.options import SPSA, NaturalGradient, Options
from tfqnn.engines.propagation.limits import PauliPropagation
from tfqnn.engines.table import EngineChoice
from tfqnn.layers.saving.versions import LAYER_FORMAT, Config, fingerprints
from tfqnn.noise import DeviceNoise, GlobalDepolarizing, global_depolarizing

_SAMPLER = "sampler"


@dataclass(frozen=True)
class Built:
    """What a layer decided when it was built, and must not decide anew when it is loaded.

    Attributes:
        features: The input width for which this holds.
        template: The assembled circuit, so that a registered name need not be known.
        realization: The noisy circuit.
    """

    features: int
    template: Template | None
    realization: Realization | None


class AppliedNoise(cirq.NoiseModel):
    """Stands for a noise model that was saved as the noisy circuit that it made or, before a build, only by name."""

    def __init__(self, description: str) -> None:
        self.description = description

    def noisy_moments(
        self, moments: Iterable[cirq.Moment], system_qubits: Sequence[cirq.Qid]
    ) -> Sequence[cirq.OP_TREE]:
        raise ValueError(
            f"{self.description} is code, which no file holds: a layer saves only the noisy circuit that it was built "
            "with. Pass the noise model itself: tfqnn.reconfigure(model, noise=...)."
        )

    def __str__(self) -> str:
        return self.description


class UnsavedSampler(cirq.Sampler):
    """Stands for a sampler, which no file can hold. Refusing to save would lose more: Keras empties the file first."""

    def run_sweep(self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1) -> NoReturn:
        raise ValueError(
            "The model was saved without its cirq.Sampler. Give it an engine: tfqnn.reconfigure(model, engine=...)."
        )


def describe_noise(noise: Noise) -> str:
    return str(noise) if isinstance(noise, AppliedNoise) else type(noise).__name__


@contextmanager
def reading(layer_class: str) -> Iterator[None]:
    """Turns whatever a damaged config raises into an error that says so."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"The saved {layer_class} is damaged: {type(error).__name__}: {error}") from error


def save_choice(choice: str | cirq.AbstractCircuit) -> str | Config:
    """An ansatz or an encoding."""
    return choice if isinstance(choice, str) else circuit_to_config(choice)


def load_choice(saved: Any) -> str | cirq.AbstractCircuit:
    return circuit_from_config(saved) if isinstance(saved, dict) else saved


def save_built(built: Built, config: Config) -> Config:
    noisy = built.realization
    return {
        "features": built.features,
        "fingerprints": fingerprints(config),
        "template": built.template and template_to_config(built.template),
        "realization": noisy and _save_realization(noisy),
    }


def check_noisy_circuits(realization: Realization) -> None:
    """Refuses at the build what `save` would, when it has already emptied the file."""
    for part in keras.tree.flatten(list(vars(realization).values())):
        if isinstance(part, cirq.AbstractCircuit):
            check_savable(part, "the circuit with its `noise`")


def _save_realization(realization: Realization) -> Config:
    saved = {"circuit": circuit_to_config(realization.circuit), "placement": list(map(list, realization.placement))}
    readouts = {setting: circuit_to_config(circuit) for setting, circuit in realization.readouts.items()}
    return saved | ({"readouts": readouts} if readouts else {})


def _load_realization(saved: Config) -> Realization:
    placement = saved["placement"]
    if not all(len(row) == 3 and all(type(index) is int and index >= 0 for index in row) for row in placement):
        raise ValueError("The saved placement is damaged: each entry must be three qubit numbers.")
    readouts = {setting: circuit_from_config(circuit) for setting, circuit in saved.get("readouts", {}).items()}
    return Realization(circuit_from_config(saved["circuit"]), tuple(map(tuple, placement)), readouts)


def upgraded(saved: Config) -> Config:
    """A config of any version in today's form, without what an edit has outdated, so that the edit is honoured."""
    config = LAYER_FORMAT.upgraded(saved)
    if config["built"] is None:
        return config
    then, now = saved["built"]["fingerprints"], fingerprints(saved)
    if then[0] != now[0]:
        return config | {"built": None}
    if then[1] != now[1]:
        return config | {"built": config["built"] | {"realization": None}}
    return config


def load_built(saved: Config | None) -> Built | None:
    if saved is None:
        return None
    template = saved["template"] and template_from_config(saved["template"])
    realization = _load_realization(saved["realization"]) if saved["realization"] else None
    return Built(saved["features"], template, realization)


def _save_noise(noise: Noise) -> Config:
    if isinstance(noise, DeviceNoise):
        return {"device": noise.to_config()}
    if type(noise) is GlobalDepolarizing:
        return {"global_depolarizing": noise.p}
    if type(noise) is cirq.ConstantQubitNoiseModel:
        gate = circuit_to_config(cirq.Circuit(noise.qubit_noise_gate.on(cirq.LineQubit(0))))
        # The order of a noisy moment is the only public trace of `prepend`.
        comes_first = next(iter(noise.noisy_moment(cirq.Moment(), cirq.LineQubit.range(1)))) != cirq.Moment()
        if circuit_from_config(gate)[0].operations[0].gate is not None:  # and not saved as a subcircuit of its parts
            return {"constant": gate, "prepend": bool(comes_first)}
    return {"applied": describe_noise(noise)}


def _load_noise(saved: Config) -> Noise:
    if "device" in saved:
        return DeviceNoise.from_config(saved["device"])
    if "global_depolarizing" in saved:
        return global_depolarizing(saved["global_depolarizing"])
    if "constant" in saved:
        gate = circuit_from_config(saved["constant"])[0].operations[0].gate
        assert gate is not None
        return cirq.ConstantQubitNoiseModel(gate, prepend=bool(saved["prepend"]))
    return AppliedNoise(str(saved["applied"]))


def _save_gradient(gradient: str | NaturalGradient | SPSA) -> str | Config:
    if isinstance(gradient, SPSA):
        return {"spsa": asdict(gradient)}
    return gradient if isinstance(gradient, str) else asdict(gradient) | {"damping": float(gradient.damping)}


def _save_engine(engine: EngineChoice) -> str | Config:
    if isinstance(engine, PauliPropagation):
        return {"pauli_propagation": asdict(engine)}
    return engine if isinstance(engine, str) else _SAMPLER


def save_options(options: Options) -> Config:
    return {
        "engine": _save_engine(options.engine),
        "noise": options.noise and _save_noise(options.noise),
        "shots": options.shots,
        "trajectories": options.trajectories,
        "gradient": _save_gradient(options.gradient),
        "mitigation": list(options.mitigation),
        "seed": options.seed,
    }


def load_options(config: Config) -> Config:
    """The options in a config that are not plain data, as arguments."""
    arguments: Config = {"engine": UnsavedSampler()} if config.get("engine") == _SAMPLER else {}
    if isinstance(engine := config.get("engine"), dict):
        arguments["engine"] = PauliPropagation(**engine["pauli_propagation"])
    if config.get("noise") is not None:
        arguments["noise"] = _load_noise(config["noise"])
    if isinstance(gradient := config.get("gradient"), dict):
        arguments["gradient"] = SPSA(**gradient["spsa"]) if "spsa" in gradient else NaturalGradient(**gradient)
    return arguments
