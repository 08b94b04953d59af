"""A sampler that fits circuits and sweeps to what another sampler can take."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce

import cirq

from tfqnn import checks
from tfqnn.compiler.frontend.rewriting import Translator
from tfqnn.engines.external.providers import Needs, needs_of, routed, run_unmeasured


class TargetSampler(cirq.Sampler):
    """Wraps a sampler that takes only certain gates, or only so many repetitions in a call.

    Google's, IonQ's and AQT's samplers need no wrapper as a layer's `engine`, unless you want other settings.

    Args:
        sampler: What runs the circuits.
        gateset: Each gate outside it is rewritten in its gates, symbols included. Waits and channels stay.
        max_repetitions: The most repetitions in one call, over its whole sweep. More are split over several calls.

    Example:
        >>> import tfqnn
        >>> sampler = tfqnn.TargetSampler(cirq.Simulator(), gateset=cirq.CZTargetGateset(), max_repetitions=10_000)
        >>> layer = tfqnn.layers.PQC(engine=sampler, shots=1000)
    """

    def __init__(
        self,
        sampler: cirq.Sampler,
        *,
        gateset: cirq.CompilationTargetGateset | None = None,
        max_repetitions: int | None = None,
    ) -> None:
        if not isinstance(sampler, cirq.Sampler):
            raise TypeError(f"`sampler` must be a cirq.Sampler. Received: {sampler!r}")
        if gateset is not None and not isinstance(gateset, cirq.CompilationTargetGateset):
            raise TypeError(
                "`gateset` must be a cirq.CompilationTargetGateset, such as cirq.CZTargetGateset(). "
                f"Received: {gateset!r}"
            )
        if max_repetitions is not None:
            max_repetitions = checks.integer(max_repetitions, "max_repetitions", 1, 2**63)
        self.sampler, self.gateset, self.max_repetitions = sampler, gateset, max_repetitions

    @cached_property
    def _needs(self) -> Needs:
        """Found on first use, as that may take a call to the provider."""
        needs = needs_of(self.sampler)
        return replace(
            needs,
            translator=needs.translator if self.gateset is None else Translator(self.gateset),
            max_repetitions=self.max_repetitions or needs.max_repetitions,
        )

    def fit(self, circuit: cirq.AbstractCircuit) -> cirq.Circuit:
        """Returns `circuit` as the wrapped sampler gets it."""
        translate, couplings = self._needs.translator, self._needs.couplings
        if translate is None:
            return circuit.unfreeze()
        native = translate(circuit)
        return native if couplings is None else translate(routed(native, couplings))

    def run_sweep(
        self, program: cirq.AbstractCircuit, params: cirq.Sweepable, repetitions: int = 1
    ) -> Sequence[cirq.Result]:
        return self.run_fitted(self.fit(program), params, repetitions)

    def run_fitted(self, circuit: cirq.Circuit, params: cirq.Sweepable, repetitions: int) -> list[cirq.Result]:
        """As `run_sweep`, with its `params` and `repetitions`, for a `circuit` that `fit` gave."""
        points = list(cirq.to_resolvers(params))
        cap = self._needs.max_repetitions or max(len(points) * repetitions, 1)
        rounds = [min(cap, repetitions - done) for done in range(0, repetitions, cap)] or [0]
        points_per_call = cap // max(rounds[0], 1)
        results: list[cirq.Result] = []
        for start in range(0, len(points), points_per_call):
            sweep = cirq.ListSweep(points[start : start + points_per_call])
            by_round = [self._call(circuit, sweep, count) for count in rounds]
            results += [reduce(operator.add, pieces) for pieces in zip(*by_round, strict=True)]
        return results

    def _call(self, circuit: cirq.Circuit, sweep: cirq.Sweep, repetitions: int) -> Sequence[cirq.Result]:
        if self._needs.measures_by_itself:
            batches: Sequence[Sequence[cirq.Result]] = [run_unmeasured(self.sampler, circuit, sweep, repetitions)]
        else:
            batches = self.sampler.run_batch([circuit], [sweep], repetitions)
        if (counts := [len(batch) for batch in batches]) != [len(sweep)]:
            raise RuntimeError(
                f"{type(self.sampler).__name__} must return one result for each of the sweep's {len(sweep)} points. "
                f"It returned {sum(counts)}, in {len(counts)} lists."
            )
        return batches[0]
