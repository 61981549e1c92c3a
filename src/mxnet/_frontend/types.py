"""Names for the kinds of argument that the whole API takes. They are for annotations, and check nothing at run time."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from reglue.core.devices import Context
from reglue.formats import files


class SupportsArray(Protocol):
    """Anything that NumPy can convert, such as an NDArray."""

    def __array__(self) -> np.ndarray[Any, Any]: ...


Int: TypeAlias = int | np.integer[Any]
Scalar: TypeAlias = float | int | np.number[Any] | np.bool_
Shape: TypeAlias = Int | Sequence[Int]  # one number is a shape with one axis
Axes: TypeAlias = Int | Sequence[Int] | None
DType: TypeAlias = str | type | np.dtype[Any]  # "float32", np.float32 or np.dtype("float32")
Contexts: TypeAlias = Context | Sequence[Context]
Path: TypeAlias = files.Path
NumpyArray: TypeAlias = np.ndarray[Any, Any]
ArrayLike: TypeAlias = SupportsArray | Sequence[Any] | Scalar
