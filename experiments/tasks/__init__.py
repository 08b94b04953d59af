"""The work of a run. Importing this package registers the tasks, models and datasets, and loads TensorFlow."""

from experiments.tasks import datasets, models, search, train

__all__ = ["datasets", "models", "search", "train"]
