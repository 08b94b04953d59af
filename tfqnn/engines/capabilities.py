"""Refuses, by name, a readout or an input that the simulation options cannot serve."""

from __future__ import annotations

from tfqnn.compiler.frontend.reading import MOST_TOMOGRAPHED_QUBITS, Reading
from tfqnn.compiler.readouts import StateVector
from tfqnn.engines.options import NaturalGradient, Options
from tfqnn.engines.table import engines_that


def _engine_of(options: Options) -> str:
    if isinstance(options.engine, str):
        return f'engine="{options.engine}"'
    return "A cirq.Sampler as `engine`" if options.row.draws_shots else "PauliPropagation"


def mixed_state_error(cause: str) -> ValueError:
    return ValueError(f'readout="state_vector" needs a pure state, which {cause}. Use readout="density_matrix".')


def _check_state_vector(options: Options) -> None:
    if options.trajectories is not None:
        raise mixed_state_error("a mean of `trajectories` is not")
    if StateVector not in options.row.readouts:
        engines = engines_that(lambda engine: StateVector in engine.readouts)
        raise ValueError(f'{_engine_of(options)} cannot give readout="state_vector". Use {engines}.')
    if options.noise is not None:
        raise mixed_state_error("`noise` does not leave")
    if options.shots is not None:
        raise ValueError(
            'readout="state_vector" takes no `shots`, since no measurement shows amplitudes. Use '
            'readout="probabilities" or "density_matrix".'
        )
    if isinstance(options.gradient, NaturalGradient):
        raise ValueError(
            'readout="state_vector" takes no NaturalGradient, whose metric is blind to the global phase. Use '
            'readout="density_matrix", or gradient="auto".'
        )


def _check_samples(options: Options) -> None:
    if options.shots is None:
        raise ValueError('readout="samples" needs their number. Give it as `shots`.')
    if options.mitigation:
        raise ValueError('`mitigation` corrects averages, and not readout="samples". Use readout="probabilities".')
    if options.gradient != "auto":
        raise ValueError(
            f'readout="samples" has no gradient. To train, use readout="probabilities" with `shots`. '
            f"Received: gradient={options.gradient!r}"
        )


def check_served(options: Options, reading: Reading, takes_state: bool) -> None:
    """For what is known before the circuit is compiled."""
    if takes_state and not options.row.takes_states:
        engines = engines_that(lambda engine: engine.takes_states)
        raise ValueError(f"{_engine_of(options)} cannot start from an input state. Use {engines}.")
    if reading.kind == "state_vector":
        _check_state_vector(options)
    elif reading.kind == "samples":
        _check_samples(options)
    elif reading.kind == "density_matrix" and options.shots and len(reading.qubits) > MOST_TOMOGRAPHED_QUBITS:
        raise ValueError(
            f'With `shots`, readout="density_matrix" measures in 3**qubits settings, so it takes at most '
            f"{MOST_TOMOGRAPHED_QUBITS} qubits. Received {len(reading.qubits)}. Name fewer in `readout_qubits`."
        )
