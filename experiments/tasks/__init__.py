"""The work of a run. Importing this package registers the tasks, models and datasets, and loads TensorFlow."""

from experiments.tasks import bowles, datasets, models, search, train

__all__ = ["bowles", "datasets", "models", "search", "train"]
