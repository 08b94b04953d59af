"""Puts a layer's plan into words."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from tfqnn.checks import shortened
from tfqnn.compiler.frontend.measuring.deferral import is_ancilla
from tfqnn.compiler.frontend.measuring.terminal import measures_midway
from tfqnn.engines.options import SPSA, NaturalGradient
from tfqnn.engines.refusals import cheaper_circuit
from tfqnn.engines.selection import describe_bytes
from tfqnn.engines.simulation import Simulation
from tfqnn.layers.saving.configs import describe_noise
from tfqnn.noise import DeviceNoise
from tfqnn.planning.cost import Workload

_MOST_NAMED = 100
_SLOW_STEP_SECONDS = 120
_IDLE_ADVICE = "Check its observables, and see `layer.explain()`."


def _ranges(numbers: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def _named(positions: Sequence[int], names: Sequence[str]) -> str:
    listed = ", ".join(names[position] for position in positions[:_MOST_NAMED])
    return listed + (f" and {len(positions) - _MOST_NAMED} more" if len(positions) > _MOST_NAMED else "")


def _unseen(kind: str, symbols: Sequence[str], seen: set[str], describe: Callable[[Sequence[int]], str]) -> str:
    unseen = [position for position, symbol in enumerate(symbols) if symbol not in seen]
    return f"{kind} that reach no output: " + (
        f"{len(unseen)} of {len(symbols)} ({describe(unseen)})" if unseen else "none"
    )


def warn_of_idle_parts(name: str, simulation: Simulation) -> None:
    """Such a layer runs and trains without an error, and learns nothing."""
    template, seen = simulation.source.template, simulation.seen_symbols()
    features = () if template.preparation_moments else template.input_symbols  # amplitudes need no symbols to enter
    symbols = {"weight": template.weight_symbols, "feature": features}
    qubits_read = [observable.qubits for observable in simulation.source.observables]
    touched = set(template.qubits)
    constants = [output for output, qubits in enumerate(qubits_read) if qubits and touched.isdisjoint(qubits)]
    if idle := [kind for kind, names in symbols.items() if names and seen.isdisjoint(names)]:
        fault = f"no {' and no '.join(idle)} reaches any output"
    elif constants:
        fault = f"the outputs {shortened(constants)} are constant, as they read only qubits that no gate acts on"
    else:
        return
    warnings.warn(f"In the layer {name!r}, {fault}. {_IDLE_ADVICE}", stacklevel=2)


@contextmanager
def without_idle_warning() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{re.escape(_IDLE_ADVICE)}")
        yield


def warn_of_slow_steps(name: str, simulation: Simulation, work: Workload) -> None:
    """A circuit that only just fits would otherwise seem to hang."""
    if (seconds := simulation.plan(work).cost / 1e6) > _SLOW_STEP_SECONDS and simulation.options.row.noise == "exact":
        programs = [part.program for part in simulation.parts]
        warnings.warn(
            f"In the layer {name!r}, a step on {work.rows:,} rows will take about {seconds / 60:,.0f} minutes. "
            f"{cheaper_circuit(work, programs, simulation.options)}",
            stacklevel=2,
        )


def _noise_lines(simulation: Simulation) -> list[str]:
    noise, realization = simulation.options.noise, simulation.realization
    if noise is None or realization is None:
        return ["Noise: " + ("the channels in the circuit" if simulation.is_noisy else "none")]
    if not isinstance(noise, DeviceNoise):
        return [f"Noise: {describe_noise(noise)}, on the whole circuit as written"]
    gates = list(realization.circuit.all_operations())
    is_whole = noise.layout or measures_midway(simulation.source.template.circuit)
    how = "as written" if is_whole else "without the gates that cannot affect the ideal output"
    places = [
        f"{simulation.source.qubits[position]} on {first}" + (f" (ends on {last})" if last != first else "")
        for position, first, last in realization.placement
    ]
    return [
        f"Noise: {noise!r}, on the circuit {how}",
        f"Placement: {', '.join(places)}",
        f"Native gates: {len(gates)}, of which {sum(len(gate.qubits) == 2 for gate in gates)} act on two qubits",
    ]


def _readout(simulation: Simulation) -> str:
    reading, shots = simulation.source.reading, simulation.options.shots
    if reading.kind == "expectations":
        return f"{shots} shots" if shots else "expectations"
    return f"{reading.kind} of {shortened(list(reading.qubits))}" + (f", from {shots} shots" if shots else "")


def _ancillas(simulation: Simulation) -> str:
    count = max((sum(map(is_ancilla, part.program.labels)) for part in simulation.parts), default=0)
    return f", counting {count} for the results of measurements and resets" if count else ""


def _tensor_lines(simulation: Simulation, work: Workload) -> list[str]:
    """What runs where a graph may not call Python, if that is something else."""
    if not work.may_call_python or not simulation.options.row.exports:
        return []
    try:
        summary = simulation.plan(replace(work, may_call_python=False)).summary
    except ValueError as refusal:
        summary = f"none. {refusal}"
    if summary == simulation.plan(work).summary:
        return []
    return [f"Engine in exports, under XLA and for second derivatives: {summary}"]


def explain(simulation: Simulation, work: Workload, weight_names: Sequence[str]) -> list[str]:
    plan, options, template = simulation.plan(work), simulation.options, simulation.source.template
    widths = [part.program.width for part in simulation.parts]
    gradient: str = "parameter shift" if options.shifts_parameters else options.row.gradient
    if isinstance(options.gradient, NaturalGradient):
        gradient += f", made natural with damping {options.gradient.damping}"
    elif isinstance(options.gradient, SPSA):
        gradient = repr(options.gradient)
    seen = simulation.seen_symbols()
    lines = [
        f"Engine: {plan.summary}",
        *_tensor_lines(simulation, work),
        f"Qubits simulated: {max(widths, default=0)} of {len(simulation.source.qubits)}{_ancillas(simulation)}",
        *_noise_lines(simulation),
        f"Readout: {_readout(simulation)}",
        *([f"Mitigation: {', '.join(options.mitigation)}"] if options.mitigation else []),
        f"Gradient: {gradient}",
        f"Memory: about {describe_bytes(plan.memory)} for a step on {work.rows:,} rows",
    ]
    if not template.preparation_moments:
        lines.append(_unseen("Features", template.input_symbols, seen, _ranges))
    return [*lines, _unseen("Weights", template.weight_symbols, seen, partial(_named, names=weight_names))]
