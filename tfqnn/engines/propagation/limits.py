"""The option by which a layer asks for Pauli propagation, and what a layer needs of it before Numba is loaded."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfqnn.checks import check_count
from tfqnn.engines.propagation.tuning import REFERENCE_ROWS


@dataclass(frozen=True)
class PauliPropagation:
    """Truncated Pauli propagation, as a layer's `engine`: an approximation for circuits that no exact engine reaches.

    Each observable is pulled back through the circuit as a sum of Pauli strings, and the strings past the limits are
    dropped. Which ones depends only on the circuit and its noise, never on the weights or inputs. With no limit,
    nothing is dropped. `layer.truncation_error(x)` estimates the error, and the layer warns where that is large.

    Args:
        max_weight: Drops the strings that act on more qubits than this.
        max_terms: The most strings that each observable keeps at any point. Those go that are expected to add least.

    Example:
        >>> import tfqnn
        >>> layer = tfqnn.layers.PQC("sim14", engine=tfqnn.PauliPropagation(max_terms=1000))
    """

    max_weight: int | None = None
    max_terms: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_weight", "max_terms"):
            if (count := getattr(self, name)) is not None:
                check_count(name, count)
                object.__setattr__(self, name, int(count))


@dataclass(frozen=True)
class Trial(PauliPropagation):
    """One of the two runs whose difference is the truncation error: the layer's own, or the reference."""

    is_reference: bool = False


def some_rows(count: int, most: int = REFERENCE_ROWS) -> np.ndarray:
    """All, or `most` of them at random: evenly spaced ones could fall into step with an image's patches."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
