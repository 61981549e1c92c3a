"""How a function of ``mx.np`` applies an operator. Its operands decide whether the result is an array or a symbol."""

import functools
import threading
from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as onp

from mxnet._frontend.dispatch import Symbolic, apply
from mxnet._frontend.methods import NUMBERS, Methods
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol
from reglue.array.array import Array
from reglue.core import dtypes
from reglue.core.devices import current_context
from reglue.core.errors import MXNetTypeError, entry_point


class _Making(threading.local):
    symbols = False  # whether a call without operands, such as zeros, gives a symbol


_making = _Making()


def for_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the ``mx.sym.np`` form of a function, in which whatever it creates is a symbol."""

    @functools.wraps(function)
    def symbolic(*args: Any, **kwargs: Any) -> Any:
        before, _making.symbols = _making.symbols, True
        try:
            return function(*args, **kwargs)
        finally:
            _making.symbols = before

    return entry_point(symbolic)


def publish(namespace: MutableMapping[str, Any]) -> None:
    """Make the public functions that a module defines its ``__all__``, and entry points."""
    names = namespace["__all__"] = []
    for name, value in namespace.items():
        if name[0] != "_" and getattr(value, "__module__", None) == namespace["__name__"]:
            namespace[name] = entry_point(value)
            names.append(name)


def operand(value: Any, beside: Any = None) -> Any:
    """Return an array or a symbol of the NumPy kind. Plain data goes to the context of ``beside``."""
    if isinstance(value, Methods):
        return value.as_np_ndarray()
    if not isinstance(value, (onp.ndarray, list, tuple, range, *NUMBERS)):
        raise MXNetTypeError(f"An array was expected, but this is a {type(value).__name__}.")
    ctx = beside._ctx if isinstance(beside, Array) else current_context()
    return NDArray._numpy_class._from(value, ctx, getattr(value, "dtype", onp.float32))


def plain(value: Any) -> Any:
    """Return an attribute in a form that is cheap to look up, and that MXNet can read from a file."""
    if isinstance(value, list | tuple | range):
        return tuple(map(plain, value))
    if isinstance(value, onp.generic | onp.ndarray | Methods):
        return plain(value.tolist())  # type: ignore[union-attr]
    return value


def number(value: Any) -> Any:
    value = plain(value)
    return int(value) if isinstance(value, bool) else value


def call(op: str, *operands: Any, out: Any = None, **attrs: Any) -> Any:
    """Apply an operator. A ``dtype`` or ``ctx`` of None is left to it."""
    cls = NDArray._numpy_class
    if any(type(each) is not cls for each in operands):
        operands = tuple(each if isinstance(each, Methods) else operand(each, operands[0]) for each in operands)
        cls = Symbol._numpy_class if any(isinstance(each, Symbolic) for each in operands) else cls
    elif _making.symbols and not operands:
        cls = Symbol._numpy_class
    if attrs:
        attrs = {k: plain(value) for k, value in attrs.items() if value is not None or k not in ("dtype", "ctx")}
        if "dtype" in attrs:
            attrs["dtype"] = dtypes.as_torch(attrs["dtype"])
    return apply(cls, op, operands, attrs, hint=op.split("_", 2)[-1].lower(), out=out)


def parts(result: Any) -> list[Any]:
    """The outputs of an operator that may have several."""
    return result if isinstance(result, list) else list(result) if getattr(result, "_is_group", False) else [result]


def only(**settings: tuple[Any, Any]) -> None:
    """Refuse each argument, given as (value, supported value), that asks for something else."""
    for name, (value, supported) in settings.items():
        if value is not supported and not (isinstance(value, str) and value == supported):
            raise NotImplementedError(f"Only {name}={supported!r} is supported, but it is {value!r}.")
