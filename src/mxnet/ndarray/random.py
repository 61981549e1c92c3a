"""Random NDArrays."""

from typing import Any

from mxnet import _functions
from mxnet._random import Samplers
from mxnet.ndarray.ndarray import NDArray

Samplers(NDArray).install(globals())
_functions.populate(globals(), NDArray, "random")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
