"""Linear algebra, on NDArrays."""

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet.ndarray.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet._stubs.ndarray_linalg import *  # noqa: F403

_functions.populate(globals(), NDArray, "linalg")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
