"""What happens around each call of a layer: the checks of its inputs, its seed, and the graph that it runs in."""
