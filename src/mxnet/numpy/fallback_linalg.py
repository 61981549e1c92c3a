"""The linear algebra that NumPy itself computes, as in ``fallback``."""

import numpy as onp

from mxnet.numpy.fallback import borrowed

__all__ = ["cond", "lstsq", "matrix_power", "matrix_rank", "multi_dot", "qr"]  # noqa: F822

globals().update({name: borrowed(name, getattr(onp.linalg, name)) for name in __all__})
