"""The native engine's tuning constants. None depends on the number of threads, so that no result does."""

from tfqnn.engines.native.loops import tables

# A tile and its gradient fit in the second cache of any recent CPU, with room to spare.
TILE_BYTES = 2**17
# Threads share a large state's tiles in this many slices: enough to balance, and few enough to be worth a call each.
FEWEST_SLICES, MOST_SLICES = 8, 64
# Bits in the lanes cost exchanges, which is still quicker than rows that fill less than this share of the lanes.
FULLNESS_OF_LANES = 2 / 3
# With fewer, the last bundle of each set of weights would waste too many lanes.
FEWEST_BUNDLES_PER_SET = 4
# Its scratch space stays in the first cache.
LONGEST_WALSH_TRANSFORM = 256
# From this size on, threads share each state rather than take one each, which spares memory. So they do if one
# takes this many microseconds, since Ctrl-C would have to wait for it.
SHARED_STATE_BYTES, SHARED_STATE_TIME = 2**25, 500_000.0
# In microseconds. If threads would idle, they share a smaller state too, unless its mean leg is shorter than this:
# each leg wakes them, and moves the state between their caches.
SHORTEST_SHARED_LEG = 200.0
# What forward passes may keep for their backward passes, and as much again in idle buffers. A larger call computes its
# states twice, which takes a quarter longer.
KEPT_BYTES = 2**28
# The share of the machine's memory that trajectories may fill with the states before their stops.
CHECKPOINTS_SHARE = 1 / 8
# Undoing noise magnifies rounding errors. Before they could grow by more than this, the state is saved instead.
MOST_MAGNIFICATION = 16.0

# In microseconds: a shorter task is not worth waking a thread for, and a longer one would keep Ctrl-C waiting.
SHORTEST_TASK, LONGEST_TASK = 100.0, 50_000.0
TASKS_PER_CALL = 64
# In microseconds. Setting up a task of trajectories takes about a hundredth of this.
SHORTEST_TASK_OF_TRAJECTORIES = 10_000.0
# So many tasks of trajectories hold their results apart, before these are added up.
TASKS_AT_ONCE = 256
# In the fold, each task sums its rows' slopes of all coefficients apart. So tasks are long and few.
FEWEST_CHUNKS_PER_SUM, MOST_SUMS = 3, 16

# Estimates of a forward and a backward pass together, for choosing among plans and for sizing tasks.
# `python -m experiments.benchmarks loops` measures the loops.
CYCLES_PER_MICROSECOND = 3000.0
FORWARD_SHARE = 0.3
# An instruction on amplitudes lists two cells, and acts on their imaginary parts too.
CYCLES_PER_CELL = {
    tables.TURN_AMPLITUDES: 13.0,
    tables.TURN_PAULIS: 7.0,
    tables.TURN_PLANES: 5.5,
    tables.MULTIPLY: 7.0,
    tables.DIAGONAL: 7.0,
    tables.EXCHANGE: 7.0,
    tables.SAVE: 10.0,
}
CYCLES_PER_MATRIX_ENTRY = 4.0
CYCLES_PER_COPIED_CELL = 18.0
CYCLES_PER_READ_CELL, CYCLES_PER_STRING_CELL, CYCLES_PER_OUTPUT = 10.0, 3.5, 6.0
CYCLES_PER_FACTOR = 150.0
# For each vector of multiply-adds in the fold's two matrix products, and for each of its nodes.
CYCLES_PER_COEFFICIENT, CYCLES_PER_NODE = 1.3, 8.0
# In microseconds: the two calls from TensorFlow into Python.
CALL_TIME = 200.0
# In microseconds: Python's part in a trajectory and in each of its stops, and a stop's passes over the state.
TRAJECTORY_TIME, STOP_TIME, STOP_TIME_PER_CELL = 30.0, 60.0, 0.03
