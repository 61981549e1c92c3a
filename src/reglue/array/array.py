"""The engine's array: a plain tensor, its context, and its place on the tape."""

from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import ref

from torch import Tensor

from reglue.core.devices import Context
from reglue.core.modes import state
from reglue.core.storage import share_storage, storage_of
from reglue.core.torch_modes import ordinary

if TYPE_CHECKING:
    from reglue.array.links import Link
    from reglue.array.tape import Leaf

A = TypeVar("A", bound="Array")
_new = object.__new__


class Array:
    """The state of an NDArray. Rarely used fields are class-level defaults, which keeps creation cheap."""

    _data: Tensor  # contiguous, and never requires grad
    _ctx: Context
    # The same values on torch's tape; used only under record(). For integers it is a float64 stand-in.
    _tape: "Tensor | Link | None" = None
    _generation = 0  # the number of backward passes that had run when _tape was last known to be usable
    _stops_gradient = False  # _tape only tells what this came from: no gradient flows through it
    # How _tape was made, if by one operator: the call, the history of each input, and which output this is.
    _history: tuple[Any, ...] | None = None
    _leaf: "Leaf | None" = None
    _detached = False
    _is_numpy = False  # it follows the rules of mx.np, and so does whatever is computed from it
    _is_sparse = False
    _label: str | None = None  # what errors call this array

    @classmethod
    def _wrap(cls, data: Tensor, ctx: Context) -> Self:
        array = _new(cls)
        array._data = ordinary(data) if data.is_inference() else data
        array._ctx = ctx
        return array

    def _read(self) -> Tensor:
        """Return the values for Python to look at. A trace has to know, since it cannot replay what follows."""
        if state.trace is not None:
            state.trace.read_value(self)
        return self._data

    def _alias(self, cls: type[A]) -> A:
        """Return another array with the same memory and the same place on the tape."""
        alias = cls._wrap(self._data, self._ctx)
        for name in ("_tape", "_generation", "_stops_gradient", "_history", "_leaf", "_label"):
            if name in vars(self):
                setattr(alias, name, vars(self)[name])
        join(self, alias)
        return alias


def join(source: Array, view: Array) -> None:
    """Note that ``view`` sees the memory of ``source``."""
    storage = share_storage(source._data, view._data)
    arrays = storage.arrays
    if not arrays:
        arrays.append(ref(source))
    elif len(arrays) >= storage.crowd:
        arrays[:] = [each for each in arrays if each() is not None]
        storage.crowd = 2 * len(arrays) + 64
    arrays.append(ref(view))


def sharers(array: Array) -> list[Array]:
    """Return the live arrays that see the same memory, ``array`` first."""
    others = (each() for each in storage_of(array._data).arrays)
    return [array, *(other for other in others if other is not None and other is not array)]


def version_of(array: Array) -> int:
    return storage_of(array._data).version
