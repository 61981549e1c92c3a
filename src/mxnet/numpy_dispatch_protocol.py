"""Which of NumPy's functions run ours when they are given ``mx.np`` arrays. ``numpy/_protocols.py`` does the work."""

from typing import TypeVar

import numpy as onp

from mxnet import numpy as mx_np
from mxnet.numpy._protocols import LEFT_TO_NUMPY

T = TypeVar("T")

_UNLISTED = {*LEFT_TO_NUMPY, *mx_np.fallback.__all__, *mx_np.fallback_linalg.__all__, "divide"}  # listed as true_divide
_OWN = [name for name in mx_np.multiarray.__all__ if name not in _UNLISTED and name in vars(onp)]
_NUMPY_ARRAY_UFUNC_LIST = [name for name in _OWN if isinstance(getattr(onp, name), onp.ufunc)]
_NUMPY_ARRAY_FUNCTION_LIST = [
    *(name for name in _OWN if hasattr(getattr(onp, name), "__wrapped__")),
    *(f"linalg.{name}" for name in vars(mx_np.linalg)["__all__"] if name not in _UNLISTED),
]


def with_array_function_protocol(func: T) -> T:
    """Return ``func``. This skipped it on a NumPy without the protocol, and every supported NumPy has it."""
    return func


with_array_ufunc_protocol = with_array_function_protocol
