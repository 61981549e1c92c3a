"""The array type of ``mx.np``, and all its functions."""

from mxnet._frontend import functions as _functions
from mxnet.numpy import _creation, _elementwise, _shapes, _statistics, fallback
from mxnet.numpy._types import ndarray

__all__ = ["ndarray"]

for _module in (_creation, _elementwise, _shapes, _statistics, fallback):
    globals().update({name: getattr(_module, name) for name in _module.__all__})
    __all__ += _module.__all__
_functions.populate(globals(), ndarray, "np")
