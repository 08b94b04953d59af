"""The arguments from which a layer assembles its circuit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import cirq

from tfqnn import circuits
from tfqnn.checks import check_count, shortened
from tfqnn.circuits import Template
from tfqnn.circuits.assembly import check_choices
from tfqnn.circuits.library.encodings import STATE
from tfqnn.circuits.saving.schema import (
    check_savable,
    observables_from_config,
    observables_to_config,
    qubits_from_config,
    qubits_to_config,
)
from tfqnn.compiler.frontend.source import Source, as_names, as_observables, check_simulable
from tfqnn.layers.saving.configs import Config, load_choice, save_choice

Choice = str | cirq.AbstractCircuit

# How to save and to load each argument that is not plain data, where it is not None.
_CODECS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "ansatz": (save_choice, load_choice),
    "encoding": (save_choice, load_choice),
    "observables": (observables_to_config, observables_from_config),
    "weight_symbols": (list, list),
    "qubits": (
        lambda qubits: qubits if isinstance(qubits, int) else qubits_to_config(qubits),
        lambda saved: saved if isinstance(saved, int) else qubits_from_config(saved),
    ),
}


def _as_qubits(given: Any) -> tuple[cirq.Qid, ...]:
    if not isinstance(given, Iterable):
        raise TypeError(f"`qubits` must be a number or a list of qubits. Received: {given!r}")
    qubits = tuple(sorted(given) if isinstance(given, Set) else given)
    if not all(isinstance(qubit, cirq.Qid) for qubit in qubits) or len(set(qubits)) != len(qubits):
        raise ValueError(
            f"`qubits` must be a count or a sequence of distinct Cirq qubits. Received: {shortened(given)}"
        )
    qubits_to_config(qubits)  # refuses now what `save` would
    return qubits


@dataclass(frozen=True)
class Blueprint:
    """A circuit that is still to be assembled, for however many features the input turns out to have."""

    ansatz: Choice
    depth: int
    encoding: Choice
    qubits: Any = None
    observables: Any = None
    reupload: bool = False
    input_scaling: bool = False
    weight_symbols: Sequence[Any] | None = None

    def checked(self, knows_names: bool, observables_argument: str = "observables") -> Blueprint:
        """A copy that no later change to the user's objects can affect. A loaded layer need not know its names."""
        if knows_names:
            check_choices(self.encoding, self.ansatz)
            if self.takes_state and (self.reupload or observables_argument != "observables"):
                raise ValueError('Only PQC takes encoding="state", and CircuitLayer takes input_state=True.')
        check_count("depth", self.depth)
        changes: dict[str, Any] = {"depth": int(self.depth)}
        for argument in ("ansatz", "encoding"):
            if isinstance(choice := getattr(self, argument), cirq.AbstractCircuit):
                check_simulable(choice, argument)
                check_savable(choice, f"`{argument}`")
                changes[argument] = choice.freeze()
        if isinstance(self.qubits, Number):
            check_count("qubits", self.qubits)
            changes["qubits"] = int(self.qubits)  # type: ignore[call-overload]
        elif self.qubits is not None:
            changes["qubits"] = _as_qubits(self.qubits)
        if self.observables is not None:
            changes["observables"] = as_observables(self.observables, observables_argument)
            observables_to_config(changes["observables"])  # refuses now what `save` would
        if self.weight_symbols is not None:
            changes["weight_symbols"] = as_names(self.weight_symbols, "weight_symbols")
        return replace(self, **changes)

    def assemble(self, features: int) -> Template:
        arguments = {name: value for name, value in vars(self).items() if name != "observables"}
        template = circuits.assemble(features, **arguments)
        check_savable(template.circuit)
        return template

    @property
    def takes_state(self) -> bool:
        return isinstance(self.encoding, str) and self.encoding == STATE

    def source(self, template: Template, default_observables: Any, argument: str) -> Source:
        """For a layer that reads expectations, by default of these observables."""
        observables = self.observables or as_observables(default_observables)
        self.check_observables(template, argument)
        return Source(template, observables)

    def check_observables(self, template: Template, argument: str = "observables") -> None:
        read = {qubit for observable in self.observables or () for qubit in observable.qubits}
        if strangers := sorted(read.difference(template.qubits)):
            raise ValueError(
                f"`{argument}` acts on {shortened(strangers)}, which the circuit does not have. Use its qubits: "
                f"{shortened(list(template.qubits))}."
            )

    def to_config(self, *others: str) -> Config:
        values = {name: getattr(self, name) for name in ("ansatz", "depth", "encoding", *others)}
        return {name: _CODECS[name][0](v) if name in _CODECS and v is not None else v for name, v in values.items()}

    @staticmethod
    def load_arguments(config: Config) -> Config:
        return {name: load(config[name]) for name, (_, load) in _CODECS.items() if config.get(name) is not None}
