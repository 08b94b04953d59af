"""The studies of Qian et al., Dou et al. and Bowles et al., and benchmarks. See docs/results.md."""
