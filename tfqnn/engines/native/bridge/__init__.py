"""Joins the native engine to TensorFlow: its plans, and the calls from a graph into Python."""
