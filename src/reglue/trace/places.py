"""Places where Python keeps state: each can be read again cheaply, and put back as it was."""

import pickle
import random
import types
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from operator import getitem
from typing import Any

import numpy as np

from reglue.array.array import Array
from reglue.trace import tree
from reglue.trace.names import is_users
from reglue.trace.tree import IMMUTABLE
from reglue.trace.values import MISSING, Symbolic, Watched

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_MOST_RECORDS = 64
Probe = Callable[[], Any]  # made of built-in functions where possible, since it runs on every call


class Place:
    """``probes`` read the state, ``seen`` is what they gave at first, and ``names`` is what the code calls each."""

    def __init__(self, names: Sequence[str], probes: Sequence[Probe], restore: Callable[[list[Any]], Any]) -> None:
        self.names, self.probes, self._restore = names, probes, restore
        self.seen = [probe() for probe in probes]

    def change(self) -> str | None:
        """Return the name of something that is no longer as it was."""
        pairs = zip(self.names, self.probes, self.seen)
        return next((name for name, probe, old in pairs if not is_equivalent(old, probe())), None)

    def restore(self) -> None:
        if self.change() is not None:
            self._restore(self.seen)


def entries(table: dict[str, Any], names: Sequence[str]) -> Place:
    """Some variables of a module, or fields of an object."""

    def restore(seen: list[Any]) -> None:
        for name, old in zip(names, seen):
            table.pop(name, None) if old is MISSING else table.update({name: old})

    return Place(names, [partial(table.get, name, MISSING) for name in names], restore)


def attributes(owner: Any, names: Sequence[str], labels: Sequence[str] | None = None) -> Place:
    """Attributes of a class, or of an object that has slots."""
    read = vars(owner).get if isinstance(owner, type) else partial(getattr, owner)

    def restore(seen: list[Any]) -> None:
        for name, old in zip(names, seen):
            if read(name, MISSING) is not old:
                delattr(owner, name) if old is MISSING else setattr(owner, name, old)

    return Place(labels or names, [partial(read, name, MISSING) for name in names], restore)


def items(container: Any, name: str) -> Place:
    """All of a list, a deque or a dict. The length comes first, so that no probe reads beyond the end."""
    if isinstance(container, dict):
        saved: Any = list(container.items())
        probes = [partial(dict.get, container, key, MISSING) for key, _ in saved]
    else:
        saved = list(container)
        probes = [partial(getitem, container, index) for index in range(len(saved))]

    def restore(_: list[Any]) -> None:
        container.clear()
        (container.update if isinstance(container, dict) else container.extend)(saved)

    return Place([name] * (len(probes) + 1), [partial(len, container), *probes], restore)


def members(container: set[Any], name: str) -> Place:
    def restore(seen: list[Any]) -> None:
        container.clear()
        container.update(seen[0])

    return Place([name], [partial(frozenset, container)], restore)


def elements(array: np.ndarray, name: str) -> Place:
    def restore(seen: list[Any]) -> None:
        array.shape = seen[0]
        array[...] = np.frombuffer(seen[1], array.dtype).reshape(seen[0])

    return Place([name] * 2, [partial(getattr, array, "shape"), array.tobytes], restore)


def length(container: Any, name: str) -> Place:
    """Of a container that is too large to compare on each call."""
    return Place([name], [partial(len, container)], lambda seen: None)


def field_count(owner: Any, name: str) -> Place:
    return Place([name], [lambda: len(vars(owner))], lambda seen: None)


def context_variable(variable: ContextVar[Any], name: str) -> Place:
    return Place([name], [partial(variable.get, MISSING)], lambda seen: None)


def stream(generator: Any, name: str) -> Place:
    """The position of a generator of random numbers."""
    read: Any
    write: Any
    if isinstance(generator, np.random.Generator):
        read, write = (partial(each, generator.bit_generator, "state") for each in (getattr, setattr))
    elif isinstance(generator, np.random.RandomState):
        read, write = partial(generator.get_state, legacy=False), generator.set_state
    else:
        read, write = generator.getstate, generator.setstate
    saved = read()
    return Place([name], [lambda: pickle.dumps(read())], lambda seen: write(saved))


def array_in(item: Any) -> Array | None:
    """Return the array that an NDArray is, or that a Symbol of a trace stands for."""
    if isinstance(item, Symbolic):
        return item._values[0].array if len(item._values) == 1 else None
    return item if isinstance(item, Array) else None


def is_record(item: Any) -> bool:
    """Whether it is of a user's class and consists of its ``__dict__``, so that a replay can make another."""
    cls: Any = type(item)
    if cls.__new__ is not object.__new__ or isinstance(item, Watched) or not is_users(cls.__module__):
        return False
    if hasattr(cls, "__del__") or any(vars(each).get("__slots__") for each in cls.__mro__):
        return False
    # A block's F is another module when it is traced.
    return hasattr(item, "__dict__") and not any(isinstance(each, types.ModuleType) for each in vars(item).values())


class Records:
    """Lets ``tree.flatten`` open a limited number of records, which also ends a cycle. Those in ``known`` stay shut."""

    def __init__(self, known: Container[Any] = ()) -> None:
        self._known = known
        self.fields: list[dict[str, Any]] = []

    def __call__(self, item: Any) -> bool:
        if len(self.fields) == _MOST_RECORDS or not is_record(item) or item in self._known:
            return False
        self.fields.append(vars(item))
        return True


def arrays_in(value: Any) -> list[Array]:
    found: list[Any] = []
    tree.flatten(value, Array | Symbolic, found, [], Records())
    return [array for array in map(array_in, found) if array is not None]


def is_equivalent(old: Any, new: Any, used: Container[int] | None = None) -> bool:
    """Whether code that read ``old`` would do the same with ``new``.

    If ``used`` has the ids of the arrays that the code used, any other array may give way to one of its kind.
    """
    if old is new:
        return True
    if (before := array_in(old)) is not None and (after := array_in(new)) is not None:
        if used is None or id(before) in used:
            return False
        return (type(before), before._data.dtype, before._ctx) == (type(after), after._data.dtype, after._ctx)
    if type(old) is not type(new):
        return False
    if isinstance(old, float | complex | np.generic):
        return repr(old) == repr(new)  # which tells the two zeros apart, and finds NaN equal to NaN
    if isinstance(old, (*IMMUTABLE, set, frozenset, slice, types.MethodType)):
        return bool(old == new)
    if isinstance(old, list | tuple | deque):
        return len(old) == len(new) and _all_equivalent(old, new, used)
    if isinstance(old, dict):
        return list(old) == list(new) and _all_equivalent(old.values(), new.values(), used)
    if used is not None and is_record(old) and arrays_in(old):  # without arrays, it may be told apart by identity
        opaque: list[Any] = []
        leaves: tuple[list[Any], list[Any]] = [], []
        shapes = [
            tree.flatten(each, Array | Symbolic, found, opaque, Records()) for each, found in zip((old, new), leaves)
        ]
        return not opaque and shapes[0] == shapes[1] and _all_equivalent(*leaves, used)
    if isinstance(old, np.ndarray):
        return (old.shape, old.dtype, old.tobytes()) == (new.shape, new.dtype, new.tobytes())
    return False


def _all_equivalent(old: Iterable[Any], new: Iterable[Any], used: Container[int] | None) -> bool:
    return all(is_equivalent(a, b, used) for a, b in zip(old, new))
