"""The models of Qian et al. (arXiv:2106.04975) and Dou et al. (arXiv:2201.01246), and classical baselines.

Whole Keras models belong here, each built by `stack.Stack`; `networks` has those that `tuning` searches among.
Each function returns an uncompiled `keras.Sequential`. Image models take raw pixels, from 0 to 255 by default.
"""

from tfqnn.models.classical import cnn, mlp
from tfqnn.models.convolutional import qcnn
from tfqnn.models.feature_extraction import qfe_dense, qfe_gap
from tfqnn.models.regularizers import NormDecay
from tfqnn.models.tabular import qenn, qnnn

__all__ = ["NormDecay", "cnn", "mlp", "qcnn", "qenn", "qfe_dense", "qfe_gap", "qnnn"]
