"""The compiled loops of Pauli propagation. They allocate nothing."""
