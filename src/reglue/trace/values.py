"""What a trace and its callers hand to each other."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from reglue.array.array import Array, version_of
from reglue.core.modes import state
from reglue.core.source import Origin
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.rules import Spec

if TYPE_CHECKING:
    from reglue.trace.live_graph import LiveGraph

REVISION = "_revision"  # the attribute of a block that is replaced when its children, hooks or dtype change
MISSING: Any = object()
latest_edit = [object()]  # while this holds the same object, no block has been edited
CAPTURED_PREFIX = "_captured"  # starts the name of a variable for an array that is neither argument nor parameter


class Value:
    """One output of a Symbol. In a trace it has the real array, as soon as that can be computed."""

    __slots__ = ("__weakref__", "array", "entry", "trace", "version", "view_of")

    def __init__(self, entry: Entry, trace: "LiveGraph | None" = None) -> None:
        self.entry = entry
        self.trace = trace
        self.array: Array | None = None
        self.version = 0  # of the array's memory when ``entry`` last described it
        self.view_of: tuple[Value, Call] | None = None

    @property
    def is_detached_view(self) -> bool:
        return self.view_of is not None and self.view_of[1].op.detaches

    def hold(self, array: Array) -> None:
        self.array, self.version = array, version_of(array)


class Symbolic:
    """The state of a Symbol."""

    _array_class: ClassVar[Any]
    _values: tuple[Value, ...]
    _is_numpy = False
    _is_group = False  # indexing selects outputs, even if there is only one

    @classmethod
    def _of(cls, values: Sequence[Value], is_group: bool = False) -> Self:
        symbol = object.__new__(cls)
        symbol._values = tuple(values)
        symbol._is_group = is_group or len(values) != 1
        return symbol

    @classmethod
    def _of_entries(cls, entries: Sequence[Entry], is_group: bool = False) -> Self:
        return cls._of([Value(entry) for entry in entries], is_group)

    @property
    def _heads(self) -> list[Entry]:
        return [value.entry for value in self._values]

    def _escaped(self) -> Array | None:
        """The array that this Symbol stands for, if it has outlived its trace."""
        if len(self._values) == 1 and (state.trace is None or self._values[0].trace is not state.trace):
            return self._values[0].array
        return None


def note_edit() -> object:
    """Make every trace look again at the blocks and parameters that it depends on."""
    token = latest_edit[0] = object()
    return token


class Watched:
    """The part of a block that lets a trace depend on its attributes, at no cost while none is set."""

    _unwatched: ClassVar[frozenset[str]] = frozenset({"_latest_edit"})  # bookkeeping, which changes no result
    _latest_edit: object = None
    _packages: ClassVar[set[str]] = set()  # those that define blocks

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        Watched._packages.add(cls.__module__.partition(".")[0])

    def _put(self, name: str, value: Any) -> None:
        """Set an attribute without ``__setattr__``, or remove it if ``value`` is ``MISSING``."""
        vars(self).pop(name, None) if value is MISSING else vars(self).update({name: value})
        self._note_edit()

    def _note_edit(self) -> None:
        vars(self)["_latest_edit"] = object()
        note_edit()


class Weight(Protocol):
    """A parameter, as the tracer sees it."""

    @property
    def key(self) -> Any:
        """Equal for two weights that always give the same array."""

    def variable(self) -> Node: ...

    def fetch(self) -> Array:
        """Return the array for this run."""

    @staticmethod
    def together(weights: Sequence["Weight"]) -> Callable[[], list[Array]]:
        """Return a function that fetches all of these."""

    def stored(self) -> Array:
        """Return the array that it keeps, without running any code of a subclass."""

    def is_ready(self) -> bool: ...

    def spec(self) -> Spec: ...

    def complete(self, shape: Shape) -> None:
        """Take the shape that was inferred."""


class GraphBreak(NamedTuple):
    """Something that the block did, and where."""

    what: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.what} at {self.origin.location}" if self.origin.location else self.what
