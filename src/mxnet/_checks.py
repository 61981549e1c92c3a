"""Argument checks for the classes that are plain Python: initializers, optimizers, iterators and the like."""

from collections.abc import Collection
from typing import Any

from reglue.core.errors import MXNetValueError, suggestion


class Refused(MXNetValueError, AssertionError):
    """A bad argument. MXNet often used ``assert`` for these, and callers catch what it raised."""


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise Refused(problem)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        hint = suggestion(value, map(str, choices)) if isinstance(value, str) else ""
        raise Refused(f"{name} must be one of {', '.join(map(repr, choices))}, but it is {value!r}.{hint}")
