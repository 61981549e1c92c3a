"""Argument checks for the classes that are plain Python: initializers, optimizers, iterators and the like."""

import inspect
from collections.abc import Collection
from typing import Any

from reglue.core.errors import MXNetTypeError, MXNetValueError, suggestion


class Refused(MXNetValueError, AssertionError):
    """A bad argument. MXNet often used ``assert`` for these, and callers catch what it raised."""


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise Refused(problem)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        hint = suggestion(value, map(str, choices)) if isinstance(value, str) else ""
        raise Refused(f"{name} must be one of {', '.join(map(repr, choices))}, but it is {value!r}.{hint}")


def refuse_keywords(cls: type, unknown: Collection[str]) -> None:
    """For a base class, of keywords that no constructor on the way to it has taken."""
    for name in unknown:
        signatures = (inspect.signature(vars(each)["__init__"]) for each in cls.__mro__ if "__init__" in vars(each))
        known = {p.name for each in signatures for p in each.parameters.values() if p.default is not p.empty}
        raise MXNetTypeError(f"{cls.__name__} got an unexpected keyword argument {name!r}.{suggestion(name, known)}")
