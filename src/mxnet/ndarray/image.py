"""Operators on images, on NDArrays."""

from typing import Any

from mxnet import _functions
from mxnet.ndarray.ndarray import NDArray

_functions.populate(globals(), NDArray, "image")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
