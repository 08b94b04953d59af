"""How large a circuit may be."""

# For circuits that are assembled, saved or loaded.
MAX_QUBITS, MAX_OPERATIONS = 10_000, 1_000_000


def check_size(operations: int) -> None:
    """Refuses a circuit before it is built."""
    if operations > MAX_OPERATIONS:
        raise ValueError(
            f"A layer's circuit takes at most {MAX_OPERATIONS:,} operations, and this one would have about "
            f"{operations:,} or more. Use less `depth`, or fewer qubits, features or repetitions."
        )
