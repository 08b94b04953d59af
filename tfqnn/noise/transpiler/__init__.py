"""Fits a circuit to a device: its native gates, and the steps that decompose, place, route and lower."""
