"""Searching a model's settings: hypermodels for keras-tuner, and model builders for scikit-learn.

What joins our models to those two libraries belongs here. The models themselves are in `models.networks`.
"""

from tfqnn.tuning.estimators import build_classifier, build_regressor
from tfqnn.tuning.hypermodels import ImageHyperModel, TabularHyperModel

__all__ = ["ImageHyperModel", "TabularHyperModel", "build_classifier", "build_regressor"]
