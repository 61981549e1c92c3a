"""Attribute types. A kernel's annotations say how to read both Python values and the strings in symbol JSON."""

import functools
import numbers
import re
import types
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np
import torch

from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.errors import MXNetError, suggestion


class AtLeast(NamedTuple):
    minimum: float


Shape = tuple[int, ...]
Count = Annotated[int, AtLeast(0)]
Positive = Annotated[int, AtLeast(1)]
Scalar = int | float  # stays an int if it is given as one, so that large integers keep every digit


class _NullType:
    """The default of an argument that was not given."""

    def __repr__(self) -> str:
        return "_Null"


NULL: Any = _NullType()


class Parser(NamedTuple):
    read: Callable[[Any], Any]  # raises one of UNREADABLE
    expects: str
    choices: tuple[str, ...] = ()

    def complaint(self, name: str, value: object) -> str:
        hint = suggestion(value, self.choices) if isinstance(value, str) else ""
        return f"{name} must be {self.expects}, but it is {value!r:.200}.{hint}"


UNREADABLE = (ValueError, TypeError, KeyError, OverflowError, MXNetError)
_NUMPY_REPR = re.compile(r"np\.\w+\(([^()]*)\)")


def _number(value: Any) -> int | float:
    if isinstance(value, str):
        text = value.strip().removesuffix("L")
        if text in ("True", "False"):
            return int(text == "True")
        try:
            return int(text)
        except ValueError:
            return float(text)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError


def _int(value: Any) -> int:
    number = value if type(value) is int else _number(value)
    if number != int(number):
        raise ValueError
    return int(number)


def _float(value: Any) -> float:
    return value if type(value) is float else float(_number(value))


def _bool(value: Any) -> bool:
    if isinstance(value, str):
        return {"true": True, "1": True, "false": False, "0": False}[value.strip().lower()]
    return {0: False, 1: True}[_int(value)]


def _dtype(value: Any) -> torch.dtype | None:
    if value is None:  # NumPy would read it as float64
        raise TypeError
    if isinstance(value, str | int) and str(value).removeprefix("-").isdigit():
        return None if int(value) == -1 else dtypes.BY_CODE[int(value)]
    return dtypes.as_torch(value)


def _context(value: Any) -> Context:
    return value if isinstance(value, Context) else Context.parse(value)


def _is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip() in ("None", ""))


def _items(value: Any) -> Any:
    if isinstance(value, str):
        text = _NUMPY_REPR.sub(r"\1", value).strip()
        inner = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
        return inner.strip().removesuffix(",").split(",") if inner.strip() else ()
    if isinstance(value, np.ndarray):
        return value.reshape(-1).tolist()
    return value if isinstance(value, tuple | list | range) else (value,)


_SIMPLE = {
    int: Parser(_int, "an integer"),
    float: Parser(_float, "a number"),
    Scalar: Parser(_number, "a number"),
    bool: Parser(_bool, "True or False"),
    str: Parser(str, "a string"),
    torch.dtype: Parser(_dtype, f"one of {', '.join(dtypes.BY_NAME)}", tuple(dtypes.BY_NAME)),
    Context: Parser(_context, "a context such as mx.cpu()"),
    Any: Parser(lambda value: value, "anything"),
}


@functools.cache
def parser_for(annotation: Any) -> Parser:
    if annotation in _SIMPLE:
        return _SIMPLE[annotation]
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        table = {choice: choice for choice in members}
        return Parser(table.__getitem__, f"one of {', '.join(map(repr, members))}", tuple(map(str, members)))
    if origin is Annotated:
        return _bounded(parser_for(members[0]), members[1].minimum)
    if origin is tuple:
        item = parser_for(members[0])
        return Parser(lambda value: tuple(map(item.read, _items(value))), f"a tuple, each item {item.expects}")
    if origin in (types.UnionType, Union):
        rest = functools.reduce(lambda a, b: a | b, [member for member in members if member is not type(None)])
        inner = parser_for(rest)
        expects = f"{inner.expects}, or None"
        return Parser(lambda value: None if _is_none(value) else inner.read(value), expects, inner.choices)
    raise TypeError(f"{annotation!r} is not an attribute type")


def _bounded(inner: Parser, minimum: float) -> Parser:
    def read(value: Any) -> Any:
        if (number := inner.read(value)) < minimum:
            raise ValueError
        return number

    return Parser(read, f"{inner.expects} of at least {minimum}")


def is_annotation(name: str) -> bool:
    """One such as ``__layout__`` describes a graph node, and says nothing to a kernel."""
    return name[:2] == name[-2:] == "__"


def spell(value: Any) -> str:
    """Write an attribute as symbol JSON holds it."""
    if isinstance(value, str):
        return value
    if isinstance(value, torch.dtype | np.dtype | type):
        return dtypes.name_of(dtypes.as_torch(value))
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list | range):
        items = ", ".join(map(spell, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return str(value)
