"""The optimizers, at the path by which saved states name them."""

from mxnet.optimizer._adaptive import FTML, LAMB, AdaDelta, AdaGrad, Adam, Adamax, Ftrl, Nadam, RMSProp
from mxnet.optimizer._base import Optimizer, create, register
from mxnet.optimizer._descent import DCASGD, LARS, LBSGD, NAG, SGD, SGLD, Signum, ccSGD
from mxnet.optimizer._updater import Updater, get_updater

__all__ = [
    "DCASGD",
    "FTML",
    "LAMB",
    "LARS",
    "LBSGD",
    "NAG",
    "SGD",
    "SGLD",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "Adamax",
    "Ftrl",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "Signum",
    "Updater",
    "ccSGD",
    "create",
    "get_updater",
    "register",
]

for _class in Optimizer.opt_registry.values():
    if _class.__name__ in __all__:
        _class.__module__ = __name__  # so that MXNet can read the states that we save
