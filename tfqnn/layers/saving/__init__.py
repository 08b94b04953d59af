"""A layer in files: its config, the versions of that, its entries in a file of weights, and exports."""
