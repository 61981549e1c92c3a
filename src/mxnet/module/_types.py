"""Names for the arguments that modules take. They are for annotations, and check nothing at run time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from logging import Logger
from types import ModuleType
from typing import Any, Protocol, TypeAlias

from mxnet._frontend.types import Contexts, Int
from mxnet.callback import BatchEndParam
from mxnet.kvstore import KVStoreBase
from mxnet.ndarray.ndarray import NDArray


class Batch(Protocol):
    """A ``DataBatch``, or whatever has the fields that a call uses. For prediction, ``data`` is enough."""

    @property
    def data(self) -> Sequence[NDArray]: ...


class Batches(Protocol):
    """A ``DataIter``, or whatever acts as one."""

    def __iter__(self) -> Iterator[Any]: ...
    def reset(self) -> object: ...


InputShapes: TypeAlias = Sequence[tuple[str, Sequence[Int]]]  # a DataDesc is such a pair
Params: TypeAlias = Mapping[str, NDArray]
BothParams: TypeAlias = tuple[dict[str, NDArray], dict[str, NDArray]]  # the arguments and the auxiliary states
Outputs: TypeAlias = list[NDArray] | Any  # without merge_multi_context, each item is a list
Log: TypeAlias = Logger | ModuleType  # a logger, or the module ``logging`` itself
Store: TypeAlias = str | KVStoreBase | None
Settings: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]
GroupContexts: TypeAlias = Mapping[str, Contexts] | Sequence[Mapping[str, Contexts]]
Initialize: TypeAlias = Callable[[Any, NDArray], object]  # an Initializer, or Mixed or Load
RowIds: TypeAlias = Callable[[Any], Params]
BatchCallbacks: TypeAlias = Callable[[BatchEndParam], object] | Sequence[Callable[[BatchEndParam], object]]
EpochCallbacks: TypeAlias = Callable[[int, Any, Any, Any], object] | Sequence[Callable[[int, Any, Any, Any], object]]
