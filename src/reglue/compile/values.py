"""What a trace and its callers hand to each other."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from reglue.array.array import Array, version_of
from reglue.core.source import Origin
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.rules import Spec

if TYPE_CHECKING:
    from reglue.compile.live_graph import LiveGraph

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

    def hold(self, array: Array) -> None:
        self.array, self.version = array, version_of(array)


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

    def is_ready(self) -> bool: ...

    def spec(self) -> Spec: ...

    def complete(self, shape: Shape) -> None:
        """Take the shape that was inferred."""


class Remark(NamedTuple):
    """Something that the block did, and where."""

    what: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.what} at {self.origin.location}" if self.origin.location else self.what
