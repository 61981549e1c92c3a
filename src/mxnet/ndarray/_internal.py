"""The operators whose names start with an underscore, on NDArrays."""

from typing import Any

from mxnet._frontend import functions as _functions
from mxnet.ndarray.ndarray import NDArray

_functions.populate(globals(), NDArray, "_internal")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
