"""Rules that turn gradients into changes of the weights."""

from mxnet.optimizer import contrib, optimizer
from mxnet.optimizer.contrib import GroupAdaGrad
from mxnet.optimizer.optimizer import *

__all__ = ["GroupAdaGrad", "contrib"]
__all__ += optimizer.__all__
