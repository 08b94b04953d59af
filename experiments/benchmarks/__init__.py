"""Times tfqnn against other libraries. See docs/benchmarks.md."""
