"""The native engine's plan for trees, chains and other thin circuits: contract their network."""

from __future__ import annotations

from enum import Enum, auto

from tfqnn.compiler.program import Program
from tfqnn.engines.native import tuning
from tfqnn.engines.native.assembly.tape import lanes_for
from tfqnn.engines.native.bridge import calls
from tfqnn.engines.native.network import NetworkRunner, bundle_time
from tfqnn.engines.plan import Plan
from tfqnn.engines.tensor.network import contract_in_rounds, network_plan
from tfqnn.engines.wrappers.readouts import also_probabilities
from tfqnn.planning.cost import Workload
from tfqnn.planning.network.search import Effort, search_of


class Method(Enum):
    NETWORK = auto()


@also_probabilities
def plan_native_network(program: Program, work: Workload) -> Plan | None:
    rows = work.weight_sets * work.rows

    def time_of(effort: Effort) -> float:
        return bundle_time(sum(effort.multiply_adds), sum(effort.entries)) * rows / lanes_for(work.dtype)

    if (search := search_of(program)) is None or (contraction := search.best(time_of)) is None:
        return None
    runner = NetworkRunner(contraction, len(program.data_angles) + len(program.shared_angles), work.dtype)
    contract = calls.on_arrays(runner.forward, runner.backward, runner.terms, contract_in_rounds(contraction))
    time, memory = runner.estimate(rows)
    plan = network_plan(program, contraction, contract, tuning.CALL_TIME + time, memory, Method.NETWORK)
    return plan.on_engine("native")
