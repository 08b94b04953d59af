"""The studies, as plain data. Importing this package registers them."""

from experiments.studies import dou, qian, tuned

__all__ = ["dou", "qian", "tuned"]
