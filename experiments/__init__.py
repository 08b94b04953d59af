"""The studies of Qian et al. and Dou et al., and benchmarks. See docs/results.md."""
