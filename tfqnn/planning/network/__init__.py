"""A circuit as a network of Pauli transfer matrices, to be contracted in any order and not only in that of time."""
