"""Chooses among the tensor engines' methods for one program."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tfqnn.arithmetic import entries_of
from tfqnn.compiler.frontend.lowering import WIDEST_CHANNEL
from tfqnn.compiler.program import GivenState, Program
from tfqnn.compiler.readouts import Expectations
from tfqnn.engines.plan import MODEST_MEMORY, Plan, by_batch_size, out_of_reach
from tfqnn.engines.selection import UNBEATABLE, fastest, in_cones
from tfqnn.engines.tensor.closed_form import plan_polynomial
from tfqnn.engines.tensor.density import plan_density
from tfqnn.engines.tensor.fold import plan_folded
from tfqnn.engines.tensor.network import plan_network
from tfqnn.engines.tensor.state_vector import plan_state_vector
from tfqnn.engines.wrappers.readouts import from_expectations
from tfqnn.engines.wrappers.states import from_given_paulis
from tfqnn.planning import tuning
from tfqnn.planning.cost import ELEMENTWISE, Workload
from tfqnn.planning.pauli_schedules import fewest_bits

# No machine holds a wider one, or one of two to a higher power of entries, so it is refused before it is planned.
_WIDEST_PAULI_TENSOR, _MOST_BITS = 64, 38


def _pauli_plans(program: Program, work: Workload, wants_density: bool) -> Iterator[Plan | None]:
    polynomial = plan_polynomial(program, work)
    yield polynomial
    if polynomial is not None and polynomial.cost < UNBEATABLE:
        return
    if program.width > _WIDEST_PAULI_TENSOR:
        yield out_of_reach(f"Pauli expectations of {program.width} qubits", entries_of(2 * program.width))
        return
    network = plan_network(program, work) if program.width > tuning.WIDEST_SCHEDULED else None
    if network is not None and network.memory < MODEST_MEMORY:
        yield network
        return
    if not program.takes_state:
        yield plan_folded(program, work)
    if wants_density and 2 * program.width > _MOST_BITS and (bits := fewest_bits(program)) > _MOST_BITS:
        yield out_of_reach(f"Pauli expectations of {program.width} qubits", 2**bits * work.itemsize)
    elif wants_density:
        yield plan_density(program, work)


def _best(plans: list[Plan], work: Workload) -> Plan:
    """For a batch of unknown size, the graph may hold a second plan for many rows, and choose in each call."""
    best = fastest(plans)
    if work.most_rows is not None and not work.is_training and not best.suits_many_rows:
        for plan in plans:
            # About half of a small batch's time is overhead, which does not grow with the rows.
            crossover = 2 * work.rows * plan.cost / best.cost
            if plan.suits_many_rows and crossover < work.most_rows and plan.memory < MODEST_MEMORY:
                return by_batch_size(best, plan, int(crossover))
    return best


def _whole_by_paulis(program: Program, work: Workload) -> Plan:
    if isinstance(program.start, GivenState):
        return from_given_paulis(_whole_by_paulis, program, work)
    if (widest := program.widest_operation) > WIDEST_CHANNEL:
        raise ValueError(
            f'The "pauli" engine takes matrices on at most {WIDEST_CHANNEL} qubits, and the circuit has one on '
            f"{widest}. Write it as smaller gates."
        )
    return _best([plan.on_engine("pauli") for plan in _pauli_plans(program, work, wants_density=True) if plan], work)


def _whole_by_state_vectors(program: Program, work: Workload) -> Plan:
    return plan_state_vector(program, work).on_engine("state_vector")


def _whole_by_either(program: Program, work: Workload) -> Plan:
    """For a program without noise."""
    plans: list[Plan] = []
    suits_paulis = isinstance(program.readout, Expectations) and not program.takes_state
    if suits_paulis and program.widest_operation <= WIDEST_CHANNEL:
        # A pure state's density matrix only wins where the state vectors are large and the circuit is shallow.
        entanglers = sum(len(operation.qubits) > 1 for operation in program.operations)
        is_large = (
            program.width > tuning.NARROW_STATE
            or work.rows * work.weight_sets * 2**program.width >= tuning.MANY_AMPLITUDES
        )
        wants_density = is_large and entanglers <= tuning.SHALLOW_ENTANGLERS * program.width
        plans += [plan.on_engine("pauli") for plan in _pauli_plans(program, work, wants_density) if plan]
    # A state vector is at least written, squared and summed.
    least = max(UNBEATABLE, work.rows * work.weight_sets * entries_of(program.width + 1) * 3 * ELEMENTWISE)
    if not any(plan.cost < least and plan.memory < MODEST_MEMORY for plan in plans):
        plans.append(_whole_by_state_vectors(program, work))
    return _best(plans, work)


def plan_by_paulis(program: Program, work: Workload) -> Plan:
    """The `"pauli"` engine."""
    return in_cones(partial(from_expectations, _whole_by_paulis), program, work, growths=(4,), contract=plan_network)


def plan_by_state_vectors(program: Program, work: Workload) -> Plan:
    """The `"state_vector"` engine."""
    return in_cones(_whole_by_state_vectors, program, work, growths=(2,))


def plan_by_tensors(program: Program, work: Workload) -> Plan:
    """The faster of the two."""
    if program.is_noisy:
        return plan_by_paulis(program, work)
    return in_cones(_whole_by_either, program, work, growths=(2, 4), contract=plan_network)
