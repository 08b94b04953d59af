"""From a `Program` to the tape that the interpreter runs: moves on bits, stages that fit the cache, then arrays."""
