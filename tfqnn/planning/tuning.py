"""The thresholds by which the tensor engines trade time and memory. None of them changes a result.

They were chosen on a CPU with two cores. The estimates of time that plans are weighed by stand in `cost.py`.
"""

# Dividing a batch, in elements of a tensor

# What stays in one core's own cache, and what stays in the shared one.
CACHED_ELEMENTS, CHUNK_ELEMENTS = 2**18, 2**22
# Chunking repeats the forward pass, so it is not worth it while all that is kept fits in this, or for fewer chunks.
UNCHUNKED_ELEMENTS, FEWEST_CHUNKS = 2**26, 5
# On a tensor of middling size, an op spends much of its time waking threads. On this many elements it wakes none, so
# independent parts of this size keep the cores busier. Where each part repeats much work, only a few pay.
PART_ELEMENTS, FEW_PARTS = 2**15, 4
# From this many parts of this many rows, a loop over them is quicker even though it repeats the forward pass.
MANY_PARTS, MANY_ROWS = 32, 16
# Storing states saves one product in four. Beyond this many elements they are recomputed, so depth costs no memory.
STORED_ELEMENTS = 2**24

# Which methods are worth planning

# Up to this width, and this many amplitudes in a call, state vectors beat a pure state's density matrix.
NARROW_STATE, MANY_AMPLITUDES = 12, 2**15
# With more entangling gates per qubit they do too, as the density matrix fills up.
SHALLOW_ENTANGLERS = 3
# Each triples the fold's coefficients. Beyond this it cannot win, and would only take long to plan.
MOST_ENCODED_QUBITS = 15
# Beyond this many monomials, or entries worked through, a closed form would not be fastest, so the search stops.
MOST_MONOMIALS, MOST_EXPANDED_ENTRIES = 8192, 20_000_000
# A wider program's Pauli expectations take long to schedule, so its network is tried first.
WIDEST_SCHEDULED = 32
# Wider states are long enough without the rows last, and phases would cost a sine per amplitude.
WIDEST_ROWS_LAST = 12
# Narrower states cost too little for two halves to be worth their join.
NARROWEST_CUT = 8

# Contracting a network

# Below this width, or so many microseconds for a step or for each operation in it, a network has too little to win.
NARROWEST_NETWORK, SLOW_STEP, SLOW_OPERATION = 6, 5000.0, 1.0
# Each gate between two sides of a network widens its tensors by about this many bits, a ring's counting twice.
BITS_PER_ENTANGLER = 3
# Another order takes about as long to find as steps of this many microseconds for each leaf take in a short training.
TIME_PER_LEAF = 3.0
# Up to this many multiply-adds, matrices are multiplied entry by entry, with the rows last.
ELEMENTWISE_PRODUCT = 256
# A larger operand's indices are computed when they are needed.
STORED_OPERAND = 2**10

# Fusing operations into blocks

# A longer block would lengthen the chain of products that builds every block.
MOST_ROTATIONS = 24
# How many sets of qubits the search for a block follows, and how many ways it extends each. More take longer to plan.
FUSION_CHOICES = 8
# Up to the first of these many elements, narrow blocks pay; beyond the second, the widest do.
SMALL_STATES, LARGE_STATES = 2**12, 2**15
# Elements in the widest blocks' tables, per rotation and in all. More would make memory grow with depth.
WIDEST_TABLE, MOST_TABLES = 2**14, 2**23
# A table that serves this many factors gets a product of its own, rather than a copy for each.
USES_PER_TABLE = 12

# Scheduling

# How many orders of the axes the search follows, and how many blocks it looks ahead. More take longer to plan.
BEAM_WIDTH, LOOKAHEAD = 6, 12
# A longer circuit is judged by this many operations from its middle, so that planning stays quick.
LONGEST_SAMPLE = 400
# A gather gains little from pieces longer than this.
LONG_PIECE = 32
# Up to this many elements, every move takes about the same time.
SMALL_TENSOR = 2**11
# A loop has overheads of its own, so it must spare this many steps. The search tries each period up to the second.
FEWEST_SPARED, LONGEST_PERIOD = 40, 200
# More indices than this are computed when they are needed, so that a graph does not grow with the state.
STORED_INDICES = 2**13

# Reading observables

# Signs are tabulated whole for up to this many axes. Beyond, they are split, with at least the second number last.
TABULATED_AXES, SPLIT_AXES = 13, 10
# Observables as dense matrices are constants of the graph, so they may have this many entries at most.
MOST_OBSERVABLE_ENTRIES = 2**22
# A gather gains little from more idle axes behind it than this.
MOST_IDLE_AXES = 6
# A Gram matrix sums over at most this many axes at a time, which keeps its operand in the cache.
SUMMED_AXES = 13

# Choosing between ops

# Up to this many entries and rows, a product with a matrix of ones and zeros beats a gather and its scattered gradient.
# It also keeps XLA from computing a sine anew for each place that it is gathered to.
DENSE_ENTRIES, DENSE_ROWS = 2**16, 32
# Up to this many entries, the matrix that takes terms to outputs is dense.
DENSE_COMBINATION = 2**12
# Up to this many elements `einsum` transposes faster than `transpose`, which wakes every thread.
SMALL_TRANSPOSITION = 2**12
# A larger matrix with up to this many columns is transposed faster by a product with the identity.
NARROW_MATRIX = 16
# Stands in for a length that is not known while tracing.
USUAL_LENGTH = 32
