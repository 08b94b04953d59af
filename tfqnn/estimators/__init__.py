"""scikit-learn estimators, which take raw data and have flat parameters.

What follows scikit-learn's protocol belongs here. The models themselves are in `models.networks`.
"""

from tfqnn.estimators.kernel import QuantumKernel
from tfqnn.estimators.networks import QuantumClassifier, QuantumRegressor

__all__ = ["QuantumClassifier", "QuantumKernel", "QuantumRegressor"]
