"""Names for the arguments and results of blocks. They are for annotations, and check nothing at run time."""

from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar

from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol

Data: TypeAlias = NDArray | Symbol
DataT = TypeVar("DataT", bound=Data)  # a layer returns the kind that it is given


class BlockOptions(TypedDict, total=False):
    """The keywords that every block takes."""

    prefix: str | None
    params: ParameterDict | None


class Samples(Protocol):
    """Anything with a length and items, such as a Dataset, a list or an array."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...
