"""Decides how the tensor engines run a `Program`: costs, fusion, axis order, schedules. NumPy only."""
