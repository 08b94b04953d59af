"""The built-in ansätze and encodings, and the registry that finds them and the user's own by name."""
