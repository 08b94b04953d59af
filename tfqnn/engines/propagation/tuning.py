"""Pauli propagation's constants. None depends on the machine or the number of threads, so that no result does."""

# These decide which strings `max_terms` keeps. A saved model holds only the limits, so a change moves its outputs.
# A string's rank is the mean square of what it adds to the output, over three cases with these odds: all angles lie
# anywhere on the circle; the weights are near 0, as some initializers leave them; so are the features, as most pixels.
ODDS = (1, 0.2, 0.05)
SMALL_SQUARED_SINE = 0.02
# In eighths of a doubling, the mean square to expect of a Pauli on a qubit that can carry 0, 1, 2 or 3 of them.
# Neighbours are correlated, so a half for each of three gave smaller errors than a third did.
OUTLOOKS = (0, 0, -5, -8)

# `truncation_error` takes this many rows, and keeps this many times the layer's strings.
REFERENCE_ROWS, REFERENCE_FACTOR = 32, 4
# It keeps more if that is cheap: a share of the first number for each output and set of weights, within the other two.
SPARE_STRINGS, FEWEST_SPARE_STRINGS, MOST_SPARE_STRINGS = 2**16, 2**10, 2**14
# The checks that a layer makes by itself are smaller.
WATCHED_ROWS, WATCHED_OUTPUTS, FEWEST_WATCHED_STRINGS = 8, 4, 2**11
# An error is large beyond this share of the outputs' RMS, or of their spread, unless it is no more than rounding.
LARGE_ERROR, ROUNDING = 0.1, 1e-6

# A task with fewer products is not worth a call, and one with more would keep the other threads waiting.
FEWEST_PRODUCTS_PER_TASK, TASKS_PER_CALL = 2**16, 64
# In microseconds, forward and backward, for one vector of rows.
TIME_PER_PRODUCT = 0.004
# A graph holds its indices as constants, and cannot exceed 2 GiB.
MOST_INDICES_IN_A_GRAPH = 2**25
