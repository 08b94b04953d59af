"""Fits a circuit to a device: its native gates, and the code that decomposes, places, routes and lowers."""
