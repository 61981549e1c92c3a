"""Arrays and functions that follow NumPy: ``mx.np``."""

# mypy: implicit-reexport

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet.numpy import (
    arrayprint,
    fallback,
    fallback_linalg,
    function_base,
    io,
    linalg,
    multiarray,
    random,
    stride_tricks,
    utils,
)
from mxnet.numpy.arrayprint import *
from mxnet.numpy.multiarray import *
from mxnet.numpy.utils import *

if TYPE_CHECKING:
    from mxnet._stubs.numpy import *

if not TYPE_CHECKING:  # a type checker cannot follow this, and would take it for the whole list
    __all__ = [*multiarray.__all__, *utils.__all__, *arrayprint.__all__, "linalg", "random"]

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
