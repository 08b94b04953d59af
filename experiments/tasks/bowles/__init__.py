"""The classifiers of Bowles, Ahmed and Schuld (arXiv:2403.07059), as XanaduAI/qml-benchmarks defines them."""

from experiments.tasks.bowles import task

__all__ = ["task"]
