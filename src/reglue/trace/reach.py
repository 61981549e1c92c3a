"""Finds the Python state that a block's code can reach, by following the names that the code uses."""

import argparse
import builtins
import contextvars
import functools
import gc
import io
import random
import sys
import threading
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from reglue.array.array import Array
from reglue.core.source import Location
from reglue.trace import places
from reglue.trace.names import fields_behind, is_users, library_fields, names_in
from reglue.trace.places import Place
from reglue.trace.tree import IMMUTABLE
from reglue.trace.values import Symbolic, Watched

MOST_ITEMS, MOST_BYTES = 4096, 2**20  # beyond these, comparing on each call would cost more than the call
_COMPUTED_NAMES = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"}
_NOT_RUN = {"__init__", "__new__", "__repr__", "__setattr__", "__getstate__", "__setstate__", "__init_subclass__"}
_WRAPPED = ("__func__", "__self__", "__wrapped__", "fget", "fset", "func", "args", "keywords")
_WRAPPERS = (types.MethodType, property, staticmethod, classmethod, functools.partial, functools.cached_property)
_VIEWS: tuple[type, ...] = (types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items()))


class Reach:
    """It grows with each ``add``. A place is read when it is found."""

    def __init__(self, entry: str = "forward") -> None:
        """``entry`` is the method of the first block at which the run starts."""
        self.places: list[Place] = []
        self.block_fields: list[Place] = []  # the named attributes of blocks, for writes that pass ``__setattr__`` by
        self.blocks: list[Watched] = []
        self.arrays: list[Array] = []
        self.large: list[tuple[np.ndarray, str]] = []
        self.generators: list[tuple[Any, str]] = []
        self.fields: set[str] = {"hybrid_forward", "infer_shape"}
        self.lines: dict[str, Location] = {}
        self._entry = entry
        self._iterators: list[tuple[str, int]] = []  # the name and the id of each
        self._items: set[int] = set()  # the ids of what was found in a list or a dict, whose name it bears
        self._found: dict[int, Any] = {}
        self._classes: set[type] = set()
        self._owners: list[tuple[Any, set[str]]] = []  # each object that has fields, and those that are watched
        self._pending: list[tuple[Any, str]] = []

    def __contains__(self, item: Any) -> bool:
        return id(item) in self._found

    @property
    def computes_names(self) -> bool:
        """Whether the code may use a field without naming it."""
        return not _COMPUTED_NAMES.isdisjoint(self.lines)

    def add(self, *roots: Any) -> None:
        self._pending += [(root, "") for root in reversed(roots)]
        done, known = len(self._owners), (len(self.fields), self.computes_names)
        while self._pending or done < len(self._owners):
            while self._pending:
                self._visit(*self._pending.pop())
            if known != (now := (len(self.fields), self.computes_names)):  # new names may apply to earlier objects
                done, known = 0, now
            waiting, done = self._owners[done:], len(self._owners)
            for owner, watched in waiting:
                self._watch_fields(owner, watched)

    def iterator_in_use(self) -> str | None:
        """Return the name of an iterator that the code may advance, which nothing can tell afterwards."""
        advances = not {"next", "send", "__next__", "random"}.isdisjoint(self.lines)
        used = (name for name, key in self._iterators if advances or (name in self.lines and key not in self._items))
        return next(used, None)

    def _watch(self, place: Place) -> None:
        self.places.append(place)
        self._pending += zip(place.seen, place.names)

    def _visit(self, item: Any, name: str) -> None:
        if type(item) in weakref.ProxyTypes:
            item = _behind_proxy(item)
        if isinstance(item, str | int | float | types.NoneType) or id(item) in self._found:
            return
        self._found[id(item)] = item
        if isinstance(item, Watched):
            self._block(item)
        elif isinstance(item, Array | Symbolic):
            self.arrays += [] if (array := places.array_in(item)) is None else [array]
        elif isinstance(item, list | dict | deque | set | tuple | frozenset):
            self._container(item, name)
        elif isinstance(item, np.ndarray):
            if item.nbytes > MOST_BYTES:
                self.large.append((item, name))
            elif not item.dtype.hasobject:
                self.places.append(places.elements(item, name))
        elif isinstance(item, types.FunctionType):
            self._function(item)
        elif isinstance(item, _WRAPPERS) or (callable(item) and "__wrapped__" in getattr(item, "__dict__", ())):
            self._pending += [(getattr(item, part, None), name) for part in _WRAPPED]
        elif isinstance(item, weakref.ref):
            self._pending.append((item(), name))
        elif isinstance(item, _VIEWS):
            self._pending += [(each, name) for each in gc.get_referents(item)]
        elif isinstance(item, contextvars.ContextVar):
            self._watch(places.context_variable(item, name))
        elif isinstance(item, types.BuiltinFunctionType | types.MethodWrapperType):
            self._pending.append((item.__self__, name))
        elif isinstance(item, random.SystemRandom):
            self._iterators.append((name, id(item)))
        elif isinstance(item, places.GENERATORS):
            self.generators.append((item, name))
        elif isinstance(item, types.ModuleType):
            self._owners += [(item, set())] * is_users(item.__name__)
        elif isinstance(item, type):
            self._class(item, is_called=True)
        elif not isinstance(item, IMMUTABLE):
            self._object(item, name)

    def _block(self, block: Any) -> None:
        self.blocks.append(block)
        self._owners.append((block, set()))
        self._class(type(block))
        if not block._children.keys() <= vars(block).keys():  # as in a Sequential, whose children programs edit
            self._watch(places.items(block._children, "_children"))
        self._pending += [(child, "") for child in block._children.values()]

    def _container(self, container: Any, name: str) -> None:
        if isinstance(container, tuple | frozenset):
            self._pending += [(each, name) for each in container] if len(container) <= MOST_ITEMS else []
        elif len(container) > MOST_ITEMS:
            self.places.append(places.length(container, name))
        elif isinstance(container, set):
            self.places.append(places.members(container, name))
        else:
            self._watch(place := places.items(container, name))
            self._items.update(map(id, place.seen))
        if is_users(type(container).__module__):
            self._object(container, name)

    def _object(self, item: Any, name: str) -> None:
        if isinstance(item, Iterator) and not isinstance(item, io.IOBase) and not is_users(type(item).__module__):
            self._iterators.append((name, id(item)))
        self._owners.append((item, set()))
        self._class(type(item))

    def _class(self, cls: type, is_called: bool = False) -> None:
        for each in cls.__mro__:
            if each not in self._classes and is_users(each.__module__):
                self._classes.add(each)
                self._owners.append((each, set()))
            if is_called and is_users(each.__module__) and not issubclass(cls, Watched):
                self._pending += [(vars(each).get(name), name) for name in ("__init__", "__post_init__")]

    def _function(self, function: types.FunctionType) -> None:
        cells = [(name, cell) for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ())]
        cells = [(name, cell) for name, cell in cells if name != "__class__" and _is_filled(cell)]
        if not is_users(function.__globals__.get("__name__")):  # it may be a decorator around the user's code
            self._pending += [(cell.cell_contents, name) for name, cell in cells if callable(cell.cell_contents)]
            return
        found = names_in(function.__code__)
        self.fields.update(found.fields)
        self.lines = found.lines | self.lines
        table = function.__globals__
        modules = [name for name in found.variables if isinstance(table.get(name), types.ModuleType)]
        self._pending += [(table[name], name) for name in modules]
        self._pending += [(sys.modules.get(name), name) for name in found.modules]
        variables = [
            name for name in found.variables if name not in modules and (name in table or not hasattr(builtins, name))
        ]
        self._watch(places.entries(table, variables))
        for name, cell in cells:
            self._watch(places.attributes(cell, ["cell_contents"], [name]))
        for defaults in (function.__defaults__, tuple((function.__kwdefaults__ or {}).values())):
            self._pending.append((defaults, function.__name__))
        if vars(function):
            self._owners.append((function, set()))

    def _watch_fields(self, owner: Any, watched: set[str]) -> None:
        table = getattr(owner, "__dict__", None) or {}
        cls: type = type(owner)
        behind = () if isinstance(owner, Watched | type) else fields_behind(cls, self.fields)
        names = [name for name in list(table) if name not in watched and (name in behind or self._is_used(owner, name))]
        slots = [name for name in _slots(cls) if name not in watched and self._is_used(owner, name)]
        is_first = not watched
        watched.update(names, slots, [""])
        if isinstance(owner, Watched):
            names = [name for name in names if name not in owner._unwatched]
            self._pending += [(table[name], name) for name in names]
            plain = [name for name in names if name in self.fields and not _is_part(owner, name)]
            if plain:
                self.block_fields.append(places.attributes(weakref.proxy(owner), plain))
            return
        if isinstance(owner, type):
            self._watch(places.attributes(owner, names))
            if is_first:  # a new attribute may hide one of a base class
                self.places.append(places.length(vars(owner), owner.__name__))
        elif isinstance(owner, threading.local):  # each thread has a table of its own
            self._watch(places.attributes(owner, names))
            self.places += [places.field_count(owner, cls.__name__)] * is_first
            return
        else:
            self._watch(places.entries(table, names))
            self._watch(places.attributes(owner, slots))
        if is_first and hasattr(owner, "__dict__") and _has_own_fields(owner):  # a new field may hide one of its class
            self.places.append(places.length(vars(owner), type(owner).__name__))

    def _is_used(self, owner: Any, name: str) -> bool:
        if isinstance(owner, Watched):
            return self.reader()(type(owner), name)
        if isinstance(owner, type):
            if name.startswith("__"):
                return name not in _NOT_RUN and isinstance(vars(owner)[name], types.FunctionType)
            if name == "forward" and issubclass(owner, Watched):
                is_outside = self._entry != name and isinstance(self.blocks[0], owner)
                return not is_outside or any(isinstance(each, owner) for each in self.blocks[1:])
            if issubclass(owner, Watched) and not name.startswith("_abc"):
                return self.reader()(owner, name)
            return name in self.fields or (self.computes_names and not name.startswith("_abc"))
        return name in self.fields or (self.computes_names and _has_own_fields(owner))

    def reader(self) -> Callable[[type, str], bool]:
        """Return a test of whether the code may read an attribute of a block of some class. It holds no block."""
        return functools.partial(_is_read, self.fields, self.computes_names)


def _is_read(fields: set[str], computes_names: bool, cls: type, name: str) -> bool:
    return computes_names or name in fields or name in _inherited_fields(cls)


@functools.lru_cache(maxsize=1024)
def _inherited_fields(cls: type) -> frozenset[str]:
    return frozenset().union(*(library_fields(each) for each in cls.__mro__[:-1] if not is_users(each.__module__)))


def _is_part(block: Any, name: str) -> bool:
    return name in block._children or name in block._reg_params


def _has_own_fields(item: Any) -> bool:
    """Whether it is an object whose fields are the user's own."""
    plain = isinstance(item, types.SimpleNamespace | argparse.Namespace)
    return plain or (not isinstance(item, type) and is_users(type(item).__module__))


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> list[str]:
    own = (vars(each) for each in cls.__mro__ if is_users(each.__module__))
    return [name for table in own for name, each in table.items() if isinstance(each, types.MemberDescriptorType)]


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _behind_proxy(proxy: Any) -> Any:
    try:
        return getattr(proxy.__repr__, "__self__", None)
    except ReferenceError:
        return None
