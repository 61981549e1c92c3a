"""Names for the kinds of argument that the whole API takes. They are for annotations, and check nothing at run time."""

from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np

from reglue.core.devices import Context
from reglue.formats import files


class SupportsArray(Protocol):
    """Anything that NumPy can convert, such as an NDArray."""

    def __array__(self) -> np.ndarray[Any, Any]: ...


class SciPyMatrix(Protocol):
    """A sparse matrix of SciPy."""

    def tocsr(self) -> Any: ...


Int: TypeAlias = int | np.integer[Any]
Scalar: TypeAlias = float | int | np.number[Any] | np.bool_
Shape: TypeAlias = Int | Sequence[Int]  # one number is a shape with one axis
Dims: TypeAlias = tuple[int, ...]  # a shape as it is returned
Flag: TypeAlias = bool | Literal[0, 1]
Axes: TypeAlias = Int | Sequence[Int] | None
DType: TypeAlias = str | type | np.dtype[Any]  # "float32", np.float32 or np.dtype("float32")
GradReqs: TypeAlias = str | Sequence[str] | Mapping[str, str]  # one for all arguments, or one for each
Contexts: TypeAlias = Context | Sequence[Context]
Path: TypeAlias = files.Path
NumpyArray: TypeAlias = np.ndarray[Any, Any]
ArrayLike: TypeAlias = SupportsArray | Sequence[Any] | Scalar
# What stands between square brackets.
Key: TypeAlias = Int | slice | EllipsisType | SupportsArray | list[Any] | tuple[Any, ...] | range | None
# ``NDArray | MaybeNone`` is checked as an NDArray, and may also be compared with None. It is for results that are None
# only in unusual cases, where ``NDArray | None`` would make every caller write an assertion.
MaybeNone: TypeAlias = Any


class NodeOptions(TypedDict, total=False):
    """The annotations that every function of ``mx.sym`` takes as keywords."""

    ctx_group: str
    lr_mult: float | str
    wd_mult: float | str
    force_mirroring: bool | str
    mirror_stage: bool | str
    profiler_scope: str
    __layout__: str
