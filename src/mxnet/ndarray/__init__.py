"""Arrays and the operators on them: ``mx.nd``."""

# mypy: implicit-reexport

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet._frontend import handwritten as _handwritten
from mxnet.ndarray import _custom, _internal, contrib, image, linalg, ndarray, op, random, sparse, utils
from mxnet.ndarray._cached_op import CachedOp
from mxnet.ndarray._exchange import from_dlpack, from_numpy, to_dlpack_for_read, to_dlpack_for_write
from mxnet.ndarray._updates import all_finite, multi_all_finite
from mxnet.ndarray.ndarray import NDArray, array, empty, waitall
from mxnet.ndarray.utils import load, load_frombuffer, save

if TYPE_CHECKING:
    from mxnet._stubs.ndarray import *

if not TYPE_CHECKING:  # the list grows below, where a type checker cannot follow
    __all__ = [
        "CachedOp",
        "NDArray",
        "_internal",
        "all_finite",
        "array",
        "contrib",
        "empty",
        "from_dlpack",
        "from_numpy",
        "image",
        "linalg",
        "load",
        "load_frombuffer",
        "multi_all_finite",
        "ndarray",
        "op",
        "random",
        "save",
        "sparse",
        "to_dlpack_for_read",
        "to_dlpack_for_write",
        "utils",
        "waitall",
    ]

_handwritten.OnArrays(NDArray).install(globals())
_handwritten.share(globals(), ndarray)
_handwritten.share(globals(), utils, "array", "empty", "zeros")
_functions.populate(globals(), NDArray, "op")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
