"""The image operators on ``mx.np`` arrays, and the functions of ``mx.image``."""

from typing import Any

import mxnet.image
from mxnet._frontend import functions as _functions
from mxnet.numpy._types import ndarray

_functions.populate(globals(), ndarray, "image")


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(mxnet.image, name):
        _functions.missing(globals(), name)
    return getattr(mxnet.image, name)
