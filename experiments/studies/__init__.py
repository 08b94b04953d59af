"""The studies, as plain data. Importing this package registers them."""

from experiments.studies import bowles, dou, dou_trials, qian, tuned

__all__ = ["bowles", "dou", "dou_trials", "qian", "tuned"]
