"""The functions that Numba compiles. They interpret tables, so nothing is compiled per circuit or batch size."""
