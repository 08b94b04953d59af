"""Truncated Pauli propagation, after Bermejo et al. (arXiv:2408.12739). Only `bridge/` imports TensorFlow.

`blocks` groups a program's operations, `transfers` says what each block does to Pauli strings, and `route` lays that
out as arrays. A `walker` pulls one observable back along the route, and notes the arithmetic of the strings that it
keeps. That becomes a `formula` in the cosines and sines of the angles, which the `runner` evaluates for all rows.
`reference` walks the route again with the actual angles, to tell how much the formulas miss.
"""
