"""The `"auto"` engine: the native engine or the tensor engines, whichever is estimated to be faster."""

from __future__ import annotations

from dataclasses import replace

from tfqnn.compiler.program import Program
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.native.bridge.plans import plan_natively
from tfqnn.engines.plan import MODEST_MEMORY, Plan
from tfqnn.engines.selection import UNBEATABLE, fastest, fits, term_by_term
from tfqnn.engines.tensor.choice import plan_by_tensors
from tfqnn.engines.tensor.closed_form import plan_polynomial
from tfqnn.planning.cost import Workload
from tfqnn.planning.tuning import WIDEST_SCHEDULED

# The tensor engines take long to plan and to trace. They win only by holding few of a wide circuit's qubits at a time,
# so they are asked only if it has at most this many entanglers per qubit, and takes more than this many microseconds.
# Past `WIDEST_SCHEDULED` they would only contract the network, as the native engine does.
_SHALLOW, _SLOW = 6, 20_000.0
# Their estimates are the less certain, and their first step is seconds longer.
_MARGIN = 1.5


def plan_automatically(program: Program, work: Workload) -> Plan:
    if not work.may_call_python:
        return plan_by_tensors(program, work)
    plans = []
    is_shallow = sum(len(operation.qubits) > 1 for operation in program.operations) <= _SHALLOW * program.width
    reads_expectations = isinstance(program.readout, Expectations)
    if is_shallow and reads_expectations and (closed_form := plan_polynomial(program, work)):
        plans.append(closed_form.on_engine("pauli"))
        if closed_form.cost < UNBEATABLE:
            return plans[0]
    best = fastest([*plans, plan_natively(program, work)])
    if best.memory > MODEST_MEMORY or (is_shallow and best.cost > _SLOW and program.width <= WIDEST_SCHEDULED):
        on_tensors = plan_by_tensors(program, replace(work, may_call_python=False))
        best = fastest([best, replace(on_tensors, cost=_MARGIN * on_tensors.cost)])
    # Some terms may fit on one engine only, and others on another.
    return best if fits(best) else term_by_term(plan_automatically, program, work, [best])
