"""Nested lists, tuples and dicts, taken apart into their arrays and a structure that can be a cache key."""

import copy
import enum
import numbers
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from reglue.core.devices import Context

LEAF = None
Opens = Callable[[Any], bool]
IMMUTABLE = (
    type(None),
    numbers.Number,
    str,
    bytes,
    type,
    enum.Enum,
    range,
    np.generic,
    np.dtype,
    Context,
    types.EllipsisType,
    types.ModuleType,
    types.BuiltinFunctionType,
)


class Static(NamedTuple):
    kind: type  # 1, 1.0 and True are equal, but do not mean the same
    value: Any
    negative_zero: bool = False


class Branch(NamedTuple):
    kind: type
    keys: tuple[Any, ...] | None
    children: tuple[Any, ...]


def flatten(tree: Any, leaf_types: Any, leaves: list[Any], opaque: list[Any], opens: Opens | None = None) -> Any:
    """Return the structure of ``tree``. Its arrays go to ``leaves``, and whatever might change unseen to ``opaque``.

    An object for which ``opens`` is true is taken apart into its fields.
    """
    if isinstance(tree, leaf_types):
        leaves.append(tree)
        return LEAF
    kind = type(tree)
    if kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        return Branch(kind, None, tuple([flatten(each, leaf_types, leaves, opaque, opens) for each in tree]))
    if kind.__name__ in ("dict", "OrderedDict") and isinstance(tree, dict):
        children = [flatten(each, leaf_types, leaves, opaque, opens) for each in tree.values()]
        return Branch(kind, tuple(tree), tuple(children))
    if opens is not None and opens(tree):
        return flatten(vars(tree), leaf_types, leaves, opaque, opens)._replace(kind=kind)
    if kind is slice:
        return Branch(
            kind, None, tuple(flatten(e, leaf_types, leaves, opaque) for e in (tree.start, tree.stop, tree.step))
        )
    if not isinstance(tree, IMMUTABLE) and not (kind is types.FunctionType and tree.__closure__ is None):
        opaque.append(tree)
    return Static(kind, tree, kind is float and str(tree) == "-0.0")


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is LEAF:
        return next(leaves)
    if type(structure) is Static:
        return structure.value
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if keys is None:
        return kind(items) if kind is list or kind is tuple else kind(*items)
    if issubclass(kind, dict):
        return kind(zip(keys, items))
    record = object.__new__(kind)
    vars(record).update(zip(keys, items))
    return record


def paths(structure: Any, name: str) -> Iterator[str]:
    """Yield an expression for each leaf, such as ``states[1]``."""
    if structure is LEAF:
        yield name
    elif type(structure) is Branch:
        for key, child in zip(structure.keys or range(len(structure.children)), structure.children):
            yield from paths(child, f"{name}[{key!r}]")


def containers(tree: Any) -> list[Any]:
    """Return the lists and dicts in ``tree``, outermost first."""
    items = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list | tuple) else ()
    return [tree] * isinstance(tree, list | dict) + [each for item in items for each in containers(item)]


class Edits:
    """Finds which lists and dicts of a tree are changed from now on."""

    def __init__(self, tree: Any) -> None:
        self._before = [(each, copy.copy(each)) for each in containers(tree)]

    def found(self) -> dict[int, Any]:
        """Return each changed one by its position in ``containers``."""
        return {number: now for number, (now, old) in enumerate(self._before) if _identities(now) != _identities(old)}


def _identities(container: Any) -> list[Any]:
    return [
        (key, id(item)) for key, item in (container.items() if isinstance(container, dict) else enumerate(container))
    ]


def apply_edits(tree: Any, edits: dict[int, Any]) -> None:
    """Give the containers of ``tree`` the contents that ``Edits`` found in a copy of it."""
    targets = containers(tree) if edits else []
    for number, contents in edits.items():
        targets[number].clear()
        (targets[number].update if isinstance(contents, dict) else targets[number].extend)(contents)


def mxnet_format(structure: Any) -> Any:
    """Describe a structure as ``_in_format`` does: 0 for an array, -1 for None, and a list for a sequence."""
    if structure is LEAF:
        return 0
    return -1 if type(structure) is Static else [mxnet_format(child) for child in structure.children]


def regroup(leaves: Iterator[Any], form: Any, kind: type = list) -> Any:
    """Build what an ``mxnet_format`` describes. A number above 1 is a group of that many outputs."""
    if isinstance(form, int):
        return None if form == -1 else next(leaves) if form == 0 else kind(next(leaves) for _ in range(form))
    return kind(regroup(leaves, each, kind) for each in form)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply ``function`` to everything in nested lists, tuples and dicts. A named tuple becomes a plain one."""
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(mapped(function, each) for each in tree)
    return {key: mapped(function, each) for key, each in tree.items()} if isinstance(tree, dict) else function(tree)
