"""Arrays and the operators on them: ``mx.nd``."""

from typing import Any

from mxnet import _functions, _helpers
from mxnet.ndarray import _internal, contrib, image, linalg, ndarray, op, random, utils
from mxnet.ndarray._updates import all_finite, multi_all_finite
from mxnet.ndarray.ndarray import NDArray, array, empty, waitall
from mxnet.ndarray.utils import load, load_frombuffer, save

__all__ = [
    "NDArray",
    "_internal",
    "all_finite",
    "array",
    "contrib",
    "empty",
    "image",
    "linalg",
    "load",
    "load_frombuffer",
    "multi_all_finite",
    "ndarray",
    "op",
    "random",
    "save",
    "utils",
    "waitall",
]

_helpers.Common(NDArray).install(globals())
_functions.populate(globals(), NDArray, "op")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
