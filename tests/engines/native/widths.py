"""Numbers of qubits that follow this CPU's vectors."""

from tfqnn.engines.machine import MACHINE

LANE_BITS = (MACHINE.vector_bytes // 4).bit_length() - 1
# The fewest qubits that leave room for some in the lanes, beside a gate on three.
WIDE = 2 * LANE_BITS + 3
