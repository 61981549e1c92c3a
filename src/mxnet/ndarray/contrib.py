"""The experimental operators, on NDArrays."""

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet._frontend import handwritten as _handwritten
from mxnet._frontend.control_flow import ControlFlow
from mxnet.ndarray._updates import *  # noqa: F403
from mxnet.ndarray.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet._stubs.ndarray_contrib import *  # noqa: F403

_handwritten.Contrib(NDArray).install(globals())
ControlFlow(NDArray).install(globals())
_functions.populate(globals(), NDArray, "contrib")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
